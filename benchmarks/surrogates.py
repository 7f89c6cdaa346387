"""Default sepspline against Gaussian processes, on standard functions from few runs."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from kriging import LikelierProcess, ModesOfProcesses, SmtKriging
from learner import sepspline, warm_up
from problems import Problem
from report import Check, print_checks, print_table, write_json
from scipy.stats import gmean, qmc
from scoring import timed
from simulators import LOCAL_FEATURES, OSCILLATOR_BOUNDS, SIMULATORS, oscillator
from threadpoolctl import threadpool_limits

from sepspline import suggest

TEST_ROWS, RATIO_FLOOR = 4000, 0.1
BRANIN_MINIMUM = 0.397887
PEERS = {"gp": LikelierProcess, "smt": SmtKriging}


def design(bounds: list, n_runs: int, seed: int) -> np.ndarray:
    return qmc.scale(
        qmc.LatinHypercube(len(bounds), seed=seed).random(n_runs), *np.transpose(bounds)
    )


def relative_error(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - truth) ** 2) / truth.var(axis=0).mean()))


def error_on(problem: Problem, model: object) -> float:
    new = design(problem.bounds, TEST_ROWS, seed=1000)
    return relative_error(model.predict(new), problem.function(new.T))


def scores(name: str, n_runs: int, noise: float, learner: str, options: argparse.Namespace) -> dict:
    problem = SIMULATORS[name]
    X, new = design(problem.bounds, n_runs, options.seed), design(problem.bounds, TEST_ROWS, 1000)
    y, truth = problem.function(X.T), problem.function(new.T)
    y = y + noise * truth.std() * np.random.default_rng(options.seed).normal(size=n_runs)
    model = PEERS[learner]() if learner in PEERS else sepspline(False, options.threads)
    row = {"function": name, "runs": n_runs, "noise": noise, "learner": learner}
    row |= {"seconds": timed(model.fit, X, y)[1], "error": error_on(problem, model)}
    if learner not in PEERS:
        mean, deviation = model.predict(new, return_std=True)
        row["held"] = np.mean(np.abs(mean - truth) <= 2 * deviation)
    print(row, file=sys.stderr)
    return row


def accuracy(options: argparse.Namespace) -> Iterator[Check]:
    rows = [
        scores(name, n_runs, noise, learner, options)
        for noise in options.noise
        for n_runs in options.runs
        for name in options.functions
        for learner in options.learners
    ]
    results = pd.concat([pd.DataFrame(rows), *map(pd.read_json, options.recorded)])
    write_json(results, options.out)
    figures = results.pivot(index=["noise", "runs", "function"], columns="learner")
    if "sepspline" not in options.learners:
        return
    figures = figures[figures["error"]["sepspline"].notna()]
    errors, seconds, held = figures["error"], figures["seconds"], figures["held"]["sepspline"]
    for peer in errors.columns.intersection(list(PEERS)):
        for noise, ratios in (errors["sepspline"] / errors[peer]).dropna().groupby("noise"):
            title, floored = f"noise {noise:g}, error over {peer}", ratios.clip(RATIO_FLOOR)
            print_table(
                ratios[noise].unstack("runs").round(3).add_suffix(" runs").reset_index(), title
            )
            yield Check(f"{title}: geometric mean", gmean(floored), 1 if noise else 0.5)
            for n_runs, own in floored.groupby("runs"):
                yield Check(f"{title}: from {n_runs} runs", gmean(own), 1 if noise else 0.7)
            if not noise:
                yield Check(f"{title}: median", ratios.median(), 0.6)
                yield Check(f"{title}: worst, {ratios.idxmax()[1:]}", ratios.max(), 2)
        both = seconds[["sepspline", peer]].dropna().groupby("runs").sum()
        for n_runs, ratio in (both["sepspline"] / both[peer]).items():
            yield Check(
                f"total time over {peer}, {n_runs} runs", ratio, 0.5 if n_runs >= 300 else None
            )
    for noise, shares in held.groupby("noise"):
        by_function = shares.groupby("function").mean()
        title = f"noise {noise:g}, errors within two deviations"
        yield Check(f"{title}: median function", by_function.median(), 0.99, 0.85)
        yield Check(f"{title}: lowest function", by_function.min(), at_least=0.7)
        yield Check(f"{title}: lowest fit, {shares.idxmin()[1:]}", shares.min(), at_least=0.7)


def slopes(problem: Problem, X: np.ndarray) -> np.ndarray:
    """By central differences."""
    steps = np.diag(1e-6 * np.ptp(problem.bounds, axis=1))
    changes = [problem.function((X + step).T) - problem.function((X - step).T) for step in steps]
    return np.transpose(changes) / (2 * steps.diagonal())


def gradients(options: argparse.Namespace) -> Iterator[Check]:
    rows = []
    for name, problem in SIMULATORS.items():
        if 5 <= len(problem.bounds) <= 10:
            X, model = design(problem.bounds, 30, options.seed), sepspline(False, options.threads)
            y, known = problem.function(X.T), slopes(problem, X)
            without = error_on(problem, model.fit(X, y))
            ours = error_on(problem, model.fit(X, y, gradients=known))
            rows.append([name, without, ours, error_on(problem, SmtKriging().fit(X, y, known))])
    table = pd.DataFrame(rows, columns=["function", "without", "with", "SMT's GEKPLS"])
    print_table(table, "Error from 30 runs, without and with gradients")
    yield Check("with gradients over without", gmean(table["with"] / table["without"]), 1 / 3)
    yield Check("with gradients over SMT, worst", (table["with"] / table["SMT's GEKPLS"]).max(), 1)


def grown(
    problem: Problem, goal: str, sizes: tuple[int, int, int], seed: int, threads: int
) -> np.ndarray:
    """A design that starts with the first of `sizes`, and grows by the second to the third."""
    X, model = (
        design(problem.bounds, sizes[0], seed),
        sepspline(False, threads, bounds=problem.bounds),
    )
    while len(X) < sizes[2]:
        X = np.vstack([X, suggest(model.fit(X, problem.function(X.T)), sizes[1], goal)])
    return X


def minimising(options: argparse.Namespace) -> Iterator[Check]:
    problem = SIMULATORS["branin"]
    designs = (grown(problem, "minimize", (10, 1, 30), seed, options.threads) for seed in range(7))
    regrets = [problem.function(X.T).min() - BRANIN_MINIMUM for X in designs]
    yield Check("Branin, 10 runs and 20 suggested: median regret of 7", np.median(regrets), 0.01)


def exploring(options: argparse.Namespace) -> Iterator[Check]:
    for name, problem in LOCAL_FEATURES.items():
        model, ratios = sepspline(False, options.threads, bounds=problem.bounds), []
        for seed in range(3):
            designs = (
                grown(problem, "explore", (20, 5, 60), seed, options.threads),
                design(problem.bounds, 60, seed),
            )
            ours, plain = (error_on(problem, model.fit(X, problem.function(X.T))) for X in designs)
            ratios.append(ours / plain)
        yield Check(f"{name}: 20 runs and 40 suggested, over a hypercube of 60", gmean(ratios), 1)


def curves(options: argparse.Namespace) -> Iterator[Check]:
    X, new = design(OSCILLATOR_BOUNDS, 100, options.seed), design(OSCILLATOR_BOUNDS, 300, 1000)
    for n_outputs in (100, 1000, 100_000):
        y, truth = (oscillator(runs.T, np.linspace(0, 10, n_outputs)) for runs in (X, new))
        if n_outputs == 100:
            theirs = relative_error(ModesOfProcesses().fit(X, y).predict(new), truth)
        model, seconds = timed(sepspline(False, options.threads).fit, X, y)
        error = relative_error(model.predict(new), truth)
        yield Check(
            f"{n_outputs:,} outputs in {seconds:.1f} s: error, against modes'", error, theirs
        )


STUDIES = {study.__name__: study for study in (accuracy, gradients, minimising, exploring, curves)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, nargs="+")
    add("studies", choices=STUDIES)
    add("--functions", choices=SIMULATORS, default=list(SIMULATORS))
    add("--runs", type=int, default=[30, 100, 300, 1000])
    add("--noise", type=float, default=[0.0], help="over the function's deviation")
    add("--learners", choices=["sepspline", *PEERS], default=["sepspline", "gp"])
    add("--recorded", type=Path, default=[], help="for quick trials, peers' files from --out")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, help="JSON file of every figure of accuracy")
    options = parser.parse_args()

    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        if "sepspline" in options.learners:
            warm_up(options.threads)
        print_checks([check for study in options.studies for check in STUDIES[study](options)])


if __name__ == "__main__":
    main()
