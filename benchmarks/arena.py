"""Default sepspline on the TabArena tables, against the published scores and live peers' times."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from learner import sepspline, warm_up
from peers import PEERS
from report import Check, print_checks, print_table, write_json
from scipy.stats import gmean
from scoring import predict, prediction_error, prediction_microseconds, timed
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from tables import DEFAULT_DATA, Split, Table, load_table, table_names
from threadpoolctl import threadpool_limits

DEFAULT_ARENA = DEFAULT_DATA.parent / "arena"
RATIO_FLOOR = 0.8
RATIO_TARGETS = {"fast": 1.05, "balanced": 0.99, "best": 0.975}
SMALL_TABLE_ROWS = 2500
# A random third, which portfolio.py leaves out.
HELD_OUT_TABLES = (
    "Bank_Customer_Churn",
    "MIC",
    "credit_card_clients_default",
    "healthcare_insurance_expenses",
    "heloc",
    "in_vehicle_coupon_recommendation",
    "maternal_health_risk",
    "polish_companies_bankruptcy",
    "wine_quality",
)
# Many categories make CatBoost take minutes on these, so leaving them out is in its favour.
SLOW_FOR_CATBOOST = (
    "MIC",
    "students_dropout_and_academic_success",
    "Diabetes130US",
    "coil2000_insurance_policies",
    "Amazon_employee_access",
)


def arena_splits(table: Table, folder: Path) -> Iterator[Split]:
    """The three folds of the first repeat."""
    folds = pd.read_csv(folder / "folds" / f"{table.name}.csv.gz")["repeat0"].to_numpy()
    for test in folds == np.arange(3)[:, None]:
        yield Split(table.X[~test], table.X[test], table.y[~test], table.y[test])


def arena_error(table: Table, y: np.ndarray, prediction: np.ndarray) -> float:
    """1 - AUC for two classes, log loss for more, and else RMSE."""
    if table.task == "binary":
        return 1 - float(roc_auc_score(y, prediction[:, 1]))
    return prediction_error(y, prediction)


def measure(
    make_model: Callable[[], BaseEstimator], table: Table, splits: list[Split]
) -> dict[str, float]:
    runs = []
    for split in splits:
        model, seconds = timed(make_model().fit, split.X_train, split.y_train)
        error = arena_error(table, split.y_test, predict(model, split.X_test))
        runs.append({"error": error, "seconds": seconds})
    return pd.DataFrame(runs).mean().to_dict() | {
        "predict_us": prediction_microseconds(model, split)
    }


def score_table(table: Table, options: argparse.Namespace) -> Iterator[dict]:
    splits, classify = list(arena_splits(table, options.data)), table.is_classification
    for learner in (*options.effort, *options.peers):
        if learner == "catboost" and table.name in SLOW_FOR_CATBOOST:
            continue
        if learner in options.peers:
            make_model = partial(PEERS[learner], table.X, classify, options.threads)
            figures = measure(make_model, table, splits[: options.peer_folds])
        else:
            make_model = partial(sepspline, classify, options.threads, learner)
            figures = measure(make_model, table, splits)
        if learner == "balanced" and options.seeds > 1 and len(table.y) < SMALL_TABLE_ROWS:
            others = (partial(make_model, random_state=seed) for seed in range(1, options.seeds))
            errors = [figures["error"], *(measure(one, table, splits)["error"] for one in others)]
            figures["seed_spread"] = max(errors) / min(errors)
        print(table.name, learner, figures, file=sys.stderr)
        yield {"table": table.name, "learner": learner} | figures


def arena_ratio(errors: pd.Series, published: pd.DataFrame) -> float:
    return gmean(np.maximum(errors / published["catboost_tuned"], RATIO_FLOOR).dropna())


def checks(results: pd.DataFrame, published: pd.DataFrame) -> Iterator[Check]:
    figures = results.pivot(index="table", columns="learner")
    errors, seconds, prediction = figures["error"], figures["seconds"], figures["predict_us"]
    for effort in errors.columns.intersection(list(RATIO_TARGETS)):
        ratio = arena_ratio(errors[effort], published)
        yield Check(f"{effort}: arena ratio", ratio, RATIO_TARGETS[effort])
        if len(aside := errors.index.intersection(HELD_OUT_TABLES)):
            ratio = arena_ratio(errors.loc[aside, effort], published)
            yield Check(f"{effort}: on the tables set aside", ratio, RATIO_TARGETS[effort])
    for ours, peer, most in [
        ("fast", "lightgbm", 2),
        ("balanced", "catboost", 0.5),
        ("best", "balanced", 10),
    ]:
        if {ours, peer} <= set(seconds):
            ratio = seconds[ours][seconds[peer].notna()].sum() / seconds[peer].sum()
            yield Check(f"{ours}: total time over {peer}'s", ratio, most)
    if "balanced" not in errors:
        return
    for peer, most in [("catboost_tuned", 1.13), ("linear_default", 1.03)]:
        ratios = errors["balanced"] / published[peer]
        yield Check(f"balanced: over {peer}, worst ({ratios.idxmax()})", ratios.max(), most)
    if "catboost" in seconds:
        ratios = seconds["balanced"] / seconds["catboost"]
        yield Check("balanced: time over catboost's, median table", ratios.median(), 0.5)
    if "lightgbm" in seconds:
        ratios = prediction["balanced"] / prediction["lightgbm"]
        yield Check("balanced: prediction over lightgbm's, median", ratios.median(), 0.5)
        yield Check(f"the same, worst ({ratios.idxmax()})", ratios.max(), 0.5)
    if "seed_spread" in results:
        spreads = figures["seed_spread"]["balanced"]
        yield Check("balanced: worst seed over best, median small table", spreads.median(), 1.07)
        yield Check(f"the same, worst ({spreads.idxmax()})", spreads.max(), 1.10)


def print_results(results: pd.DataFrame, published: pd.DataFrame) -> None:
    published = published.loc[results["table"].unique()].drop(columns="error")
    figures = results.pivot(index="table", columns="learner").loc[published.index]
    ratios = figures["error"].div(published["catboost_tuned"], axis=0)
    ours = ratios[ratios.columns.intersection(list(RATIO_TARGETS))]
    shown = ours.round(3).join(figures["seconds"].round(2).add_suffix(" (s)"))
    print_table(shown.reset_index(), "Error over the published tuned CatBoost, and fit time")
    peers = [(peer, arena_ratio(published[peer], published)) for peer in published]
    print_table(pd.DataFrame(peers, columns=["Published peer", "Arena ratio"]))
    print_checks(list(checks(results, published)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = partial(str.split, sep=",")
    parser.add_argument("--data", type=Path, default=DEFAULT_ARENA, help="folder with index.json")
    parser.add_argument("--tables", type=names, help="default: those not set aside")
    parser.add_argument("--final", action="store_true", help="score the tables set aside too")
    parser.add_argument("--effort", type=names, default=["balanced"], help="fast,balanced,best")
    parser.add_argument("--peers", type=names, default=[], help="to time now: catboost,lightgbm")
    parser.add_argument("--peer-folds", type=int, default=3, help="folds to time each peer on")
    parser.add_argument("--seeds", type=int, default=1, help="seeds to try on small tables")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, help="JSON file of every figure")
    options = parser.parse_args()

    chosen = options.tables or [
        name for name in table_names(options.data) if options.final or name not in HELD_OUT_TABLES
    ]
    with threadpool_limits(options.threads):
        warm_up(options.threads)
        tables = (load_table(name, options.data) for name in chosen)
        results = pd.DataFrame(row for table in tables for row in score_table(table, options))
    write_json(results, options.out)
    print_results(results, pd.read_csv(options.data / "published.csv", index_col="table"))


if __name__ == "__main__":
    main()
