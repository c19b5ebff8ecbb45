"""LightGBM on text: `python -m harness.peers.lightgbm_text csv|libsvm PATH PARAMETERS`.

It prints its seconds without those of starting Python and importing.
"""

import json
import sys
import time
from importlib import import_module

import pyarrow as pa
import pyarrow.csv

from harness.peers.work import hide_optional_imports
from harness.shapes import LABEL


def main() -> None:
    kind, path, parameters = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    pa.set_cpu_count(parameters["num_threads"])

    hide_optional_imports()
    lightgbm = import_module("lightgbm")
    started = time.monotonic()
    if kind == "csv":
        table = pyarrow.csv.read_csv(path)
        lightgbm.Dataset(table.drop_columns(LABEL), table[LABEL], params=parameters).construct()
    else:
        data = lightgbm.Dataset(path, params=parameters)
        lightgbm.train(parameters, data, keep_training_booster=True).model_to_string()
    print(time.monotonic() - started)


if __name__ == "__main__":
    main()
