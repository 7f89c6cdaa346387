"""Constraints hold on rows far from the data, in the model and in all that is made from it."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.feature_selection import RFE, SelectFromModel

import sepspline
from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

FAST = {"effort": "fast", "n_jobs": 1}
LOSSES = ["squared_error", "huber", "quantile", "poisson", "gamma", "tweedie", "log_loss"]
NUMBERS = ["a", "b", "c", "free"]
SHAPES = {
    "monotone": {"monotonic_cst": {"a": 1, "b": -1}},
    "convex": {"convex_cst": {"a": 1, "b": -1}},
    "both": {"monotonic_cst": {"a": -1, "c": 1}, "convex_cst": {"a": 1, "b": 1}},
    "pairwise": {"monotonic_cst": {"a": 1, "b": -1}, "interaction_cst": "pairwise"},
    "tangents": {
        "monotonic_cst": {"a": 1},
        "interaction_cst": [["a", "town"]],
        "extrapolation": {"a": "linear", "b": "linear", "c": "smooth"},
    },
}
CASES = [
    *((loss, "monotone") for loss in LOSSES),
    *((loss, "both") for loss in LOSSES),
    *(("squared_error", shape) for shape in ("convex", "pairwise", "tangents")),
    *((loss, "pairwise") for loss in ("poisson", "log_loss")),
]
FEW_CASES = [("squared_error", "convex"), ("poisson", "pairwise"), ("log_loss", "both")]


def defiant_table(seed=0, n=400):
    """Its truth waves along every feature, with signs that change from town to town."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 4)), columns=NUMBERS)
    X["town"], X["hour"] = rng.choice(list("pqr"), n), rng.uniform(0, 24, n)
    a, b, c, free = X[NUMBERS].to_numpy().T
    raw = np.sin(4 * a) * (1 + 2 * free) + a * b * c + a**2 + c * np.sin(X["hour"] / 4)
    raw += (np.cos(3 * b) - b) * np.where(X["town"] == "p", -1, 1)
    X.loc[::9, "a"], X.loc[::7, "free"] = np.nan, np.nan
    return X, raw.to_numpy() + rng.normal(0, 0.2, n)


def estimator(loss, **options):
    if loss == "log_loss":
        return SeparableSplineClassifier(**FAST | options)
    return SeparableSplineRegressor(loss=loss, **FAST | options)


def target(loss, raw):
    return raw > 0.5 if loss == "log_loss" else np.exp(raw / 2) if loss in LOSSES[3:] else raw


@cache
def fitted(loss, shape):
    X, raw = defiant_table()
    model = estimator(loss, periodic_features={"hour": 24}, **SHAPES[shape])
    return model.fit(X, target(loss, raw))


def far_rows(reach, n=120):
    """Beyond the bounds, with unseen levels, and missing values whether or not training had any."""
    rng = np.random.default_rng(1)
    values = rng.uniform(-1, 1, (n, 4)) * rng.choice([1, reach], (n, 4))
    X = pd.DataFrame(values, columns=NUMBERS)
    X["town"], X["hour"] = rng.choice(list("pqrs"), n), rng.uniform(-50, 50, n)
    return X.mask(rng.random(X.shape) < 0.15)


def assert_shapes(evaluate, shape, reach=30.0, names=NUMBERS, bends=True):
    """Sweeps each constrained feature through every far row. `evaluate` is on the link scale."""
    rows = far_rows(reach)
    grid = np.r_[-reach, -2, np.linspace(-1.1, 1.1, 45), 2, reach]
    for parameter in ["monotonic_cst", "convex_cst"][: 1 + bends]:
        for name, sign in SHAPES[shape].get(parameter, {}).items():
            if name not in names:
                continue
            swept = rows.loc[rows.index.repeat(len(grid))].assign(
                **{name: np.tile(grid, len(rows))}
            )
            curves = np.reshape(evaluate(swept), (len(rows), -1))
            changes = np.diff(curves) / np.diff(grid)
            changes = np.diff(changes) if parameter == "convex_cst" else changes
            rounding = 1e-10 * (1 + np.abs(curves).max(axis=1, keepdims=True))
            assert (sign * changes >= -rounding).all(), (parameter, name, (sign * changes).min())


def on_link_scale(model, outputs):
    if model.link_ == "logit":
        return np.log(outputs[:, 1]) - np.log(outputs[:, 0])
    return np.log(outputs) if model.link_ == "log" else outputs


def test_an_unconstrained_fit_has_none_of_these_shapes():
    f = estimator("squared_error").fit(*defiant_table()).function_
    for shape in SHAPES:
        with pytest.raises(AssertionError):
            assert_shapes(f, shape)


@pytest.mark.parametrize(("loss", "shape"), CASES)
def test_shapes_hold_far_from_the_data(loss, shape):
    f = fitted(loss, shape).function_
    assert_shapes(f, shape)
    assert f.sobol_indices().total[:2].sum() > 0.05  # a constant would have every shape


def test_shapes_hold_at_a_higher_effort_and_for_several_outputs():
    X, raw = defiant_table(n=150)
    model = estimator("squared_error", effort="balanced", **SHAPES["both"]).fit(X, np.c_[raw, -raw])
    for k in range(2):
        assert_shapes(model.function_.output(k), "both")


@pytest.mark.parametrize(("loss", "shape"), [*FEW_CASES, ("huber", "monotone")])
def test_shapes_survive_compress_fix_and_marginalize(loss, shape):
    f = fitted(loss, shape).function_
    assert f.compress(rank=3).rank <= 3 < f.rank
    assert_shapes(f.compress(rank=3), shape)
    assert_shapes(f.compress(tol=0.1, X=defiant_table()[0]), shape)
    assert_shapes(f.fix({"b": -40, "town": None}), shape, names="ac")
    assert_shapes(f.fix({"a": None, "free": 9}).compress(rank=2), shape, names="bc")
    assert_shapes(f.marginalize(["b", "town"], "uniform"), shape, names="ac")


@pytest.mark.parametrize(("loss", "shape"), FEW_CASES)
def test_shapes_survive_saving(loss, shape, tmp_path):
    model = fitted(loss, shape)
    sepspline.save(model, tmp_path / "model.sepspline")
    loaded = sepspline.load(tmp_path / "model.sepspline")
    assert loaded.get_params() == model.get_params()
    assert_shapes(loaded.function_, shape)
    assert_shapes(loaded.function_.compress(rank=3), shape)


@pytest.mark.parametrize(("loss", "shape"), FEW_CASES)
def test_shapes_survive_onnx(loss, shape):
    runtime, model = pytest.importorskip("onnxruntime"), fitted(loss, shape)
    session = runtime.InferenceSession(sepspline.to_onnx(model).SerializeToString())
    assert_shapes(
        lambda X: on_link_scale(model, session.run(None, sepspline.onnx_feed(model, X))[0]),
        shape,
        reach=3,
    )


@pytest.mark.parametrize(("loss", "shape"), FEW_CASES)
def test_shapes_survive_c(compiled, loss, shape):
    model = fitted(loss, shape)
    value, levels = compiled(model)[0], model.function_.features[4].levels
    codes = {"s": -1} | {level: code for code, level in enumerate(levels)}

    def evaluate(X):
        rows = X.assign(town=X["town"].map(codes))
        return on_link_scale(model, value(rows, 1 + (loss == "log_loss")))

    assert_shapes(evaluate, shape, reach=3)


@pytest.mark.parametrize("shape", ["pairwise", "monotone"])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
def test_lookups_are_monotone_even_where_tables_leave_interactions_out(loss, shape):
    max_error = None if shape == "pairwise" else 1e3
    tables = sepspline.to_tables(fitted(loss, shape), tol=0.5, max_error=max_error)
    assert_shapes(tables.lookup, shape, bends=False)


@pytest.mark.parametrize("shape", ["monotonic_cst", "convex_cst"])
def test_a_true_shape_is_learnt(shape, rng):
    X = rng.uniform(-1, 1, (1000, 2))
    truth = np.exp(X[:, 0]) * (2 + X[:, 1])
    model = estimator("squared_error", **{shape: [1, 0]})
    model.fit(X[:500], truth[:500] + rng.normal(0, 0.2, 500))
    assert np.std(model.predict(X[500:]) - truth[500:]) < 0.1


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
@pytest.mark.parametrize(
    ("limit", "sets"),
    [
        ("no_interactions", []),
        ([["a", "free"], {"a", 2}], [{0, 3}, {0, 2}, {1, 4, 5}]),  # the rest form one more set
    ],
)
def test_forbidden_sobol_indices_are_zero(loss, limit, sets):
    X, raw = defiant_table()
    f = estimator(loss, interaction_cst=limit).fit(X, target(loss, raw)).function_
    for own in f, f.compress(rank=4):
        second = own.sobol_indices().second_order
        for pair in combinations(range(6), 2):
            assert any(set(pair) <= allowed for allowed in sets) or second[pair] < 1e-20
    assert not sets or f.sobol_indices().second_order[0, 3] > 0.05


@pytest.mark.parametrize("triple", [0, 2])
def test_pairwise_finds_the_true_pair_and_nothing_higher(triple, rng):
    X = rng.uniform(-1, 1, (1500, 8))
    y = X.sum(axis=1) / 2 + 2 * X[:, 2] * X[:, 6] + triple * X[:, :3].prod(axis=1)
    model = estimator("squared_error", interaction_cst="pairwise")
    sobol = model.fit(X, y + rng.normal(0, 0.3, len(y))).function_.sobol_indices()
    assert sobol.second_order[2, 6] > sobol.first_order.max()
    # The pair's variance is 4 / 9, and that of the eight lines is 8 / 12.
    assert sobol.second_order[2, 6] == pytest.approx(0.4, abs=0.05)
    assert sobol.second_order.sum() / 2 - sobol.second_order[2, 6] < 0.02
    assert sobol.first_order.sum() + sobol.second_order.sum() / 2 == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_offset_is_added_on_the_link_scale_and_not_learnt(loss, rng):
    x = rng.uniform(-1, 1, 3000)
    X = pd.DataFrame({"old": 2 * x + rng.normal(0, 0.5, len(x)), "x": x})
    raw = X["old"] - x
    if loss == "log_loss":
        y = rng.random(len(x)) < special.expit(raw)
    else:
        y = (
            np.exp(raw) * rng.gamma(25, 1 / 25, len(x))
            if loss in LOSSES[3:]
            else rng.normal(raw, 0.2)
        )
    model = estimator(loss, offset="old").fit(X, y)
    f, predict = model.function_, getattr(model, "predict_proba", model.predict)
    assert f.feature_names == ("x",) and model.feature_importances_.tolist() == [0, 1]
    assert np.sqrt(np.mean((f(X) + x) ** 2)) < (0.15 if loss == "log_loss" else 0.03)
    np.testing.assert_allclose(on_link_scale(model, predict(X)), f(X) + X["old"], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "monotonic_cst names 'town'.* category"),
        ({"convex_cst": {"town": 1}}, "convex_cst names 'town'.* category"),
        ({"convex_cst": {"hour": 1}, "periodic_features": {"hour": 24}}, "'hour'.* periodic"),
        ({"monotonic_cst": {"fre": 1}}, "monotonic_cst names 'fre'.*did you mean 'free'"),
        ({"monotonic_cst": {"b": 1}, "offset": "b"}, "monotonic_cst names 'b'.* offset"),
        ({"monotonic_cst": [1, 0]}, "monotonic_cst has 2 entries"),
        *(({"monotonic_cst": bad}, "monotonic_cst must give 1") for bad in (1, "a", ["a"], {1, 0})),
        *(({"convex_cst": {"a": bad}}, "convex_cst for column 'a'") for bad in (2, "up", pd.NA)),
        ({"convex_cst": {"a": 1}, "degree": 0}, "convex_cst needs a degree"),
        ({"convex_cst": {"a": 1}, "extrapolation": "constant"}, "'a' would break convex_cst"),
        ({"monotonic_cst": {"a": 1}, "extrapolation": "linear"}, "'b' would break"),
        ({"monotonic_cst": {"a": 1}, "extrapolation": {"a": "smooth"}}, "'a' would break"),
        ({"monotonic_cst": {"a": 1}, "solver": "kernel"}, "monotonic_cst needs solver"),
        ({"interaction_cst": "pairwise", "smoothing": 0.1}, "interaction_cst needs solver"),
        ({"interaction_cst": "additive"}, "interaction_cst must be 'no_interactions'"),
        ({"interaction_cst": ["a", "b"]}, "interaction_cst must be .* a list of sets"),
        ({"interaction_cst": [["a", "z"]]}, "interaction_cst names 'z'"),
        ({"offset": "a"}, "offset column 'a'.* no missing values"),
        ({"offset": "town"}, "offset column 'town'"),
        ({"offset": np.zeros(400)}, "offset takes a column of X by its name or position"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        estimator("squared_error", **options).fit(*defiant_table())


@pytest.mark.parametrize(
    "options", [{"monotonic_cst": {1: 1}}, {"convex_cst": {1: 1}}, {"offset": 1}]
)
def test_several_classes_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} needs two classes"):
        estimator("log_loss", **options).fit(defiant_table()[0], np.arange(400) % 3)


def test_validation_columns_may_be_the_same_labels_as_text(wave):
    X, y = pd.DataFrame(wave[0]), wave[1]
    fits = [
        estimator("squared_error").fit(X[:200], y[:200], X_val=held[200:], y_val=y[200:])
        for held in (X, X.rename(columns=str))
    ]
    np.testing.assert_array_equal(*(fit.predict(X) for fit in fits))


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_selectors_keep_the_features_that_matter(loss, rng):
    X = rng.uniform(-1, 1, (400, 4))
    y = target(loss, 4 * X[:, 1] * X[:, 3] + rng.normal(0, 0.1, len(X)))
    chosen = SelectFromModel(estimator(loss)).fit(X, y)
    shares = chosen.estimator_.feature_importances_
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
    for selector in chosen, RFE(estimator(loss), n_features_to_select=2, step=2).fit(X, y):
        assert selector.get_support(indices=True).tolist() == [1, 3]


def test_a_constant_model_has_no_importances(wave):
    with pytest.warns(UserWarning, match="constant"):
        model = estimator("squared_error").fit(wave[0], np.ones(300))
    assert not model.feature_importances_.any()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_results_print_and_become_frames_with_their_names(library):
    model, X = fitted("poisson", "pairwise"), defiant_table()[0]
    f = model.function_
    importances, sobol, shapley = f.importances(), f.sobol_indices(), f.shap_values(X)
    towns, band = f.effect("town"), model.effect_interval("b")
    surface = f.interaction(["b", "town"])
    for result, column, expected in [
        (importances, "feature", list(X)),
        (importances, "importance", importances.values),
        (sobol, "total", sobol.total),
        (shapley, "hour", shapley.values[:, 5]),
        (towns, "town", towns.values),
        (f.effect("a"), "effect", [*f.effect("a").effect, f.effect("a").missing]),
        (band, "upper", band.upper),
        (surface, "town", np.tile(surface.values[1], len(surface.effect))),
        (surface, "effect", surface.effect.ravel()),
    ]:
        frame = result.to_frame(library)
        assert type(frame).__module__.startswith(library) and column in repr(result)
        np.testing.assert_array_equal(frame[column].to_numpy(), expected)
    with pytest.raises(ValueError, match="library must be"):
        sobol.to_frame("numpy")


def test_printed_values_can_be_told_apart():
    years = sepspline.SeparableSpline([sepspline.BSplineBasis([2020, 2021], 1)], [[[0.0], [1.0]]])
    printed = [line.split()[0] for line in repr(years.effect(0)).splitlines()[2:12]]
    assert np.ptp(np.array(printed, float)) > 0.02
