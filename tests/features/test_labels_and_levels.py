"""Labels are matched or refused, and a level is the same in every container."""

from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sepspline

RANDOM = np.random.default_rng(0)
CODES, X = RANDOM.integers(0, 3, 120), RANDOM.random(120)
Y = 2 * X + 3 * CODES
NAMED = pd.DataFrame({"x": X, "k": CODES.astype(float)})
Backwards = namedtuple("Backwards", "k x")


@pytest.fixture
def named(regressor):
    return regressor().fit(NAMED, Y)


def test_a_labelled_row_is_read_by_label(named):
    f, entries = named.function_, {"k": 2.0, "x": 0.1}
    record = pd.DataFrame([entries]).to_records(index=False)[0]
    for row in (entries, pd.Series(entries), Backwards(**entries), record):
        for call in (f, f.gradient, f.hessian, lambda at: f.shap_values(at).values):
            assert_array_equal(call(row), call([0.1, 2.0]))
            assert_array_equal(call([row]), call([[0.1, 2.0]]))
        with pytest.raises(ValueError, match="same order"):
            named.predict([row])
        assert sepspline.onnx_feed(named, [row])["x"] == [0.1]
    assert f([0.1, 2.0]) == pytest.approx(6.2, abs=0.05)
    assert f.fix(pd.Series({"k": 2.0}))([0.1]) == pytest.approx(f(entries))
    assert f.integrate(Backwards((0, 1), (0.2, 0.4))) == f.integrate([(0.2, 0.4), (0, 1)])


def test_rows_with_other_labels_are_refused(named):
    row = {"x": 0.1, "k": 2.0}
    for rows in ([row, {"x": 0.1, "j": 2.0}], [row, [0.1, 2.0]]):
        with pytest.raises(ValueError, match="Row 1 of X has the labels"):
            named.function_(rows)
    for wrong in (pd.Series({"x": 0.1, "j": 2.0}), pd.Series([2.0, 0.1], [1, 0])):
        with pytest.raises(ValueError, match="lacks the columns"):
            named.function_(wrong)


def test_labelled_rows_fit_as_their_frame_does(regressor, named):
    rows = NAMED.to_dict("records")
    rows[1::2] = [dict(reversed(row.items())) for row in rows[1::2]]
    model = regressor().fit(rows, Y, np.r_[np.ones(119), 0])
    assert list(model.feature_names_in_) == ["x", "k"]
    assert_allclose(model.predict(rows), named.predict(NAMED), atol=0.01)


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [2021, 2020]])
def test_integer_labels_are_labels(regressor, labels, tmp_path):
    frame = NAMED.set_axis(labels, axis=1)
    model, swapped = regressor().fit(frame, Y), frame[labels[::-1]]
    expected = model.predict(frame)
    sepspline.save(model.function_, tmp_path / "f.sepspline")
    sepspline.save(model, tmp_path / "m.sepspline")
    loaded = (
        sepspline.load(tmp_path / "f.sepspline"),
        sepspline.load(tmp_path / "m.sepspline").function_,
    )
    for f in (model.function_, *loaded):
        assert_allclose(f(swapped), expected)
        assert_allclose(f(swapped.iloc[3]), expected[3])
        assert_allclose(f(frame.to_numpy()), expected)
    assert_array_equal(sepspline.onnx_feed(model, swapped)["X"], frame)
    for call in (model.predict, model.function_, lambda X: sepspline.onnx_feed(model, X)):
        with pytest.raises(ValueError, match=r"feature names should match|lacks the columns"):
            call(frame.set_axis([7, 8], axis=1))
    with pytest.raises(ValueError, match="same order"):
        model.predict(swapped)


def test_a_series_as_a_parameter_goes_by_its_labels(regressor):
    options = {"categorical_features": {"k": True, "x": False}, "n_basis": {"k": 9, "x": 5}}
    model = regressor(**{name: pd.Series(value) for name, value in options.items()})
    x, k = model.fit(NAMED, Y).function_.features
    assert (x.kind, x.basis.size, k.kind) == ("number", 5, "category")
    with pytest.raises(ValueError, match="n_basis is a Series whose integer labels"):
        regressor(n_basis=pd.Series([5, 9], [1, 0])).fit(NAMED, Y)


def test_outputs_in_another_order_are_refused(regressor):
    y = pd.DataFrame({"a": Y, "b": -Y})
    with pytest.raises(ValueError, match="order of training"):
        regressor().fit(NAMED, y).score(NAMED, y[["b", "a"]])
    with pytest.raises(ValueError, match="order of training"):
        sepspline.SeparableSplineRegressor().fit(NAMED, y, X_val=NAMED, y_val=y[["b", "a"]])


def with_ids(ids):
    return pd.DataFrame({"x": X, "id": ids})


LONG = [10**18 + int(code) for code in CODES]
CONTAINERS = {
    "integers": with_ids(LONG),
    "decimals": with_ids([Decimal(f"{one}.00") for one in LONG]),
    "polars decimals": pl.DataFrame({"x": X, "id": map(Decimal, LONG)}),
    "arrow decimals": pa.table({"x": X, "id": list(map(Decimal, LONG))}),
    "rows": list(zip(X.tolist(), LONG, strict=True)),
    "dicts": [{"x": x, "id": one} for x, one in zip(X, LONG, strict=True)],
}


@pytest.mark.parametrize("table", CONTAINERS.values(), ids=CONTAINERS)
def test_long_identifiers_stay_apart(regressor, table):
    f = regressor(categorical_features=[1]).fit(table, Y).function_
    assert set(f.features[1].levels) == set(LONG)
    assert_allclose(f(CONTAINERS["rows"]), Y, atol=0.05)
    assert f([0.5, LONG[0]]) == pytest.approx(1 + 3 * CODES[0], abs=0.05)


@pytest.mark.parametrize(("first", "width"), [(20_000_001, "float32"), (2**60 + 1, "float64")])
def test_a_rounded_identifier_is_its_level_or_an_error(regressor, first, width):
    model = regressor(categorical_features=["id"])
    exact = with_ids(first + 1000 * CODES)
    rounded = exact.astype({"id": width})
    forms = [rounded, pl.from_pandas(rounded), rounded.astype({"id": "category"})]
    forms += [rounded.astype({"id": width.title()}), pa.table(rounded), exact]
    for training in (rounded, exact):
        model.fit(training, Y)
        for given in forms:
            assert_allclose(model.predict(given), Y, atol=0.05)
    # The neighbour that a level rounds to is, as an integer, another identifier.
    assert_array_equal(*(model.predict(with_ids(unseen)) for unseen in (first - 1, 5)))
    close = with_ids(first - 1 + CODES)
    with pytest.raises(ValueError, match=r"'id'.*a rounding of both"):
        model.fit(close, Y).predict(close.astype({"id": width}))


def test_onnx_follows_the_same_rule(regressor):
    runtime = pytest.importorskip("onnxruntime")
    exact = with_ids(20_000_001 + 10 * CODES)
    rounded = exact.astype({"id": "float32"})
    for training, given in ((exact, rounded), (rounded, exact)):
        model = regressor(categorical_features=["id"]).fit(training, Y)
        session = runtime.InferenceSession(sepspline.to_onnx(model).SerializeToString())
        assert_allclose(session.run(None, sepspline.onnx_feed(model, given))[0], Y, atol=0.05)


def test_bins_are_the_same_whatever_the_type_of_their_edges(regressor):
    whole, floats = (pd.cut(CODES + 0.5, edges) for edges in ([0, 1, 2, 3], [0.0, 1, 2, 3]))
    for training, given in ((whole, floats), (floats, whole), (whole, floats.astype(str))):
        assert_allclose(
            regressor().fit(with_ids(training), Y).predict(with_ids(given)), Y, atol=0.05
        )
    other_side = pd.cut(CODES + 0.5, [0, 1, 2, 3], right=False)
    f = regressor().fit(with_ids(whole), Y).function_
    assert_array_equal(f(with_ids(other_side)), f(with_ids("unseen")))


def test_any_classes_can_be_scored(classifier):
    noisy, weights = np.r_[CODES[:90], (CODES[90:] + 1) % 3], np.arange(120.0)
    expected = np.average(noisy == CODES, weights=weights)
    bins = pd.IntervalIndex.from_breaks([0, 1, 2, 3])
    for labels in (bins, pd.period_range("2020", periods=3), np.array([10**18 + 1, 10**18, 5])):
        model = classifier().fit(NAMED, pd.Series(labels[CODES]))
        assert model.score(NAMED, pd.Series(labels[noisy]), weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="mixed types"):
        model.score(NAMED, CODES.astype(str))
    assert (
        classifier().fit(NAMED, bins[CODES]).score(NAMED, pd.cut(CODES + 0.5, [0.0, 1, 2, 3])) == 1
    )


def test_tiny_values_are_fitted_or_refused_by_name(regressor):
    small = NAMED.assign(x=X * 1e-280)
    assert_allclose(regressor().fit(small, Y).predict(small), Y, atol=0.05)
    for scale in (1e-291, 1e-320):
        with pytest.raises(ValueError, match=r"'x'.*rescale"):
            regressor().fit(NAMED.assign(x=X * scale), Y)
