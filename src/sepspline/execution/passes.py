"""What solvers may ask of a shard. Every result is a sum over rows, the size of the model."""

from typing import Any, NamedTuple

import numpy as np

from sepspline.execution.shard import N_FOLDS, Folds, Shard
from sepspline.kernels import gradient, gramian
from sepspline.kernels.codes import code_totals
from sepspline.kernels.layout import (
    Array,
    Layout,
    aligned_copy,
    aligned_zeros,
    cell_workspace,
    new_workspace,
)
from sepspline.kernels.loss import LossCode


class Pass(NamedTuple):
    """A model's form, a loss, and the rows to sum over."""

    layout: Layout
    code: LossCode
    folds: Folds

    def arguments(self, shard: Shard, parameters: Array) -> tuple[Any, ...]:
        """The arguments that every pass's kernel starts with."""
        work = new_workspace(self.layout)
        return (
            self.layout,
            self.code,
            shard.rows,
            shard.chosen(self.folds),
            work,
            aligned_copy(parameters),
        )


def _zeros_like(parameters: Array) -> Array:
    return aligned_zeros(parameters.shape, parameters.dtype)


def loss_value(shard: Shard, over: Pass, parameters: Array) -> float:
    return float(
        gradient.gradient_pass(*over.arguments(shard, parameters), _zeros_like(parameters[:0]))
    )


def loss_and_gradient(shard: Shard, over: Pass, parameters: Array) -> tuple[float, Array]:
    result = _zeros_like(parameters)
    return gradient.gradient_pass(*over.arguments(shard, parameters), result), result


def gramian_product(shard: Shard, over: Pass, parameters: Array, direction: Array) -> Array:
    result = _zeros_like(parameters)
    gramian.gramian_product_pass(
        *over.arguments(shard, parameters), aligned_copy(direction), result
    )
    return result


def factor_blocks(shard: Shard, over: Pass, parameters: Array) -> tuple[Array, Array]:
    blocks = aligned_zeros((*over.layout.polynomials.shape, over.layout.rank), parameters.dtype)
    diagonal = _zeros_like(parameters)
    gramian.factor_blocks_pass(*over.arguments(shard, parameters), blocks, diagonal)
    return blocks, diagonal


def half_gramian(shard: Shard, over: Pass, parameters: Array, rank: int) -> Array:
    """T, where T + T' is the Gramian of the first `rank` columns of the parameters."""
    layout, n_rows = over.layout, len(parameters)
    tiles = aligned_zeros((n_rows, n_rows, rank, layout.rank), parameters.dtype)
    entries = aligned_zeros(
        (len(layout.wide) * len(layout.width) + 2, layout.rank), parameters.dtype
    )
    places = aligned_zeros((len(entries),), np.int64)
    gramian.dense_gramian_pass(*over.arguments(shard, parameters), entries, places, tiles)
    return tiles[..., :rank].transpose(0, 2, 1, 3).reshape(n_rows * rank, -1)


def term_sums(
    shard: Shard, layout: Layout, chosen: Array, parameters: Array, keep_terms: bool
) -> tuple[Array, Array]:
    """For use on the shard's own worker: the sums (chosen, K), and any terms (chosen, R)."""
    sums = np.zeros((len(chosen), layout.n_outputs))
    terms = np.empty((len(chosen) * keep_terms, layout.rank))
    work = cell_workspace(layout)
    gradient.prediction_pass(layout, shard.rows, chosen, work, parameters, sums, terms)
    return sums, terms


def fold_totals(
    shard: Shard, constant_part: Any, n_classes: int
) -> tuple[Array, Array, Array, Array]:
    """By fold: rows, weight, the loss that no model changes, and rows of each class."""
    weights = shard.rows.weights if len(shard.rows.weights) else None
    counts = code_totals(shard.folds, N_FOLDS)
    totals = counts if weights is None else code_totals(shard.folds, N_FOLDS, weights)
    parts = constant_part(shard.rows.targets)
    constants = np.zeros(N_FOLDS)
    if parts.any():
        constants = code_totals(shard.folds, N_FOLDS, parts if weights is None else parts * weights)
    members = np.zeros(0)
    if n_classes:
        pairs = (shard.rows.targets[:, 0] * N_FOLDS + shard.folds).astype(np.int32)
        members = code_totals(pairs, n_classes * N_FOLDS)
    return counts, totals, constants, members.reshape(n_classes, N_FOLDS)
