"""The speed of passes over encoded rows, of the first compilation, and of a new process's start."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from report import Check, print_checks, print_table
from threadpoolctl import threadpool_limits

from sepspline import SeparableSplineRegressor
from sepspline.estimators.feature_parameters import read_schema
from sepspline.execution import passes
from sepspline.execution.shard import ALL_FOLDS
from sepspline.execution.threads import INLINE, Threads
from sepspline.features.planning.plan import BasisRule
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.losses import Loss
from sepspline.solvers.gauss_newton.solver import random_start
from sepspline.solvers.problem import LossSpec, Problem

REPEATS = 7
SMALL_FIT = """
import numpy as np
from sepspline import SeparableSplineRegressor
X = np.random.default_rng(0).random((1000, 2))
SeparableSplineRegressor(rank=3, solver="gauss_newton").fit(X, np.sin(4 * X[:, 0]) * X[:, 1])
"""


@dataclass(frozen=True)
class Size:
    rows: int = 200_000
    features: int = 10
    rank: int = 16
    n_basis: int = 16


class Workload:
    """Random rows on cubic B-splines, and a random model."""

    def __init__(self, size: Size, threads: Threads = INLINE) -> None:
        self.X = np.random.default_rng(0).random((size.rows, size.features))
        y = np.sin(self.X.sum(axis=1))
        source = LocalSource(self.X, y, None, None, threads)
        schema = read_schema(SeparableSplineRegressor().get_params(), source.table, "identity")
        data = TrainingData(source, schema, Loss(), None, fit_intercept=True)
        features = data.plan(BasisRule(size.n_basis))
        bases = [feature.basis for feature in features]
        self.problem = Problem(
            data.encode(features, 0), bases, LossSpec(Loss(), data.target.constant, True)
        )
        self.targets = (y - data.target.shift) / data.target.scale
        self.model = random_start(self.problem, size.rank, 0)

    def _pass(self, function: Callable, dtype: type, n_vectors: int) -> Callable:
        space = self.problem.space(self.model.rank, dtype)
        over = passes.Pass(space.layout, self.problem.loss.code, ALL_FOLDS)
        vectors = [self.model.pack(space)] * n_vectors
        return partial(self.problem.shards.reduce, function, over, *vectors)

    def gradient(self, dtype: type = np.float64) -> Callable:
        return self._pass(passes.loss_and_gradient, dtype, 1)

    def gramian_product(self) -> Callable:
        return self._pass(passes.gramian_product, np.float64, 2)

    def sparse_gradient(self) -> Callable:
        """The same pass through SciPy's sparse matrices, which are built beforehand."""
        bases, model = self.problem.bases, self.model
        designs = [basis.design(x)[:, :-1] for basis, x in zip(bases, self.X.T, strict=True)]
        tables = np.split(model.coefficients, np.cumsum([basis.size for basis in bases])[:-1])

        def run() -> tuple[float, np.ndarray]:
            factors = [design @ table for design, table in zip(designs, tables, strict=True)]
            prefixes = [np.ones_like(factors[0])]
            for factor in factors:
                prefixes.append(prefixes[-1] * factor)
            residuals = prefixes[-1] @ model.weights[0] + model.intercepts - self.targets
            suffix = np.outer(residuals, model.weights[0])
            gradients = [residuals @ prefixes.pop()]
            for design, factor in zip(designs[::-1], factors[::-1], strict=True):
                gradients.append(design.T @ (prefixes.pop() * suffix))
                suffix *= factor
            return residuals @ residuals / 2, np.vstack(gradients[::-1])

        return run


def best_seconds(*tasks: Callable, repeats: int = REPEATS) -> np.ndarray:
    """The tasks take turns, so that a slow spell of the machine hits all of them."""
    seconds = np.empty((repeats, len(tasks)))
    for turn, index in np.ndindex(seconds.shape):
        start = time.perf_counter()
        tasks[index]()
        seconds[turn, index] = time.perf_counter() - start
    return seconds.min(axis=0)


def against_scipy() -> list[Check]:
    size, load = Size(), Workload(Size())
    tasks = {
        "SciPy sparse, float64": load.sparse_gradient(),
        "Kernel, float64": load.gradient(np.float64),
        "Kernel, float32": load.gradient(np.float32),
    }
    (value, gradient), *ours = (task() for task in tasks.values())
    for our_value, our_gradient in ours:
        np.testing.assert_allclose(our_value, value, rtol=1e-4)
        np.testing.assert_allclose(our_gradient[:-1], gradient, atol=1e-3 * np.abs(gradient).max())
    sparse, double, single = seconds = best_seconds(*tasks.values())
    nanoseconds = seconds * 1e9 / (size.rows * size.features)
    print_table(pd.DataFrame({"Pass": list(tasks), "ns per row and feature": nanoseconds}))
    return [
        Check("Speed over SciPy sparse, float32", sparse / single, at_least=10),
        Check("Speed over SciPy sparse, float64", sparse / double, at_least=5),
    ]


def two_threads() -> list[Check]:
    checks = []
    with Threads(2) as threads:
        loads = Workload(Size()), Workload(Size(), threads)
        for dtype in (np.float32, np.float64):
            one, two = best_seconds(*(load.gradient(dtype) for load in loads), repeats=25)
            checks.append(Check(f"Two threads over one, {dtype.__name__}", one / two, at_least=1.7))
    return checks


def growth() -> list[Check]:
    """Linear growth allows four times the work to take four times as long, and a quarter more."""
    base = Size(rows=50_000)
    larger = {
        "256 basis functions over 16": (replace(base, n_basis=256), 1.5),
        "4 times the rows": (replace(base, rows=4 * base.rows), 5),
        "4 times the features": (replace(base, features=4 * base.features), 5),
        "4 times the rank": (replace(base, rank=4 * base.rank), 5),
    }
    loads = [Workload(base), *(Workload(size) for size, _ in larger.values())]
    checks = []
    for name, make in [("Gradient", Workload.gradient), ("Gramian", Workload.gramian_product)]:
        first, *others = best_seconds(*map(make, loads))
        for (change, (_, limit)), seconds in zip(larger.items(), others, strict=True):
            checks.append(Check(f"{name} time, {change}", seconds / first, at_most=limit))
    return checks


def start_up() -> list[Check]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        fit, peer = (
            partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            for code in (SMALL_FIT, "import sklearn.linear_model")
        )
        (first,) = best_seconds(fit, repeats=1)
        later, importing = best_seconds(fit, peer, repeats=3)
    return [
        Check("First fit with compilation (s)", first, at_most=20),
        Check("Import and fit, less importing linear_model (s)", later - importing, at_most=1),
    ]


PARTS = {"scipy": against_scipy, "threads": two_threads, "growth": growth, "start": start_up}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    names = parser.parse_args().only
    with threadpool_limits(1):
        print_checks([check for name in names for check in PARTS[name]()])


if __name__ == "__main__":
    main()
