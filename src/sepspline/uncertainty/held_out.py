"""Out-of-fold predictions of the model that is returned, beside the user's own targets.

The reported error, the intervals and the standard deviations all come from these.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features.encoding.recode import bases_of
from sepspline.features.planning.target import Target
from sepspline.kernels.layout import Array
from sepspline.search.stacking import StackedEnsemble
from sepspline.search.validation import ValidationSet
from sepspline.solvers.problem import ScaledModel


def _call_on_prefix(shard: Shard, function: Callable[..., Any], raw: Array, *arguments: Any) -> Any:
    return function(shard.take(np.arange(len(raw))), raw, *arguments)


def _compute_errors(rows: Shard, raw: Array, target: Target) -> tuple[float, float]:
    weights = rows.weights(rows.chosen(ALL_FOLDS))
    loss = np.average(target.loss.evaluate(rows.rows.targets, raw)[0], weights=weights)
    return float(loss), target.error(rows.rows.targets, raw, weights)


@dataclass(frozen=True)
class HeldOutPredictions:
    """Raw predictions for the first rows of `validation`."""

    model: ScaledModel
    stack: StackedEnsemble
    validation: ValidationSet
    out_of_fold: Array
    in_sample: Array  # of `model` itself

    @classmethod
    def from_merged_model(
        cls,
        model: ScaledModel,
        members: Sequence[ScaledModel],
        stack: StackedEnsemble,
        validation: ValidationSet,
    ) -> HeldOutPredictions:
        """Add what merging the members has changed to the stack's out-of-fold predictions."""
        merged, unmerged = validation.predict_rows(
            [model, ScaledModel.from_sum(members)], bases_of(stack.features), len(stack.predictions)
        )
        return cls(model, stack, validation, stack.predictions + merged - unmerged, merged)

    def call_on_rows(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(rows, out_of_fold, *arguments)`, on the worker that holds the rows."""
        return self.validation.rows.call(_call_on_prefix, function, self.out_of_fold, *arguments)

    def compute_errors(self) -> tuple[float, float]:
        """The mean loss on the solvers' scale, and the error in the target's units."""
        errors: tuple[float, float] = self.call_on_rows(_compute_errors, self.validation.target)
        return errors
