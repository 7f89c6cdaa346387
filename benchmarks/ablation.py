"""Switch off one method of the search at a time, on the problems that it is meant for.

A ratio above 1 means that the error, or the time, is higher without the method.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from arena import arena_splits
from learner import sepspline, warm_up
from report import print_table
from scipy.stats import gmean
from scoring import fit_and_score
from simulators import SIMULATORS
from surrogates import design
from tables import DEFAULT_DATA, Split, load_table, splits, table_names
from threadpoolctl import threadpool_limits

from sepspline.estimators import auto_fit
from sepspline.search import dataset, early_stopping, portfolio, stacking, successive_halving
from sepspline.solvers.adam.fit import AdamFit
from sepspline.solvers.gaussian_process import nested_validation
from sepspline.solvers.protocol import FoldEnsemble

type Problems = Iterator[tuple[Split, bool]]  # with whether each is a classification

NOISY_TABLES = ["website_phishing", "maternal_health_risk", "diabetes", "seismic-bumps", "anneal"]
CLEAN_TABLES = ["airfoil", "yacht"]
RARE_LEVEL_TABLES = ["in_vehicle_coupon_recommendation", "Is-this-a-good-customer"]
DIRECTORIES = [DEFAULT_DATA, DEFAULT_DATA.parent / "arena"]


def load_tables(names: list[str], n_splits: int = 2) -> Problems:
    for name in names:
        directory = next(path for path in DIRECTORIES if name in table_names(path))
        table = load_table(name, directory)
        is_arena = (directory / "folds").exists()
        for split in list(arena_splits(table, directory) if is_arena else splits(table))[:n_splits]:
            yield split, table.is_classification


def simulate_problems(kind: str) -> Problems:
    """The test targets are free of noise."""
    for seed in range(8 if kind == "few_noisy_rows" else 3):
        rng = np.random.default_rng(seed)
        n_rows, n_features = (80, 10) if kind == "few_noisy_rows" else (1000, 6)
        X = pd.DataFrame(rng.random((n_rows + 3000, n_features))).add_prefix("x")
        is_test = X.index >= n_rows
        mean = 10 * np.sin(np.pi * X["x0"] * X["x1"]) + 5 * X["x2"]
        noise = rng.normal(size=len(X)) * (2.5 if kind == "few_noisy_rows" else 1)
        if kind == "additive":
            mean = 2 * np.sin(5 * X["x0"]) + 5 * X["x2"]
        elif kind == "jump":
            mean += 12 * (X["x3"] > 0.4)
        elif kind == "irrelevant_levels":
            X["code"] = rng.integers(200, size=len(X)).astype(str)
        elif kind == "rare_missing":
            noise[0] += 20
            X.loc[is_test | (X.index == 0), "x5"] = np.nan
        elif kind == "collinear":  # the test rows combine values as training never did
            X["x3"] = X["x0"].where(~is_test, X["x3"]) + 0.02 * X["x3"]
            X["x4"] = X["x1"].where(~is_test, X["x4"]) + 0.02 * X["x4"]
        yield Split(X[~is_test], X[is_test], (mean + noise)[~is_test], mean[is_test]), False


def sample_simulators() -> Problems:
    for name in ("branin", "ishigami", "borehole", "rosenbrock", "wing_weight", "hartmann"):
        problem = SIMULATORS[name]
        X, X_test = (design(problem.bounds, n_runs, n_runs) for n_runs in (300, 3000))
        yield Split(X, X_test, problem.function(X.T), problem.function(X_test.T)), False


SUITES: dict[str, Callable[[], Problems]] = {
    "classification": partial(load_tables, NOISY_TABLES),
    "regression": partial(load_tables, CLEAN_TABLES),
    "rare_levels": partial(load_tables, RARE_LEVEL_TABLES),
    "separable": partial(load_tables, ["anneal"], 3),
    "noise_free": partial(load_tables, ["naval"]),
    "simulators": sample_simulators,
} | {
    kind: partial(simulate_problems, kind)
    for kind in (
        "jump",
        "irrelevant_levels",
        "rare_missing",
        "collinear",
        "few_noisy_rows",
        "additive",
    )
}


def patch_adam(**changes: float) -> AbstractContextManager:
    candidates = portfolio.ADAM_CANDIDATES
    changed = {task: [replace(p, **changes) for p in candidates[task]] for task in candidates}
    return patch.dict(candidates, changed)


def patch_effort(**changes: object) -> AbstractContextManager:
    presets = portfolio.EFFORT_PRESETS
    return patch.dict(presets, balanced=replace(presets["balanced"], **changes))


def build_portfolio_without_pilot(*arguments: object) -> portfolio.Portfolio:
    return replace(portfolio.build_portfolio(*arguments), includes_pilot=False)


def build_rule_without_credibility(
    fit: AdamFit, gains: np.ndarray, _: object, build: Callable = AdamFit._build_update_rule
) -> object:
    fit._params = replace(fit._params, level_prior_count=10.0)
    return build(fit, gains, None)


# For each method, its suite and the patch that switches it off.
ABLATIONS: dict[str, tuple[str, Callable[[], AbstractContextManager]]] = {
    "feature dropout": ("classification", partial(patch_adam, feature_dropout=0.0)),
    "input noise": ("classification", partial(patch_adam, input_noise=0.0)),
    "label smoothing": ("classification", partial(patch_adam, label_smoothing=0.0)),
    "learned gains": (
        "classification",
        partial(patch_adam, term_gain_learning_rate=0.0, feature_gain_learning_rate=0.0),
    ),
    "late checkpoints": (
        "classification",
        partial(patch.object, early_stopping, "_LATE_FACTOR", 0),
    ),
    "term dropout": ("separable", partial(patch_adam, term_dropout=0.0)),
    "noise that falls with the loss": ("regression", partial(patch_adam, noise_exponent=0.0)),
    "promotion": ("regression", partial(patch_effort, promotions=[])),
    "a lower rate on a restart": ("noise_free", partial(patch_adam, restart_factor=1.0)),
    "a fit to all rows": ("regression", partial(patch_effort, n_full_fits=0)),
    "range penalty": ("collinear", partial(patch_adam, range_penalty=0.0)),
    "gains from main effects": ("irrelevant_levels", partial(patch_adam, main_effect_exponent=0.0)),
    "credibility of levels": (
        "rare_levels",
        partial(patch.object, AdamFit, "_build_update_rule", build_rule_without_credibility),
    ),
    "knots at jumps": ("jump", partial(patch.object, dataset, "add_jump_knots", lambda *_: None)),
    "shrinkage of missing values": (
        "rare_missing",
        partial(patch.object, early_stopping, "shrink_missing_effects", lambda models, *_: models),
    ),
    "the additive candidate": (
        "additive",
        partial(patch.object, auto_fit, "build_portfolio", build_portfolio_without_pilot),
    ),
    "selection bias": (
        "few_noisy_rows",
        partial(
            patch.object, FoldEnsemble, "selection_bias", property(lambda _: 0, lambda *_: None)
        ),
    ),
    "nested cross-validation": (
        "few_noisy_rows",
        partial(patch.object, nested_validation, "_MIN_ROWS_PER_PARAMETER", 0),
    ),
    "skipping runs that are far behind": (
        "simulators",
        partial(patch.object, successive_halving, "_MAX_COMPETITIVE_LOSS_RATIO", 1e30),
    ),
    "less precision on noise": (
        "irrelevant_levels",
        partial(patch.object, successive_halving, "_compute_precision_factor", lambda *_: 1.0),
    ),
    "dropping poor candidates": (
        "separable",
        partial(patch.object, stacking, "_MAX_LOSS_RATIO", 1e30),
    ),
    "shrinkage of the weights' sum": (
        "simulators",
        partial(patch.object, stacking, "_compute_weight_sum_shrinkage", lambda *_: 1.0),
    ),
}


def score_suite(name: str, threads: int) -> pd.DataFrame:
    return pd.DataFrame(
        fit_and_score(sepspline(classify, threads), split) for split, classify in SUITES[name]()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=ABLATIONS, default=list(ABLATIONS))
    parser.add_argument("--data", type=Path, nargs="+", help="directories with index.json")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    DIRECTORIES[:] = options.data or DIRECTORIES

    score_default = cache(score_suite)
    rows = []
    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        warm_up(options.threads)
        for method in options.methods:
            suite, switch_off = ABLATIONS[method]
            default = score_default(suite, options.threads)
            with switch_off():
                ratios = score_suite(suite, options.threads) / default
            rows.append([method, suite, gmean(ratios["score"]), gmean(ratios["fit_seconds"])])
            print(rows[-1], file=sys.stderr)
    print_table(pd.DataFrame(rows, columns=["Without", "Problems", "Error", "Time"]))


if __name__ == "__main__":
    main()
