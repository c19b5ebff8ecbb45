"""Suites that time training from file to model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from harness import catalogue, registry
from harness.bench import Bench
from harness.results import Point, Result
from harness.task import Dataset


def _against_fastest(bench: Bench, results: Sequence[Result]) -> None:
    finished = [(r.seconds, r.loss, r) for r in results if r.seconds and r.loss and not r.error]
    peers = [row for row in finished if row[2].tool != "outgrow"]
    if not peers:
        return
    peer_seconds, peer_loss, peer = min(peers, key=lambda row: row[0])
    for seconds, loss, result in finished:
        if result.tool == "outgrow":
            bench.note(
                f"{result.workload}: {result.label} has {peer_seconds / seconds:.2f}x the speed of "
                f"the fastest peer, {peer.label}, and {loss / peer_loss - 1:+.2%} on its loss."
            )


def _race(bench: Bench, dataset: Dataset, repeat: int = 1) -> None:
    tools, settings = bench.tools(dataset), bench.settings()
    _against_fastest(bench, [bench.train(t, dataset, settings, repeat=repeat) for t in tools])


def shape(name: str, bench: Bench) -> None:
    _race(bench, bench.generated(name), repeat=5 if name == "small" else 1)


def real(bench: Bench) -> None:
    options = bench.options
    on_disk = catalogue.read(options.data_dir) if options.data_dir else {}
    datasets = [
        catalogue.checked(on_disk[name].dataset)
        if name in on_disk
        else registry.fetch(options.registry, name, options.data_cache)
        for name in options.sets or on_disk
    ]
    for dataset in datasets:
        _race(bench, dataset)


def seconds_to_reach(curve: Sequence[Point], loss: float) -> float | None:
    """When the curve first falls to `loss`, by a straight line between its points."""
    if curve and curve[0].loss <= loss:
        return curve[0].seconds
    for before, after in pairwise(curve):
        if after.loss <= loss:
            share = (before.loss - loss) / (before.loss - after.loss)
            return before.seconds + share * (after.seconds - before.seconds)
    return None


def sampling(bench: Bench) -> None:
    outgrow, dataset = bench.needed_outgrow(), bench.generated("dense")
    settings, share = bench.settings(), bench.options.sample
    variant, detail = f"sample {share}", f", {settings.trees} trees"
    sampled = replace(settings, sample=share)
    results = [bench.train(outgrow, dataset, sampled, detail=detail, variant=variant)]
    results += [bench.train(t, dataset, settings, detail=detail) for t in bench.tools(dataset)]
    _against_fastest(bench, results)

    trees = 5 * settings.trees
    detail = f", {trees} trees"
    full = bench.train(outgrow, dataset, replace(settings, trees=trees), detail=detail)
    run = bench.train(
        outgrow, dataset, replace(sampled, trees=trees), detail=detail, variant=variant
    )
    if full.loss is None or full.seconds is None or run.loss is None:
        return
    bench.note(
        f"At {trees} trees, sampling has {run.loss / full.loss - 1:+.2%} on the all-rows loss."
    )
    if run.loss > full.loss:
        # More of the cheap trees may still get there first.
        longer, variant = replace(sampled, trees=2 * trees), f"{variant}, {2 * trees} trees"
        points = 2 * bench.options.curve_points
        run = bench.train(outgrow, dataset, longer, detail=detail, variant=variant, points=points)
    if seconds := seconds_to_reach(run.curve, full.loss):
        share_of_time = f"{seconds / full.seconds:.2f} of the all-rows time"
        bench.note(f"Sampling reaches the all-rows loss after {seconds:.1f} s, {share_of_time}.")
    elif run.curve:
        bench.note(f"Sampling does not reach the all-rows loss in {run.curve[-1].rounds} trees.")
