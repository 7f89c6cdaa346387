"""Case study I at rank 3: a whole Gauss-Newton fit against tensap's alternating least squares."""

import argparse
import contextlib
import io
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import tensap
from problems import CASE_STUDIES, case_study_1
from report import Check, print_checks, print_table
from threadpoolctl import threadpool_limits

from sepspline import SeparableSplineRegressor

RANK, N_BASIS, DEGREE = 3, 35, 3
TARGET_RMSE = 0.0008
MAX_SWEEPS = 30  # tensap's default

Predictor = Callable[[np.ndarray], np.ndarray]


def fit_sepspline(X: np.ndarray, y: np.ndarray, seed: int, limit: int | str = "auto") -> Predictor:
    model = SeparableSplineRegressor(
        RANK,
        n_basis=N_BASIS,
        degree=DEGREE,
        knots="uniform",
        smoothing=0,
        fit_intercept=False,
        solver="gauss_newton",
        max_iter=limit,
        n_jobs=1,
        random_state=seed,
    )
    return model.fit(X, y).predict


def fit_tensap(X: np.ndarray, y: np.ndarray, seed: int, limit: int = MAX_SWEEPS) -> Predictor:
    np.random.seed(seed)  # noqa: NPY002 (tensap draws its start from the global generator)
    knots = np.linspace(-1, 1, N_BASIS - DEGREE + 1)
    solver = tensap.CanonicalTensorLearning(2, tensap.SquareLossFunction())
    solver.bases = tensap.FunctionalBases.duplicate(
        tensap.BSplinesFunctionalBasis.with_extra_knots(knots, DEGREE), 2
    )
    solver.training_data, solver.rank, solver.initialization_type = [X, y], RANK, "random"
    solver.linear_model_learning.error_estimation = solver.display = False
    solver.alternating_minimization_parameters["max_iterations"] = limit
    with contextlib.redirect_stdout(io.StringIO()):  # a note that B-splines are not orthonormal
        return solver.solve()[0].eval


def compare(seed: int) -> list[dict]:
    sample = CASE_STUDIES["case_study_1"].sample(8000, seed)
    test = np.random.default_rng([seed, 1]).uniform(-0.99, 0.99, (20_000, 2))

    def measure(fit: Callable[..., Predictor]) -> dict:
        start = time.perf_counter()
        predict = fit(sample.X, sample.y, seed)
        seconds = time.perf_counter() - start
        errors = np.ravel(predict(test)) - case_study_1(test.T)
        return {"Seconds": seconds, "Test RMSE": float(np.sqrt(np.mean(errors**2)))}

    rows = []
    for learner, fit in {"sepspline": fit_sepspline, "tensap": fit_tensap}.items():
        for limit in range(1, MAX_SWEEPS + 1):
            earliest = measure(partial(fit, limit=limit))
            if earliest["Test RMSE"] <= TARGET_RMSE:
                break
        rows.append({"Stopped": "by its own rule", "Learner": learner, **measure(fit)})
        rows.append({"Stopped": f"on reaching {TARGET_RMSE}", "Learner": learner, **earliest})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    with threadpool_limits(1):
        compare(0)  # compiles the kernels
        runs = pd.DataFrame([row for seed in seeds for row in compare(seed)])
    medians = runs.groupby(["Stopped", "Learner"]).median()
    print_table(medians.reset_index(), "Medians over seeds, one thread")
    seconds = medians["Seconds"].unstack()
    ratios = (seconds["tensap"] / seconds["sepspline"]).items()
    checks = [Check(f"Speed over tensap, stopped {how}", x, at_least=10) for how, x in ratios]
    worst = runs.loc[runs["Learner"] == "sepspline", "Test RMSE"].max()
    print_checks([*checks, Check("Our worst test RMSE", worst, at_most=TARGET_RMSE)])


if __name__ == "__main__":
    main()
