"""Constrained sepspline against monotone boosting, additive models and EBM, on real tables."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from learner import sepspline, warm_up
from peers import PEERS, categorical_columns
from report import Check, print_checks, print_table, write_json
from scipy.stats import gmean
from scoring import fit_and_score
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold
from tables import DEFAULT_DATA, Split, Table, load_table, read_index, splits
from threadpoolctl import threadpool_limits

# What each trade would insist on. The last five tables come from export_tables.py.
DIRECTIONS = {
    "concrete": {"cement": 1, "slag": 1, "water": -1, "age_days": 1},
    "california": {"median_income": 1},
    "diamonds": {"carat": 1},
    "wine_red": {"alcohol": 1, "volatile_acidity": -1},
    "adult": {"education_num": 1, "hours_per_week": 1},
    "saratoga": {"livingArea": 1, "landValue": 1, "bathrooms": 1},
    "computers": {"speed": 1, "hd": 1, "ram": 1, "screen": 1},
    "credit": {"Seniority": 1, "Income": 1, "Assets": 1, "Amount": -1},
    "telco": {"tenure": -1},
    "mortgage": {"pirat": 1, "lvrat": 1},
}
FEW_ROWS = 300


class SplineGlm(BaseEstimator):
    """glum with splines. It takes no missing values, so medians stand in."""

    def __init__(self, classify: bool) -> None:
        self.classify = classify

    def __sklearn_tags__(self) -> object:
        return replace(
            super().__sklearn_tags__(),
            estimator_type="classifier" if self.classify else "regressor",
        )

    def _matrix(self, X: pd.DataFrame) -> np.ndarray:
        coded = X.assign(**{name: X[name].cat.codes for name in categorical_columns(X)})
        self._limits = getattr(self, "_limits", (coded.median(), coded.min(), coded.max()))
        return coded.fillna(self._limits[0]).clip(*self._limits[1:], axis=1).to_numpy(float)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> SplineGlm:
        levels, matrix = X.columns.isin(categorical_columns(X)), self._matrix(X)
        from glum import GeneralizedLinearRegressorCV
        from sklearn.compose import make_column_transformer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, SplineTransformer

        encode = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), levels),
            remainder=SplineTransformer(8, knots="quantile"),
        )
        family = "binomial" if self.classify else "normal"
        glm = GeneralizedLinearRegressorCV(
            family=family, l1_ratio=0, alphas=np.geomspace(0.1, 1e-6, 11), cv=KFold(4)
        )
        self._model = make_pipeline(encode, glm).fit(matrix, y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._model.predict(self._matrix(X))

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return np.column_stack([1 - (chances := self.predict(X)), chances])


def learners(table: Table, threads: int) -> dict[str, Callable[[], BaseEstimator]]:
    X, classify, wanted = table.X, table.is_classification, DIRECTIONS[table.name]
    directions = [wanted.get(name, 0) for name in X]

    def peer(name: str, **settings: object) -> BaseEstimator:
        model = PEERS[name](X, classify, threads)
        (model[-1] if hasattr(model, "steps") else model).set_params(**settings)
        return model

    return {
        "free": lambda: sepspline(classify, threads),
        "monotone": lambda: sepspline(classify, threads, monotonic_cst=wanted),
        "additive": lambda: sepspline(classify, threads, interaction_cst="no_interactions"),
        "pairwise": lambda: sepspline(classify, threads, interaction_cst="pairwise"),
        "lightgbm": lambda: peer("lightgbm", monotone_constraints=directions),
        "catboost": lambda: peer("catboost", monotone_constraints=directions),
        "additive_ebm": lambda: peer("ebm", interactions=0),
        "ebm": lambda: peer("ebm"),
        "glum": lambda: SplineGlm(classify),
    }


def scores(table: Table, options: argparse.Namespace) -> Iterator[dict]:
    parts = list(splits(table))[: options.splits]
    few = [
        Split(one.X_train[rows], one.X_test, one.y_train[rows], one.y_test)
        for one in parts[:1]
        for rows in (slice(FEW_ROWS), slice(FEW_ROWS, 2 * FEW_ROWS))
    ]
    for name, make in learners(table, options.threads).items():
        for learner, own in [(name, parts), (f"{name}_few", few)][
            : 1 + (name in ("free", "monotone"))
        ]:
            if options.learners is None or learner in options.learners:
                mean = pd.DataFrame(fit_and_score(make(), split) for split in own).mean()
                print(table.name, learner, mean.to_dict(), file=sys.stderr)
                yield {"table": table.name, "learner": learner, **mean[["score", "fit_seconds"]]}


def checks(results: pd.DataFrame) -> Iterator[Check]:
    figures, ratios = results.pivot(index="table", columns="learner"), {}
    errors, seconds = figures["score"], figures["fit_seconds"].sum()
    for ours, peers, most in [
        ("monotone", ["lightgbm", "catboost"], 0.99),
        ("monotone", ["free"], 1.02),
        ("monotone_few", ["free_few"], 1.0),
        ("additive", ["additive_ebm", "glum"], 1.0),
        ("pairwise", ["ebm"], 0.98),
    ]:
        if ours in errors and (peers := [peer for peer in peers if peer in errors]):
            title = f"{ours} over {', '.join(peers)}"
            ratios[title] = own = errors[ours] / errors[peers].min(axis=1)
            yield Check(f"{title}: geometric mean", gmean(own), most)
            yield Check(
                f"{title}: worst, {own.idxmax()}", own.max(), 1.03 if "catboost" in peers else None
            )
    for ours, peer, most in [
        ("monotone", "free", 1.5),
        ("additive", "additive_ebm", 0.2),
        ("pairwise", "ebm", None),
    ]:
        if {ours, peer} <= set(errors):
            yield Check(f"{ours}: total time over {peer}", seconds[ours] / seconds[peer], most)
    print_table(pd.DataFrame(ratios).round(3).reset_index(), "Error ratios")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[DEFAULT_DATA], help="folders with index.json")
    add("--learners", nargs="+", help="default: all")
    add("--splits", type=int, default=3, help="on tables of under 3,000 rows")
    add("--recorded", type=Path, nargs="+", default=[], help="for quick trials, files from --out")
    add("--threads", type=int, default=2)
    add("--out", type=Path, help="JSON file of every figure")
    options = parser.parse_args()

    tables = [
        load_table(name, folder)
        for folder in options.data
        for name in read_index(folder)
        if name in DIRECTIONS
    ]
    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        warm_up(options.threads)
        results = pd.DataFrame(row for table in tables for row in scores(table, options))
    write_json(results, options.out)
    print_checks(list(checks(pd.concat([results, *map(pd.read_json, options.recorded)]))))


if __name__ == "__main__":
    main()
