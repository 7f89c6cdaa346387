"""Stacking: the weighted sum of candidates that predicts the held-out rows best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepspline.execution.shard import Folds, Shard
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of
from sepspline.features.planning.target import Target
from sepspline.kernels.layout import Array
from sepspline.search.candidate import Candidate
from sepspline.search.stacking_weights import StackingProblem
from sepspline.search.validation import ValidationSet
from sepspline.solvers.problem import ScaledModel
from sepspline.solvers.protocol import FoldEnsemble

_MIN_WEIGHT_FRACTION = 0.08  # of the largest; a candidate with less is not worth its terms
_MAX_LOSS_RATIO = 2.5  # over the best candidate's; with more, only chance would earn a weight
_MIN_LOG_LIKELIHOOD_GAIN = 1.0  # over the constant


@dataclass(frozen=True)
class ValidationScore:
    """On the solvers' scale, except for `error`."""

    loss: float  # the weighted mean
    relative_loss: float  # over that of the constant, on the output that is fitted best
    mean_relative_loss: float  # the same, over all outputs
    error: float  # in the target's units
    split_losses: Array  # (splits, target columns) sums
    precisions: Array  # turn each target column's loss into a negative log likelihood
    residual_variance: float  # of errors on the link scale that would double the loss
    disagreement: float  # the variance between the candidates, over `residual_variance`

    def compute_gain(self, other: ValidationScore) -> float:
        """The log likelihood gained over `other`, on the splits that both cover.

        It takes the dispersion from `other`, as a score test does, so few rows cannot show much.
        """
        n_splits = min(len(self.split_losses), len(other.split_losses))
        differences = other.split_losses[:n_splits] - self.split_losses[:n_splits]
        return float(differences.sum(axis=0) @ other.precisions)


@dataclass(frozen=True)
class StackedEnsemble:
    """`intercepts + sum(weight * candidate)`. It is a constant if there are no weights."""

    features: Sequence[Feature]
    weights: Mapping[Candidate, float]  # the largest first
    intercepts: Array
    predictions: Array  # out of fold, for the first validation rows
    score: ValidationScore

    def _scale_models(
        self, select: Callable[[FoldEnsemble], Sequence[ScaledModel]]
    ) -> list[ScaledModel]:
        constant = ScaledModel.from_constant(bases_of(self.features), self.intercepts, True)
        return [constant] + [
            model.scale_by(weight)
            for candidate, weight in self.weights.items()
            for model in select(candidate.ensemble)
        ]

    def list_members(self) -> list[ScaledModel]:
        """The models whose sum predicts new rows."""
        return self._scale_models(lambda ensemble: ensemble.members)

    def build_fold_model(self, index: int) -> ScaledModel:
        """The model that never saw split `index`."""
        models = self._scale_models(lambda ensemble: [ensemble.fold_models[index]])
        return ScaledModel.from_sum(models)


def _compute_weight_sum_shrinkage(weight_sum: float, relative_loss: float, n_rows: int) -> float:
    """A factor that removes the sampling error from the sum of the weights.

    The best sum differs from 1 by about `relative_loss`, and its estimate by the root of that over
    `n_rows`. In a nearly exact fit, the second would be most of the model's error.
    """
    precision = 9 * (relative_loss + (weight_sum - 1) ** 2) * n_rows
    return (1 + (weight_sum - 1) * precision / (1 + precision)) / weight_sum


def _fit_stack(
    shard: Shard,
    splits: Sequence[Folds],
    target: Target,
    predictions: Sequence[Array],
    is_eligible: Array,
) -> tuple[Array, Array, Array, ValidationScore]:
    """Return the weights, the shift, the stacked predictions and their score."""
    n_rows = min(map(len, predictions))
    problem = StackingProblem.from_shard(shard, target, n_rows)
    deltas = problem.compute_deltas(predictions)
    weights, shift = problem.fit_weights(deltas)
    fractions = weights / weights.sum()
    is_kept = is_eligible & (fractions >= _MIN_WEIGHT_FRACTION * fractions[is_eligible].max())
    if not is_kept.all():
        weights = np.zeros(len(weights))
        weights[is_kept], shift = problem.fit_weights(deltas[is_kept])
    raw = problem.predict(deltas, weights, shift)
    relative_loss = float(problem.compute_relative_losses(raw).min())
    factor = _compute_weight_sum_shrinkage(weights.sum(), relative_loss, n_rows)
    shift = shift + (1 - factor) * np.tensordot(weights, deltas, 1).mean(axis=0)
    weights = weights * factor
    _, curvature, precisions = problem.compute_newton_terms(raw)
    gains = problem.baseline_losses - problem.compute_row_losses(raw).sum(axis=1)
    if not gains @ precisions > _MIN_LOG_LIKELIHOOD_GAIN:
        weights = np.zeros_like(weights)
        shift = np.zeros_like(shift)
    raw = problem.predict(deltas, weights, shift)
    row_losses = problem.compute_row_losses(raw)
    ends = np.cumsum([len(shard.chosen(split)) for split in splits])
    split_losses = [part.sum(axis=1) for part in np.hsplit(row_losses, ends[ends < n_rows])]
    residual_variance = 2 * row_losses.sum() / (curvature.mean(axis=1).sum() + 1e-300)
    variances = np.square(deltas - np.tensordot(fractions, deltas, 1)).mean(axis=(1, 2))
    score = ValidationScore(
        loss=float(row_losses.sum() / problem.row_weights.sum()),
        relative_loss=float(problem.compute_relative_losses(raw).min()),
        mean_relative_loss=float(row_losses.sum() / (problem.baseline_losses.sum() + 1e-300)),
        error=target.error(problem.targets, raw, problem.row_weights),
        split_losses=np.array(split_losses),
        precisions=precisions,
        residual_variance=float(residual_variance),
        disagreement=float(fractions @ variances / (residual_variance + 1e-300)),
    )
    return weights, shift, raw, score


def _stack_by_coverage(
    candidates: Sequence[Candidate], features: Sequence[Feature], validation: ValidationSet
) -> StackedEnsemble:
    """Candidates that cover fewer splits are weighted there, against the stack of the others."""
    stack = None
    for n_rows in sorted({len(c.evaluation.predictions) for c in candidates}, reverse=True):
        group = [c for c in candidates if len(c.evaluation.predictions) == n_rows]
        predictions = [candidate.evaluation.predictions for candidate in group]
        losses = np.array([candidate.evaluation.relative_losses for candidate in group])
        is_eligible = (losses <= _MAX_LOSS_RATIO * losses.min(axis=0)).all(axis=1)
        is_eligible[losses.argmin(axis=0)] = True
        if stack is not None:
            predictions.append(stack.predictions)
            is_eligible = np.append(is_eligible, True)
        weights, shift, raw, score = validation.rows.call(
            _fit_stack, validation.splits, validation.target, predictions, is_eligible
        )
        by_candidate = dict(zip(group, weights.tolist(), strict=False))
        intercepts = shift + validation.target.constant * (1 - weights.sum())
        if stack is not None:
            if not weights[:-1].any():
                continue
            by_candidate |= {old: weights[-1] * weight for old, weight in stack.weights.items()}
            intercepts += weights[-1] * stack.intercepts
        ranked = sorted(by_candidate.items(), key=lambda item: -item[1])
        by_candidate = {candidate: weight for candidate, weight in ranked if weight}
        stack = StackedEnsemble(features, by_candidate, intercepts, raw, score)
    assert stack is not None
    return stack


def stack_candidates(candidates: Sequence[Candidate], validation: ValidationSet) -> StackedEnsemble:
    """One function has one basis for each feature, so each useful candidate's are tried."""
    first = _stack_by_coverage(candidates, candidates[0].ensemble.features, validation)
    options = {id(c.ensemble.features): c.ensemble.features for c in first.weights}
    if len(options) <= 1:
        return replace(first, features=next(iter(options.values()), first.features))
    stacks = [
        _stack_by_coverage(
            [c.project_onto(option, validation) for c in first.weights], option, validation
        )
        for option in options.values()
    ]
    return max(stacks, key=lambda stack: stack.score.compute_gain(first.score))
