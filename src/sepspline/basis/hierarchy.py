"""Coefficients as sums of shapes, from broad to fine. Steps on these learn broad shapes first."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sepspline.kernels.layout import Array

CONSTANT_LEVEL = -1.0
CATEGORY_LEVEL = 1.0
_LINE_REACH = 3.0  # in half-widths of the central coefficients; outliers must not set the slope


@dataclass(frozen=True)
class Hierarchy:
    """Nodes, each its own value plus shares of earlier nodes. The last ones are the coefficients.

    Node 0 is the constant. A spline has about 2**l nodes at level l.
    """

    levels: Array  # (nodes,)
    children: Array  # (links,)
    parents: Array
    shares: Array

    @classmethod
    def constant(cls) -> Hierarchy:
        return cls(np.array([CONSTANT_LEVEL]), np.zeros(0, int), np.zeros(0, int), np.zeros(0))

    def linked(self, children: Array, parents: Array, shares: Array) -> Hierarchy:
        """With more links; the three arrays are broadcast together."""
        children, parents, shares = np.broadcast_arrays(children, parents, shares)
        return Hierarchy(
            self.levels,
            np.append(self.children, children),
            np.append(self.parents, parents),
            np.append(self.shares, shares),
        )

    def extended(self, parents: Array, shares: Array, level: float) -> Hierarchy:
        """With one more node for each row of `parents` and `shares`."""
        new = len(self.levels) + np.arange(len(parents))
        grown = replace(self, levels=np.append(self.levels, np.full(len(new), level)))
        return grown.linked(new[:, None], parents, shares)

    def with_offshoots(self, count: int, level: float = CATEGORY_LEVEL) -> Hierarchy:
        """With more nodes, which depart from the constant each on its own."""
        return self.extended(np.zeros((count, 1), int), np.ones((count, 1)), level)

    def with_last_at_average(self, masses: Array) -> Hierarchy:
        """The last node departs from the mean of those just before it, which have these masses."""
        last = len(self.levels) - 1
        kept = self.children != last
        rest = Hierarchy(self.levels, self.children[kept], self.parents[kept], self.shares[kept])
        return rest.linked(
            np.array(last), np.arange(last - len(masses), last), masses / masses.sum()
        )

    def values(self, own: Array) -> Array:
        """Every node's value, from each node's own (nodes, terms)."""
        result = own
        for _ in range(len(np.unique(self.levels)) + 2):
            inherited, result = self.shares[:, None] * result[self.parents], own.copy()
            np.add.at(result, self.children, inherited)
        return result


@lru_cache(256)
def _grids(size: int, periodic: bool, n_shapes: int) -> Hierarchy:
    sizes, ends = [size], 0 if periodic else 1
    while sizes[-1] > (4 if periodic else 2):
        sizes.append((sizes[-1] + 1) // 2)
    tree = Hierarchy.constant().extended(np.zeros((n_shapes, 0), int), np.zeros((n_shapes, 0)), 0.0)
    tree = tree.with_offshoots(sizes[-1], np.log2(max(sizes[-1] - ends, 1)))
    for coarse, fine in zip(sizes[:0:-1], sizes[-2::-1], strict=True):
        place = np.arange(fine) * (coarse - ends) / (fine - ends)
        lower = np.minimum(place.astype(int), coarse - ends - 1)
        parents = len(tree.levels) - coarse + np.column_stack([lower, (lower + 1) % coarse])
        tree = tree.extended(
            parents, np.column_stack([1 + lower - place, place - lower]), np.log2(fine - ends)
        )
    return tree


def spline_hierarchy(shapes: Array, periodic: bool) -> Hierarchy:
    """Grids over the coefficients' indices, each interpolated linearly onto one twice as fine.

    Knots follow the data, so these are smooth in a feature's rank. Each column of `shapes`
    (coefficients, count) gets a node too.
    """
    size, count = shapes.shape
    tree = _grids(size, periodic, count)
    leaves = np.arange(len(tree.levels) - size, len(tree.levels))
    return tree.linked(leaves[:, None], 1 + np.arange(count), shapes)


def line_shape(centres: Array) -> Array:
    """The coefficients of the feature itself, rising by 1 over its central values."""
    size = len(centres)
    low, high = centres[[size // 8, size - 1 - size // 8]]
    width = max(high - low, 1e-300)  # rounding may leave none
    reach = _LINE_REACH * width / 2
    return np.clip(centres - (low + high) / 2, -reach, reach) / width
