"""What an effort allows on a table of a given size. All of it changes smoothly with the size."""

from dataclasses import dataclass

import numpy as np

from sepspline.features.planning.plan import BasisRule
from sepspline.function.evaluator import get_prediction_lanes
from sepspline.search.config import FitConfig
from sepspline.search.portfolio import EFFORT_PRESETS, EffortPreset
from sepspline.solvers.protocol import SolverBudget

_SMALL_TABLE_ROWS = 300  # below this, the budget falls in proportion to the rows
_BAGGING_ROWS = 30_000  # above this, fewer fits are bagged
_MAX_VALIDATION_VALUES = 200_000  # rows times outputs
_MIN_CHARGED_FEATURES = 17  # fewer are predicted no faster, given a row's other costs
_MAX_PROCESS_RANK = 3600
_MAX_PROCESS_CELLS = 90_000  # rank times features, which sets the memory of a Gaussian process


@dataclass(frozen=True)
class Budget:
    config: FitConfig
    n_rows: int
    n_features: int
    n_outputs: int

    @property
    def effort(self) -> EffortPreset:
        return EFFORT_PRESETS[self.config.effort]

    @property
    def _has_sparse_terms(self) -> bool:
        """Whether each term has few features, so that each feature needs terms of its own."""
        return self.config.constraints is not None and self.config.constraints.sets is not None

    @property
    def work(self) -> float:
        n_observations = self.n_rows * (1 + self.config.has_gradients * self.n_features)
        size_factor = max((n_observations * self.n_features / 1e4) ** 0.35, 0.85)
        size_factor *= min(n_observations / _SMALL_TABLE_ROWS, 1)
        return float(self.effort.work * size_factor * np.clip(self.n_outputs / 2, 1, 16) ** 0.5)

    @property
    def basis_rule(self) -> BasisRule:
        limit = self.effort.max_basis_size
        size = max(min(2 * self.n_rows**0.5, limit), min(2 * self.n_outputs, 2 * limit))
        size = max(min(size, 12 * limit / self.n_features), 12)
        return BasisRule(int(size * (2 if self._has_sparse_terms else 1)))

    @property
    def n_splits(self) -> int:
        n_folds = self.effort.n_folds
        return int(np.clip(round(n_folds * (_BAGGING_ROWS / self.n_rows) ** 0.35), 2, n_folds))

    @property
    def max_validation_rows(self) -> int:
        """On many rows small gains matter, and take more rows to measure."""
        n_rows = max(self.effort.validation_rows, 30 * self.n_rows**0.5)
        return int(min(n_rows, _MAX_VALIDATION_VALUES / self.n_outputs))

    @property
    def split_fraction(self) -> float:
        """Of the rows, that one fit holds out."""
        return min(self.max_validation_rows / self.n_splits / self.n_rows, 1 / self.effort.n_folds)

    @property
    def n_full_fits(self) -> int:
        return round(self.effort.n_full_fits * self.split_fraction * self.effort.n_folds)

    @property
    def max_rank(self) -> int:
        cells = self.effort.max_model_cells * self.n_outputs**0.25
        # On a wide table, locating the values takes much of the time that the terms could have.
        cells /= max(self.n_features / 32, 1)
        lanes = get_prediction_lanes(self.n_features)
        rank = int(cells / max(self.n_features, _MIN_CHARGED_FEATURES)) // lanes * lanes
        rank = max(rank, 48 if self.n_outputs == 1 else 96)
        rank += self._has_sparse_terms * min(self.n_features * self.n_outputs, 256)
        return self.config.rank or min(rank, self.config.max_terms or rank)

    def plan_solver_budget(self, n_solvers: int) -> SolverBudget:
        """For a portfolio with `n_solvers` solvers besides the pilot."""
        config = self.config
        process_rank = min(_MAX_PROCESS_RANK, config.max_terms or _MAX_PROCESS_RANK)
        if config.rank:  # the other candidates, or a constant term, need terms too
            process_rank = (
                config.rank // 2 if n_solvers > 1 else config.rank - (not config.fit_intercept)
            )
        elif n_solvers > 1:
            process_rank = min(process_rank, _MAX_PROCESS_CELLS // self.n_features)
        # On many rows the first rung is shorter, and leaves more to the promoted runs.
        step_factor = self.effort.step_factor * (self.n_splits / self.effort.n_folds) ** 0.5
        step_factor *= min(self.n_rows / (2 * _SMALL_TABLE_ROWS), 1) ** 0.5
        step_factor *= min(2 * _MIN_CHARGED_FEATURES / self.n_features, 1) ** 0.5
        return SolverBudget(self.work, step_factor, self.max_rank, process_rank, config.max_iter)
