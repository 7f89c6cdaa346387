"""Several outputs as few separate fits: one that follows from the others needs none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from sepspline.kernels.layout import Array
from sepspline.solvers.problem import LossSpec, ScaledModel

_REDUNDANT = 1e-9


def distinct_outputs(targets: Array, loss_spec: LossSpec) -> tuple[Array, Array]:
    """Outputs from which the others follow, and the (K, distinct) matrix by which they do."""
    count = targets.shape[1]
    if loss_spec.loss.name != "squared_error":  # only equal targets then have equal fits
        _, first, place = np.unique(targets.round(9), True, True, axis=1)
        return first, np.eye(len(first))[place.ravel()]
    upper, order = linalg.qr(targets, mode="r", pivoting=True)
    sizes = np.abs(upper.diagonal())
    kept = order[: max(np.count_nonzero(sizes > _REDUNDANT * sizes[0]), 1)]
    mixing = np.linalg.lstsq(targets[:, kept], targets)[0].T if count > 1 else np.ones((1, 1))
    return kept, mixing


def joined_outputs(models: Sequence[ScaledModel], mixing: Array) -> ScaledModel:
    """One model of all outputs, from one for each distinct output."""
    spread = [
        replace(
            model, weights=column[:, None] * model.weights, intercepts=column * model.intercepts
        )
        for model, column in zip(models, mixing.T, strict=True)
    ]
    return ScaledModel.from_sum(spread)
