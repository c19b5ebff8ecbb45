"""Suites that compare test loss on real data."""

from collections import defaultdict
from dataclasses import replace
from statistics import geometric_mean

from harness import catalogue
from harness.bench import Bench
from harness.files import HarnessError
from harness.task import Settings

# Objective, data set. Each set's label lies in the objective's domain.
OBJECTIVE_CASES = (
    ("squared", "california_housing"),
    ("absolute", "california_housing"),
    ("huber", "california_housing"),
    ("quantile", "diamonds"),
    ("poisson", "bike_sharing"),
    ("gamma", "diamonds"),
    ("tweedie", "fremtpl2"),
    ("binary", "adult"),
    ("multiclass", "letter"),
    ("rank", "mq2008"),
)
# In dollars of house value: about the typical error, so that both arms of the loss are used.
HUBER_DELTA = 40_000.0


def _settings(bench: Bench) -> Settings:
    return bench.settings(trees=200, depth=6, huber_delta=HUBER_DELTA)


def _entries(bench: Bench, names: list[str] | None) -> dict[str, catalogue.Entry]:
    entries = catalogue.read(bench.options.data_dir)
    for name in names or entries:
        if name not in entries:
            raise HarnessError(f"--data-dir has no {name!r}, only {', '.join(entries)}")
        catalogue.checked(entries[name].dataset)
    return {name: entries[name] for name in names or entries}


def quality(bench: Bench) -> None:
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    entries = _entries(bench, bench.options.sets)
    for name, entry in entries.items():
        for tool in bench.tools(entry.dataset, ["outgrow"]):
            result = bench.train(tool, entry.dataset, _settings(bench), points=1)
            if result.loss is not None and entry.reference:
                best = min(entry.reference.values())
                ratios[tool.name][name] = result.loss / best
                result.extra["Best reference"] = best
                result.extra["Worst reference"] = max(entry.reference.values())
                result.extra["Loss / best"] = result.loss / best
                bench.save()
    for label, by_set in ratios.items():
        worst = max(by_set, key=by_set.__getitem__)
        bench.note(
            f"{label}: the geometric mean of loss / best reference is "
            f"{geometric_mean(by_set.values()):.4f} over {len(by_set)} of {len(entries)} sets; "
            f"the highest is {by_set[worst]:.4f}, on {worst}."
        )


def objectives(bench: Bench) -> None:
    wanted = bench.options.sets
    cases = [case for case in OBJECTIVE_CASES if not wanted or case[1] in wanted]
    if not cases:
        names = ", ".join(dict.fromkeys(name for _, name in OBJECTIVE_CASES))
        raise HarnessError(f"the objectives suite runs on {names}; --sets names none of them")
    entries = _entries(bench, [name for _, name in cases])
    for objective, name in cases:
        dataset = replace(entries[name].dataset, objective=objective)
        for tool in bench.tools(dataset, ["xgboost", "lightgbm"]):
            bench.train(tool, dataset, _settings(bench), detail=f", {objective}", points=1)
