"""Targets so far from the rest that, unless the features explain them, they dominate the loss.

A pilot search on a compressed scale decides, row by row, which extreme targets are predicted out of
fold. The others are outliers. The main search sees the pilot's predictions in their place, and
`outlier_excess` then adds what that leaves out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.features.encoding.recode import Encodings, bases_of, recoded
from sepspline.features.planning.knots import ordinary_values
from sepspline.features.planning.target import Target, subject
from sepspline.features.training.data import TrainingData
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.search.budget import Budget
from sepspline.search.conversion import convert_rows
from sepspline.search.dataset import Dataset
from sepspline.search.portfolio import build_portfolio
from sepspline.search.progress import ProgressCallback
from sepspline.search.successive_halving import run_search
from sepspline.solvers.problem import ScaledModel

OUTLIER_ADVICE = 'If they are errors, correct them or use loss="huber" (--loss huber).'
_MAX_LOG_RESIDUAL = 1.5  # an outlier is over e ** this times as far out as its prediction
_N_LISTED_VALUES = 3


def find_inlier_bounds(data: TrainingData) -> Array | None:
    """Each output's range (2, K) without the values beyond a gross gap, or None if none is.

    A robust loss needs no such care.
    """
    if data.target.classes is not None or data.target.loss.robust:
        return None
    samples = [[output.distribution.values for output in data.outputs]]
    if data.validation is not None:
        samples.append([np.unique(column) for column in data.validation.targets.T])
    inliers = np.array([[v[ordinary_values(v)][[0, -1]] for v in sample] for sample in samples])
    ranges = np.array([[values[[0, -1]] for values in sample] for sample in samples])
    if (inliers == ranges).all():
        return None
    return np.array([inliers[..., 0].min(axis=0), inliers[..., 1].max(axis=0)])


def describe_outliers(data: TrainingData, bounds: Array, values: Sequence[Array]) -> str:
    """Name the first output that has some of `values`, in the user's units."""
    k = next(k for k, column in enumerate(values) if len(column))
    ranked = sorted(np.unique(values[k]), key=lambda value: -abs(value - bounds[:, k].mean()))
    listed = ", ".join(f"{value:,.10g}" for value in ranked[:_N_LISTED_VALUES])
    return (
        f"{subject(data.target_names[k])} has extreme values ({listed}"
        f"{', ...' if len(ranked) > _N_LISTED_VALUES else ''}); ordinary ones run from "
        f"{bounds[0, k]:,.6g} to {bounds[1, k]:,.6g}."
    )


def _get_exposures(shard: Shard) -> Array:
    return np.exp(shard.offsets(shard.chosen(ALL_FOLDS)))


@dataclass(frozen=True)
class _PilotScale:
    """Nearly linear between the bounds, and logarithmic beyond. It applies to rates."""

    bounds: Array  # (2, K) on the solvers' scale

    @property
    def _unit(self) -> Array:
        half_widths = np.ptp(self.bounds, axis=0) / 2
        return np.where(half_widths > 0, half_widths, 1.0)

    def compress(self, rates: Array) -> Array:
        return np.arcsinh((rates - self.bounds.mean(axis=0)) / self._unit)

    def expand(self, values: Array) -> Array:
        return np.sinh(values) * self._unit + self.bounds.mean(axis=0)

    def compress_rows(self, shard: Shard) -> Shard:
        targets = self.compress(shard.rows.targets / _get_exposures(shard))
        return replace(shard.replace_rows(targets=targets, offsets=np.zeros(0)), gradients=None)


@dataclass(frozen=True)
class OutlierDetector:
    scale: _PilotScale
    encodings: Encodings
    splits: Sequence[Folds]
    models: Sequence[ScaledModel]  # of the pilot, one for each split

    def impute_targets(self, shard: Shard) -> Array:
        """The shard's targets, with the pilot's prediction in place of each outlier."""
        targets = shard.rows.targets.copy()
        is_extreme = (targets < self.scale.bounds[0]) | (targets > self.scale.bounds[1])
        # Rows that no model held out occur in large tables, where one row is hard to memorize.
        splits = [*self.splits, ALL_FOLDS.difference(*self.splits)]
        for split, model in zip(splits, [*self.models, self.models[0]], strict=True):
            indices = np.intersect1d(np.flatnonzero(is_extreme.any(axis=1)), shard.chosen(split))
            rows = shard.take(indices)
            compressed = recoded(self.scale.compress_rows(rows), *self.encodings)
            predicted = model.predict(compressed, self.encodings[1], rows.chosen(ALL_FOLDS))
            observed = compressed.rows.targets
            is_outlier = np.sign(observed) * (observed - predicted) > _MAX_LOG_RESIDUAL
            imputed = np.maximum(self.scale.expand(predicted), self.scale.bounds[0])
            imputed *= _get_exposures(rows)
            targets[indices] = np.where(is_extreme[indices] & is_outlier, imputed, targets[indices])
        return targets

    def impute_rows(self, shard: Shard) -> Shard:
        return shard.replace_rows(targets=self.impute_targets(shard))

    def list_outliers(self, shard: Shard) -> list[Array]:
        """For each output, the outliers' targets and their excess over the imputed ones: (2, n)."""
        excess = shard.rows.targets - self.impute_targets(shard)
        pairs = np.array([shard.rows.targets.T, excess.T])
        return [pairs[:, k, excess[:, k] != 0] for k in range(excess.shape[1])]


@dataclass(frozen=True)
class TargetOutliers:
    original: Dataset
    imputed: Dataset  # standardized, without the outliers
    detector: OutlierDetector
    mean_excess: Array  # (K,) of the training outliers' absolute excess, on the original's scale
    description: str

    @classmethod
    def detect(cls, dataset: Dataset, data: TrainingData) -> TargetOutliers | None:
        if not dataset.splits or (bounds := find_inlier_bounds(data)) is None:
            return None
        target = dataset.target
        scale = _PilotScale((bounds - target.shift) / target.scale)
        detector = _fit_detector(dataset, scale)
        by_shard = [
            list(shards.run([(i, detector.list_outliers, ()) for i in range(len(shards))]))
            for shards in (dataset.problem.shards, dataset.user_rows)
            if shards is not None
        ]
        training = [np.hstack(parts) for parts in zip(*by_shard[0], strict=True)]
        values = [
            np.hstack([part[k][0] for parts in by_shard for part in parts]) * unit + shift
            for k, (unit, shift) in enumerate(zip(target.scale, target.shift, strict=True))
        ]
        if not any(map(len, values)):
            return None
        mean_excess = np.array(
            [np.abs(excess).sum() / max(len(excess), 1) for _, excess in training]
        )
        imputed = dataset.transform_rows(target, detector.impute_rows).standardize_target()
        return cls(dataset, imputed, detector, mean_excess, describe_outliers(data, bounds, values))

    def restore_targets(self) -> Dataset:
        """The user's own targets, on the scale of `imputed`."""
        new = self.imputed.target
        return self.original.transform_rows(new, convert_rows, self.original.target, new)


def _fit_detector(dataset: Dataset, scale: _PilotScale) -> OutlierDetector:
    """The pilot is free of the user's constraints, and validates on the training rows."""
    budget = dataset.budget
    config = replace(
        budget.config,
        rank=None,
        solver=None,
        max_iter=None,
        fit_intercept=True,
        has_gradients=False,
        constraints=None,
    )
    budget = Budget(config, budget.n_rows, budget.n_features, budget.n_outputs)
    ones = np.ones(budget.n_outputs)
    target = Target(Loss(), 0 * ones, ones, ones, 0 * ones, 0 * ones)
    pilot = replace(dataset, user_rows=None, budget=budget).transform_rows(
        target, scale.compress_rows
    )
    pilot = pilot.standardize_target()
    stack = run_search(pilot, build_portfolio(target.loss, config), ProgressCallback()).get_stack()
    n_splits = len(stack.score.split_losses)
    models = [
        stack.build_fold_model(index).scale_by(pilot.target.gain) for index in range(n_splits)
    ]
    models = [replace(model, intercepts=model.intercepts + pilot.target.lift) for model in models]
    encodings = dataset.problem.bases, bases_of(stack.features)
    return OutlierDetector(scale, encodings, dataset.splits[:n_splits], models)
