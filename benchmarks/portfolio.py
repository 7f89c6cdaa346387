"""Tune Adam's portfolio by a (1+1) evolution strategy, and print it as TOML.

Each step mutates one candidate, trains it on every table, and keeps it if the stack improves. The
objective is the mean log error on validation rows, plus a penalty on the log of the training time.
It reads only the training rows of each table's first split, and none of `arena.HELD_OUT_TABLES`.
"""

import argparse
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from arena import HELD_OUT_TABLES, arena_splits
from sklearn.model_selection import train_test_split
from tables import load_table, splits, table_names
from threadpoolctl import threadpool_limits

from sepspline import SeparableSplineRegressor
from sepspline.estimators.feature_parameters import read_schema
from sepspline.estimators.parameters import read_settings
from sepspline.execution.threads import INLINE
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.features.training.given import ValidationRows
from sepspline.losses import Loss
from sepspline.search.budget import Budget
from sepspline.search.candidate import Candidate
from sepspline.search.dataset import Dataset
from sepspline.search.portfolio import ADAM_CANDIDATES
from sepspline.search.stacking import stack_candidates
from sepspline.search.successive_halving import Search
from sepspline.solvers.adam.config import AdamConfig
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.additive.solver import AdditiveConfig

TIME_PENALTY = 0.012  # on the log of the time; twice the time must lower the error by 0.8%
MAX_LOG_CHANGE = 0.1  # that one table contributes, so that nearly separable ones do not dominate
N_BAGGED_FITS = 2
MUTATION_PROBABILITY = 0.3
# The range of each tuned hyperparameter. Below a tenth of its upper end, one from 0 may become 0.
RANGES = {
    "rank": (16, 96),
    "n_basis": (6, 96),
    "depth_exponent": (0.1, 2),
    "level_prior_count": (2, 200),
    "factor_scale": (0.2, 3),
    "gain_log_std": (0.1, 1.5),
    "main_effect_exponent": (0, 1),
    "init_std": (0.05, 2),
    "term_weight_scale": (0.1, 5),
    "learning_rate": (0.02, 0.5),
    "term_gain_learning_rate": (0.005, 0.2),
    "feature_gain_learning_rate": (0.005, 0.2),
    "term_weight_learning_rate": (0.005, 0.1),
    "weight_decay": (0.0005, 0.3),
    "weight_decay_depth_exponent": (0.05, 1),
    "epsilon": (1e-5, 0.01),
    "batch_size_factor": (0.25, 2),
    "averaging_window": (0.04, 0.4),
    "feature_dropout": (0, 0.5),
    "term_dropout": (0, 0.4),
    "input_noise": (0, 0.08),
    "noise_exponent": (0.3, 2),
    "label_smoothing": (0, 0.15),
}


@dataclass(frozen=True)
class TuningTable:
    name: str
    pilot: Search  # with the additive candidate
    error_exponent: float  # turns a ratio of losses into about that of the reported errors
    promotions: list

    def train_candidate(self, params: AdamHyperparameters) -> tuple[list[Candidate], float]:
        """Return the candidate, unless it diverged, and its CPU seconds."""
        start = time.thread_time()
        context = replace(self.pilot.context, seed=hash(params) % 2**31)
        search = Search(context, self.pilot.validation, incumbent=self.pilot.incumbent)
        search.run_stage(AdamConfig({1: params}))
        for arguments in self.promotions if search.candidates else ():
            search.promote_trials(*arguments)
        return search.candidates, time.thread_time() - start

    def score_stack(self, results: list[tuple[list[Candidate], float]]) -> tuple[float, float]:
        """Return the log error and the log time of these results together."""
        candidates = self.pilot.candidates + [c for trained, _ in results for c in trained]
        loss = stack_candidates(candidates, self.pilot.validation).score.loss
        return self.error_exponent * np.log(loss), np.log(sum(seconds for _, seconds in results))


def prepare_table(name: str, directory: Path, max_rows: int) -> TuningTable:
    table = load_table(name, directory)
    is_arena = (directory / "folds").exists()
    split = next(arena_splits(table, directory) if is_arena else splits(table))
    stratify = split.y_train if table.is_classification else None
    X, X_val, y, y_val = train_test_split(
        split.X_train, split.y_train, test_size=0.3, random_state=0, stratify=stratify
    )
    parameters = SeparableSplineRegressor().get_params()
    source = LocalSource(X[:max_rows], y[:max_rows], None, None, INLINE)
    loss = None if table.is_classification else Loss()
    schema = read_schema(parameters, source.table, "logit" if loss is None else "identity")
    data = TrainingData(source, schema, loss, None, True, ValidationRows(X_val, y_val, None))
    n_features = X.shape[1]
    budget = Budget(read_settings(parameters), data.rows.count, n_features, data.target.n_outputs)
    dataset = Dataset.from_training_data(data, budget)
    context = dataset.build_context(1)
    context = replace(context, training_sets=context.training_sets[:N_BAGGED_FITS])
    pilot = Search(context, dataset.build_validation_set())
    pilot.run_pilot(AdditiveConfig(), is_candidate=True)
    exponent = {"binary": 1.5, "multiclass": 1.0}.get(table.task, 0.5)
    return TuningTable(name, pilot, exponent, budget.effort.promotions)


def mutate_hyperparameters(
    params: AdamHyperparameters, rng: np.random.Generator, classify: bool
) -> AdamHyperparameters:
    changes = {}
    for name, (low, high) in RANGES.items():
        if rng.random() > MUTATION_PROBABILITY or (name == "label_smoothing" and not classify):
            continue
        offset = 0 if low else high / 10
        value = (getattr(params, name) + offset) * np.exp(0.6 * rng.normal()) - offset
        value = float(f"{np.clip(value, low, high):.2g}")
        changes[name] = {"rank": 16 * round(value / 16), "n_basis": int(value)}.get(name, value)
    return replace(params, **changes)


def format_portfolio(task: str, portfolio: list[AdamHyperparameters]) -> str:
    defaults = asdict(AdamHyperparameters())
    return "\n".join(
        f"[[{task}]]\n"
        + "".join(
            f"{name} = {str(value).lower()}\n"
            for name, value in asdict(params).items()
            if value != defaults[name]
        )
        for params in portfolio
    )


def tune_portfolio(
    tables: list[TuningTable], portfolio: list[AdamHyperparameters], options: argparse.Namespace
) -> list[AdamHyperparameters]:
    rng = np.random.default_rng(options.seed)
    deadline = time.monotonic() + 60 * options.minutes
    with ThreadPoolExecutor(options.threads) as pool:

        def train_everywhere(params: AdamHyperparameters) -> list:
            return list(pool.map(lambda table: table.train_candidate(params), tables))

        def score_everywhere(results: list[list]) -> np.ndarray:
            by_table = zip(*results, strict=True)
            return np.array(list(pool.map(TuningTable.score_stack, tables, by_table)))

        results = [train_everywhere(params) for params in portfolio]
        initial = scores = score_everywhere(results)
        while time.monotonic() < deadline:
            index = rng.integers(len(portfolio))
            params = mutate_hyperparameters(portfolio[index], rng, options.task != "regression")
            new_results = [*results[:index], train_everywhere(params), *results[index + 1 :]]
            new_scores = score_everywhere(new_results)
            changes = new_scores - scores
            error_change = np.clip(changes[:, 0], -MAX_LOG_CHANGE, MAX_LOG_CHANGE).mean()
            if error_change + TIME_PENALTY * changes[:, 1].mean() < 0:
                portfolio = [*portfolio[:index], params, *portfolio[index + 1 :]]
                results = new_results
                scores = new_scores
            ratios = np.exp((scores - initial).mean(axis=0)).round(4)
            print(f"{index}: {error_change:+.4f}; error and time so far {ratios}", file=sys.stderr)
    return portfolio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=list(ADAM_CANDIDATES))
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="with index.json")
    parser.add_argument("--exclude", nargs="+", default=[], help="names of further tables to skip")
    parser.add_argument("--candidates", type=int, default=4, help="from the start of the list")
    parser.add_argument("--max-rows", type=int, default=6000, help="to train on, of each table")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    directories = {name: path for path in options.data for name in table_names(path)}
    classify = options.task == "classification"
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        tables = [
            prepare_table(name, path, options.max_rows)
            for name, path in directories.items()
            if name not in (*HELD_OUT_TABLES, *options.exclude)
            and load_table(name, path).is_classification == classify
        ]
        portfolio = ADAM_CANDIDATES[options.task][: options.candidates]
        print(format_portfolio(options.task, tune_portfolio(tables, portfolio, options)))


if __name__ == "__main__":
    main()
