"""Suites that vary what outgrow is given: memory, threads and a page cache."""

from dataclasses import replace
from pathlib import Path

from harness import machine, page_cache
from harness.bench import Bench, record, workload_name
from harness.options import MemoryCase, memory_case
from harness.process import ToolError
from harness.tools import size_text

MEMORY_CASES = ("dense:10M:128MiB", "dense:100M:128MiB", "wide:100k:256MiB", "small:10M:64MiB")
DISK_TEST_BYTES = 1 << 30


def scaling(bench: Bench) -> None:
    outgrow, dataset, usual = bench.needed_outgrow(), bench.generated("dense"), bench.settings()
    # Three quarters of the machine, in whole MiB, stands for "no limit".
    roomy = replace(usual, budget=machine.memory_bytes() * 3 // 4 >> 20 << 20)
    results = [
        bench.train(
            outgrow,
            dataset,
            settings,
            variant=f"{size_text(settings.budget)}, threads {settings.threads}",
        )
        for settings in (usual, roomy, replace(usual, threads=1))
    ]
    base, unlimited, serial = (result.seconds for result in results)
    if base and unlimited:
        budget = size_text(usual.budget)
        bench.note(f"A budget of {budget} takes {base / unlimited:.2f}x the time of no limit.")
    if base and serial:
        bench.note(f"{usual.threads} threads have {serial / base:.2f}x the speed of one.")
    models = [result.model_sha256 for result in results]
    if all(models):
        if len(set(models)) == 1:
            bench.note("The three model files are byte-identical.")
        else:
            results[-1].error = "the three model files are not identical"


def _memory_case(bench: Bench, case: MemoryCase) -> None:
    outgrow, dataset = bench.needed_outgrow(), bench.generated(case.shape, case.rows)
    settings = bench.settings(trees=10, budget=case.budget)
    learner = outgrow.learner_flags(dataset, settings)
    with bench.workspace() as folder:
        store, model = folder / "store", folder / "model"
        label, train = ["--label", dataset.label], [*learner, "--valid", str(dataset.test)]
        steps: dict[str, list[str | Path]] = {
            "train from files": ["train", dataset.train, *label, *train, "--out", folder / "first"],
            "ingest": ["ingest", dataset.train, *label, "--out", store],
            "train from the store": ["train", store, *label, *train, "--out", model],
            "predict": ["predict", model, dataset.train, "--out", folder / "out.parquet"],
        }
        for step, words in steps.items():
            page_cache.warm(dataset.train)
            described = outgrow.describe(dataset, settings)
            with bench.row(workload_name(dataset), outgrow, described, step) as result:
                usage = bench.run(outgrow.command(settings, folder, *words), settings)
                record(result, [usage])
                result.extra["Budget MiB"] = case.budget / (1 << 20)
                result.extra["Peak / budget"] = usage.peak_bytes / case.budget
                if usage.peak_bytes > case.budget:
                    raise ToolError("over the budget")


def memory(bench: Bench) -> None:
    for case in bench.options.case or map(memory_case, MEMORY_CASES):
        _memory_case(bench, case)


def cold(bench: Bench) -> None:
    dataset, settings = bench.generated("dense"), bench.settings()
    with bench.workspace() as folder:
        size = round(DISK_TEST_BYTES * min(1, bench.options.scale))
        disk_rate = page_cache.sequential_rate(folder, size)
    bench.note(f"The disk reads one file sequentially at {disk_rate / 1e6:,.0f} MB/s.")
    runs = [(tool, settings, "") for tool in bench.tools(dataset, ["xgboost-external"])]
    if bench.outgrow:
        share = bench.options.sample
        runs.insert(1, (bench.outgrow, replace(settings, sample=share), f"sample {share}"))
    for tool, chosen, variant in runs:
        result = bench.train(tool, dataset, chosen, variant=variant, cold=True)
        if result.disk_read_bytes is not None:
            result.extra["Read from disk GB"] = result.disk_read_bytes / 1e9
        if result.disk_rate is not None:
            result.extra["Boosting MB/s"] = result.disk_rate / 1e6
            result.extra["Share of disk rate"] = result.disk_rate / disk_rate
        bench.save()
