"""Gauss-Newton along a path of falling smoothing, for targets where precision decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, recoded
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.gauss_newton.solver import gauss_newton, random_start
from sepspline.solvers.outputs import distinct_outputs, joined_outputs
from sepspline.solvers.problem import LossSpec, Problem, ScaledModel
from sepspline.solvers.protocol import FoldEnsemble, Solution
from sepspline.solvers.stability import (
    add_swap_noise_rows,
    has_bounded_predictions,
    has_correlated_features,
)

_SMOOTHINGS = 10.0 ** -np.arange(3, 15)
_PATIENCE = 2
_TOL = 1e-3
_WITHIN_REACH = 2.0  # times the incumbent's loss


@dataclass(frozen=True)
class Path:
    features: Sequence[Feature]
    rank: int  # for each distinct output
    n_rows: int  # that it can afford
    iterations: int  # at each smoothing
    incumbent_loss: float
    seed: int
    selection_bias: float


class _Walk:
    """The path for one output."""

    def __init__(self, rows: Shard, loss_spec: LossSpec, path: Path) -> None:
        self._rows, self._path, self._dependent = rows, path, has_correlated_features(rows)
        self._problem = Problem(LocalShards([rows]), bases_of(path.features), loss_spec)

    def _tamed(self, folds: Folds, model: ScaledModel) -> Problem:
        """With mixed rows, whose weight follows the loss: they take nothing from an exact fit."""
        problem = self._problem
        if not self._dependent:
            return problem
        share = float(np.clip(problem.score(model, folds), 0.0, 0.5))
        rows = add_swap_noise_rows(self._rows, folds, share, self._path.seed)
        return Problem(LocalShards([rows]), problem.bases, problem.loss_spec)

    def _fit(self, folds: Folds, start: ScaledModel, smoothing: float, iterations: int) -> Solution:
        objective = Objective(self._tamed(folds, start), start.rank, smoothing, folds)
        return gauss_newton(objective, start, iterations, _TOL, lambda: None)

    def solve(self, training: Folds) -> tuple[ScaledModel, Solution] | None:
        """Lower the smoothing tenfold at a time, while the held-out loss falls enough to matter.

        Returns the best model on `training` and its refit to all rows, or None if it cannot win.
        """
        problem, path, held_out = self._problem, self._path, ALL_FOLDS - training
        model = random_start(problem, path.rank, path.seed)
        best, least, waited = Solution(model, (), 0), np.inf, 0
        if not problem.count(held_out) or not problem.count(training):
            return None
        for step, smoothing in enumerate(_SMOOTHINGS):
            # Noisy rows end the path early, and need not pay for precision.
            allowed = min(path.iterations, 4 + step * path.iterations // 6)
            model = (solution := self._fit(training, model, smoothing, allowed)).model
            loss = (
                problem.score(model, held_out)
                if has_bounded_predictions(self._rows, problem.bases, model)
                else np.inf
            )
            enough = 0.95 if loss < _WITHIN_REACH * path.incumbent_loss else 0.75
            waited = 0 if loss < enough * least else waited + 1
            if loss < least:
                best, least = solution, loss
            if waited >= _PATIENCE:
                break
        if not least < _WITHIN_REACH * path.incumbent_loss:
            return None
        assert best.smoothing is not None
        return best.model, self._fit(ALL_FOLDS, best.model, best.smoothing, 2 * path.iterations)


def follow_path(
    shard: Shard,
    encoded: Sequence[Basis],
    loss_spec: LossSpec,
    training: Folds,
    path: Path,
    most_outputs: int,
) -> FoldEnsemble | None:
    """Fit each distinct output alone. The result is None if one of the paths cannot win."""
    sample = shard.hand(ALL_FOLDS, 0, max(len(shard.folds) // path.n_rows, 1))
    rows = recoded(sample, encoded, bases_of(path.features))
    outputs, mixing = distinct_outputs(rows.rows.targets, loss_spec)
    if len(outputs) > most_outputs:
        return None
    results = []
    for k in outputs:
        own = Shard(rows.rows._replace(targets=rows.rows.targets[:, [k]].copy()), rows.folds)
        walk = _Walk(own, replace(loss_spec, constant=loss_spec.constant[[k]]), path)
        if (result := walk.solve(training)) is None:
            return None
        results.append(result)
    fold_models, solutions = zip(*results, strict=True)
    return FoldEnsemble(
        features=path.features,
        fold_models=[joined_outputs(fold_models, mixing)],
        members=[joined_outputs([solution.model for solution in solutions], mixing)],
        solution=solutions[0],
        selection_bias=path.selection_bias,
    )
