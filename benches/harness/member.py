"""Trains one member on all rows, here or on a Dask worker, and prints the seconds of that alone.

`python -m harness.member local|dask DATA LABEL SCRATCH TREES DEPTH BUDGET THREADS`
"""

import sys
import time
from contextlib import ExitStack
from importlib import import_module
from typing import Any


def main() -> None:
    where, data, label, scratch = sys.argv[1:5]
    trees, depth, budget, threads = map(int, sys.argv[5:])
    resources = {"memory": budget, "threads": threads, "scratch": scratch}
    moments: dict[int, float] = {}

    def note(progress: Any) -> None:
        if progress.phase == "members":
            moments.setdefault(progress.done, time.monotonic())

    with ExitStack() as stack:
        remote = {}
        if where == "dask":
            dask = import_module("distributed")
            place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": scratch}
            cluster = dask.LocalCluster(n_workers=1, threads_per_worker=1, **place)
            client = stack.enter_context(dask.Client(stack.enter_context(cluster)))
            remote = {"executor": client.get_executor(), "per_task": resources}
        member = {"members": 1, "member_draw": "shards", "trees": trees, "depth": depth}
        import_module("outgrow").train(data, label, progress=note, **member, **resources, **remote)
    print(moments[1] - moments[0])


if __name__ == "__main__":
    main()
