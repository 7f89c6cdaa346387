"""ONNX Runtime answers as the model does."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.interpolate import BSpline
from sklearn.exceptions import NotFittedError

from sepspline import (
    BSplineBasis,
    CategoricalBasis,
    PeriodicBasis,
    SeparableSpline,
    SeparableSplineClassifier,
    SeparableSplineRegressor,
    onnx_feed,
    to_onnx,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

QUICK = {"rank": 3, "n_basis": 6, "max_iter": 4, "solver": "gauss_newton", "n_jobs": 1}
KINDS = {"categorical_features": ["code", "serial", "opened"], "periodic_features": {"hour": 24}}
POINTS = np.random.default_rng(0).random((80, 3))


def start(model, **options):
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(
        exported.SerializeToString(), settings, providers=["CPUExecutionProvider"]
    )


def run(model, X, **options):
    return start(model, **options).run(None, onnx_feed(model, X, **options))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-13, strict=True)


def table(seed, n_rows=200, width=1.0):
    """Every kind of column. A width above 1 brings unseen levels and values out of range."""
    rng = np.random.default_rng(seed)
    steps, day = int(4 * width), pd.Timestamp("2024-01-01")
    frame = pd.DataFrame(
        {
            "mass": rng.uniform(-width, width, n_rows),
            "years": rng.uniform(0.1, 2, n_rows),
            "hour": rng.uniform(12 - 12 * width, 12 + 12 * width, n_rows),
            "town": [f"Åby {i}" for i in rng.integers(steps, size=n_rows)],
            "code": rng.integers(-steps, steps, n_rows) / 2,
            "serial": 2**60 + rng.integers(steps, size=n_rows),
            "paid": rng.random(n_rows) < 0.5,
            "day": day + pd.to_timedelta(rng.integers(90 * width, size=n_rows), "D"),
            "opened": day + pd.to_timedelta(rng.integers(steps, size=n_rows), "D"),
            "wait": pd.to_timedelta(rng.uniform(0, 60 * width, n_rows), "s"),
            "blank": np.nan if width == 1 else "filled",
        }
    )
    frame["seen"] = (frame["day"] + frame["wait"]).dt.tz_localize("Asia/Tokyo")
    gaps = ["mass", "town", "day"] + ["hour", "code", "wait", "seen", "opened"] * (width > 1)
    return frame.assign(**{name: frame[name].mask(rng.random(n_rows) < 0.1) for name in gaps})


TRAINING, NEW = table(1), table(2, width=2.0)
TARGET = np.exp(TRAINING["mass"].fillna(1) * TRAINING["code"] + TRAINING["town"].isna())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"extrapolation": "linear"},
        {"loss": "huber", "degree": 5},
        {"loss": "quantile", "quantile": 0.8, "degree": 0},
        {"loss": "poisson", "exposure": "years"},
        {"loss": "gamma", "fit_intercept": False},
        {"loss": "tweedie", "exposure": 1, "extrapolation": "linear"},
    ],
    ids=str,
)
@pytest.mark.parametrize("several", [False, True])
def test_regressors(options, several):
    target = np.column_stack([TARGET, TRAINING["years"]]) if several else TARGET
    model = SeparableSplineRegressor(**QUICK, **KINDS, **options).fit(TRAINING, target)
    rows = NEW.assign(years=np.r_[0.0, NEW["years"][1:]])
    assert_close(run(model, rows)[0], model.predict(rows))


@pytest.mark.parametrize(
    "labels", [[False, True], [7, -2], [1.0, 2.0, 5.0], ["ja", "nej", "måske", "?"]], ids=str
)
def test_classifiers(labels):
    target = np.array(labels)[pd.qcut(TARGET.rank(method="first"), len(labels), labels=False)]
    model = SeparableSplineClassifier(**QUICK, **KINDS).fit(TRAINING, target)
    session = start(model)
    probabilities, label = session.run(["probabilities", "label"], onnx_feed(model, NEW))
    assert_close(probabilities, model.predict_proba(NEW))
    assert label.tolist() == model.predict(NEW).tolist()
    described = session.get_modelmeta().custom_metadata_map
    assert json.loads(described["outputs"]) == [str(label) for label in sorted(labels)]


@pytest.mark.parametrize("seed", range(12))
def test_random_functions_on_and_beside_their_knots(seed):
    rng = np.random.default_rng(seed)
    rank, outputs = rng.choice([1, 7, 300]), [(), (1,), (3,)][seed % 3]
    knots = np.cumsum(rng.uniform(0.01, 1, rng.integers(2, 300))) * 10.0 ** rng.integers(-8, 9)
    bases = [
        BSplineBasis(knots, seed % 6, ["constant", "linear"][seed // 6]),
        PeriodicBasis(knots, seed % 6),
        CategoricalBasis(int(rng.integers(1, 40))),
    ]
    tables = [rng.uniform(0.5, 1.5, (basis.size, rank)) for basis in bases]
    function = SeparableSpline(bases, tables, rng.random((rank, *outputs)), rng.random(outputs))
    beside = np.nextafter(knots, [[-np.inf], [np.inf]]).ravel()
    values = np.r_[knots, beside, -knots, 3 * knots, np.nan, 1e308, -1e308]
    X = np.column_stack([values, rng.permutation(values), rng.integers(-2, 42, len(values))])
    session = start(function)
    for rows in (X, X[:1], X[:0]):
        assert_close(session.run(None, {"X": rows})[0], function(rows))


def test_a_spline_agrees_with_scipy():
    basis, coefficients = BSplineBasis([0, 0.2, 0.7, 1]), np.array([3.0, -1, 4, 1, -5, 9])
    session = start(SeparableSpline([basis], [coefficients[:, None]]))
    expected = BSpline(basis.knot_vector, coefficients, 3)(POINTS[:, 0])
    assert_close(session.run(None, {"X": POINTS[:, :1]})[0], expected)


def test_constant_functions():
    no_terms = SeparableSpline([CategoricalBasis(2)], [np.ones((2, 0))], intercept=2.0)
    assert run(no_terms, np.zeros((3, 1)))[0].tolist() == [2.0] * 3
    no_features = SeparableSpline([], [], [1.0, 2.0], 0.5)
    assert run(no_features, np.zeros((3, 0)))[0].tolist() == [3.5] * 3


def test_a_matrix_holds_the_exposure_in_its_place():
    X = np.column_stack([POINTS[:, :2], (4 * POINTS[:, 2]).round()])
    model = SeparableSplineRegressor(**QUICK, loss="poisson", exposure=1, categorical_features=[2])
    model.fit(X, X.sum(axis=1))
    assert_close(start(model).run(None, {"X": X})[0], model.predict(X))
    assert list(onnx_feed(model, X, "columns")) == ["x0", "x1", "x2"]
    assert_close(run(model, X, inputs="columns")[0], model.predict(X))


def test_columns_may_have_any_name_and_order():
    frame = pd.DataFrame(POINTS, columns=["t0", "prediction", ""])
    model = SeparableSplineRegressor(**QUICK).fit(frame, POINTS.sum(axis=1))
    assert [entry.name for entry in start(model).get_inputs()] == ["t0", "prediction", "_"]
    assert_close(run(model, frame.iloc[:, ::-1])[0], model.predict(frame))
    assert_close(start(model, inputs="matrix").run(None, {"X": POINTS})[0], model.predict(frame))
    frame.columns = [2, 0, 1]
    model.fit(frame, POINTS[:, 0])
    assert_close(run(model, frame[[0, 1, 2]])[0], model.predict(frame))


@pytest.mark.parametrize("levels", [["a"], ["", "a"], ["", "nan", "None", "<NA>"]], ids=str)
def test_missing_text_never_takes_the_place_of_a_level(levels):
    frame = pl.DataFrame({"word": [*levels, None] * 10})
    model = SeparableSplineRegressor(**QUICK).fit(frame, np.arange(len(frame)) % (len(levels) + 1))
    rows = pl.DataFrame({"word": ["", "nan", "None", "<NA>", "_", "a", None]})
    assert_close(run(model, rows)[0], model.predict(rows))


@pytest.mark.parametrize("fitted_as", [np.float32, np.float64])
def test_numeric_levels_survive_a_narrower_type(fitted_as):
    levels = np.array([0.1, 0.7, 2.0, 2.0**24])
    model = SeparableSplineRegressor(**QUICK, categorical_features=[0])
    model.fit(np.tile(levels, 10).astype(fitted_as)[:, None], np.tile([1, 5, 2, 9], 10))
    X = np.r_[levels, levels.astype(np.float32), levels + 1e-12, levels + 1, np.nan][:, None]
    assert_close(start(model).run(None, {"X": X})[0], model.predict(X))


def test_inputs_written_by_hand():
    frame = TRAINING[["town", "day"]]
    model = SeparableSplineRegressor(**QUICK).fit(frame, TARGET)
    towns = np.array(["Åby 1", "unseen", "", None, np.nan, pd.NA], object)
    found = start(model).run(None, {"town": towns, "day": np.full(6, 1_706_745_600.0)})[0]
    rows = pd.DataFrame({"town": [*towns[:2], *[None] * 4], "day": pd.Timestamp("2024-02-01")})
    assert_close(found, model.predict(rows))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1.5, 0.5, 1.0], "'x0' has a value outside its bounds"),
        ([0.5, -np.inf, 1.0], "'x1' contains infinity"),
        ([0.5, 0.5, -1.0], "'x2'.* finite, non-negative"),
        ([0.5, 0.5, np.nan], "'x2'.* finite, non-negative"),
        ([0.5, 0.5, np.inf], "'x2'.* finite, non-negative"),
    ],
)
def test_what_predict_refuses_fails_the_run(row, cause):
    model = SeparableSplineRegressor(
        **QUICK, loss="poisson", exposure=2, bounds={0: (0, 1)}, extrapolation={0: "error"}
    ).fit(POINTS, POINTS.sum(axis=1))
    session, X = start(model), np.array([[1.0, 9.0, 1.0], row])
    assert_close(session.run(None, {"X": X[:1]})[0], model.predict(X[:1]))
    with pytest.raises(ValueError, match=cause):
        model.predict(X)
    with pytest.raises(Exception, match=cause):
        session.run(None, {"X": X})


def test_bad_arguments():
    model = SeparableSplineRegressor(**QUICK).fit(TRAINING[["mass", "town"]], TARGET)
    with pytest.raises(NotFittedError):
        to_onnx(SeparableSplineClassifier())
    with pytest.raises(TypeError, match="not str"):
        to_onnx("model.sepspline")
    with pytest.raises(ValueError, match="inputs must be one of"):
        to_onnx(model, "rows")
    with pytest.raises(ValueError, match=r"text columns \['town'\]"):
        to_onnx(model, "matrix")
    with pytest.raises(ValueError, match=r"lacks the columns \['town'\]"):
        onnx_feed(model, TRAINING[["mass", "code"]])
    with pytest.raises(ValueError, match="has 3 columns"):
        onnx_feed(model, POINTS)


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys, sepspline as s; sys.modules['onnx'] = None\n"
    code += "s.to_onnx(s.SeparableSpline([], []))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith('pip install "sepspline[onnx]"')
