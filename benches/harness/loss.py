"""Scores a prediction file. Every tool is judged by this code, never by its own metric."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from harness.process import ToolError
from harness.task import Dataset, Settings

Values = NDArray[np.float64]

METRICS = {
    "binary": "log loss",
    "multiclass": "log loss",
    "squared": "RMSE",
    "absolute": "MAE",
    "huber": "Huber loss",
    "quantile": "pinball loss",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
    "rank": "1 - NDCG@10",
}


def _floats(column: pa.ChunkedArray) -> Values:
    return np.asarray(column.to_numpy(), dtype=np.float64)


def group_starts(groups: pa.ChunkedArray) -> NDArray[np.intp]:
    """The first row of each run of equal values."""
    values = groups.to_numpy()
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def _log_losses(labels: pa.ChunkedArray, predictions: pa.Table) -> Values:
    classes = [name[2:] for name in predictions.column_names if name.startswith("p_")]
    codes = pc.index_in(labels.cast(pa.string()), pa.array(classes, pa.string()))
    if codes.null_count:
        raise ToolError(f"no p_ column for the class {labels.filter(codes.is_null())[0]}")
    chances = np.stack([_floats(predictions[f"p_{name}"]) for name in classes])
    of_truth = chances[codes.to_numpy(), np.arange(len(labels))]
    return np.asarray(-np.log(np.maximum(of_truth, 1e-15)))


def _row_losses(objective: str, y: Values, guess: Values, settings: Settings) -> Values:
    error, delta, power = y - guess, settings.huber_delta, settings.tweedie_power
    match objective:
        case "squared":
            return error**2
        case "absolute":
            return np.abs(error)
        case "huber":
            return np.where(abs(error) <= delta, error**2 / 2, delta * (abs(error) - delta / 2))
        case "quantile":
            return np.maximum(settings.quantile * error, (settings.quantile - 1) * error)
        case "poisson":
            return 2 * (y * np.log(np.where(y > 0, y / guess, 1)) - error)
        case "gamma":
            return 2 * (np.log(guess / y) + y / guess - 1)
        case "tweedie":
            return 2 * (
                y ** (2 - power) / ((1 - power) * (2 - power))
                - y * guess ** (1 - power) / (1 - power)
                + guess ** (2 - power) / (2 - power)
            )
    raise ToolError(f"no metric for the objective {objective!r}")


def _mean_ndcg(y: Values, scores: Values, starts: NDArray[np.intp]) -> float:
    """NDCG@10 over the groups with a relevant row. Tied rows share their gain."""
    discounts = 1 / np.log2(np.arange(2, 12))
    results = []
    for gains, guess in zip(
        np.split(2**y - 1, starts[1:]), np.split(scores, starts[1:]), strict=True
    ):
        if gains.any():
            _, tie, sizes = np.unique(-guess, return_inverse=True, return_counts=True)
            ranked = np.repeat(np.bincount(tie, gains) / sizes, sizes)[:10]
            ideal = np.sort(gains)[::-1][:10]
            results.append(ranked @ discounts[: len(ranked)] / (ideal @ discounts[: len(ideal)]))
    return float(np.mean(results))


def score(dataset: Dataset, settings: Settings, prediction_file: Path) -> float:
    """The loss on `dataset.test` of a file laid out as `outgrow predict` writes it."""
    roles = [name for name in (dataset.label, dataset.weight, dataset.group) if name]
    truth = pq.read_table(dataset.test, columns=roles)
    predictions = pq.read_table(prediction_file)
    if len(predictions) != len(truth):
        raise ToolError(f"{len(predictions)} predictions for {len(truth)} rows")
    labels = truth[dataset.label]
    weights = _floats(truth[dataset.weight]) if dataset.weight else None
    if dataset.has_classes:
        loss = float(np.average(_log_losses(labels, predictions), weights=weights))
    elif dataset.objective == "rank":
        starts = group_starts(truth[dataset.group])
        loss = 1 - _mean_ndcg(_floats(labels), _floats(predictions["prediction"]), starts)
    else:
        guess = _floats(predictions["prediction"])
        losses = _row_losses(dataset.objective, _floats(labels), guess, settings)
        loss = float(np.average(losses, weights=weights))
    if not np.isfinite(loss):
        raise ToolError(f"the predictions give a loss of {loss}")
    return float(np.sqrt(loss)) if dataset.objective == "squared" else loss
