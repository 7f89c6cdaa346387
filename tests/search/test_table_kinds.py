"""The default fit on the kinds of table that people have, under each loss.

By default each kind runs under two losses. `pytest --all-table-kinds` runs every combination.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import linear_model, metrics, tree

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

LOSSES = ["squared_error", "binary", "poisson", "quantile", "gamma", "softmax", "huber", "tweedie"]
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
QUANTILE = 0.75
N_TEST_ROWS = 6000
MAX_ERROR_FACTOR = 1.1  # over the better baseline, in loss
FEW_ROWS_FACTOR = 2.5  # widens every tolerance on 100 rows


@dataclass
class Table:
    """The first `n_train` rows are for training, and the others are fresh."""

    X: pd.DataFrame
    signal: np.ndarray  # on the link scale
    n_train: int = 1500
    groups: np.ndarray | None = None
    options: dict = field(default_factory=dict)


def draw_codes(rng, n_levels, n_train=1500):
    return rng.integers(n_levels, size=n_train + N_TEST_ROWS)


def draw_effects(rng, codes, std=0.7):
    return rng.normal(0, std, codes.max() + 1)[codes]


def make_one_hot(rng):
    first = draw_codes(rng, 10)
    second = draw_codes(rng, 6)
    X = pd.get_dummies(pd.DataFrame({"region": first, "channel": second}).astype(str))
    return Table(X, draw_effects(rng, first) + draw_effects(rng, second))


def make_nested(rng):
    towns = draw_codes(rng, 60)
    X = pd.DataFrame({"town": towns, "state": towns // 10}).astype(str)
    return Table(X, draw_effects(rng, towns, 0.5) + draw_effects(rng, towns // 10))


def make_lookup(rng):
    stores = draw_codes(rng, 40)
    X = pd.DataFrame({"store": stores.astype(str), "area": rng.uniform(50, 500, 40)[stores]})
    return Table(X, draw_effects(rng, stores))


def make_sparse_flags(rng):
    X = pd.DataFrame(rng.random((1500 + N_TEST_ROWS, 20)) < 0.03).add_prefix("flag")
    return Table(X, X.to_numpy() @ rng.normal(size=20))


def make_counts(rng):
    first = draw_codes(rng, 5, 20_000)
    second = draw_codes(rng, 3, 20_000)
    X = pd.DataFrame({"grade": first, "term": second}).astype(str)
    signal = draw_effects(rng, first) + draw_effects(rng, 3 * first + second, 0.4)
    return Table(X, signal, 20_000)


def make_smooth(rng, n_train=1500, n_features=3):
    X = pd.DataFrame(rng.random((n_train + N_TEST_ROWS, n_features))).add_prefix("x")
    return Table(X, (2 * X["x0"] - 1 + 0.5 * np.sin(5 * X["x1"])).to_numpy(), n_train)


def make_exposure(rng):
    table = make_smooth(rng)
    table.X["years"] = rng.lognormal(0, 0.7, len(table.X))
    table.options = {"exposure": "years"}
    return table


def make_groups(rng):
    table = make_smooth(rng, 3000)
    groups = np.arange(len(table.X)) // 10
    table.X["income"] = rng.random(groups.max() + 1)[groups]
    table.signal = table.signal + draw_effects(rng, groups, 0.4)
    table.groups = groups[: table.n_train]
    return table


KINDS = {
    "one_hot": make_one_hot,
    "nested": make_nested,
    "lookup": make_lookup,
    "sparse_flags": make_sparse_flags,
    "counts": make_counts,
    "exposure": make_exposure,
    "groups": make_groups,
    "outliers": make_smooth,
    "few_rows": lambda rng: make_smooth(rng, 100),
    "many_rows": lambda rng: make_smooth(rng, 70_000),
    "few_rows_irrelevant_columns": lambda rng: make_smooth(rng, 100, 10),
}


def draw_targets(rng, loss, signal, exposure):
    if loss == "binary":
        return 1 * (rng.random(len(signal)) < special.expit(2 * signal))
    if loss == "softmax":
        return (np.outer(signal, [-1.5, 0, 1.5]) + rng.gumbel(size=(len(signal), 3))).argmax(axis=1)
    mean = exposure * np.exp(signal)
    if loss == "poisson":
        return rng.poisson(3 * mean).astype(float)
    if loss == "tweedie":
        return rng.gamma(rng.poisson(3 * mean**0.5), mean**0.5)
    if loss == "gamma":
        return rng.gamma(4, mean)
    return signal + 0.5 * rng.normal(size=len(signal))


def compute_loss(loss, y, prediction):
    if loss in ("binary", "softmax"):
        return metrics.log_loss(y, prediction)
    if loss in POWERS:
        return metrics.mean_tweedie_deviance(y, np.maximum(prediction, 1e-3), power=POWERS[loss])
    if loss == "quantile":
        return metrics.mean_pinball_loss(y, prediction, alpha=QUANTILE)
    return (metrics.mean_absolute_error if loss == "huber" else metrics.mean_squared_error)(
        y, prediction
    )


def predict_baselines(loss, table, y, exposure):
    """Yield the fresh rows' predictions by a penalized linear model and by a small tree."""
    X = pd.get_dummies(table.X.drop(columns="years", errors="ignore")).astype(float)
    X = (X / X.max()).to_numpy()
    n_train = table.n_train
    limits = {"max_leaf_nodes": 16, "min_samples_leaf": 20, "random_state": 0}
    if loss in ("binary", "softmax"):
        for model in linear_model.LogisticRegression(), tree.DecisionTreeClassifier(**limits):
            yield model.fit(X[:n_train], y[:n_train]).predict_proba(X[n_train:])
        return
    linear = linear_model.RidgeCV()
    if loss in POWERS:
        linear = linear_model.TweedieRegressor(power=POWERS[loss], alpha=1 / n_train, max_iter=500)
    for model in linear, tree.DecisionTreeRegressor(**limits):
        model.fit(X[:n_train], (y / exposure)[:n_train], exposure[:n_train])
        prediction = model.predict(X) * exposure
        if loss in ("quantile", "huber"):
            level = QUANTILE if loss == "quantile" else 0.5
            prediction += np.quantile((y - prediction)[:n_train], level)
        yield prediction[n_train:]


def fit_default(kind, loss, table, y):
    X = table.X[: table.n_train]
    y = y[: table.n_train]
    weights = None
    if kind == "counts":
        cells = X.assign(y=y).value_counts().reset_index()
        X, y, weights = cells[X.columns], cells["y"], cells["count"]
    if loss in ("binary", "softmax"):
        return SeparableSplineClassifier(n_jobs=1).fit(X, y, weights, table.groups)
    model = SeparableSplineRegressor(loss=loss, quantile=QUANTILE, n_jobs=1, **table.options)
    return model.fit(X, y, weights, table.groups)


def pytest_generate_tests(metafunc):
    cases = []
    for index, kind in enumerate(KINDS):
        losses = list(POWERS) if kind == "exposure" else LOSSES
        if not metafunc.config.getoption("--all-table-kinds"):
            losses = [losses[(index + shift) % len(losses)] for shift in (0, 5)]
        cases += [(kind, loss) for loss in losses]
    metafunc.parametrize(("kind", "loss"), cases)


@pytest.mark.filterwarnings("ignore:.*extreme values")
def test_default_matches_baseline_and_reports_its_error(kind, loss):
    rng = np.random.default_rng([*kind.encode(), *loss.encode()])
    table = KINDS[kind](rng)
    exposure = table.X["years"].to_numpy() if kind == "exposure" else np.ones(len(table.X))
    y = draw_targets(rng, loss, table.signal, exposure)
    classifies = loss in ("binary", "softmax")
    if kind == "counts" and not classifies:
        y = np.ceil(4 * y) / 4
    if kind == "outliers":  # one row in 300, among the fresh rows too
        y[::300] = y[::300] == 0 if classifies else 10 * y.max()

    model = fit_default(kind, loss, table, y)
    X_test = table.X[table.n_train :]
    y_test = y[table.n_train :]
    prediction = (model.predict_proba if classifies else model.predict)(X_test)
    tolerance = FEW_ROWS_FACTOR if kind.startswith("few_rows") else 1.0

    actual = compute_loss(loss, y_test, prediction)
    baseline = min(
        compute_loss(loss, y_test, p) for p in predict_baselines(loss, table, y, exposure)
    )
    assert actual / baseline < MAX_ERROR_FACTOR**tolerance

    max_deviation = 0.2 * tolerance
    if model.report_.validation_metric == "RMSE":
        actual = metrics.root_mean_squared_error(y_test, prediction)
        # Under heavy tails, the RMSE of any sample of this size varies by more.
        standard_error = np.std((y_test - prediction) ** 2 / actual**2) / 2 / table.n_train**0.5
        max_deviation = max(max_deviation, 2 * standard_error)
    assert model.report_.validation_error == pytest.approx(actual, rel=max_deviation)

    if not classifies:
        lower, upper = model.predict_interval(X_test, coverage=0.9).T
        coverage = np.mean((lower <= y_test) & (y_test <= upper))
        assert coverage == pytest.approx(0.9, abs=0.055 * tolerance)
