"""Simulators: few exact runs. Errors are RMS errors over the target's deviation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import qmc

from sepspline import SeparableSplineRegressor, load, onnx_feed, save, suggest, to_onnx

STIFFNESS = {"alloy": 1.0, "steel": 0.5, "titanium": 0.8}


def fast(**settings):
    return SeparableSplineRegressor(effort="fast", n_jobs=1, **settings)


def default():
    return SeparableSplineRegressor(bounds=(0, 1), n_jobs=1)


def design(n_rows, n_features, seed=0):
    return qmc.Halton(n_features, seed=seed).random(n_rows)


def error(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2) / truth.var(axis=0).mean())


def smooth(X):
    return np.exp(X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 2]) / (1 + X[:, 3]) + X[:, 4] ** 2 * X[:, 0]


def slopes(X):
    """By the complex step, which is exact."""
    return np.column_stack([1e20 * smooth(X + 1e-20j * step).imag for step in np.eye(5)])


def beams(n_rows, seed):
    U = design(n_rows, 5, seed)
    X = pd.DataFrame(
        {
            "length": 1 + U[:, 0],
            "angle": 360 * U[:, 1],
            "metal": np.array([*STIFFNESS])[(3 * U[:, 2]).astype(int)],
            "load": np.where(U[:, 4] < 0.2, np.nan, U[:, 3]),
        }
    )
    swing = np.sin(np.radians(X["angle"])) * X["load"].fillna(1.5)
    return X, (X["length"] ** 2 * X["metal"].map(STIFFNESS) + swing).to_numpy(float)


RUNS, NEW = design(30, 5), design(500, 5, seed=1)
(BEAMS, BENDS), (NEW_BEAMS, NEW_BENDS) = beams(120, 0), beams(500, 1)
KERNEL = {"solver": "kernel", "periodic_features": {"angle": 360}}


@pytest.fixture(scope="module")
def kernel():
    return fast(**KERNEL).fit(BEAMS, BENDS)


@pytest.fixture(scope="module")
def plain():
    return default().fit(RUNS, smooth(RUNS))


def test_the_kernel_takes_categories_periods_and_missing_values(kernel):
    assert kernel.report_.solver == "kernel"
    assert error(kernel.predict(NEW_BEAMS), NEW_BENDS) < 0.03
    turned = NEW_BEAMS.assign(angle=NEW_BEAMS["angle"] - 720)
    assert_allclose(kernel.predict(turned), kernel.predict(NEW_BEAMS), atol=1e-5)


def test_the_kernel_trusts_rows_by_their_weights():
    noise = np.resize([1.0, 0.01], len(BENDS))
    y = BENDS + noise * np.random.default_rng(0).normal(size=len(noise))
    y[:4], weights = 1e3, (np.arange(len(y)) >= 4) / noise**2
    assert error(fast(**KERNEL).fit(BEAMS, y, weights).predict(NEW_BEAMS), NEW_BENDS) < 0.15


@pytest.mark.parametrize("loss", ["poisson", "quantile"])
def test_the_kernel_refuses_other_losses(loss):
    with pytest.raises(ValueError, match="solver='kernel' needs"):
        fast(solver="kernel", loss=loss).fit(RUNS, smooth(RUNS))


def test_a_kernel_fit_survives_a_file(kernel, tmp_path):
    save(kernel, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(*(m.predict(NEW_BEAMS, return_std=True) for m in (loaded, kernel)))
    assert_array_equal(loaded.predict_interval(NEW_BEAMS), kernel.predict_interval(NEW_BEAMS))
    pd.testing.assert_frame_equal(suggest(loaded, 2), suggest(kernel, 2))


def test_a_kernel_fit_runs_in_onnx_within_and_beyond_the_runs(kernel):
    runtime = pytest.importorskip("onnxruntime")
    rows = NEW_BEAMS.assign(length=2 * NEW_BEAMS["length"] - 1.5)
    session = runtime.InferenceSession(to_onnx(kernel).SerializeToString())
    assert error(session.run(None, onnx_feed(kernel, rows))[0], kernel.predict(rows)) < 1e-5


def test_two_deviations_hold_most_errors_and_grow_away_from_the_runs(plain):
    mean, deviation = plain.predict(NEW, return_std=True)
    assert_array_equal(mean, plain.predict(NEW))
    assert np.mean(np.abs(mean - smooth(NEW)) < 2 * deviation) > 0.7
    assert np.median(deviation) < 0.5 * smooth(NEW).std()
    at_runs, beyond = (plain.predict(X, return_std=True)[1] for X in (RUNS, NEW + 1))
    assert at_runs.mean() < deviation.mean() < beyond.mean() / 2


def test_two_deviations_hold_most_errors_on_mixed_columns(kernel):
    mean, deviation = kernel.predict(NEW_BEAMS, return_std=True)
    assert np.mean(np.abs(mean - NEW_BENDS) < 2 * deviation) > 0.7


def test_the_deviation_grows_at_what_no_run_showed(kernel):
    usual = kernel.predict(NEW_BEAMS, return_std=True)[1].mean()
    for change in ({"metal": "wood"}, {"length": np.nan}, {"length": 3.0}):
        assert kernel.predict(NEW_BEAMS.assign(**change), return_std=True)[1].mean() > 3 * usual


@pytest.mark.parametrize("known", [1.0, 0.5])
def test_gradients_in_the_users_units_cut_the_error(plain, known):
    units = np.array([1e-6, 1, 1e6, 3, 1])
    given = np.where(np.random.default_rng(0).random(RUNS.shape) < known, slopes(RUNS), np.nan)
    model = fast().fit(RUNS * units, 1e9 * smooth(RUNS), gradients=1e9 * given / units)
    without = error(plain.predict(NEW), smooth(NEW))
    assert error(model.predict(NEW * units) / 1e9, smooth(NEW)) < without / 3
    assert error(model.function_.gradient(NEW * units) * units / 1e9, slopes(NEW)) < 0.1


@pytest.mark.parametrize(
    ("gradients", "cause"),
    [
        (pd.DataFrame({"metal": BENDS}), "'metal' is a category"),
        (pd.DataFrame({"width": BENDS}), "'width', which X lacks"),
        (pd.DataFrame({"load": np.inf + BENDS}), "'load' contain infinity"),
        (pd.DataFrame({"load": ["steep"] * 120}), "'load' are not"),
        (np.ones((120, 3)), r"shape \(120, 4\)"),
    ],
)
def test_bad_gradients_are_named(gradients, cause):
    with pytest.raises(ValueError, match=cause):
        fast().fit(BEAMS, BENDS, gradients=gradients)


def test_calculus_of_a_kernel_fit_matches_the_closed_form():
    X = design(150, 2)
    f = fast(solver="kernel", bounds=(0, 1)).fit(X, np.exp(X[:, 0]) * X[:, 1]).function_
    mean, square = np.e - 1, (np.e**2 - 1) / 2
    variance = square / 3 - mean**2 / 4
    assert np.abs(f.weights).sum() > 1e3 * np.sqrt(variance)  # its terms cancel
    assert f.variance("uniform") == pytest.approx(variance, rel=1e-4)
    first = np.array([(square - mean**2) / 4, mean**2 / 12]) / variance
    found = f.sobol_indices("uniform")
    assert_allclose([found.first_order, found.total], [first, 1 - first[::-1]], atol=1e-4)
    assert f.compress(tol=1e-3).rank == 1
    assert f([1.1, 0.5]) == pytest.approx(np.exp(1.1) / 2, rel=0.01)  # a clean fit carries on


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_outputs", [50, 3000])
def test_curves_that_start_from_a_constant(n_outputs, tmp_path):
    def curves(X):
        times = np.linspace(0, 1, n_outputs)
        return np.exp(-2 * X[:, :1] * times) * np.sin((3 + 2 * X[:, 1:2]) * times)

    runs, new = design(40, 2), design(30, 2, seed=1)
    save(default().fit(runs, curves(runs)), tmp_path / "model")
    model = load(tmp_path / "model")
    (mean, deviation), bounds = model.predict(new, return_std=True), model.predict_interval(new)
    assert error(mean, curves(new)) < 1e-3
    assert deviation.shape == mean.shape and deviation[:, 0].max() < 1e-20
    assert np.mean((bounds[:, 0] <= curves(new)) & (curves(new) <= bounds[:, 1])) > 0.7
    band = model.effect_interval(0)
    assert (band.lower <= band.effect).all() and (band.effect <= band.upper).all()
    assert suggest(model, 2).shape == (2, 2)
    with pytest.raises(ValueError, match="one output"):
        suggest(model, goal="minimize")


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_suggested_runs_find_an_optimum(goal, sign):
    def bowl(X):
        return 1 - np.exp(-3 * np.square(X - [0.3, 0.7]).sum(axis=1))

    X = design(12, 2)
    for _ in range(2):
        X = np.vstack([X, suggest(default().fit(X, sign * bowl(X)), 2, goal)])
    assert bowl(X).min() < 1e-3 < bowl(X[:12]).min()


def test_exploring_fills_the_empty_half():
    X = design(25, 2) * [0.5, 1]
    found = suggest(default().fit(X, np.sin(6 * X[:, 0] + 3 * X[:, 1])), 4)
    assert (found[:, 0] > 0.5).all() and (found >= 0).all() and (found <= 1).all()


@pytest.mark.parametrize("goal", ["explore", "minimize"])
def test_suggested_runs_differ_even_where_nothing_was_learnt(goal):
    with pytest.warns(UserWarning, match="constant"):
        model = fast().fit(RUNS[:8], np.ones(8))
    assert len(np.unique(suggest(model, 5, goal), axis=0)) == 5


def test_suggested_runs_can_join_the_table():
    count = np.arange(30)
    X = pl.DataFrame(
        {
            "size": RUNS[:, 0],
            "stages": 2 ** (count % 3),
            "metal": np.resize([*STIFFNESS, "alloy"], 30),
            "day": np.datetime64("2024-01-01", "us") + np.timedelta64(1, "D") * (count * 11 % 30),
            "blank": np.full(30, np.nan),
        }
    )
    found = suggest(fast().fit(X, RUNS[:, 0] * X["stages"].to_numpy()), 6)
    assert found.schema == X.schema
    for name in ("stages", "metal"):
        assert set(found[name]) <= set(X[name])
    assert found["blank"].is_nan().all()


@pytest.mark.parametrize(
    ("given", "cause"), [({"n": 0}, "n must"), ({"n": 1.5}, "n must"), ({"goal": "best"}, "goal")]
)
def test_bad_requests_for_runs(plain, given, cause):
    with pytest.raises(ValueError, match=cause):
        suggest(plain, **given)
