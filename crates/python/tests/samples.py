"""Seeded tables with numbers, categories, missing values, and labels that depend on them all."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Sample(NamedTuple):
    frame: pd.DataFrame
    labels: dict[str, Any]
    """For each objective, a label for each row."""


def sample(count: int, seed: int, cities: int = 40) -> Sample:
    random = np.random.default_rng(seed)
    age, load = random.uniform(18, 80, count), random.normal(size=count)
    city, shop, size = (random.integers(0, kinds, count) for kinds in (cities, 9, 3))
    member, day = random.random(count) < 0.3, random.integers(0, 300, count)
    score = (age - 50) / 20 + load * (size - 1) + np.sin(city) + 2 * np.cos(city % 5 * shop)
    score += member + day / 200
    frame = pd.DataFrame(
        {
            "age": age.astype(np.float32),
            "load [kg]": load.astype(np.float32),
            "city": [f"city {code}" for code in city],
            "shop": [f"shop {code}" for code in shop],
            "size": np.array(["S", "M", "L"])[size],
            "member": member,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, unit="D"),
        }
    )
    for name in ("age", "city", "size"):
        is_missing = random.random(count) < 0.1
        frame[name] = frame[name].mask(is_missing)
        score += is_missing
    score += random.normal(scale=0.3, size=count)
    labels = {
        "squared": 100 + score,
        "poisson": random.poisson(np.exp(score / 4)),
        "binary": np.where(score > 1.5, "yes", "no"),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(score, [0.5, 2.5])],
    }
    return Sample(frame, labels)
