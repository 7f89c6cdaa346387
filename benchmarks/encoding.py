"""The cost of reading and encoding tables, and of a pass under each loss.

    python benchmarks/encoding.py [tables | kinds | losses ...]

Encoding is all that `fit` does before its solver starts: reading and checking X and y,
summaries, knots, cells and validation folds. Rivals take turns, and each one's best time counts.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from report import Check, print_checks, print_table

from sepspline import SeparableSplineRegressor
from sepspline.estimators.feature_parameters import read_schema
from sepspline.execution import passes
from sepspline.execution.shard import ALL_FOLDS
from sepspline.execution.threads import Threads
from sepspline.features.planning.plan import BasisRule
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.losses import REGRESSION_LOSSES, Loss, regression_loss
from sepspline.solvers.gauss_newton.solver import random_start
from sepspline.solvers.problem import LossSpec, Problem

N_COLUMNS, N_BASIS, RANK = 10, 32, 16
SIZES = (1000, 1_000_000)
LOSSES = {name: regression_loss(name) for name in REGRESSION_LOSSES}


def best_times(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Milliseconds."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], 1e3 * (time.perf_counter() - start))
    return best


def encode(
    X: Any, y: np.ndarray, n_jobs: int = 1, loss: Loss | None = LOSSES["squared_error"], **options
) -> tuple:
    """The arguments of a `Problem`. A `loss` of None classifies."""
    with Threads(n_jobs) as threads:
        source = LocalSource(X, y, None, None, threads)
        given = SeparableSplineRegressor(**options).get_params()
        schema = read_schema(given, source.table, loss.link if loss else "logit")
        data = TrainingData(source, schema, loss, None, True)
        features = data.plan(BasisRule(N_BASIS))
        bases = [feature.full_basis for feature in features]
        return (
            data.encode(features, 0),
            bases,
            LossSpec(data.target.loss, data.target.constant, True),
        )


def gradient_pass(encoded: tuple, dtype: type = np.float32) -> Callable[[], object]:
    problem = Problem(*encoded)
    space = problem.space(RANK, dtype)
    over = passes.Pass(space.layout, problem.loss.code, ALL_FOLDS)
    parameters = random_start(problem, RANK, 0).pack(space)
    return partial(problem.shards.reduce, passes.loss_and_gradient, over, parameters)


def numeric_rows(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, N_COLUMNS))
    return X, np.tanh(X[:, 0] * X[:, 1]) + random.standard_normal(n_rows) / 2


def lightgbm_dataset(X: np.ndarray, y: np.ndarray, n_jobs: int) -> None:
    lightgbm.Dataset(X, y, params={"num_threads": n_jobs, "verbose": -1}).construct()


def compare_tables() -> list[Check]:
    X, y = numeric_rows(SIZES[-1])
    columns = {f"c{j}": column for j, column in enumerate(X.T.copy())}
    frames = {
        "pandas": pd.DataFrame(columns),
        "Polars": pl.DataFrame(columns),
        "Arrow": pa.table(columns),
    }
    times, checks = {}, []
    for n_jobs, label in [(1, "1 thread"), (2, "2 threads")]:
        tables = {"NumPy": X, **frames}
        jobs = {name: partial(encode, table, y, n_jobs) for name, table in tables.items()}
        jobs["LightGBM Dataset, from NumPy"] = partial(lightgbm_dataset, X, y, n_jobs)
        ms = times[f"{label}, ms"] = best_times(jobs, 5)
        peer = ms["LightGBM Dataset, from NumPy"]
        checks.append(Check(f"NumPy / LightGBM, {label}", ms["NumPy"] / peer, 0.5))
        checks += [
            Check(f"{name} / NumPy, {label}", ms[name] / ms["NumPy"], 1.3) for name in frames
        ]
    print_table(pd.DataFrame(times).reset_index(names="Input"), "Encoding a million rows")
    return checks


def feature_kinds(n_rows: int) -> dict[str, tuple[pd.Series, dict]]:
    random = np.random.default_rng(0)
    numbers = pd.Series(random.standard_normal(n_rows))
    few, many = (pd.Series(random.integers(count, size=n_rows)) for count in (10, 10_000))
    names = np.array([f"level {code}" for code in range(10_000)], object)
    return {
        "number": (numbers, {}),
        "10% missing": (numbers.mask(few == 0), {}),
        "nullable integer": (many.astype("Int64").mask(few == 0), {}),
        "boolean": (numbers > 0, {}),
        "date": (pd.to_datetime(1.7e9 + 1e7 * numbers, unit="s").astype("M8[us]"), {}),
        "periodic": (24 * numbers, {"periodic_features": dict.fromkeys(range(N_COLUMNS), 24)}),
        "category, 10 levels": (few.astype("category"), {}),
        "category, 10,000 levels": (many.astype("category"), {}),
        "text, 10 levels": (pd.Series(names[few], dtype="string"), {}),
        "text, 10,000 levels": (pd.Series(names[many], dtype="string"), {}),
    }


def compare_kinds() -> list[Check]:
    table = {}
    for n_rows in SIZES:
        y, rows = numeric_rows(n_rows)[1], {}
        for kind, (column, options) in feature_kinds(n_rows).items():
            shifted = {f"c{j}": np.roll(np.arange(n_rows), 97 * j) for j in range(N_COLUMNS)}
            X = pd.DataFrame({name: column.array[order] for name, order in shifted.items()})
            job = partial(encode, X, y, **options)
            jobs = {"Encode": job, "Pass": gradient_pass(job())}
            rows[kind] = best_times(jobs, 2 if n_rows > 10_000 else 20)
        for step in ("Encode", "Pass"):
            table[f"{step} {n_rows:,}, ms"] = {kind: ms[step] for kind, ms in rows.items()}
    print_table(pd.DataFrame(table).reset_index(names="Ten columns of"), "Kinds of feature")
    return []


def compare_losses() -> list[Check]:
    table, checks = {}, []
    for n_rows in SIZES:
        X, y = numeric_rows(n_rows)
        encoded = {name: encode(X, np.exp(y), loss=loss) for name, loss in LOSSES.items()}
        encoded["logistic"] = encode(X, y > 0, loss=None)
        scalar = list(encoded)
        for count in (3, 26):
            labels = np.argsort(np.argsort(y)) * count // n_rows
            encoded[f"softmax, {count} classes"] = encode(X, labels, loss=None)
        for dtype in (np.float32, np.float64):
            jobs = {name: gradient_pass(rows, dtype) for name, rows in encoded.items()}
            label = f"{n_rows:,} rows, {dtype.__name__}"
            ms = table[f"{label}, ms"] = best_times(jobs, 3 if n_rows > 10_000 else 100)
            worst = max(ms[name] for name in scalar) / ms["squared_error"]
            checks.append(Check(f"dearest scalar loss / squared error, {label}", worst, 2))
    print_table(pd.DataFrame(table).reset_index(names="Loss"), "A value-and-gradient pass")
    return checks


def main() -> None:
    parts = {"tables": compare_tables, "kinds": compare_kinds, "losses": compare_losses}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    print_checks([check for name in chosen for check in parts[name]()], "Targets")


if __name__ == "__main__":
    main()
