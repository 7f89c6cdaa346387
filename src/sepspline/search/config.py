"""The user's choices that steer the search."""

from dataclasses import dataclass

from sepspline.solvers.constraints import Constraints

EFFORTS = ("fast", "balanced", "best")
SOLVERS = ("gauss_newton", "adam", "kernel")


@dataclass(frozen=True)
class FitConfig:
    """Validated estimator parameters. None means automatic."""

    rank: int | None
    smoothing: float | None
    solver: str | None
    max_iter: int | None
    tol: float | None
    effort: str
    fit_intercept: bool
    seed: int
    has_gradients: bool = False
    max_terms: int | None = None  # that fit in memory, where the outputs are very many
    constraints: Constraints | None = None
