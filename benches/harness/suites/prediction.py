"""Prediction speed of outgrow and the peers on the very same trees."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from harness import loss, page_cache
from harness.bench import Bench, progress, workload_name
from harness.files import HarnessError
from harness.process import ToolError
from harness.results import Result
from harness.task import Dataset, Settings
from harness.tools import Peer, Tool, predictions

# XGBoost adds its leaves in float32. Beyond this, the trees cannot be the same ones.
LARGEST_DIFFERENCE = 1e-4
READERS = ("xgboost", "lightgbm")


def _file_to_file(
    bench: Bench, result: Result, tool: Tool, dataset: Dataset, settings: Settings, folder: Path
) -> Path:
    (command,) = tool.predict(dataset, settings, folder, [settings.trees])
    page_cache.warm(dataset.test)
    bench.time(result, command, settings)
    output = predictions(folder, settings.trees)
    result.metric = loss.METRICS[dataset.objective]
    result.loss = loss.score(dataset, settings, output)
    return output


def _difference(first: Path, second: Path) -> float:
    ours, theirs = (pq.read_table(path)["p_1"].to_numpy() for path in (first, second))
    return float(np.abs(ours - theirs).max())


def predict(bench: Bench) -> None:
    outgrow, dense = bench.needed_outgrow(), bench.generated("dense")
    settings = bench.settings(trees=300)
    # The files trade places: the small one trains the model and the large one is scored.
    dataset = replace(dense, train=dense.test, test=dense.train)
    workload = workload_name(dense, f", {settings.trees} trees of depth {settings.depth}")
    peers = [Peer(tool.name) for tool in bench.tools(dataset, READERS) if tool.name in READERS]
    with bench.workspace() as home:
        progress("training the model")
        try:
            bench.run(outgrow.train(dataset, settings, home), settings)
        except ToolError as error:
            raise HarnessError(
                f"outgrow could not train the model to predict with: {error}"
            ) from None
        ours = None
        with bench.row(workload, outgrow, outgrow.describe(dataset, settings)) as result:
            ours = _file_to_file(bench, result, outgrow, dataset, settings, home)
        for peer in peers:
            described = f"the same model through outgrow export, {settings.threads} threads"
            with (
                bench.workspace() as folder,
                bench.row(workload, peer, described) as result,
            ):
                export = [
                    "export",
                    home / "model",
                    "--format",
                    peer.name,
                    "--out",
                    folder / "model",
                ]
                bench.run([str(word) for word in (outgrow.binary, *export)], settings)
                theirs = _file_to_file(bench, result, peer, dataset, settings, folder)
                command = peer.command("latency", dataset, settings, folder)
                latency = json.loads(bench.run(command, settings).output.splitlines()[-1])
                result.extra["One row, median µs"] = latency["median"]
                result.extra["One row, 99th percentile µs"] = latency["p99"]
                if ours:
                    difference = _difference(ours, theirs)
                    result.extra["Largest difference from outgrow"] = difference
                    if difference > LARGEST_DIFFERENCE:
                        raise ToolError("its predictions differ from outgrow's")
