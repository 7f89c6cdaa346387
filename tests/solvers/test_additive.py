"""The additive fit, against closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sepspline import SeparableSpline
from sepspline.execution.shard import ALL_FOLDS
from sepspline.features.encoding.recode import split_by_feature
from sepspline.losses import REGRESSION_LOSSES, regression_loss
from sepspline.search.early_stopping import train_without_validation
from sepspline.solvers.additive.solver import AdditiveConfig
from sepspline.solvers.protocol import Incumbent


@pytest.fixture
def additive_fit(build_dataset):
    """Returns the function from all rows, and its main effects' statistics."""

    def fit_function(X, y, loss="squared_error", **options):
        dataset = build_dataset(X, y, loss=loss, **options)
        context = replace(dataset.build_context(1), training_sets=[ALL_FOLDS])
        (run,) = AdditiveConfig().start_runs(context, Incumbent())
        ensemble = train_without_validation(run, context)
        model = ensemble.members[0].scale_by(dataset.target.gain)
        tables = split_by_feature(model.coefficients, context.problem.bases)
        intercept = model.intercepts[0] + dataset.target.lift[0]
        function = SeparableSpline(dataset.features, tables, model.weights[0], intercept)
        return function, ensemble.main_effects[0]

    return fit_function


def test_features_with_a_spike_at_zero_converge(rng, additive_fit):
    X = rng.lognormal(0, 1.5, (3000, 8)) * (rng.random((3000, 8)) < 0.1)
    mean = np.log1p(X[:, :4]).sum(axis=1)
    function, _ = additive_fit(X, mean + 0.3 * rng.normal(size=3000))
    assert np.sqrt(np.mean((function(X) - mean) ** 2)) < 0.08


@pytest.mark.parametrize("deviation", [0.0, 0.3, 1.0])
def test_levels_are_shrunk_as_in_a_mixed_model(rng, additive_fit, deviation):
    levels, effects = np.repeat(np.arange(300), 10), rng.normal(0, deviation, 300)
    y = effects[levels] + rng.normal(size=3000)
    function, _ = additive_fit(levels[:, None], y, categorical_features=[0])
    means = y.reshape(300, 10).mean(axis=1) - y.mean()
    shrinkage = np.polyfit(means, function(np.arange(300)[:, None]), 1)[0]
    assert shrinkage == pytest.approx(max(1 - 0.1 / means.var(), 0), abs=0.07)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_every_loss_with_every_kind_of_feature(rng, additive_fit, loss):
    X = pd.DataFrame(
        {"x": rng.random(2000), "hour": rng.uniform(0, 24, 2000), "idle": rng.random(2000)}
    )
    X["kind"] = rng.choice(["a", "b", None], 2000)
    X.loc[::7, "x"] = np.nan
    truth = 2 + X.x.fillna(-0.5) ** 2 + 0.5 * np.sin(X.hour * np.pi / 12) + 0.4 * X.kind.isna()
    y = truth + rng.normal(0, 0.1, 2000)
    logged = regression_loss(loss).link == "log"
    function, statistics = additive_fit(
        X, np.exp(y) if logged else y, loss, periodic_features={"hour": 24}
    )
    assert np.sqrt(np.mean((function(X) - truth) ** 2)) < 0.03
    assert statistics.chi_square[2] < 10 < 1000 < statistics.chi_square[[0, 1, 3]].min()
    assert_allclose(function.sobol_indices().first_order.sum(), 1, atol=1e-6)
