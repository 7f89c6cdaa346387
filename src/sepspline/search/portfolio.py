"""What each `effort` trains, as `portfolio.toml` lists it."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sepspline.losses import Loss
from sepspline.search.config import FitConfig
from sepspline.solvers.adam.config import AdamConfig
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.additive.solver import AdditiveConfig
from sepspline.solvers.gauss_newton.config import GaussNewtonConfig
from sepspline.solvers.gaussian_process.config import GaussianProcessConfig
from sepspline.solvers.protocol import SolverConfig

_N_FIRST_ADAM_CANDIDATES = 2  # the rest follow the direct solvers, unless these are far better


@dataclass(frozen=True, kw_only=True)
class EffortPreset:
    n_folds: int
    n_full_fits: int  # further bagged fits to all rows, where a fold holds out many of them
    validation_rows: int  # in all splits together
    n_adam_candidates: int  # from the start of the portfolio's list
    step_factor: float  # multiplies Adam's default number of steps
    promotions: Sequence[tuple[int, float, float]]  # the arguments of each `Search.promote_trials`
    work: float  # for 10,000 cells, in approximate nanoseconds
    uses_direct_solvers: bool  # Gaussian processes and Gauss-Newton
    max_basis_size: int
    max_model_cells: int  # rank times features of the result, which sets the time to predict
    n_tree_splits: int  # in the search for discontinuities


_TABLES = tomllib.loads(Path(__file__).with_name("portfolio.toml").read_text(encoding="utf-8"))
EFFORT_PRESETS = {name: EffortPreset(**table) for name, table in _TABLES["effort"].items()}
ADAM_CANDIDATES = {
    task: [AdamHyperparameters(**table) for table in _TABLES[task]]
    for task in ("regression", "classification")
}


@dataclass(frozen=True)
class Portfolio:
    pilot: SolverConfig  # runs first, and measures the main effects for the others
    includes_pilot: bool  # whether its model is a candidate too
    stages: Sequence[SolverConfig]  # each sees the score of those before it; the first must run

    @property
    def n_solvers(self) -> int:
        return len({stage.solver for stage in self.stages})


def build_portfolio(loss: Loss, config: FitConfig) -> Portfolio:
    effort = EFFORT_PRESETS[config.effort]
    requested = GaussianProcessConfig.solver if config.has_gradients else config.solver
    candidates = ADAM_CANDIDATES["classification" if loss.classifies else "regression"]
    numbered = list(enumerate(candidates[: effort.n_adam_candidates], 1))
    stages: list[SolverConfig] = [
        AdamConfig(dict(numbered[:_N_FIRST_ADAM_CANDIDATES])),
        # A model holds training rows only where the user has requested this solver by name.
        GaussianProcessConfig(
            rows_as_centres=config.solver is not None, is_only_solver=requested is not None
        ),
        GaussNewtonConfig(),
        AdamConfig(dict(numbered[_N_FIRST_ADAM_CANDIDATES:])),
    ]
    if requested is not None:
        stages = [stage for stage in stages if stage.solver == requested]
    elif not effort.uses_direct_solvers:
        stages = [stages[0], stages[-1]]
    return Portfolio(AdditiveConfig(), requested is None, stages)
