"""Constraints and an offset on a cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

from sepspline import SeparableSplineRegressor


def test_a_tariff_keeps_its_constraints(client, small_shards, rng):
    small_shards(2000)
    X = pd.DataFrame(rng.uniform(-1, 1, (4000, 4)), columns=["a", "b", "c", "old"])
    a, b, c, old = X.to_numpy().T
    truth = (a + np.sin(6 * a) / 3) * (1 + c) + b**2
    table = dd.from_pandas(X.assign(y=rng.poisson(np.exp(truth + old))), npartitions=3)
    model = SeparableSplineRegressor(
        loss="poisson",
        effort="fast",
        max_iter=4,
        solver="adam",
        rank=12,
        offset="old",
        monotonic_cst={"a": 1},
        convex_cst={"b": 1},
        interaction_cst="pairwise",
    )
    f = model.fit(table[list(X)], table["y"]).function_
    far = rng.uniform(-3, 3, (5000, 3))
    far[::7, 2] = np.nan
    assert f.gradient(far)[:, 0].min() > -1e-10 and f.hessian(far)[:, 1, 1].min() > -1e-8
    sobol = f.sobol_indices()
    assert abs(1 - sobol.first_order.sum() - sobol.second_order.sum() / 2) < 1e-12
    assert np.sqrt(np.mean((f(X) - truth) ** 2)) < 0.25 and sobol.second_order[0, 2] > 0.05
