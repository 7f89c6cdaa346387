"""Bins, periods, long integers and single rows, as pandas hands them over."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sepspline
from sepspline.cli.scores import class_labels

X = pd.DataFrame({"a": np.linspace(0, 1, 30)})
QUICK = {"rank": 1, "n_basis": 4, "smoothing": 1e-3, "effort": "fast"}
IDS = [10**18 + row % 3 for row in range(30)]


@pytest.mark.parametrize(
    "classes",
    [
        pd.cut(X["a"], [-np.inf, 0.5, 1]).cat.categories,
        pd.period_range("2020-01", periods=2, freq="Q-MAR"),
        pd.IntervalIndex.from_breaks(pd.date_range("2020", periods=3, freq="QS", tz="CET")),
        pd.interval_range(pd.Timedelta(0), periods=2, closed="left"),
    ],
)
def test_bins_and_periods_are_saved_as_classes(classes, tmp_path):
    y = pd.Series(classes[np.arange(30) // 15])
    model = sepspline.SeparableSplineClassifier(**QUICK).fit(X, y)
    sepspline.save(model, tmp_path / "model")
    loaded = sepspline.load(tmp_path / "model")
    assert list(loaded.classes_) == list(classes)
    assert len(set(class_labels(loaded))) == 2
    assert loaded.score(X, y) == model.score(X, y) > 0.9


@pytest.mark.parametrize(
    "table",
    [
        np.array(IDS)[:, None],
        [[one, 0.5] for one in IDS],
        pd.DataFrame({"x0": pd.array([None, *IDS[1:]], "Int64")}),
        pl.DataFrame({"x0": [None, *IDS[1:]]}),
    ],
)
def test_integers_that_merge_as_floats_are_refused(table):
    with pytest.raises(ValueError, match=r"'x0'.*categorical_features"):
        sepspline.SeparableSplineRegressor(**QUICK).fit(table, X["a"])


def test_single_rows():
    model = sepspline.SeparableSplineRegressor(**QUICK).fit(X, X["a"])
    for row in ({"a": 0.5}, pd.Series({"a": 0.5})):
        with pytest.raises(ValueError, match=r"\[row\]"):
            model.predict(row)
        assert model.predict([row]) == pytest.approx([0.5], abs=0.05)
    for rows in (X[:1], X.iloc[[3, 3, 3]]):
        with pytest.raises(ValueError, match="X has too few different rows"):
            model.function_.compress(X=rows)
