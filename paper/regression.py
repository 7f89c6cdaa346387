"""Figures 1 to 7: the basis, and case studies I to III."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import chebyshev
import numpy as np
from cases import (
    REGRESSION_CASES,
    SMOOTHINGS,
    SQUARE,
    aligned_kinks,
    load_table,
    points,
    regression_case,
    regressor,
    residuals,
    rmse,
)
from matplotlib.colors import LogNorm
from study import Study

from sepspline.basis import BSplineBasis
from sepspline.estimators.feature_parameters import read_schema
from sepspline.estimators.single_fit import BASIS_RULE
from sepspline.execution.shard import ALL_FOLDS
from sepspline.execution.threads import INLINE
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.losses import Loss
from sepspline.solvers.gauss_newton.conjugate_gradients import conjugate_gradients
from sepspline.solvers.gauss_newton.newton_systems import IterativeSystem
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.gauss_newton.solver import gauss_newton, random_start
from sepspline.solvers.problem import LossSpec, Problem

RUNGE_ROWS, RUNGE_ITERATIONS = 500, 40
TIMED_CG_STEPS = 20


def basis(study: Study) -> None:
    x = np.linspace(0, 1, 400)
    with study.figure(1, 4, sharey=True) as axes:
        for ax, order in zip(axes, range(2, 6), strict=True):
            design = BSplineBasis(np.linspace(0, 1, 6), order - 1).design(x).toarray()[:, :-1]
            ax.plot(x, design)
            ax.plot(x, design.sum(axis=1), "k")
            ax.set(title=f"Order {order}", xlabel="x")


def _error_maps(study: Study, number: int, case: str) -> None:
    function, optima = REGRESSION_CASES[case]
    side = np.linspace(-0.99, 0.99, 150)
    grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    rows = []
    with study.figure(number, 4, sharey=True) as axes:
        for ax, rank in zip(axes, (1, 2, 3, 6), strict=True):
            seeds = study.seeds(20 if rank in optima else 1)
            models, errors = zip(*(regression_case(function, rank, s) for s in seeds), strict=True)
            gaps = np.abs(models[0].predict(grid) - function(grid)).reshape(len(side), -1)
            image = ax.imshow(gaps, norm=LogNorm(1e-4, 1), extent=(-1, 1, -1, 1), origin="lower")
            ax.set(title=f"Rank {rank}: RMSE {errors[0]:.2g}", xlabel="$x_1$")
            if rank in optima:
                near = f"{np.sum(np.array(errors) <= 1.1 * optima[rank])} of {len(errors)}"
                steps = np.median([model.n_iter_ for model in models])
                rows.append([rank, optima[rank], np.median(errors), max(errors), near, steps])
        axes[0].set_ylabel("$x_2$")
        axes[0].figure.colorbar(image, ax=axes, label="Absolute error", shrink=0.8)
    header = ["Rank", "Optimum", "Median RMSE", "Worst", "Seeds within 10%", "Median iterations"]
    study.table(f"case-{case}", header, rows)


def _runge_curve(study: Study) -> None:
    x, fine = np.random.default_rng(0).uniform(-1, 1, 160), np.linspace(-1, 1, 2000)
    n_basis = 71
    spline = regressor(rank=1, n_basis=n_basis, smoothing=0, bounds={0: (-1, 1)})
    curves = {
        "Cubic B-splines": spline.fit(x[:, None], np.abs(x)).predict(fine[:, None]),
        "Chebyshev polynomials": np.polynomial.Chebyshev.fit(x, np.abs(x), n_basis - 1)(fine),
    }
    with study.figure(3, 2, aspect=1.4, sharey=True) as axes:
        for ax, (name, curve) in zip(axes, curves.items(), strict=True):
            ax.plot(fine, curve)
            ax.plot(x, np.abs(x), "k.", markersize=3)
            ax.set(
                title=f"{name}, {n_basis} functions",
                xlabel="x",
                xticks=[-1, 0, 1],
                ylim=(-0.5, 1.5),
            )
    rows = [[name, np.abs(curve - np.abs(fine)).max()] for name, curve in curves.items()]
    study.table("runge-curve", ["Basis", "Largest error"], rows)


def _runge_errors(n_basis: int, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    X, test = points(random, RUNGE_ROWS), points(random, 2000)
    spline = regressor(
        rank=3,
        n_basis=n_basis,
        smoothing=0,
        bounds=SQUARE,
        max_iter=RUNGE_ITERATIONS,
        random_state=seed,
    ).fit(X, aligned_kinks(X))
    polynomial = chebyshev.fit(X, aligned_kinks(X), n_basis, 3, RUNGE_ITERATIONS, seed)
    predictions = spline.predict(test), chebyshev.evaluate(polynomial, test)
    return [rmse(prediction - aligned_kinks(test)) for prediction in predictions]


def _runge_surface(study: Study) -> None:
    sizes = study.sweep([10, 15, 20, 25, 30, 35, 40, 45])
    errors = np.median([[_runge_errors(m, seed) for m in sizes] for seed in study.seeds(50)], 0)
    names = ["B-splines", "Chebyshev"]
    with study.figure(4, 1, aspect=1.8) as (ax,):
        ax.semilogy(sizes, errors, "o-", label=names)
        ax.set(xlabel="Basis functions", ylabel="Median test RMSE")
        ax.legend()
    rows = [[name, *column] for name, column in zip(names, errors.T, strict=True)]
    study.table("runge-surface", ["Basis functions", *map(str, sizes)], rows)


def _spline_objective(X: np.ndarray, y: np.ndarray, n_basis: int) -> Objective:
    source = LocalSource(X, y, None, None, INLINE)
    schema = read_schema(regressor(n_basis=n_basis).get_params(), source.table, "identity")
    data = TrainingData(source, schema, Loss(), None, fit_intercept=False)
    features = data.plan(BASIS_RULE)
    bases = [feature.basis for feature in features]
    problem = Problem(
        data.encode(features, 0), bases, LossSpec(Loss(), data.target.constant, False)
    )
    return Objective(problem, 3, 0.0, ALL_FOLDS)


def _plain_iteration(objective: Any, system: Any, parameters: np.ndarray) -> None:
    """The paper's iteration: a gradient, and capped conjugate gradients with no preconditioner."""
    gradient = objective.value_and_gradient(parameters)[1]
    conjugate_gradients(system.product, np.copy, -gradient, TIMED_CG_STEPS, 0.0)


def _milliseconds(task: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(task, number=1, repeat=3))


def _iteration_times(X: np.ndarray, n_basis: int) -> list[float]:
    splines = _spline_objective(X, aligned_kinks(X), n_basis)
    start = random_start(splines.problem, 3, 0)
    polynomials = chebyshev.ChebyshevObjective(X, aligned_kinks(X), n_basis, 3)
    forms = [
        (splines, IterativeSystem, start.pack(splines.space)),
        (polynomials, chebyshev.ChebyshevSystem, chebyshev.random_start(polynomials, 0)),
    ]
    plain = [
        _milliseconds(partial(_plain_iteration, objective, system(objective, point), point))
        for objective, system, point in forms
    ]
    return [*plain, _milliseconds(partial(gauss_newton, splines, start, 5, 0.0, lambda: None)) / 5]


def iteration_time(study: Study) -> None:
    X = points(np.random.default_rng(0), 1000)
    sizes = study.sweep([16, 32, 64, 128, 256, 512])
    times = np.array([_iteration_times(X, n_basis) for n_basis in sizes])
    names = ["B-splines, plain", "Chebyshev, plain", "B-splines, the package's solver"]
    x = np.sort(X[:100, 0])
    designs = {
        "B-spline": BSplineBasis(np.linspace(-1, 1, 33)).design(x).toarray()[:, :-1],
        "Chebyshev": np.polynomial.chebyshev.chebvander(x, 34),
    }
    with study.figure(5, 3, aspect=1.2, width_ratios=[2, 1, 1]) as (ax, *patterns):
        ax.loglog(sizes, times, "o-", label=names)
        ax.set(xlabel="Basis functions", ylabel="Milliseconds an iteration")
        ax.set_xticks(sizes, map(str, sizes))
        ax.set_xticks([], minor=True)
        ax.legend(fontsize="small")
        for pattern, (name, design) in zip(patterns, designs.items(), strict=True):
            pattern.imshow(design != 0, cmap="Blues", aspect="auto", vmin=0, vmax=1.3)
            pattern.set(title=f"{name} non-zeros", xlabel="Basis function", ylabel="Sorted row")
    rows = [[name, *column] for name, column in zip(names, times.T, strict=True)]
    study.table("iteration-milliseconds", ["Basis functions", *map(str, sizes)], rows)


def case_one(study: Study) -> None:
    _error_maps(study, 2, "I")


def runge(study: Study) -> None:
    _runge_curve(study)
    _runge_surface(study)


def case_two(study: Study) -> None:
    _error_maps(study, 6, "II")


def _airfoil_errors(table: Any, seeds: range, **parameters: Any) -> np.ndarray:
    """(seeds, training or test, RMSE or largest error)."""
    fits = [residuals(regressor(**parameters), table, seed) for seed in seeds]
    return np.array([[[rmse(part), np.abs(part).max()] for part in fit] for fit in fits])


def airfoil(study: Study) -> None:
    table, ranks = load_table("airfoil", study.data), study.sweep([1, 2, 3, 4, 5, 6, 8])
    rows = []
    with study.figure(7, 2, aspect=1.5) as axes:
        for colour, (name, smoothing) in zip(("C0", "C1"), SMOOTHINGS.items(), strict=True):
            errors = [
                _airfoil_errors(table, study.seeds(5), rank=rank, n_basis=16, smoothing=smoothing)
                for rank in ranks
            ]
            training, test = np.median(errors, axis=1).transpose(1, 2, 0)
            for ax, trained, tested in zip(axes, training, test, strict=True):
                ax.plot(ranks, tested, "o-", color=colour, label=f"Test, {name}")
                ax.plot(ranks, trained, ":", color=colour, label=f"Training, {name}")
            rows += [[f"Training, {name}", *training[0]], [f"Test, {name}", *test[0]]]
        axes[0].set(xlabel="Rank", ylabel="Median RMSE (dB)", ylim=0)
        axes[1].set(xlabel="Rank", ylabel="Median largest error (dB)", ylim=0)
        axes[0].legend(fontsize="small")
    study.table("airfoil-by-rank", ["Rank", *map(str, ranks)], rows)
    rank_five = partial(_airfoil_errors, table, study.seeds(20), rank=5)
    rows = [
        [
            size,
            *(
                np.median(rank_five(n_basis=size, smoothing=s)[:, 1, 0])
                for s in SMOOTHINGS.values()
            ),
        ]
        for size in (10, 16)
    ]
    study.table("airfoil-rank-5", ["Basis functions", *SMOOTHINGS], rows)
