"""One resumable Adam fit to one training set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sepspline.execution.passes import Pass
from sepspline.execution.shard import Folds, Task
from sepspline.kernels.adam import MASK_TABLE_SIZE, Regularization
from sepspline.kernels.adam_update import UpdateRule
from sepspline.kernels.layout import Array
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.adam.parameterization import Parameterization
from sepspline.solvers.adam.steps import AdamState, StepPlan, advance_state
from sepspline.solvers.adam.supports import plan_supports
from sepspline.solvers.constraints import project_onto_constraints
from sepspline.solvers.problem import ScaledModel
from sepspline.solvers.protocol import MainEffectStatistics, SearchContext, Solution

_TASK_CELLS = 5e8  # rows times features times terms: half a second, so that Ctrl-C is handled
_CONSTANT_NODE_SCALE = 0.4
_SIGNIFICANT_CHI_SQUARE = 10.0
_ROWS_PER_SWAP_ROW = 16
_SUPPORT_EXPONENT = 0.5  # a feature that few terms use has a larger gain in each
_CONSTRAINT_PENALTY = 1.0  # over the variance of the link scale


@lru_cache(32)
def _draw_term_masks(dropout: float, rank: int) -> Array:
    size = MASK_TABLE_SIZE + rank
    is_kept = np.random.default_rng(0).permutation(size) >= dropout * size
    return is_kept / is_kept.mean()


class AdamFit:
    """A chain that visits the shards in turn until it reaches a checkpoint.

    With `n_replicas` above 1 it advances on several shards at once, and averages the states.
    """

    def __init__(
        self,
        context: SearchContext,
        params: AdamHyperparameters,
        folds: Folds,
        main_effects: MainEffectStatistics | None,
        rng: np.random.Generator,
    ) -> None:
        problem = context.problem
        self._problem = problem
        self._params = params
        self._folds = folds
        self._parameterization = context.get_cached(Parameterization, params.n_basis)
        supports = plan_supports(context, main_effects, params.rank)
        self._space = self._parameterization.get_space(len(supports))
        signs, is_used = context.constraints.terms(supports)
        self._shapes = context.constraints.shapes(
            signs, is_used, self._space.bases, self._parameterization.masses
        )
        # Where the rank leaves room, a constant term can stand in for the intercept afterwards.
        self._has_intercept = problem.fit_intercept or len(supports) < context.budget.max_rank
        # Log odds vary about three times as much as a standardized target.
        self._link_scale = 3.0 if problem.loss.classifies else 1.0
        self._weight_scale = params.term_weight_scale * self._link_scale / len(supports) ** 0.75
        gains = self._draw_gains(is_used, main_effects, rng)
        self._rule = self._build_update_rule(gains, main_effects)
        self._state = self._draw_state(rng)
        self._seed = int(rng.integers(2**40))
        self._n_tasks = int(rng.integers(2**20))  # it selects the next shard
        self._history: list[float] = []
        self.n_replicas = 1

    def _draw_gains(
        self, is_used: Array, main_effects: MainEffectStatistics | None, rng: np.random.Generator
    ) -> Array:
        params = self._params
        variances = np.ones(len(is_used))
        if main_effects is not None:
            chi_square = main_effects.chi_square + 0.01
            significance = chi_square / (chi_square + _SIGNIFICANT_CHI_SQUARE)
            variances = significance**params.main_effect_exponent
        usage = np.maximum(is_used.mean(axis=1, keepdims=True), 1 / is_used.shape[1])
        log_std = params.gain_log_std * usage**0.5
        gains = np.exp(log_std * (rng.standard_normal(is_used.shape) - log_std))
        gains *= params.factor_scale * np.sqrt(variances / variances.sum())[:, None]
        return is_used * gains / usage**_SUPPORT_EXPONENT

    def _build_update_rule(
        self, gains: Array, main_effects: MainEffectStatistics | None
    ) -> UpdateRule:
        params = self._params
        space = self._space
        depths = self._parameterization.depths
        counts = self._parameterization.level_counts
        is_spline = np.isnan(counts)
        scales = np.where(depths < 0, _CONSTANT_NODE_SCALE, 2 ** (-params.depth_exponent * depths))
        # A level's variance is its Buhlmann credibility.
        row_ratios = np.full(len(gains), 1 / params.level_prior_count)
        if main_effects is not None:
            row_ratios += main_effects.level_precision_ratio
        ratios = counts * np.repeat(row_ratios, np.diff(self._parameterization.graph.first_node))
        scales = np.where(is_spline, scales, np.sqrt(ratios / (1 + ratios)))
        decay_depths = np.where(is_spline, depths.clip(0), 2)
        decays = params.weight_decay * 2 ** (params.weight_decay_depth_exponent * decay_depths)
        n_intercept_rows = space.shape[0] - space.n_coefficients - space.n_outputs
        weight_rate = params.term_weight_learning_rate
        # Scale, learning rate and weight decay of the rows that follow the nodes.
        other_rows = np.repeat(
            [
                (1.0, params.term_gain_learning_rate, params.term_gain_weight_decay),
                (1.0, params.feature_gain_learning_rate, 0.0),
                (self._weight_scale, weight_rate, 0.0),
                (1.0, weight_rate * self._has_intercept, 0.0),
            ],
            [len(gains), len(gains), space.n_outputs, n_intercept_rows],
            axis=0,
        )
        node_rows = np.column_stack([scales, np.full(len(scales), params.learning_rate), decays])
        scales, rates, decays = np.vstack([node_rows, other_rows]).T.astype(np.float32, order="C")
        padding = [(0, 0), (0, space.shape[1] - space.rank)]
        initial_gains = np.pad(gains, padding).astype(np.float32)
        return UpdateRule(initial_gains, scales, rates, decays, params.epsilon * self._weight_scale)

    def _draw_state(self, rng: np.random.Generator) -> AdamState:
        space = self._space
        constant = self._problem.constant
        depths = self._parameterization.depths
        values = np.zeros((3, len(self._rule.scales), space.shape[1]), np.float32)
        nodes = rng.standard_normal((len(depths), space.shape[1]), np.float32)
        values[0, : len(depths)] = nodes * (self._params.init_std * (depths[:, None] >= 0))
        weights = (-1.0) ** np.arange(space.rank)[None]
        if space.n_outputs > 1:
            weights = rng.standard_normal((space.n_outputs, space.rank))
        if len(signs := self._shapes.signs):
            weights = np.where(signs, signs * np.abs(weights), weights)
        if not self._has_intercept:
            weights += (constant / self._weight_scale - weights.sum(axis=1))[:, None] / space.rank
        tail = space.pack(0.0, weights, constant * self._has_intercept)[space.n_coefficients :]
        values[0, -len(tail) :] = tail
        return AdamState(values, space.zeros())

    def count_step_cells(self, batch_size: int) -> int:
        """A step's cost, in approximate nanoseconds. An output costs a fraction of a feature."""
        space = self._space
        row_cells = len(space.bases) + space.n_outputs // 4
        return (batch_size * row_cells + 3 * space.n_coefficients) * space.shape[1]

    def plan_steps(
        self, rate_factors: Array, batch_size: int, noise_scale: float, output_weights: Array
    ) -> None:
        """Set the next checkpoint, one step away for each of `rate_factors`."""
        params = self._params
        space = self._space
        masks = 1 + noise_scale * (_draw_term_masks(params.term_dropout, space.shape[1]) - 1)
        has_offset = np.arange(space.shape[1]) < space.rank * (not self._has_intercept)
        regularization = Regularization(
            feature_dropout=params.feature_dropout * noise_scale**2,
            term_masks=masks.astype(np.float32),
            term_offsets=has_offset.astype(np.float32),
            input_noise=params.input_noise * noise_scale,
            span_ranges=self._parameterization.span_ranges * (params.input_noise > 0),
            label_smoothing=float(params.label_smoothing),
            output_weights=output_weights,
            range_penalty=float(params.range_penalty),
            n_swap_rows=batch_size // _ROWS_PER_SWAP_ROW * (params.range_penalty > 0),
            shapes=self._shapes,
            constraint_penalty=_CONSTRAINT_PENALTY / self._link_scale**2,
            averaging_window=float(params.averaging_window),
        )
        self._plan = StepPlan(
            pass_spec=Pass(space.layout, self._problem.loss.code, self._folds),
            graph=self._parameterization.graph,
            rule=self._rule,
            regularization=regularization,
            batch_size=batch_size,
            first_step=self._state.step,
            rate_factors=rate_factors,
            max_task_steps=max(int(_TASK_CELLS / self.count_step_cells(batch_size)), 1),
            is_sharded=len(self._problem.shards) > 1,
        )

    @property
    def done(self) -> bool:
        return self._state.step >= self._plan.stop_step

    def tasks(self) -> list[Task]:
        indices = range(self._n_tasks, self._n_tasks + self.n_replicas)
        self._n_tasks += self.n_replicas
        n_shards = len(self._problem.shards)
        return [
            (index % n_shards, advance_state, (self._state, self._plan, self._seed * index % 2**62))
            for index in indices
        ]

    def take(self, results: Sequence[AdamState]) -> None:
        self._state = max(results, key=lambda state: state.step)
        if len(results) > 1:
            self._state = replace(
                self._state,
                values=np.mean([state.values for state in results], axis=0),
                average=np.mean([state.average for state in results], axis=0),
            )
        if self.done:
            self._history.append(self._state.loss + self._problem.mean_loss(0.0, self._folds))

    def get_solution(self) -> Solution | None:
        """The averaged model on the search's bases, or None if the fit has diverged."""
        if not np.isfinite(self._state.average).all():
            return None
        model = ScaledModel.unpack(self._space, self._state.average)
        model = project_onto_constraints(model, self._space.bases, self._shapes)
        model = ScaledModel(
            self._parameterization.refine_coefficients(model.coefficients),
            model.weights,
            model.intercepts - self._has_intercept * model.weights.sum(axis=1),
        )
        n_epochs = self._state.step * self._plan.batch_size / self._problem.count(self._folds)
        return Solution(model, tuple(self._history), max(round(n_epochs), 1))
