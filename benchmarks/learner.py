"""sepspline as the benchmarks run it: default parameters, compiled before any timing."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

EFFORTS = ("fast", "balanced", "best")


def sepspline(
    classify: bool, threads: int, effort: str = "balanced", **settings: object
) -> BaseEstimator:
    # Imported late, so that a peer's run never loads Numba.
    from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

    kind = SeparableSplineClassifier if classify else SeparableSplineRegressor
    return kind(effort=effort, n_jobs=threads, **settings)


def warm_up(threads: int, effort: str = "balanced") -> None:
    """Compile the kernels. Solvers are chosen by size and noise, so both are varied."""
    rng = np.random.default_rng(0)
    for n_rows, size_effort in [(100, effort), (20_000, "fast")]:
        X = pd.DataFrame({"x": rng.random(n_rows), "level": rng.integers(3, size=n_rows)})
        clean = np.sin(3 * X["x"]) + X["level"]
        noisy = clean + rng.normal(size=n_rows)
        X = X.astype({"level": "category"})
        for y in (clean, noisy):
            sepspline(False, threads, size_effort).fit(X, y).predict(X)
        for edges in ([1.5], [1, 2]):
            sepspline(True, threads, size_effort).fit(X, np.digitize(noisy, edges)).predict_proba(X)
