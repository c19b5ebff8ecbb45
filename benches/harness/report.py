"""Writes a report as Markdown, JSON and charts."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from harness import chart
from harness.files import write_text
from harness.results import Report, Result


def _number(value: float | None, pattern: str, unit: float = 1) -> str:
    return "" if value is None else pattern.format(value / unit)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _failure(error: str | None) -> str:
    """How the tool ended and the last thing it said. The JSON has more."""
    lines = (error or "").splitlines()
    return ": ".join(lines[:1] + lines[1:][-1:])


def _table(headings: list[str], rows: list[list[str]]) -> list[str]:
    """A Markdown table without the columns that are empty throughout."""
    kept = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    lines = [headings, ["---"] * len(headings), *rows]
    return ["| " + " | ".join(_cell(line[index]) for index in kept) + " |" for line in lines]


def _figures(report: Report) -> list[str]:
    columns: dict[str, Callable[[Result], str]] = {
        "Workload": lambda r: r.workload,
        "Tool": lambda r: r.label,
        "Cache": lambda r: r.cache,
        "Wall s": lambda r: _number(r.seconds, "{:.2f}"),
        "Start-up s": lambda r: _number(r.start_seconds, "{:.2f}"),
        "Loading s": lambda r: _number(r.load_seconds, "{:.2f}"),
        "Peak MiB": lambda r: _number(r.peak_bytes, "{:,.1f}", 1 << 20),
        "Metric": lambda r: r.metric or "",
        "Test loss": lambda r: _number(r.loss, "{:.6g}"),
        "Speed / fastest peer": lambda r: _number(report.speed_up(r), "{:.2f}x"),
        "Loss vs best peer": lambda r: _number(report.loss_gap(r), "{:+.2%}"),
    }
    extras = list(dict.fromkeys(name for result in report.results for name in result.extra))
    rows = [
        [column(result) for column in columns.values()]
        + [_number(result.extra.get(name), "{:.5g}") for name in extras]
        + [_failure(result.error)]
        for result in report.results
    ]
    return _table([*columns, *extras, "Failure"], rows)


def _charts(report: Report) -> dict[str, list[Result]]:
    """The curves of each workload, by file name."""
    charts: dict[str, list[Result]] = {}
    for result in report.results:
        if len(result.curve) > 1:
            words = re.findall(r"\w+", f"{report.suite} {result.workload.partition(' (')[0]}")
            charts.setdefault("-".join(dict.fromkeys(words)) + ".svg", []).append(result)
    return charts


def summary(report: Report) -> str:
    lines = [f"# {report.suite}" + ("" if report.complete else " (unfinished)"), ""]
    lines += [*_figures(report), ""]
    if report.notes:
        lines += [*(f"- {note}" for note in report.notes), ""]
    return "\n".join(lines)


def markdown(report: Report) -> str:
    lines = [summary(report)]
    lines += [f"![Test loss against time]({name})\n" for name in _charts(report)]
    lines += ["## Run", "", f"- Command: `{report.command}`", f"- Started: {report.started}"]
    lines += [f"- {name}: {value}" for name, value in report.machine.items()]
    settings = [[r.workload, r.label, r.version, f"`{r.settings}`"] for r in report.results]
    lines += ["", "## Settings", "", *_table(["Workload", "Tool", "Version", "Settings"], settings)]
    return "\n".join(lines) + "\n"


def write(report: Report, folder: Path) -> None:
    data = asdict(report)
    for row, result in zip(data["results"], report.results, strict=True):
        row |= {"speed_up": report.speed_up(result), "loss_gap": report.loss_gap(result)}
    write_text(folder / f"{report.suite}.json", json.dumps(data, indent=1) + "\n")
    write_text(folder / f"{report.suite}.md", markdown(report))
    for name, results in _charts(report).items():
        write_text(folder / name, chart.loss_against_time(results))
