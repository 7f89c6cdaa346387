"""Adam fits to all training sets, which advance from checkpoint to checkpoint together.

The learning rate is constant and the parameters are averaged (Polyak-Ruppert averaging), so a run
is usable at every checkpoint. Only an extension of its budget decays the rate to zero.
"""

from collections.abc import Sequence

import numpy as np

from sepspline.execution.shard import Chain
from sepspline.kernels.layout import Array
from sepspline.solvers.adam.fit import AdamFit
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.adam.parameterization import Parameterization
from sepspline.solvers.protocol import FoldEnsemble, Incumbent, MainEffectStatistics, SearchContext

_DEFAULT_STEPS = 1200  # times the fifth root of the rows in thousands
_MAX_FIT_CELLS = 4e9  # rows times features times terms, up to which a fit is extended
_BATCH_SIZE_RANGE = (64, 384)  # beyond its upper end, batches grow more slowly
_WARMUP_STEPS = 10
_CHECKPOINT_RATIO = 1.35
_MIN_STEPS_TO_STOP = 80
_MIN_EPOCHS_TO_STOP = 2


def _choose_batch_size(context: SearchContext, params: AdamHyperparameters, n_rows: int) -> int:
    """Many levels make the update expensive, so they get larger batches."""
    bases = context.get_cached(Parameterization, params.n_basis).bases
    mean_basis_size = sum(basis.size for basis in bases) / len(bases)
    batch_size = max(np.clip(3 * n_rows**0.5, *_BATCH_SIZE_RANGE), n_rows**0.5, mean_basis_size)
    return min(int(params.batch_size_factor * batch_size), n_rows)


class AdamRun:
    solver = "adam"

    def __init__(
        self, name: str, params: AdamHyperparameters, context: SearchContext, incumbent: Incumbent
    ) -> None:
        self.name = name
        self._params = params
        self._context = context
        rng = np.random.default_rng([context.seed, *name.encode()])
        main_effects: Sequence[MainEffectStatistics | None] = incumbent.main_effects
        main_effects = main_effects or [None] * len(context.training_sets)
        self._fits = [
            AdamFit(context, params, folds, statistics, rng)
            for folds, statistics in zip(context.training_sets, main_effects, strict=True)
        ]
        n_rows = self._n_rows = context.problem.count(context.training_sets[0])
        self._batch_size = _choose_batch_size(context, params, n_rows)
        steps = context.budget.step_factor * _DEFAULT_STEPS * np.clip(n_rows / 1000, 3, 100) ** 0.2
        self._max_steps = max(int(steps), 2 * _WARMUP_STEPS)
        if (n_epochs := context.budget.max_iter) is not None:
            self._max_steps = max(round(n_epochs * n_rows / self._batch_size), 1)
        self._step = 0
        self._decay_start: int | None = None
        self._peak_rate = 1.0
        self._noise_scale = 1.0
        self._output_weights = np.ones(len(context.problem.constant))

    @property
    def is_finished(self) -> bool:
        return self._step >= self._max_steps

    @property
    def can_stop_early(self) -> bool:
        n_epochs = self._step * self._batch_size / self._n_rows
        return self._step >= _MIN_STEPS_TO_STOP and n_epochs >= _MIN_EPOCHS_TO_STOP

    def plan_chains(self) -> Sequence[Chain]:
        stop = max(int(self._step * _CHECKPOINT_RATIO), 2 * _WARMUP_STEPS)
        steps = np.arange(self._step, min(stop, self._max_steps))
        rate_factors = self._peak_rate * np.minimum((steps + 1) / _WARMUP_STEPS, 1.0)
        if self._decay_start is not None:
            rate_factors *= (self._max_steps - steps) / (self._max_steps - self._decay_start)
        for fit in self._fits:
            fit.plan_steps(rate_factors, self._batch_size, self._noise_scale, self._output_weights)
        self._step += len(steps)
        return self._fits

    def get_ensemble(self) -> FoldEnsemble | None:
        solutions = [solution for fit in self._fits if (solution := fit.get_solution())]
        if len(solutions) < len(self._fits):
            return None
        return FoldEnsemble.from_bagging(self._context, solutions)

    def report_validation(self, relative_losses: Array) -> None:
        """The noise falls with the loss, and each output is weighted by its precision."""
        losses = relative_losses.clip(1e-3, 1.0)
        self._noise_scale = float(relative_losses.min()) ** (self._params.noise_exponent / 2)
        self._noise_scale = min(self._noise_scale, 1.0)
        self._output_weights = np.resize(
            1 / losses / np.mean(1 / losses), len(self._output_weights)
        )

    def extend_budget(self, factor: float) -> bool:
        budget = self._context.budget
        step_cells = self._fits[0].count_step_cells(self._batch_size)
        max_cells = budget.step_factor * _MAX_FIT_CELLS * min(self._n_rows / 10_000, 1) ** 0.5
        max_steps = min(self._max_steps * factor, max_cells / step_cells)
        if budget.max_iter is not None or max_steps < _CHECKPOINT_RATIO * self._max_steps:
            return False
        if self._decay_start is not None:
            self._peak_rate *= self._params.restart_factor
        self._decay_start = self._max_steps
        self._max_steps = int(max_steps)
        # Replicas can be averaged only now that the terms have found their roles.
        for fit in self._fits:
            fit.n_replicas = max(self._context.problem.shards.breadth // len(self._fits), 1)
        return True
