import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.peers.encoding import Encoder, matrix
from harness.task import Dataset


@pytest.mark.parametrize("by_row_group", [False, True])
def test_a_category_keeps_its_code_across_row_groups_and_files(tmp_path, by_row_group):
    train, test = tmp_path / "train.parquet", tmp_path / "test.parquet"
    columns = {"city": ["b", None, "a", "b"], "id": [7, 7, 9, 7], "x": [1, None, 3, 4]}
    pq.write_table(pa.table(columns | {"y": ["yes", "no", "no", "yes"]}), train, row_group_size=2)
    pq.write_table(pa.table({"x": [5, 6], "id": [8, 9], "city": ["a", "new"]}), test)
    encoder = Encoder(Dataset("d", train, test, "y", "binary", categorical=("id",)))
    parts = [encoder.training_rows(index) for index in ([0, 1] if by_row_group else [None])]
    np.testing.assert_array_equal(
        np.concatenate([matrix(part.features) for part in parts]),
        [[0, 0, 1], [np.nan, 0, np.nan], [1, 1, 3], [0, 0, 4]],
    )
    assert np.concatenate([part.label for part in parts]).tolist() == [1, 0, 0, 1]
    (features,) = encoder.test_features()
    np.testing.assert_array_equal(matrix(features), [[1, np.nan, 5], [np.nan, 1, 6]])
    assert encoder.prediction_table(np.array([0.75])).to_pylist() == [
        {"prediction": "yes", "p_no": 0.25, "p_yes": 0.75}
    ]
