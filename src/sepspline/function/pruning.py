"""Fewer terms, chosen among those there are. No factor changes, so constraints keep holding."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize

from sepspline.kernels.layout import Array

_RIDGE = 1e-7
_FLAT = 1e-12


class Pruner:
    """From the terms' covariance (rank, rank) and their weights (rank, K).

    With `signed`, every weight keeps its sign.
    """

    def __init__(self, covariance: Array, weights: Array, signed: bool) -> None:
        self._sizes = np.sqrt(np.maximum(covariance.diagonal(), 0)) + 1e-150
        self._gramian = covariance / np.outer(self._sizes, self._sizes)
        self._weights = weights * self._sizes[:, None]
        self._plain_aims = self._gramian @ self._weights
        self._gramian.flat[:: len(weights) + 1] += _RIDGE
        self._aims = self._plain_aims + _RIDGE * self._weights
        self._signs = np.sign(weights) if signed else None

    def order(self, count: int, enough: float, first: Sequence[int] = ()) -> tuple[Array, float]:
        """`first`, and then the terms that best explain what is left; and the variance left.

        It ends at `count` terms, or when no more than `enough` is left.
        """
        gramian, aims, chosen = self._gramian, self._aims.copy(), list[int]()
        factor, spare = np.zeros((count, len(gramian))), gramian.diagonal().copy()
        left = float(np.vdot(self._plain_aims, self._weights))
        for step in range(count):
            useful = (
                aims
                if self._signs is None
                else np.maximum(aims * self._signs, 1e-3 * aims * -self._signs)
            )
            gains = np.einsum("rk,rk->r", useful, useful) / np.maximum(spare, _RIDGE)
            gains[chosen] = -1.0
            chosen.append(best := first[step] if step < len(first) else int(gains.argmax()))
            size = np.sqrt(max(spare[best], _RIDGE))
            factor[step] = (gramian[best] - factor[:step, best] @ factor[:step]) / size
            left -= float(aims[best] @ aims[best]) / size**2
            aims -= np.outer(factor[step], aims[best] / size)
            spare -= factor[step] ** 2
            if left <= enough:
                break
        return np.array(chosen, int), left

    def weights(self, chosen: Array) -> tuple[Array, Array]:
        """The best weights for these terms, and the variance of each output's error."""
        root = linalg.cholesky(self._gramian[np.ix_(chosen, chosen)], check_finite=False)
        aims = linalg.solve_triangular(root, self._aims[chosen], "T", check_finite=False)
        if self._signs is None:
            found = linalg.solve_triangular(root, aims, check_finite=False)
        else:
            columns = zip(self._signs[chosen].T, aims.T, strict=True)
            limit = 30 * len(chosen)
            found = np.transpose(
                [s * optimize.nnls(root * s, a, maxiter=limit)[0] for s, a in columns]
            )
        changes = self._weights.copy()
        changes[chosen] -= found
        errors = np.einsum("rk,rk->k", changes, self._gramian @ changes - _RIDGE * changes)
        return found / self._sizes[chosen, None], np.maximum(errors, 0.0)

    def within(self, count: int, enough: float, step: int = 1) -> tuple[Array, Array]:
        """At most `count` terms and their weights: as few times `step` as leave `enough`."""
        size = len(self.order(count, enough)[0])
        while True:
            size = min(-(-size // step) * step, count)
            chosen = self.order(size, -np.inf)[0]
            weights, errors = self.weights(chosen)
            if errors.sum() <= enough or size == count:
                kept = weights.any(axis=1)
                return chosen[kept], weights[kept]
            size += -(-size // 4)


def merged_lone_terms(tables: Sequence[Array], weights: Array) -> tuple[list[Array], Array]:
    """Terms that vary along one and the same feature alone become one for each output."""
    varying = np.array([np.ptp(t, axis=0) > _FLAT * np.abs(t).max(axis=0) for t in tables])
    tables = [np.where(own, table, table[0]) for table, own in zip(tables, varying, strict=True)]
    lone = varying & (varying.sum(axis=0) == 1)
    lone[lone.sum(axis=1) <= weights.shape[1]] = False
    levels = np.where(varying, 1.0, [table[0] for table in tables]).prod(axis=0)
    owners, kept, count = np.flatnonzero(lone.any(axis=1)), ~lone.any(axis=0), weights.shape[1]
    merged = []
    for d, table in enumerate(tables):
        new = np.ones((len(table), len(owners), count))
        new[:, owners == d] = (table[:, lone[d]] @ (levels[:, None] * weights)[lone[d]])[:, None]
        merged.append(np.hstack([table[:, kept], new.reshape(len(table), -1)]))
    return merged, np.vstack([weights[kept], np.tile(np.eye(count), (len(owners), 1))])
