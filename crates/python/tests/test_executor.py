"""Members, folds and trials on executors."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from loopback import ISOLATED
from samples import Sample

import outgrow

BAG: dict[str, Any] = {"members": 3, "member_rows": 0.5, "trees": 5}


class Losing(Executor):
    """Runs each task at once, but loses those whose numbers, from 1, are in `lost`."""

    def __init__(self, lost: range, loss: Exception) -> None:
        self.lost, self.loss, self.submitted = lost, loss, 0

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self.submitted += 1
        if self.submitted in self.lost:
            future.set_exception(self.loss)
        else:
            future.set_result(pickle.loads(pickle.dumps(fn))(*args, **kwargs))
        return future


def test_a_dask_cluster(repository: Path, tmp_path: Path) -> None:
    script, flights = (
        Path(__file__).with_name("on_dask.py"),
        repository / "datasets/flights.parquet",
    )
    words = [*ISOLATED, sys.executable, script, flights, tmp_path]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
    assert ran.returncode == 0, ran.stderr


def test_a_lost_task_is_run_again(rows: Sample) -> None:
    data, executor = (rows.frame, rows.labels["binary"]), Losing(range(2, 3), ConnectionError())
    with pytest.warns(outgrow.OutgrowWarning, match="task 2 is run again"):
        model = outgrow.train(*data, executor=executor, **BAG)
    assert executor.submitted == 4
    assert pickle.dumps(model) == pickle.dumps(outgrow.train(*data, **BAG))


def test_finished_members_outlive_their_executor(rows: Sample, tmp_path: Path) -> None:
    data, out = (rows.frame, rows.labels["squared"]), tmp_path / "bag"
    with pytest.raises(BrokenExecutor):
        outgrow.train(*data, executor=Losing(range(3, 9), BrokenExecutor()), out=out, **BAG)
    second = Losing(range(0), BrokenExecutor())
    model = outgrow.train(*data, executor=second, out=out, resume=True, **BAG)
    assert second.submitted == 1
    assert pickle.dumps(model) == pickle.dumps(outgrow.train(*data, **BAG))


def test_a_search_returns_its_trials_from_the_best(rows: Sample) -> None:
    data, search = (rows.frame, rows.labels["squared"]), {"learning_rate": [0.01, 0.5]}
    with ThreadPoolExecutor(2) as threads:
        best, worst = outgrow.cross_validate(
            *data, folds=3, search=search, trees=5, executor=threads
        )
    assert (best.settings, worst.settings) == ({"learning_rate": "0.5"}, {"learning_rate": "0.01"})
    assert best.metrics["rmse"] == pytest.approx(sum(best.folds["rmse"]) / 3)
    assert best.metrics["rmse"] < worst.metrics["rmse"]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"per_task": {"memory": "32MiB"}, "trees": 20_000}, MemoryError, "too small"),
        ({"per_task": {"cores": 2}}, TypeError, "not 'cores'"),
        ({"per_task": {"threads": -1}}, ValueError, "at least 1"),
        ({"executor": "dask"}, TypeError, "get_executor"),
        ({"members": 1, "member_rows": 1}, ValueError, "several members"),
    ],
)
def test_refusals(rows: Sample, arguments: Any, error: type[Exception], cause: str) -> None:
    arguments = {"executor": Losing(range(0), ConnectionError()), **BAG, **arguments}
    with pytest.raises(error, match=cause):
        outgrow.train(rows.frame, rows.labels["squared"], **arguments)
