import json
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.files import HarnessError
from harness.suites import ensembles


def test_the_suite_writes_the_table_of_the_manual(run_suite, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    for part in ("train", "test"):
        pq.write_table(pa.table({"x": [1, 2], "y": [0, 2]}), tmp_path / "a" / f"{part}.parquet")
    entries = {"a": {"label": "y", "objective": "squared"}}
    (tmp_path / "datasets.json").write_text(json.dumps(entries))
    monkeypatch.setattr(ensembles, "SCHEMES", {"": False, "--members 2": False, "--other": True})
    passed, _ = run_suite("ensembles", "--data-dir", tmp_path, "--sets", "a")
    _, _, whole, bag = (tmp_path / "out" / ensembles.TABLE_FILE).read_text().splitlines()
    assert passed
    assert whole.startswith("| a (2 x 1) | none: one model on all rows | 1.0000 |")
    assert bag.startswith("|  | `--members 2` | 1.0000 |")
    with pytest.raises(HarnessError, match="no 'flights_3m', only a"):
        run_suite("ensembles", "--data-dir", tmp_path)


def test_shards_compares_the_time_and_holds_to_the_budget(run_suite):
    assert "take 1.00x the boosting time" in run_suite("shards")[1]["notes"][0]
    passed, data = run_suite("shards", "--memory", "1MiB")
    assert not passed and data["results"][1]["error"] == "over the budget"


def test_each_member_becomes_a_sealed_model(tmp_path):
    path = tmp_path / "model"
    path.write_text('{"format":"outgrow-model","members":[{"a":1},{"a":2}],\n"crc32":"0"}\n')
    files = [path.read_bytes() for _ in ensembles.each_member_alone(path)]
    assert [json.loads(file)["members"] for file in files] == [[{"a": 1}], [{"a": 2}]]
    for file in files:
        assert int(json.loads(file)["crc32"], 16) == zlib.crc32(file.rpartition(b",\n")[0])
