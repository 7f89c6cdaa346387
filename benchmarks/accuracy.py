"""Default sepspline against CatBoost, LightGBM, EBM and an MLP on real tables."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from learner import sepspline, warm_up
from peers import PEERS, catboost, lightgbm
from report import Check, print_checks, print_table, write_json
from scipy.stats import gmean
from scoring import fit_and_score, prediction_microseconds
from sklearn.base import BaseEstimator
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split
from tables import Split, Table, add_table_options, chosen_tables, load_table, splits
from threadpoolctl import threadpool_limits

RATIO_FLOOR = 0.5
COVERAGE = 0.9
GROUPS = ("regression", "classification")
RATIO_TARGETS = {"fast": (0.85, 1.10), "balanced": (0.87, 0.82), "best": (0.86, 0.93)}
PEER_FIGURES = ["score", "fit_seconds", "predict_us", "ece"]
HEADINGS = {
    "table": "Table",
    "score": "Score",
    "best_peer": "Best peer",
    "best_score": "Its score",
    "ratio": "Ratio",
    "lightgbm_ratio": "Ratio to LightGBM",
    "fit_seconds": "Fit (s)",
    "catboost_fit_seconds": "CatBoost (s)",
    "lightgbm_fit_seconds": "LightGBM (s)",
    "predict_us": "Predict (µs a row)",
    "lightgbm_predict_us": "LightGBM (µs a row)",
    "ece": "ECE",
    "catboost_ece": "CatBoost ECE",
    "coverage": "90% coverage",
    "width_ratio": "Width over conformal",
}


def conformal_width(split: Split, threads: int) -> float:
    """Width of split-conformal intervals around CatBoost, calibrated on a fifth of the rows."""
    X, X_held, y, y_held = train_test_split(
        split.X_train, split.y_train, test_size=0.2, random_state=0
    )
    residuals = np.sort(np.abs(y_held - catboost(X, False, threads).fit(X, y).predict(X_held)))
    return 2 * residuals[int(np.ceil(COVERAGE * (len(residuals) + 1))) - 1]


def measure(
    make_model: Callable[[], BaseEstimator],
    table: Table,
    time_prediction: bool,
    conformal_widths: list[float] | None = None,
) -> dict[str, float]:
    """One learner's figures on a table, averaged over its splits."""
    runs = []
    for index, split in enumerate(splits(table)):
        model = make_model()
        run = fit_and_score(model, split)
        if time_prediction and index == 0:
            run["predict_us"] = prediction_microseconds(model, split)
        if conformal_widths:
            lower, upper = model.predict_interval(split.X_test, coverage=COVERAGE).T
            run["coverage"] = np.mean((lower <= split.y_test) & (split.y_test <= upper))
            run["width_ratio"] = np.mean(upper - lower) / conformal_widths[index]
        runs.append(run)
    return pd.DataFrame(runs).mean().to_dict()


def peer_figures(table: Table, recorded: pd.DataFrame, options: argparse.Namespace) -> dict:
    """The peers' figures, as columns of our row. This run's replace recorded ones."""
    figures = {row["peer"]: row for row in recorded.to_dict("records")}
    for peer in options.peers:
        make_model = partial(PEERS[peer], table.X, table.is_classification, options.threads)
        figures[peer] = measure(make_model, table, time_prediction=peer == "lightgbm")
    best = min(figures, key=lambda peer: figures[peer]["score"], default=None)
    return {"best_peer": best, "best_score": figures[best]["score"] if best else np.nan} | {
        f"{peer}_{name}": figures.get(peer, {}).get(name, np.nan)
        for peer in ("catboost", "lightgbm")
        for name in PEER_FIGURES
    }


def score_table(table: Table, recorded: pd.DataFrame, options: argparse.Namespace) -> list[dict]:
    peers = peer_figures(table, recorded, options)
    widths = None
    if options.intervals and not table.is_classification:
        widths = [conformal_width(split, options.threads) for split in splits(table)]
    rows = []
    for effort in options.effort:
        make_model = partial(sepspline, table.is_classification, options.threads, effort)
        time_prediction = effort == "balanced" and not np.isnan(peers["lightgbm_predict_us"])
        row = dict.fromkeys(["predict_us", "ece", "coverage", "width_ratio"], np.nan)
        row |= measure(make_model, table, time_prediction, widths) | peers
        row["ratio"] = np.maximum(row["score"] / row["best_score"], RATIO_FLOOR)
        row["lightgbm_ratio"] = np.maximum(row["score"] / row["lightgbm_score"], RATIO_FLOOR)
        group = GROUPS[table.is_classification]
        rows.append({"table": table.name, "group": group, "effort": effort} | row)
        progress = f"{table.name}, {effort}: ratio {row['ratio']:.3f} in {row['fit_seconds']:.2f} s"
        print(progress, file=sys.stderr)
    return rows


def time_ratio(rows: pd.DataFrame, peer: str) -> float:
    return rows["fit_seconds"].sum() / rows[f"{peer}_fit_seconds"].sum(skipna=False)


def group_checks(effort: str, group: str, rows: pd.DataFrame) -> list[Check]:
    target = RATIO_TARGETS[effort][GROUPS.index(group)]
    if effort == "fast":
        return [
            Check(f"{group}: geometric mean to LightGBM", gmean(rows["lightgbm_ratio"]), target),
            Check(f"{group}: total time over LightGBM's", time_ratio(rows, "lightgbm"), 2),
        ]
    checks = [Check(f"{group}: geometric mean ratio", gmean(rows["ratio"]), target)]
    if effort == "balanced":
        checks += [
            Check(f"{group}: median ratio", rows["ratio"].median(), 1),
            Check(f"{group}: total time over CatBoost's", time_ratio(rows, "catboost")),
        ]
    return checks


def worst(figure: str, values: pd.Series, at_most: float) -> Check:
    """A check of the largest value, naming its table."""
    name = values.idxmax() if values.notna().any() else None
    return Check(f"{figure}, worst table ({name})", values.max(), at_most)


def default_effort_checks(rows: pd.DataFrame) -> list[Check]:
    seconds, catboost_seconds = rows["fit_seconds"], rows["catboost_fit_seconds"]
    prediction = rows["predict_us"] / rows["lightgbm_predict_us"]
    calibration = rows["ece"] - rows["catboost_ece"]
    return [
        worst("ratio", rows["ratio"], 1.10),
        Check("time over CatBoost's, median table", (seconds / catboost_seconds).median()),
        Check("total time over CatBoost's", time_ratio(rows, "catboost"), 0.5),
        Check("prediction time over LightGBM's, median table", prediction.median(), 0.5),
        worst("prediction time over LightGBM's", prediction, 0.5),
        Check("calibration error minus CatBoost's, mean", calibration.mean(), 0.01),
        worst("calibration error minus CatBoost's", calibration, 0.01),
        Check("90% interval coverage, mean", rows["coverage"].mean(), 0.93, 0.87),
        Check("90% interval coverage, lowest", rows["coverage"].min(), at_least=0.82),
        Check("interval width over conformal CatBoost's, mean", rows["width_ratio"].mean(), 1),
    ]


def print_effort(effort: str, results: pd.DataFrame) -> None:
    rows = results[results["effort"] == effort]
    shown = rows[list(HEADINGS)].dropna(axis=1, how="all")
    print_table(shown.rename(columns=HEADINGS), f'effort="{effort}"')
    checks = [
        check
        for group, members in rows.groupby("group", sort=False)
        for check in group_checks(effort, group, members)
    ]
    seconds = results.groupby("effort")["fit_seconds"].sum()
    if effort == "balanced":
        checks += default_effort_checks(rows.set_index("table"))
    elif effort == "best" and "balanced" in seconds:
        checks.append(Check("total time over balanced", seconds["best"] / seconds["balanced"], 10))
    print_checks([check for check in checks if not np.isnan(check.value)])


def lightgbm_counts(table: Table, split: Split, threads: int) -> np.ndarray:
    """LightGBM's Poisson prediction, with any exposure as an offset."""
    model = lightgbm(table.X, False, threads).set_params(objective="poisson")
    if table.exposure is None:
        return model.fit(split.X_train, split.y_train).predict(split.X_test)
    X_train, X_test = split.X_train.copy(), split.X_test.copy()
    exposure = X_train.pop(table.exposure)
    # Given an offset, LightGBM no longer starts from the mean, so the offset carries it.
    rate = split.y_train.sum() / exposure.sum()
    model.fit(X_train, split.y_train, init_score=np.log(rate * exposure))
    return rate * X_test.pop(table.exposure).to_numpy() * model.predict(X_test)


def print_counts(data_dir: Path, threads: int) -> None:
    checks = []
    for name in ("car_claims", "bike"):
        table = load_table(name, data_dir)
        split = next(splits(table))
        model = sepspline(False, threads, loss="poisson", exposure=table.exposure)
        prediction = model.fit(split.X_train, split.y_train).predict(split.X_test)
        ours = mean_poisson_deviance(split.y_test, prediction)
        theirs = mean_poisson_deviance(split.y_test, lightgbm_counts(table, split, threads))
        checks.append(Check(name, ours, theirs))
    print_checks(checks, "Poisson deviance, with LightGBM's as the target")


def recorded_figures(options: argparse.Namespace) -> pd.DataFrame:
    beside_data = [folder / "peer-scores.csv" for folder in (options.data, options.data.parent)]
    path = options.peer_scores or next((path for path in beside_data if path.exists()), None)
    recorded = pd.read_csv(path) if path else pd.DataFrame(columns=["table", "peer", "score"])
    if options.peer_times:
        times = pd.read_csv(options.peer_times).drop(columns="score")
        recorded = recorded.merge(times, on=["table", "peer"], how="left")
    return recorded


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_options(parser)
    names = partial(str.split, sep=",")
    parser.add_argument("--effort", type=names, default=["balanced"], help="fast,balanced,best")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", type=names, default=[], help="to run now: catboost,lightgbm")
    parser.add_argument(
        "--peer-scores", type=Path, help="default: peer-scores.csv in or beside --data"
    )
    parser.add_argument(
        "--peer-times",
        type=Path,
        help="for quick trials, a CSV recorded on this machine: "
        f"table,peer,{','.join(PEER_FIGURES)}",
    )
    parser.add_argument("--intervals", action="store_true", help="also score predict_interval")
    parser.add_argument("--counts", action="store_true", help="also score the Poisson loss")
    parser.add_argument("--out", type=Path, help="JSON file of every figure")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    recorded = recorded_figures(options)
    tables = chosen_tables(options)
    with threadpool_limits(options.threads):
        for effort in options.effort:
            warm_up(options.threads, effort)
        results = pd.DataFrame(
            row
            for table in tables
            for row in score_table(table, recorded[recorded["table"] == table.name], options)
        )
        write_json(results, options.out)
        for effort in options.effort:
            print_effort(effort, results)
        if options.counts:
            print_counts(options.data, options.threads)


if __name__ == "__main__":
    main()
