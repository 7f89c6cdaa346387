"""Race sepspline against LightGBM, XGBoost and CatBoost on large noisy problems."""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from learner import EFFORTS, sepspline, warm_up
from peers import PEERS
from problems import NOISY, Sample
from report import Check, print_checks, print_table, write_json
from scipy.special import rel_entr
from scoring import predict, prediction_error, timed
from sklearn.base import clone
from threadpoolctl import threadpool_limits

TEST_ROWS = 200_000
# Short fits are repeated: on a virtual machine, the first use of memory can double their time.
MOST_FITS, REPEAT_SECONDS = 10, 5
TARGETS_FROM_ROWS = 1_000_000
RIVALS = {"fast": "lightgbm", "balanced": "catboost"}
FIGURES = {
    "error": "Test error",
    "truth_error": "Error to the truth",
    "seconds": "Fit (s)",
    "extra_mb": "Extra memory (MB)",
    "speedup": "Speed-up over one thread",
    "note": "Note",
}
HEADINGS = {"problem": "Problem", "rows": "Rows", "learner": "Learner"} | FIGURES


class Run(NamedTuple):
    problem: str
    rows: int
    learner: str  # a peer, or one of sepspline's efforts
    threads: int
    speedup: bool  # whether to fit on one thread too


def repeat_fits(model: Any, train: Sample, first: float, speedup: bool) -> dict[str, float]:
    """Best times. Fits on one thread take turns with the others, so that slow spells hit both."""
    times, alone = [first], []
    while True:
        if speedup:
            alone.append(timed(clone(model).set_params(n_jobs=1).fit, train.X, train.y)[1])
        elif sum(times) > REPEAT_SECONDS:
            break
        # Only the first fit pays for fresh memory, so a speed-up always needs a second.
        times.append(timed(model.fit, train.X, train.y)[1])
        if len(times) == MOST_FITS or sum(times) > REPEAT_SECONDS:
            break
    return {"seconds": min(times), "speedup": min(alone, default=np.nan) / min(times)}


def fit_in_child(run: Run, parent: Connection) -> None:
    """Send the resident bytes before the first fit, a signal after it, and then the figures."""
    problem = NOISY[run.problem]
    train = problem.sample(run.rows, seed=0)
    if run.learner in EFFORTS:
        warm_up(run.threads, run.learner)
        model = sepspline(problem.classify, run.threads, run.learner)
    else:
        model = PEERS[run.learner](train.X, problem.classify, run.threads)
    with threadpool_limits(run.threads):
        parent.send(psutil.Process().memory_info().rss)
        first = timed(model.fit, train.X, train.y)[1]
        parent.send(None)
        timing = repeat_fits(model, train, first, run.speedup)
        test = problem.sample(TEST_ROWS, seed=1)
        prediction = predict(model, test.X)
    if problem.classify:
        truth_error = rel_entr(test.truth, prediction).sum(axis=1).mean()
    else:
        truth_error = prediction_error(test.truth, prediction)
    error = prediction_error(test.y, prediction)
    parent.send(timing | {"error": error, "truth_error": truth_error})


def watch_fit(child: Connection, process: psutil.Process, time_limit: float) -> dict:
    start_bytes = peak_bytes = child.recv()
    deadline = time.monotonic() + time_limit
    while not child.poll(0.01):
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        if time.monotonic() > deadline:
            return {"note": f"stopped at {time_limit:g} s"}
    child.recv()
    return {"extra_mb": (peak_bytes - start_bytes) / 1e6} | child.recv()


def measure(run: Run, time_limit: float) -> dict:
    """Fit in a fresh process, so that its memory can be watched and a slow fit stopped."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=fit_in_child, args=(run, sender))
    process.start()
    sender.close()
    try:
        return watch_fit(receiver, psutil.Process(process.pid), time_limit)
    except EOFError:
        return {"note": "failed"}
    finally:
        process.terminate()
        process.join()


def race(problem: str, learner: str, options: argparse.Namespace) -> Iterator[dict]:
    """One learner at each size; a peer is skipped once its pace so far would pass the limit."""
    is_peer = learner not in EFFORTS
    time_limit = options.time_limit if is_peer else np.inf
    seconds_per_row = 0.0
    for rows in sorted(options.rows):
        run = Run(problem, rows, learner, options.threads, options.speedup and not is_peer)
        if seconds_per_row * rows > time_limit:
            figures = {"note": f"skipped: expected to pass {time_limit:g} s"}
        else:
            figures = measure(run, time_limit)
            seconds_per_row = figures.get("seconds", np.inf) / rows
        print(run, figures, file=sys.stderr)
        yield run._asdict() | dict.fromkeys(FIGURES, np.nan) | figures


def target_checks(results: pd.DataFrame) -> Iterator[Check]:
    runs = {(run.problem, run.rows, run.learner): run for run in results.itertuples()}
    for (problem, rows, learner), run in runs.items():
        if learner not in RIVALS or rows < TARGETS_FROM_ROWS:
            continue
        name = f"{problem}, {rows:,} rows, {learner}"
        if rival := runs.get((problem, rows, RIVALS[learner])):
            yield Check(f"{name}: error over {rival.learner}'s", run.error / rival.error, 1)
            yield Check(f"{name}: time over {rival.learner}'s", run.seconds / rival.seconds, 0.1)
        if smaller := runs.get((problem, rows // 10, learner)):
            yield Check(f"{name}: time over a tenth of the rows", run.seconds / smaller.seconds, 11)
        allowed_mb = rows * len(NOISY[problem].bounds) * 8 / 1e6 + 200
        yield Check(f"{name}: extra peak memory (MB)", run.extra_mb, allowed_mb)
        if run.threads == 2:
            yield Check(f"{name}: two threads over one", run.speedup, at_least=1.7)


def plot(results: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    problems = results.groupby("problem", sort=False)
    n_columns = min(problems.ngroups, 4)
    n_rows = -(-problems.ngroups // n_columns)
    figure = Figure(figsize=(1.5 + 3.3 * n_columns, 0.6 + 3 * n_rows), layout="constrained")
    for index, (problem, runs) in enumerate(problems, start=1):
        axes = figure.add_subplot(n_rows, n_columns, index)
        for learner, line in runs.groupby("learner", sort=False):
            style, label = (
                ("o-", f"sepspline, {learner}") if learner in EFFORTS else ("s--", learner)
            )
            axes.loglog(line["seconds"], line["truth_error"], style, label=label)
        axes.set(
            title=problem + (" (not tuned on)" if NOISY[problem].held_out else ""),
            xlabel="Fit time (s)",
            ylabel="KL from the truth" if NOISY[problem].classify else "RMSE to the truth",
        )
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=n_columns + 1
    )
    sizes = ", ".join(f"{rows:,}" for rows in sorted(set(results["rows"])))
    figure.suptitle(f"Points along a line: {sizes} rows")
    figure.savefig(path, dpi=110)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    tuned = ",".join(name for name, problem in NOISY.items() if not problem.held_out)
    parser.add_argument(
        "--rows",
        type=lambda text: [int(float(size)) for size in text.split(",")],
        default="1e5,1e6,1e7",
    )
    parser.add_argument(
        "--problems", default=tuned, help="default: %(default)s; 'all' adds those not tuned on"
    )
    parser.add_argument("--learners", default="fast,balanced,lightgbm,xgboost,catboost")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time-limit", type=float, default=600, help="seconds for a peer's fit")
    parser.add_argument("--speedup", action="store_true", help="also fit sepspline on one thread")
    parser.add_argument("--out", type=Path, help="JSON file of every figure")
    parser.add_argument("--plot", type=Path, help="PNG file of error against time")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    rows = []
    for problem in NOISY if options.problems == "all" else options.problems.split(","):
        runs = [run for name in options.learners.split(",") for run in race(problem, name, options)]
        rows += sorted(runs, key=lambda run: run["rows"])
        write_json(pd.DataFrame(rows), options.out)  # a long race keeps what it has so far
    results = pd.DataFrame(rows)
    print_table(results[list(HEADINGS)].dropna(axis=1, how="all").rename(columns=HEADINGS))
    print_checks([check for check in target_checks(results) if not np.isnan(check.value)])
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
