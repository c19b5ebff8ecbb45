"""The suite that times MPI ranks and a Dask worker against one process."""

import hashlib
import json
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from harness import environment, page_cache
from harness.bench import Bench, record, workload_name
from harness.files import REPOSITORY, HarnessError
from harness.results import Result
from harness.task import Dataset, Settings

ISOLATED = [sys.executable, str(REPOSITORY / "crates/python/tests/loopback.py")]
BOOSTING = "Boosting s"
SENT = "MiB sent per tree"
SENT_BEFORE = "MiB sent besides"


def ranks(bench: Bench) -> None:
    _require_package(bench)
    dataset, settings = bench.generated("dense"), bench.settings()
    count = max(2, settings.threads)
    alone = _train(bench, dataset, replace(settings, threads=count), None)
    single = _train(bench, dataset, replace(settings, threads=count), 1)
    many = _train(bench, dataset, replace(settings, threads=1), count)
    for result in (single, many):
        if result.seconds and alone.seconds and not result.error and not alone.error:
            boosting = result.extra[BOOSTING] / alone.extra[BOOSTING]
            bench.note(
                f"{result.variant}: {result.seconds / alone.seconds:.2f}x the time of "
                f"{alone.variant}, and {boosting:.2f}x its boosting time."
            )
            if result.model_sha256 != alone.model_sha256:
                result.error = "its model is not identical to that of one process"
    here, there = (_member(bench, dataset, settings, where) for where in ("local", "dask"))
    if not here.error and not there.error:
        ratio = there.extra[BOOSTING] / here.extra[BOOSTING]
        bench.note(f"A member on a Dask worker takes {ratio:.2f}x the time of a local one.")


def _require_package(bench: Bench) -> None:
    if not bench.options.python:
        environment.install_package(Path(sys.executable))
    elif absent := [name for name in ("outgrow", "mpi4py", "distributed") if not find_spec(name)]:
        raise HarnessError(f'--python has no {absent[0]}: pip install ".[mpi,dask]" mpich')


def _train(bench: Bench, dataset: Dataset, settings: Settings, count: int | None) -> Result:
    """All rows use the Python package, so that they time one build."""
    tool, start = bench.needed_outgrow(), [sys.executable, "-m", "outgrow"]
    if count:
        launcher = str(Path(sys.executable).with_name("mpiexec.gforker"))
        start = [*ISOLATED, launcher, "-n", str(count), sys.executable, "-m", "outgrow.mpi"]
    variant = f"{f'{count} x MPI' if count else 'one process'} with --threads {settings.threads}"
    row = bench.row(workload_name(dataset), tool, tool.describe(dataset, settings), variant)
    with row as result, bench.workspace() as folder:
        page_cache.warm(dataset.train)
        command = [*start, *tool.train(dataset, settings, folder)[1:]]
        runs = [bench.run(command, settings) for _ in range(bench.options.repeat or 1)]
        usage = json.loads(record(result, runs).output)["usage"]
        result.model_sha256 = hashlib.sha256((folder / "model").read_bytes()).hexdigest()
        result.extra[BOOSTING] = sum(p["seconds"] for p in usage["phases"] if p["name"] == "boost")
        if usage["bytes_sent"] and settings.trees > 1:
            # The difference to a run of one tree leaves out what is sent only once.
            first = json.loads(bench.run([*command, "--trees", "1"], settings).output)["usage"]
            each = (usage["bytes_sent"] - first["bytes_sent"]) / (settings.trees - 1)
            result.extra[SENT] = each / (1 << 20)
            result.extra[SENT_BEFORE] = (first["bytes_sent"] - each) / (1 << 20)
    return result


def _member(bench: Bench, dataset: Dataset, settings: Settings, where: str) -> Result:
    tool = bench.needed_outgrow()
    row = bench.row(
        workload_name(dataset), tool, tool.describe(dataset, settings), f"{where} member"
    )
    with row as result, bench.workspace() as folder:
        numbers = (settings.trees, settings.depth, settings.budget, settings.threads)
        words = (where, dataset.train, dataset.label, folder / "scratch", *numbers)
        command = [*ISOLATED, sys.executable, "-m", "harness.member", *map(str, words)]
        runs = [bench.run(command, settings) for _ in range(bench.options.repeat or 1)]
        record(result, runs)
        result.extra[BOOSTING] = median(float(run.output) for run in runs)
    return result
