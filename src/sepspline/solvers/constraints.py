"""Constraints that hold by the make of each term, and so for any sum with the same signs.

A term that varies along a shaped feature has a fixed sign, that factor has the shape, and its other
factors are never negative. A limit on interactions is a limit on the features that a term uses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from sepspline.basis import Basis, BSplineBasis, WithMissing
from sepspline.basis.coarsened import Coarsened
from sepspline.basis.product import ProductSpace
from sepspline.kernels.layout import Array
from sepspline.kernels.shapes import POOL_ROWS, Shapes, enforce_shapes
from sepspline.solvers.problem import ScaledModel

Support = tuple[int, ...]  # the features that a term may use
_EVEN_MASS = 0.05  # the share of the rows that counts as spread evenly over a basis


@dataclass(frozen=True, eq=False)
class Constraints:
    rises: Array  # (D,) 1, -1 or 0
    bends: Array  # (D,) 1 for convex, -1 for concave
    sets: Sequence[Support] | None = None  # of features that may interact; None for no limit
    pairwise: bool = False  # whether any two may, besides

    @classmethod
    def none(cls, n_features: int) -> Constraints:
        return cls(np.zeros(n_features, int), np.zeros(n_features, int))

    @property
    def shaped(self) -> Array:
        return (self.rises != 0) | (self.bends != 0)

    def __bool__(self) -> bool:
        return self.sets is not None or bool(self.shaped.any())

    def _kinds(self, support: Support) -> Iterator[tuple[int, Support]]:
        """Endlessly, a sign and the features of one more term within this support."""
        shaped = self.shaped
        held = [d for d in support if shaped[d]]
        free = tuple(d for d in support if not shaped[d])
        if not held:
            return cycle([(0, support)])
        # A concave factor turns negative along its tangents, so it shares a term with no shape.
        kinds = [
            (sign, free + tuple(d for d in held if len(held) == 1 or sign * self.bends[d] >= 0))
            for sign in (1, -1)
        ]
        alone = [d for d in held if len(held) > 1 and self.bends[d]]
        kinds += [((-1) ** at, (*free, d)) for at, d in enumerate(alone)]
        # Where interactions are limited, a lone free feature has a term of its own already.
        return cycle([*kinds, *kinds, (0, free)] if len(free) > (self.sets is not None) else kinds)

    def terms(self, supports: Sequence[Support]) -> tuple[Array, Array]:
        """For a term within each support: its sign (rank,), and the features it uses (D, rank)."""
        kinds = {support: self._kinds(support) for support in set(supports)}
        signs, used = np.zeros(len(supports), int), np.zeros((len(self.rises), len(supports)), bool)
        for term, support in enumerate(supports):
            signs[term], features = next(kinds[support])
            used[list(features), term] = True
        return signs * used[self.shaped].any(axis=0), used

    def shapes(
        self, signs: Array, used: Array, bases: Sequence[Basis], masses: Sequence[Array]
    ) -> Shapes:
        if not signs.any():
            signs, used, bases, masses = signs[:0], used[:0, :0], (), ()
        rises, bends = (
            (wanted[: len(bases), None] * signs * used).astype(np.int8)
            for wanted in (self.rises, self.bends)
        )
        own = (rises != 0) | (bends != 0)
        ends = np.cumsum([basis.size for basis in bases], dtype=int)
        starts = ends - np.array([basis.size for basis in bases], int)
        missing = np.array([isinstance(basis, WithMissing) for basis in bases], int)
        return Shapes(
            signs=signs.astype(np.int8),
            rises=rises,
            bends=bends,
            positive=used & (own.sum(axis=0) - own > 0),
            rows=np.column_stack([starts, ends - missing, ends]),
            masses=np.concatenate([[], *(mass + _EVEN_MASS / len(mass) for mass in masses)]),
            sites=np.concatenate([[], *map(_sites, bases)]),
        )


def _sites(basis: Basis) -> Array:
    if isinstance(basis, WithMissing):
        return np.append(_sites(basis.present), 0.0)
    spline = basis.coarse if isinstance(basis, Coarsened) else basis
    if not isinstance(spline, BSplineBasis):
        return np.zeros(basis.size)
    low, high = spline.bounds
    unit = (
        BSplineBasis((spline.knots - low) / (high - low), spline.degree)
        if spline.degree
        else spline
    )
    return unit.sites + 1e-15 * np.arange(basis.size)  # rounding may have merged some


def project_onto_constraints(
    model: ScaledModel, bases: Sequence[Basis], shapes: Shapes
) -> ScaledModel:
    """The nearby model that has these shapes, to the last digit of float64."""
    if not len(shapes.signs):
        return model
    space = ProductSpace(bases, model.rank, len(model.intercepts), float)
    parameters, pool = model.pack(space), np.zeros((POOL_ROWS, space.n_coefficients))
    enforce_shapes(shapes, space.n_outputs, parameters, space.zeros(), 0.0, pool)
    return ScaledModel.unpack(space, parameters)
