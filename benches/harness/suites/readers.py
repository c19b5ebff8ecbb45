"""Suites for the ways that data comes: CSV, LibSVM, a lookup table, and files with no seams."""

import hashlib
import itertools
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from harness import generate, page_cache
from harness.bench import Bench, record
from harness.files import HarnessError
from harness.process import ToolError
from harness.results import Result
from harness.shapes import LABEL, SHAPES
from harness.task import Settings
from harness.tools import Peer

SEAMLESS_BYTES = 2_000_000_000
SEAMLESS_BUDGET = 128 << 20
LOOKUP_ROWS, LOOKUP_WIDTH = 1_000_000, 16


def _scaled(bench: Bench, count: int) -> int:
    return max(100, round(count * bench.options.scale))


def _outgrow(
    bench: Bench, workload: str, variant: str, settings: Settings, *words: str | Path
) -> Result:
    """Times a command that writes a store or a model."""
    tool = bench.needed_outgrow()
    described = " ".join(word.name if isinstance(word, Path) else word for word in words)
    with bench.row(workload, tool, described, variant) as result:
        for word in words:
            if isinstance(word, Path):
                page_cache.warm(word)
        runs = []
        for _ in range(bench.options.repeat or 1):
            with bench.workspace() as folder:
                out = folder / "out"
                runs.append(
                    bench.run(tool.command(settings, folder, *words, "--out", out), settings)
                )
                if out.is_file():
                    result.model_sha256 = hashlib.sha256(out.read_bytes()).hexdigest()
        usage = record(result, runs)
        result.extra["CPU / wall"] = usage.cpu_seconds / usage.seconds
        if max(run.peak_bytes for run in runs) > settings.budget:
            raise ToolError("over the budget")
    return result


def _against_lightgbm(
    bench: Bench, ours: Result, kind: str, path: Path, parameters: dict[str, object]
) -> None:
    settings = bench.settings()
    parameters |= {"num_threads": settings.threads, "max_bin": 255, "verbose": -1}
    described = " ".join(f"{key}={value}" for key, value in parameters.items())
    with bench.row(ours.workload, Peer("lightgbm"), described) as result:
        command = [sys.executable, "-m", "harness.peers.lightgbm_text", kind, str(path)]
        command.append(json.dumps(parameters))
        runs = [bench.run(command, settings) for _ in range(bench.options.repeat or 1)]
        usage = record(result, runs)
        working = float(usage.output.splitlines()[-1])
        result.start_seconds = usage.seconds - working
        if ours.seconds:
            ratio = f"{working / ours.seconds:.2f}x"
            bench.note(f"outgrow has {ratio} the speed of LightGBM, whose start-up is left out.")


def csv(bench: Bench) -> None:
    rows = _scaled(bench, 4_000_000)
    with bench.workspace() as folder:
        path, blocks = folder / "rows.csv", SHAPES["dense"].blocks(rows, 0, "train")
        first = next(blocks)
        with pyarrow.csv.CSVWriter(path, first.schema) as writer:
            for table in itertools.chain([first], blocks):
                writer.write_table(table)
        page_cache.evict(path, flush=True)
        workload = f"dense CSV ({rows:,} x 28, {path.stat().st_size / 1e9:.2f} GB)"
        ours = _outgrow(
            bench, workload, "ingest", bench.settings(), "ingest", path, "--label", LABEL
        )
        _against_lightgbm(bench, ours, "csv", path, {})


def sparse(bench: Bench) -> None:
    path, settings = bench.options.libsvm, bench.settings(depth=6)
    with path.open() as lines:
        classes = 1 + max(int(line.split(maxsplit=1)[0]) for line in lines if line.strip())
    # 20 rows in a leaf is LightGBM's default. With fewer, the trees would not be alike.
    flags = f"--objective multiclass --min-leaf-rows 20 --depth 6 --trees {settings.trees}"
    ours = _outgrow(
        bench, path.name, "", settings, "train", path, "--label", "label", *flags.split()
    )
    parameters: dict[str, object] = {"objective": "multiclass", "num_class": classes}
    parameters |= {"max_depth": 6, "num_leaves": 64, "num_iterations": settings.trees}
    _against_lightgbm(bench, ours, "libsvm", path, parameters)


def lookup(bench: Bench) -> None:
    rows, items = _scaled(bench, 4_000_000), _scaled(bench, LOOKUP_ROWS)
    rng, settings = np.random.default_rng(0), bench.settings()
    vectors = rng.standard_normal((items, LOOKUP_WIDTH), dtype=np.float32)
    keys, own = rng.integers(items, size=rows), rng.standard_normal((4, rows), dtype=np.float32)
    joined = vectors[keys].T
    logit = own[0] * joined[0] + np.sin(2 * joined[1]) + 0.2 * joined.sum(axis=0)
    columns = {f"f{i}": column for i, column in enumerate(own)}
    label = {LABEL: (rng.logistic(size=rows) < logit).astype(np.int32)}
    inline = {f"item[{i}]": np.ascontiguousarray(column) for i, column in enumerate(joined)}
    with bench.workspace() as folder:
        np.save(folder / "items.npy", vectors)
        for name, more in [("inline", inline), ("keys", {"item": keys})]:
            generate.write_parquet(folder / f"{name}.parquet", [pa.table(columns | more | label)])
        workload = f"{rows:,} rows of 4 columns, and {LOOKUP_WIDTH} of {items:,} items"
        flags = f"--label {LABEL} --depth {settings.depth} --trees {settings.trees}".split()
        join = ["--lookup", f"item={folder / 'items.npy'}", "--ignore", "item"]
        plain, looked_up = (
            _outgrow(bench, workload, name, settings, "train", folder / file, *flags, *more)
            for name, file, more in [
                ("inline", "inline.parquet", []),
                ("lookup", "keys.parquet", join),
            ]
        )
    if plain.seconds and looked_up.seconds:
        bench.note(f"The lookup takes {looked_up.seconds / plain.seconds:.2f}x the time of inline.")


def _one_line_of_json(path: Path, size: int) -> None:
    """An array of objects with two lists each. One block of rows is repeated, which is quick."""
    rng = np.random.default_rng(0)

    def row(x: list[float]) -> dict[str, object]:
        label = int(x[0] + x[1] * x[9] > x[-1])
        return {"kind": f"k{int(9 * abs(x[2]))}", "a": x[:8], "b": x[8 : 20 + label], LABEL: label}

    values = rng.standard_normal((min(20_000, size // 200), 22)).round(5).tolist()
    block = json.dumps([row(x) for x in values])[1:-1].encode()
    with path.open("wb") as file:
        for index in range(-(-size // len(block))):
            file.write((b"," if index else b"[") + block)
        file.write(b"]")


def _one_row_group(path: Path, size: int) -> None:
    block = next(SHAPES["dense"].blocks(min(1 << 20, size // 100), 0, "train"))
    table = pa.concat_tables([block] * -(-size // block.nbytes))
    pq.write_table(table, path, len(table), use_dictionary=False, compression="none")
    if pq.read_metadata(path).num_row_groups != 1:
        raise HarnessError("pyarrow would not write so many rows as one row group")


def seamless(bench: Bench) -> None:
    size = _scaled(bench, SEAMLESS_BYTES)
    settings = bench.settings(trees=3, budget=SEAMLESS_BUDGET)
    writers = {"one-line.json": _one_line_of_json, "one-row-group.parquet": _one_row_group}
    for name, write in writers.items():
        with bench.workspace() as folder:
            write(path := folder / name, size)
            workload = f"{name} ({path.stat().st_size / 1e9:.2f} GB)"
            words: list[str | Path] = [
                "train",
                path,
                "--label",
                LABEL,
                "--trees",
                str(settings.trees),
            ]
            one, many = (
                _outgrow(bench, workload, f"threads {n}", replace(settings, threads=n), *words)
                for n in (1, 8)
            )
        if not one.error and not many.error and one.model_sha256 != many.model_sha256:
            many.error = "its model is not identical to that of one thread"
