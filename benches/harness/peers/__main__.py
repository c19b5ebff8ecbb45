"""One peer's process: `python -m harness.peers train|predict|latency PEER FOLDER [ROUNDS...]`."""

import importlib
import json
import pickle
import sys
import time
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from harness.generate import write_parquet
from harness.peers import parameters
from harness.peers.encoding import Encoder, matrix
from harness.peers.work import Library, Work, hide_optional_imports
from harness.tools import predictions

LATENCY_ROWS = 5000


def _predict(library: Library, work: Work, rounds: list[int]) -> None:
    predict, encoder = library.predictor(work), work.encoder
    dictionaries = ["prediction"] if encoder.classes else []
    for count in rounds:
        tables = (encoder.prediction_table(predict(x, count)) for x in encoder.test_features())
        write_parquet(predictions(work.folder, count), tables, dictionaries)


def _latency(library: Library, work: Work) -> dict[str, float]:
    # Distinct rows, as in service: one row repeated would teach the branch predictor its paths.
    rows = matrix(next(work.encoder.test_features()).slice(0, LATENCY_ROWS))
    calls = library.row_calls(work, rows)
    nanoseconds = []
    for call in calls * 2:
        started = time.perf_counter_ns()
        status = call()
        nanoseconds.append(time.perf_counter_ns() - started)
        if status != 0:
            raise RuntimeError(f"{work.peer} refused to predict a row")
    median, slow = np.percentile(nanoseconds[len(calls) :], [50, 99]) / 1000
    return {"median": median, "p99": slow}


def main() -> None:
    action, peer, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    dataset, settings = pickle.loads((folder / "task.pickle").read_bytes())
    pa.set_cpu_count(settings.threads)
    hide_optional_imports()
    module = importlib.import_module(f"harness.peers.{parameters.library(peer)}_peer")
    library = cast(Library, module)
    ready = time.monotonic()
    work = Work(peer, folder, settings, Encoder.saved(folder) or Encoder(dataset))
    if action == "train":
        library.train(work)
        work.encoder.save(folder)
        print(json.dumps([ready, *work.moments]))
    elif action == "predict":
        _predict(library, work, [int(word) for word in sys.argv[4:]])
    else:
        print(json.dumps(_latency(library, work)))


if __name__ == "__main__":
    main()
