"""Fits on a cluster, beside the same fits in memory."""

import os
import pickle
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor
from sepspline.estimators.feature_parameters import read_schema
from sepspline.execution import dealing
from sepspline.execution.cluster_shards import ClusterShards
from sepspline.features.planning.plan import BasisRule
from sepspline.features.training.data import TrainingData
from sepspline.features.training.sources import open_source
from sepspline.losses import Loss
from sepspline.solvers.adam.steps import advance_state

pytestmark = pytest.mark.usefixtures("client")
EXACT = {"n_basis": 7, "knots": "uniform", "max_iter": 6}


def cut(frame, *edges):
    """A Dask frame whose partitions end at `edges`."""
    parts = [frame.iloc[a:b] for a, b in zip((0, *edges), (*edges, len(frame)), strict=True)]
    return dd.from_delayed(
        [dask.delayed(part) for part in parts], frame.iloc[:0], verify_meta=False
    )


@pytest.fixture
def table(rng):
    """Sorted by site, so that each partition lacks some levels, values and weights."""
    n_rows = 1200
    frame = pd.DataFrame({"x": rng.random(n_rows), "z": rng.random(n_rows)})
    frame["site"] = pd.Series(np.repeat([None, "east", "north", "west"], 300), dtype=object)
    frame["years"] = rng.uniform(0.5, 2, n_rows)
    frame["y"] = np.exp(frame.x * frame.z + (frame.site == "west") + rng.normal(0, 0.2, n_rows))
    frame["kind"] = np.where(frame.y > 3.5, "high", np.where(frame.y > 1.2, "mid", "low"))
    frame["weight"] = np.r_[np.ones(500), np.zeros(100), rng.integers(0, 4, 600)]
    frame.loc[900:, "z"] = np.nan
    return frame


def test_gauss_newton_agrees_with_the_local_fit_on_arrays(regressor, wave, small_shards):
    small_shards(50)
    X, y = wave
    y = np.column_stack([y, y**2])
    local = regressor(**EXACT).fit(X, y)
    # Columns are chunked too, and the rows of y differently from those of X.
    remote = regressor(**EXACT).fit(da.from_array(X, (70, 1)), da.from_array(y, (110, 1)))
    np.testing.assert_allclose(remote.predict(X), local.predict(X), atol=1e-6)
    np.testing.assert_allclose(remote.history_, local.history_, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y", {}),
        ("y", {"loss": "gamma", "exposure": "years"}),
        ("y", {"loss": "huber", "knots": "quantile"}),
        ("kind", {"class_weight": "balanced", "max_iter": 1, "smoothing": 1e-2, "n_basis": 4}),
    ],
)
def test_gauss_newton_agrees_on_frames(target, options, table, regressor, classifier, small_shards):
    small_shards(400)
    model = (classifier if target == "kind" else regressor)(**EXACT | options)
    columns, frame = ["x", "z", "site", "years"], cut(table, 0, 300, 300, 500, 600, 601, 900)
    local = clone(model).fit(table[columns], table[target], table.weight)
    remote = model.fit(frame[columns], frame[target], frame.weight)
    assert remote.function_.features[2].levels == ("east", "north", "west")
    assert remote.report_.n_rows == (table.weight > 0).sum()
    answers = [fit.function_(table[list(fit.function_.feature_names)]) for fit in (remote, local)]
    np.testing.assert_allclose(*answers, atol=1e-6)


def test_other_arguments_are_matched_to_the_rows_of_x_by_position(regressor, table):
    model, columns = regressor(**EXACT | {"max_iter": 2}), ["x", "z"]
    expected = clone(model).fit(table[columns], table.y, table.weight).predict(table[columns])
    X = cut(table, 0, 500, 500, 1200)[columns]
    for y, weights in [
        (cut(table, 0, 100, 200, 700, 1200).y, table.weight.tolist()),
        (table.y, da.from_array(table.weight.to_numpy(), 240)),
    ]:
        np.testing.assert_allclose(model.fit(X, y, weights).predict(table[columns]), expected)


@pytest.fixture(scope="module")
def friedman():
    """Training rows, test rows, and the error of the default fit in memory."""
    X, y = make_friedman1(60_000, 5, noise=1, random_state=0)
    train, test = (X[:40_000], y[:40_000]), (X[40_000:], y[40_000:])
    return train, test, error(SeparableSplineRegressor(n_jobs=1).fit(*train), test)


def error(model, test):
    return root_mean_squared_error(test[1], model.predict(test[0]))


@pytest.mark.parametrize("layout", ["even", "sorted, uneven and empty"])
def test_default_fits_score_as_local_ones(layout, friedman, small_shards):
    (X, y), test, local_error = friedman
    small_shards(100_000 if layout == "even" else 20_000)
    order, rows = np.arange(len(y)), (10_000,) * 4
    if layout != "even":
        order, rows = np.argsort(y), (0, 28_000, 3, 0, 10_000, 1997)
    model = SeparableSplineRegressor()
    model.fit(da.from_array(X[order], (rows, -1)), da.from_array(y[order], (rows,)))
    assert error(model, test) < 1.02 * local_error
    low, high = model.predict_interval(test[0]).T
    assert 0.87 < np.mean((low <= test[1]) & (test[1] <= high)) < 0.93


def test_rows_are_dealt_again_only_where_partitions_are_sorted(friedman, small_shards, monkeypatch):
    (X, y), (X_test, y_test), _ = friedman
    labels, truth = np.digitize(y, [12, 17]), np.digitize(y_test, [12, 17])
    small_shards(10_000)
    deals, dealt = [], dealing.dealt
    monkeypatch.setattr(dealing, "dealt", lambda *given: deals.append(1) or dealt(*given))
    model, losses = SeparableSplineClassifier(effort="fast"), []
    for order in (np.arange(len(y)), np.argsort(y)):
        model.fit(da.from_array(X[order], (10_000, -1)), da.from_array(labels[order], 10_000))
        losses.append(log_loss(truth, model.predict_proba(X_test)))
        assert len(deals) == len(losses) - 1
    assert losses[1] < 1.05 * losses[0]


def test_a_fit_outlives_a_killed_worker(client, friedman, small_shards, monkeypatch):
    (X, y), test, _ = friedman
    small_shards(10_000)
    order = np.argsort(y)  # so that each lost shard needs every partition again
    rows = da.from_array(X[order], (10_000, -1)), da.from_array(y[order], 10_000)
    undisturbed = SeparableSplineRegressor(effort="fast").fit(*rows)
    victim, rounds, run = min(client.nthreads()), [], ClusterShards._run_along
    process = client.run(os.getpid, workers=[victim])[victim]

    def run_and_kill(shards, tasks, tours):
        rounds.append(tasks)
        if len(rounds) == 2:
            assert client.has_what()[victim]
            os.kill(process, signal.SIGTERM)
        return run(shards, tasks, tours)

    monkeypatch.setattr(ClusterShards, "_run_along", run_and_kill)
    disturbed = SeparableSplineRegressor(effort="fast").fit(*rows)
    assert victim not in client.nthreads()
    assert error(disturbed, test) == pytest.approx(error(undisturbed, test), rel=0.02)


def test_a_round_trip_takes_a_run_over_several_shards_and_all_are_visited(
    friedman, small_shards, monkeypatch
):
    (X, y), test, _ = friedman
    small_shards(len(y) // 20)
    trips, run = [], ClusterShards._run_along

    def record(shards, tasks, tours):
        if tasks[0][1] is advance_state:
            trips.append((len(shards), tours))
        return run(shards, tasks, tours)

    monkeypatch.setattr(ClusterShards, "_run_along", record)
    model = SeparableSplineRegressor(effort="fast", solver="adam", max_iter=4)
    local = clone(model).fit(X, y)
    model.fit(da.from_array(X, (len(y) // 20, -1)), y)
    n_shards = trips[0][0]
    visited = {shard for _, tours in trips for tour in tours for shard in tour}
    assert visited == set(range(n_shards))
    visits = 2 * 4 * n_shards  # probes and final runs, of four epochs each
    assert len(trips) < visits / 3
    assert error(model, test) < 1.02 * error(local, test)


def test_no_rows_reach_the_client_and_none_are_left_behind(client, regressor, monkeypatch):
    X = da.random.default_rng(0).random((400_000, 2), chunks=(100_000, -1))
    sizes, gather = [], client.gather

    def measured(*given, **options):
        results = gather(*given, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", measured)
    regressor(**EXACT | {"max_iter": 2}).fit(X, X[:, 0] * X[:, 1])
    assert 0 < sum(sizes) < X.nbytes / 20
    deadline = time.monotonic() + 10
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(client.has_what().values())


def _folds_by_target(shard):
    return set(zip(shard.rows.targets[:, 0].round(9).tolist(), shard.folds.tolist(), strict=True))


def test_groups_share_a_fold_across_partitions(rng, small_shards):
    small_shards(500)
    unit = rng.permutation(np.repeat(np.arange(500), 4))
    X = rng.random((2000, 3))
    X[1] = X[0]  # a duplicate in one partition must not move its whole group
    X, y = da.from_array(X, (500, -1)), da.from_array(unit, 500)
    with open_source(X, y, None, y, 1) as source:
        schema = read_schema(SeparableSplineRegressor().get_params(), source.table, False)
        data = TrainingData(source, schema, Loss(), None, True)
        shards = data.encode(data.plan(BasisRule(8)), 0)
        found = shards.run([(index, _folds_by_target, ()) for index in range(len(shards))])
    pairs = set().union(*found)
    assert len(pairs) == 500
    assert len({fold for _, fold in pairs}) == 32


def test_knots_come_from_all_partitions_as_they_do_in_memory(regressor, rng):
    X = np.sort(rng.lognormal(size=(40_000, 2)), axis=0)
    X[:39_900, 1] = 0
    X[-5:, 0] = 1e9
    model = regressor(max_iter=1)
    local = clone(model).fit(X, np.log(X[:, 0]))
    remote = model.fit(da.from_array(X, (10_000, -1)), np.log(X[:, 0]))
    for d, column in enumerate(X.T):
        knots = [fit.function_.features[d].basis.knots for fit in (remote, local)]
        assert knots[0][[0, -1]].tolist() == [column.min(), column.max()]
        np.testing.assert_allclose(*(np.searchsorted(column, k) for k in knots), atol=400)


def test_bad_input_is_refused_by_name(regressor, table):
    frame = cut(table, 400, 800)
    X = frame[["x", "years"]]
    for message, arguments in [
        ("target y .* contains NaN", (X, frame.z)),
        ("X and y have inconsistent numbers of samples: 1200 and 5", (X, np.ones(5))),
        ("X and y are cut differently", (X, cut(table, 300, 800).y)),
        ("requires y", (X, None)),
        ("sample_weight must hold finite", (X, frame.y, -frame.weight)),
        ("No rows are left", (X, frame.y, 0 * frame.weight)),
        ("Column 'years': it contains infinity", (X.assign(years=X.years / 0), frame.y)),
        ("known number of columns", (da.ones(5), da.ones(5))),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor().fit(*arguments)
