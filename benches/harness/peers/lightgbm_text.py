"""LightGBM on text: `python -m harness.peers.lightgbm_text csv|libsvm PATH PARAMETERS`.

It prints its seconds without those of starting Python and importing.
"""

import json
import sys
import time

import lightgbm
import pyarrow as pa
import pyarrow.csv

from harness.shapes import LABEL


def main() -> None:
    kind, path, parameters = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    pa.set_cpu_count(parameters["num_threads"])

    started = time.monotonic()
    if kind == "csv":
        table = pyarrow.csv.read_csv(path)
        lightgbm.Dataset(table.drop_columns(LABEL), table[LABEL], params=parameters).construct()
    else:
        model = lightgbm.train(parameters, lightgbm.Dataset(path, params=parameters))
        model.model_to_string()
    print(time.monotonic() - started)


if __name__ == "__main__":
    main()
