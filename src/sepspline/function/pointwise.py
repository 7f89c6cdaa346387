"""Gradients, Hessians and Shapley values, row by row."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.function.evaluator import Evaluator, for_blocks
from sepspline.function.quadrature import unit_rule
from sepspline.kernels.calculus import ORDERS, Sweep, gradient_block, hessian_block, shapley_block
from sepspline.kernels.layout import (
    Array,
    Layout,
    Workspace,
    aligned_copy,
    aligned_zeros,
    new_workspace,
)


def _with_derivatives(layout: Layout, slopes: Array) -> Layout:
    """The pieces, then their first and second derivatives in the features' own units."""
    orders = [layout.polynomials]
    powers = np.arange(1, len(layout.width))[:, None]
    for _ in range(1, ORDERS):
        derived = np.zeros_like(layout.polynomials)
        derived[:, :-1] = orders[-1][:, 1:] * powers * slopes[:, None, None]
        orders.append(derived)
    return layout._replace(
        polynomials=aligned_copy(np.concatenate(orders)),
        offsets=np.tile(layout.offsets, (ORDERS, 1)),
    )


class Pointwise:
    """Runs the kernels of `kernels.calculus`. Results keep their last axis, of outputs."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._layout = _with_derivatives(evaluator.space.layout, evaluator.locator.slopes)
        self._n_features = len(evaluator.features)
        self._own = threading.local()

    def _scratch(self, size: int) -> tuple[Workspace, Sweep]:
        kept = vars(self._own).setdefault("by_size", {})
        if size not in kept:
            lanes = len(self._layout.lanes)
            slots = (part[:1].repeat(ORDERS, axis=0) for part in new_workspace(self._layout))
            vectors = aligned_zeros((4, self._n_features, lanes), float)
            sums = aligned_zeros((size, lanes), float)
            kept[size] = Workspace(*map(aligned_copy, slots)), Sweep._make([*vectors, sums])
        return kept[size]

    def _run(
        self, kernel: Callable[..., int], values: NumericColumns, entries: int, *arguments: Any
    ) -> Array:
        evaluator, n_outputs = self._evaluator, self._layout.n_outputs
        results = np.empty((values.n_rows, entries * n_outputs))

        def fill(rows: slice) -> None:
            block = values.block(rows)
            work, sweep = self._scratch(results.shape[1])
            packed = evaluator.locator, self._layout, block, work, evaluator.parameters
            if (refused := kernel(*packed, sweep, results[rows], *arguments)) >= 0:
                raise evaluator.refusal(refused)

        for_blocks(fill, values, None)
        return results.reshape(values.n_rows, entries, n_outputs)

    def gradient(self, values: NumericColumns) -> Array:
        return self._run(gradient_block, values, self._n_features)

    def hessian(self, values: NumericColumns) -> Array:
        rows, columns = np.triu_indices(self._n_features)
        entries = np.empty((self._n_features, self._n_features), int)
        entries[rows, columns] = entries[columns, rows] = np.arange(len(rows))
        return self._run(hessian_block, values, len(rows))[:, entries]

    def shapley(self, values: NumericColumns, averages: Array) -> Array:
        """`averages` (D, rank) are the factors of a feature that is left out."""
        padded = aligned_zeros((self._n_features, self._layout.rank), float)
        padded[:, : averages.shape[1]] = averages
        # The integrand has degree D - 1, so this rule is exact.
        rule = np.column_stack(unit_rule(max((self._n_features + 1) // 2, 1)))
        return self._run(shapley_block, values, self._n_features, padded, rule)
