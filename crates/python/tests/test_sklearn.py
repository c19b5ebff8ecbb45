"""The estimators in scikit-learn's own checks and tools."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import Sample
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

from outgrow import OutgrowClassifier, OutgrowRanker, OutgrowRegressor

pytestmark = pytest.mark.filterwarnings("ignore::outgrow.OutgrowWarning")

WEIGHTS_ARE_NOT_REPEATS = "bins and min_leaf_rows count rows, whatever their weights"
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_NOT_REPEATS,
}
SMALL: dict[str, Any] = {"trees": 8, "learning_rate": 0.4, "threads": 1}


class RankerOfOneQuery(OutgrowRanker):
    """The checks pass no groups, and labels that need not be grades of relevance."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **_: Any) -> OutgrowRanker:
        return super().fit(X, y, sample_weight, group=np.zeros(np.shape(np.asarray(y))[:1], int))

    def score(self, X: Any, y: Any, group: Any = None) -> float:
        return super().score(X, y, np.zeros(len(y), int))


@estimator_checks.parametrize_with_checks(
    [OutgrowClassifier(**SMALL), OutgrowRegressor(**SMALL), RankerOfOneQuery(**SMALL)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_estimator_check(estimator: Any, check: Any) -> None:
    check(estimator)


@pytest.mark.parametrize("kind", [OutgrowClassifier, OutgrowRegressor])
def test_column_names_are_held_to_the_convention(kind: Any) -> None:
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(**SMALL))


def test_a_grid_search_over_a_pipeline_takes_a_raw_frame(rows: Sample) -> None:
    prepare = make_column_transformer((SimpleImputer(), ["age"]), remainder="passthrough")
    steps = [
        ("prepare", prepare.set_output(transform="pandas")),
        ("boost", OutgrowClassifier(**SMALL)),
    ]
    search = GridSearchCV(Pipeline(steps), {"boost__depth": [1, 5]}, cv=2, error_score="raise")
    search.fit(rows.frame, rows.labels["binary"])
    assert search.best_params_ == {"boost__depth": 5}
    assert search.best_score_ > 0.7
    assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict(rows.frame), search.predict(rows.frame)
    )


@pytest.mark.parametrize(
    "classes",
    [
        ["b", "NA", "a"],
        ["1", "01", "1.0"],
        ["True", "true", ""],
        [" a", "a", "b\u00a0c"],
        [10, 9, -1],
        [2.0, 1.0],
        [True, False],
        [2**60, 2**60 + 1],
    ],
)
def test_classes_come_back_as_they_were_given(classes: list[Any]) -> None:
    x = np.arange(90).reshape(-1, 1) % len(classes)
    y = np.array(classes)[x[:, 0]]
    estimator = OutgrowClassifier(**SMALL).fit(x, y, valid=(x, y))
    assert_array_equal(estimator.classes_, np.unique(y), strict=True)
    assert_array_equal(estimator.predict(x), y, strict=True)


def test_it_fits_on_a_file(repository: Path) -> None:
    estimator = OutgrowClassifier(**SMALL).fit(repository / "datasets/flights.parquet", "delayed")
    test = repository / "datasets/flights-test.csv"
    assert estimator.classes_.tolist() == [0, 1]
    assert_array_equal(estimator.predict(test), estimator.predict(pd.read_csv(test)))


def test_importances_follow_the_input_columns(rows: Sample) -> None:
    estimator = OutgrowRegressor(ignore=["age"], **SMALL).fit(rows.frame, rows.labels["squared"])
    shares = dict(zip(estimator.feature_names_in_, estimator.feature_importances_, strict=True))
    assert shares["age"] == 0 < shares["city"]
    assert sum(shares.values()) == pytest.approx(1)


def test_the_ranker_orders_each_query(rows: Sample) -> None:
    grades, query = (
        np.unique(rows.labels["multiclass"], return_inverse=True)[1],
        np.arange(3000) // 20,
    )
    ranker = OutgrowRanker(**SMALL).fit(rows.frame, grades, group=query)
    expected = ndcg_score(
        (2**grades - 1).reshape(-1, 20), ranker.predict(rows.frame).reshape(-1, 20), k=10
    )
    assert ranker.score(rows.frame, grades, query) == pytest.approx(expected, abs=0.005)
    assert expected > 0.8
    with pytest.raises(ValueError, match="needs group"):
        clone(ranker).fit(rows.frame, grades)


def test_wrong_parameters_are_refused(rows: Sample) -> None:
    with pytest.raises(TypeError, match="learning_rate"):
        OutgrowRegressor(learning_rat=1)
    with pytest.raises(ValueError, match="one of binary, multiclass"):
        OutgrowClassifier(objective="squared").fit(rows.frame, rows.labels["binary"])
