import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import loss
from harness.process import ToolError
from harness.task import Dataset, Settings


@pytest.fixture
def score(tmp_path):
    def run(objective, truth, predictions, **roles):
        test, output = tmp_path / "test.parquet", tmp_path / "out.parquet"
        pq.write_table(pa.table(truth), test)
        pq.write_table(pa.table(predictions), output)
        return loss.score(Dataset("d", test, test, "y", objective, **roles), Settings(1), output)

    return run


# The values are scikit-learn's, apart from Huber's, which is worked out in place.
@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        ("squared", 1.27475488),
        ("absolute", 1.05),
        ("huber", (0.125 + 3 * 1.5 + 4 * 0.5) / 10),
        ("quantile", 0.585),
        ("poisson", 0.39278814),
        ("gamma", 0.11221939),
        ("tweedie", 0.20582011),
    ],
)
def test_weighted_regression_losses(score, objective, expected):
    truth, guess = {"y": [1, 2, 5, 9], "w": [1, 2, 3, 4]}, {"prediction": [1.5, 2, 3, 10]}
    assert score(objective, truth, guess, weight="w") == pytest.approx(expected)


def test_poisson_takes_a_count_of_zero(score):
    assert score("poisson", {"y": [0]}, {"prediction": [0.25]}) == 0.5


def test_ndcg_shares_ties_and_leaves_out_groups_without_a_relevant_row(score):
    truth = {"y": [2, 0, 1, 0, 0], "q": [7, 7, 7, 3, 3]}
    guess = {"prediction": [1, 1, 2, 5, 6]}
    assert score("rank", truth, guess, group="q") == pytest.approx(0.25738177)


def test_log_loss_finds_classes_by_name(score):
    guess = {"p_b": [0.1, 0.5], "p_a": [0.8, 0.2], "p_c": [0.1, 0.3]}
    assert score("multiclass", {"y": ["a", "b"]}, guess) == pytest.approx(-math.log(0.4) / 2)


@pytest.mark.parametrize(
    ("guess", "message"),
    [
        ({"p_0": [0.5], "p_1": [0.5]}, "1 predictions for 2 rows"),
        ({"p_0": [0.5, 0.5]}, "class 1"),
        ({"p_0": [0.5, 0.5], "p_1": [0.5, math.nan]}, "nan"),
    ],
)
def test_bad_predictions_are_refused(score, guess, message):
    with pytest.raises(ToolError, match=message):
        score("binary", {"y": [0, 1]}, guess)
