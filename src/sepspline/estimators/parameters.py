"""Checks on single-valued parameters. Every message names the parameter."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sepspline.search.config import EFFORTS, SOLVERS, FitConfig

MAX_RANK = 4096
CONSTRAINT_PARAMETERS = ("monotonic_cst", "convex_cst", "interaction_cst")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def integer(name: str, value: Any, low: int, high: int) -> int | None:
    if is_auto(value):
        return None
    if not (is_integer(value) and low <= value <= high):
        raise ValueError(
            f"{name} must be 'auto' or an integer from {low} to {high:,}, not {value!r}"
        )
    return int(value)


def real(name: str, value: Any, low: float, high: float, closed: bool = True) -> float:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and (low <= value <= high if closed else low < value < high)):
        span = f"from {low:g} to {high:g}" if closed else f"strictly between {low:g} and {high:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def jobs(value: Any) -> int | None:
    if value is not None and not (is_integer(value) and value != 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {value!r}")
    return None if value is None else int(value)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(f"random_state: {error}") from None


def read_settings(given: dict[str, Any], has_gradients: bool = False) -> FitConfig:
    solver = choice("solver", given["solver"], ("auto", *SOLVERS))
    smoothing, tol = (
        None if is_auto(given[name]) else real(name, given[name], 0, 1e30)
        for name in ("smoothing", "tol")
    )
    exact = flag("warm_start", given["warm_start"]) or smoothing is not None or tol is not None
    if exact and solver in ("adam", "kernel"):
        raise ValueError(
            f"smoothing, tol and warm_start belong to solver='gauss_newton', not {solver!r}"
        )
    if has_gradients and (exact or solver in ("adam", "gauss_newton")):
        raise ValueError(
            "gradients need solver='auto' or 'kernel', and no smoothing, tol or warm_start"
        )
    for name in (name for name in CONSTRAINT_PARAMETERS if given[name] is not None):
        if exact or has_gradients or solver in ("gauss_newton", "kernel"):
            raise ValueError(
                f"{name} needs solver='auto' or 'adam', and no gradients, smoothing, tol or "
                "warm_start"
            )
    return FitConfig(
        rank=integer("rank", given["rank"], 1, MAX_RANK),
        smoothing=smoothing,
        solver="gauss_newton" if exact else None if solver == "auto" else solver,
        max_iter=integer("max_iter", given["max_iter"], 1, 10**9),
        tol=tol,
        effort=choice("effort", given["effort"], EFFORTS),
        fit_intercept=flag("fit_intercept", given["fit_intercept"]),
        seed=_seed(given["random_state"]),
        has_gradients=has_gradients,
    )
