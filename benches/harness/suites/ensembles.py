"""Suites that compare ensembles with one model on all rows."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harness import catalogue, loss, page_cache
from harness.bench import Bench, record, workload_name
from harness.files import HarnessError, write_text
from harness.process import ToolError, Usage
from harness.results import Result
from harness.task import Dataset, Settings
from harness.tools import predictions

SETS = ("flights_3m", "flights_nyc13", "covertype_100k")
WHOLE = ""
SHARDS = "--members 8 --member-draw shards"
# Flags, and whether they need classes.
SCHEMES = {
    WHOLE: False,
    "--member-rows 0.125": False,
    SHARDS: False,
    "--members 8 --member-rows 0.25": False,
    "--members 8 --member-rows 0.25 --member-draw bootstrap": False,
    "--members 8 --member-rows 0.25 --member-draw stratified": True,
    "--members 8 --member-rows 0.25 --member-draw balanced": True,
    "--members 8 --member-features 0.5": False,
    "--members 8 --member-rows 0.5 --member-features 0.75": False,
}
MEAN_MEMBER = "Mean member"
BOOSTING = "Boosting s"
TABLE_FILE = "ensembles-table.md"


def ensembles(bench: Bench) -> None:
    entries = catalogue.read(bench.options.data_dir)
    names = bench.options.sets or SETS
    if absent := [name for name in names if name not in entries]:
        raise HarnessError(f"--data-dir has no {absent[0]!r}, only {', '.join(entries)}")
    for dataset in [catalogue.checked(entries[name].dataset) for name in names]:
        for flags, needs_classes in SCHEMES.items():
            if not needs_classes or (dataset.has_classes and not dataset.group):
                _train(bench, dataset, bench.settings(depth=6), flags)
    table = manual_table(bench.report.results)
    write_text(bench.options.out / TABLE_FILE, table)
    print(table, flush=True)


def shards(bench: Bench) -> None:
    dataset, settings = bench.generated("dense"), bench.settings()
    whole, parts = (_train(bench, dataset, settings, flags) for flags in (WHOLE, SHARDS))
    if not whole.error and not parts.error:
        ratio = parts.extra[BOOSTING] / whole.extra[BOOSTING]
        bench.note(f"Eight shards take {ratio:.2f}x the boosting time of one model on all rows.")


def _train(bench: Bench, dataset: Dataset, settings: Settings, flags: str) -> Result:
    plain = bench.needed_outgrow()
    tool = replace(plain, extra_flags=(*plain.extra_flags, *flags.split()))
    row = bench.row(workload_name(dataset), tool, tool.describe(dataset, settings), flags)
    with row as result, bench.workspace() as folder:
        page_cache.warm(dataset.train)
        command = tool.train(dataset, settings, folder)
        runs = [bench.run(command, settings) for _ in range(bench.options.repeat or 1)]
        result.extra[BOOSTING] = _boosting_seconds(record(result, runs))

        def test_loss() -> float:
            for command in tool.predict(dataset, settings, folder, [settings.trees]):
                bench.run(command, settings)
            return loss.score(dataset, settings, predictions(folder, settings.trees))

        result.metric, result.loss = loss.METRICS[dataset.objective], test_loss()
        if losses := [test_loss() for _ in each_member_alone(folder / "model")]:
            result.extra[MEAN_MEMBER] = fmean(losses)
        if max(run.peak_bytes for run in runs) > settings.budget:
            raise ToolError("over the budget")
    return result


def _boosting_seconds(usage: Usage) -> float:
    """All the time after the ingest, so an ensemble pays for its draws and out-of-bag metrics."""
    try:
        used = json.loads(usage.output)["usage"]
        ingest = sum(p["seconds"] for p in used["phases"] if p["name"] in ("survey", "bin"))
        return float(used["seconds"] - ingest)
    except (ValueError, KeyError, TypeError) as error:
        raise ToolError(f"cannot read the output of --json: {error!r}") from error


def each_member_alone(path: Path) -> Iterator[None]:
    """Rewrites an ensemble's file as a model of each member in turn (see docs/model-format.md)."""
    model = json.loads(path.read_bytes())
    members = model.get("members", [])
    model.pop("crc32", None)
    for member in members if len(members) > 1 else []:
        body = json.dumps(model | {"members": [member]}, separators=(",", ":")).encode()[:-1]
        path.write_bytes(body + b',\n"crc32":"%08x"}\n' % zlib.crc32(body))
        yield


def manual_table(results: list[Result]) -> str:
    """The table of docs/ensembles.md."""
    lines = [
        "| Data | Flags | Test loss | Mean member | Seconds | Peak MiB |",
        "|---|---|---|---|---|---|",
    ]
    workload = ""
    for result in results:
        mean = result.extra.get(MEAN_MEMBER)
        cells = [
            result.workload if result.workload != workload else "",
            f"`{result.variant}`" if result.variant else "none: one model on all rows",
            "failed" if result.error else f"{result.loss:.4f}",
            f"{mean:.4f}" if mean else "",
            f"{result.seconds:.1f}" if result.seconds else "",
            f"{result.peak_bytes / (1 << 20):.0f}" if result.peak_bytes else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
        workload = result.workload
    return "\n".join(lines) + "\n"
