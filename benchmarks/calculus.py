"""Speed and accuracy of the calculus, and how explanations behave on correlated tables."""

import argparse
import os
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from learner import sepspline
from peers import lightgbm
from problems import CASE_STUDIES, SURROGATES, ishigami
from report import Check, print_checks, print_table
from tables import DEFAULT_DATA, load_table, splits
from threadpoolctl import threadpool_limits

from sepspline import SeparableSpline
from sepspline.basis import BSplineBasis

EXPLAINED_ROWS = 1000


def seconds(call: Callable[[], object], number: int = 1) -> float:
    call()
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=3)) / number


def random_function(n_features: int, rank: int) -> SeparableSpline:
    random, basis = np.random.default_rng(0), BSplineBasis(np.linspace(0, 1, 40))
    tables = 1 + 0.1 * random.normal(size=(n_features, basis.size, rank))
    return SeparableSpline([basis] * n_features, list(tables), random.normal(size=rank))


def gradient_cost(n_features: int, rank: int) -> Check:
    f, X = random_function(n_features, rank), np.random.default_rng(1).random((50_000, n_features))
    ratio = seconds(lambda: f.gradient(X)) / seconds(lambda: f(X))
    return Check(f"Gradient over prediction, {n_features} features at rank {rank}", ratio, 4)


def speed(_: argparse.Namespace) -> None:
    f, x = random_function(10, 32), np.full(10, 0.3)
    row = seconds(lambda: f(x), 2000)
    checks = [
        *(gradient_cost(*size) for size in [(10, 32), (10, 256), (50, 256)]),
        Check("One row, microseconds", 1e6 * row, 30),
        Check("One row's gradient over its value", seconds(lambda: f.gradient(x), 2000) / row, 4),
        Check("Sobol indices, seconds", seconds(random_function(50, 256).sobol_indices), 1),
    ]
    print_checks(checks, "Speed")


def ishigami_indices() -> np.ndarray:
    """First-order, total, and second-order (01, 02, 12) indices."""
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 7**2 / 8, 8 * 0.01 * np.pi**8 / 225
    parts = [first, second, 0, first + joint, second, joint, 0, joint, 0]
    return np.array(parts) / (first + second + joint)


def index_error(first: np.ndarray, total: np.ndarray, second: np.ndarray) -> float:
    return np.abs(np.r_[first, total, second[np.triu_indices(3, 1)]] - ishigami_indices()).max()


def salib_error(seed: int) -> float:
    from SALib.analyze import sobol as analysis
    from SALib.sample import sobol as sampling

    box = {"num_vars": 3, "names": ["a", "b", "c"], "bounds": SURROGATES["ishigami"].bounds}
    X = sampling.sample(box, 128, seed=seed)  # 1,024 evaluations
    found = analysis.analyze(box, ishigami(X.T), num_resamples=2, seed=seed + 1)
    return index_error(found["S1"], found["ST"], found["S2"])


def accuracy(_: argparse.Namespace) -> None:
    problem = SURROGATES["ishigami"]
    sample, bounds = problem.sample(1000, 0), dict(enumerate(problem.bounds))
    f = sepspline(False, 1, bounds=bounds).fit(sample.X, sample.y).function_
    found = f.sobol_indices("uniform")
    error = index_error(found.first_order, found.total, found.second_order)
    peer = np.median([salib_error(seed) for seed in range(9)])

    split = CASE_STUDIES["case_study_1"].split(8000, 2000)
    f = sepspline(False, 1).fit(split.X_train, split.y_train).function_
    residuals = f.compress(rank=3)(split.X_test) - split.y_test
    checks = [
        Check("Largest error of Ishigami's Sobol indices", error, 0.002),
        Check("SALib's over ours (median of 9 seeds)", peer / error, at_least=10),
        Check(f"Case study I from rank {f.rank} to 3, RMSE", np.mean(residuals**2) ** 0.5, 0.003),
    ]
    print_checks(checks, "Accuracy")


def shapley_row(name: str, data: Path) -> dict[str, object]:
    table = load_table(name, data)
    split, classify = next(splits(table)), table.is_classification
    X = split.X_train[:EXPLAINED_ROWS]
    f = sepspline(classify, 1).fit(split.X_train, split.y_train).function_
    peer = lightgbm(X, classify, 1).fit(split.X_train, split.y_train)
    ours = seconds(lambda: f.shap_values(X)) / len(X)
    theirs = seconds(lambda: peer.predict(X[:200], pred_contrib=True)) / 200
    return {
        "Table": name,
        "Features": len(f.features),
        "Rank": f.rank,
        "Microseconds a row": 1e6 * ours,
        "LightGBM": 1e6 * theirs,
        "Times as fast (target 2)": theirs / ours,
    }


def shapley(options: argparse.Namespace) -> None:
    names = (options.tables or "concrete,diamonds,pol,spambase,pendigits").split(",")
    print_table(pd.DataFrame(shapley_row(name, options.data) for name in names), "Shapley values")


def overshoots(f: SeparableSpline, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    """Each explanation's reach, in units of the target's range or deviation."""

    def outside(values: list[np.ndarray]) -> float:
        joined = np.concatenate([np.ravel(part) for part in values])
        return max(y.min() - joined.min(), joined.max() - y.max(), 0) / np.ptp(y)

    rows = X[:EXPLAINED_ROWS]
    found, blanked = f.shap_values(rows), [f(rows.assign(**{name: np.nan})) for name in X]
    return {
        "Curves, rows": outside([curve.effect for curve in f.effects(X)]),
        "Curves, no rows": outside([curve.effect for curve in f.effects()]),
        "One value missing": outside(blanked),
        "Importance, rows": f.importances(X).values.max() / y.std(),
        "Importance, no rows": f.importances().values.max() / y.std(),
        "Shapley": np.abs(found.values).max() / np.ptp(y),
        "Base value": abs(found.base_value - y.mean()) / y.std(),
    }


def correlated(options: argparse.Namespace) -> None:
    rows = []
    for name in (options.tables or "diamonds,naval,california,elevators,concrete").split(","):
        split = next(splits(load_table(name, options.data)))
        f = sepspline(False, 1).fit(split.X_train, split.y_train).function_
        rows.append({"Table": name, **overshoots(f, split.X_train, split.y_train)})
    print_table(pd.DataFrame(rows), "Correlated features")


def main() -> None:
    parts = {part.__name__: part for part in (speed, accuracy, shapley, correlated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, help="folder with index.json")
    parser.add_argument("--tables", help="comma-separated names")
    options = parser.parse_args()
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # a function's calls use as many threads as joblib would
    with threadpool_limits(1):
        parts[options.part](options)


if __name__ == "__main__":
    main()
