"""The B-spline basis of a numeric feature."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import sparse

from sepspline.basis.base import FINITE, Basis, Pieces
from sepspline.basis.hierarchy import Hierarchy, line_shape, spline_hierarchy
from sepspline.basis.spline_parts import (
    checked_knots,
    roughness_penalty,
    span_polynomials,
)
from sepspline.kernels.layout import Array

EXTRAPOLATIONS = ("constant", "linear", "smooth", "error")
_STRETCH = 0.3  # of the range


@dataclass(frozen=True, eq=False)
class BSplineBasis(Basis):
    """The `len(knots) + degree - 1` B-splines on strictly increasing knots, ends included.

    Spans are closed on the left, and the last on both sides. Beyond the end knots a spline stays
    `"constant"`, goes on along its tangent (`"linear"`), or is an `"error"` to evaluate. A
    `"smooth"` one follows its tangent, and from degree 4 its curvature too, for 0.3 of the range,
    and then stays constant.

    `jumps` changes no function. It tells solvers at which coefficients a step is likely.
    """

    knots: Array
    degree: int = 3
    extrapolation: str = "constant"
    jumps: tuple[int, ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", checked_knots(self.knots, self.degree))
        if self.extrapolation not in EXTRAPOLATIONS:
            raise ValueError(f"extrapolation must be one of {EXTRAPOLATIONS}")

    @property
    def size(self) -> int:
        return len(self.knots) + self.degree - 1

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.knots[0]), float(self.knots[-1])

    @property
    def knot_vector(self) -> Array:
        """The knots with repeated ends, as `scipy.interpolate.BSpline` takes them."""
        return np.pad(self.knots, self.degree, mode="edge")

    def _beyond(self, taylor: Array, reach: float) -> list[Array]:
        """The polynomials outwards from an end, from those of its span about that end.

        `reach` is the position at which a smooth stretch ends.
        """
        orders = {"linear": 1, "smooth": 1 + (self.degree > 3)}.get(self.extrapolation, 0)
        near, far = np.zeros((2, *taylor.shape))
        near[1 : orders + 1] = taylor[1 : orders + 1]
        near[0, 0 if reach < 0 else -1] = 1.0
        far[0] = np.polynomial.polynomial.polyval(reach, near)
        return [near, far] if self.extrapolation == "smooth" else [near]

    def _tabulate(self) -> Pieces:
        knots, width, (low, high) = self.knots, self.degree + 1, self.bounds
        inside, stretch = span_polynomials(self.knot_vector, self.degree), _STRETCH * (high - low)
        mirrored = span_polynomials(-self.knot_vector[: -2 * width - 1 : -1], self.degree)[0]
        at_top = mirrored[:, ::-1] * (-1.0) ** np.arange(width)[:, None]
        below = self._beyond(inside[0], -stretch / (knots[1] - low))[::-1]
        above = self._beyond(at_top, stretch / (high - knots[-2]))
        outer = len(above)
        lower, upper = [-np.inf, low - stretch], [np.nextafter(high, np.inf), high + stretch]
        span = np.pad(np.arange(len(knots) - 1), outer, mode="edge")
        return Pieces.with_averaged_nan(
            self.size,
            starts=np.r_[lower[:outer], knots[:-1], upper[:outer]],
            origins=np.pad(knots, (outer, outer - 1), mode="edge"),
            slopes=1 / np.diff(knots)[span],
            columns=span[:, None] + np.arange(width),
            polynomials=np.concatenate([below, inside, above]),
            limits=self.bounds if self.extrapolation == "error" else FINITE,
        )

    def penalty(self) -> sparse.csr_array:
        return _build_penalty(len(self.knots), self.degree)

    def _build_hierarchy(self) -> Hierarchy:
        shapes = np.column_stack([self.line, self.steps]) if self.size > 2 else self.steps
        return spline_hierarchy(shapes, periodic=False)

    @property
    def sites(self) -> Array:
        """A value for each basis function, at which a spline can take any values."""
        return np.clip(_compute_greville_sites(self.knots, self.degree), *self.bounds)

    @property
    def line(self) -> Array:
        """The coefficients of a straight line, levelled off at outliers."""
        return line_shape(_compute_greville_sites(self.knots, self.degree))

    @property
    def steps(self) -> Array:
        """The coefficients of a step from -1 to 1 at each of `jumps`: (size, jumps)."""
        return np.where(np.arange(self.size)[:, None] < np.array(self.jumps), -1.0, 1.0)


def _compute_greville_sites(knots: Array, degree: int) -> Array:
    """The coefficients of the identity function on these knots."""
    if not degree:
        return knots[:-1] / 2 + knots[1:] / 2
    return np.convolve(np.pad(knots, degree - 1, mode="edge"), np.full(degree, 1 / degree), "valid")


@lru_cache(64)
def _build_penalty(n_knots: int, degree: int) -> sparse.csr_array:
    """Knots count as evenly spaced, so a factor may vary fastest where knots are dense."""
    sites = _compute_greville_sites(np.linspace(0, 1, n_knots), degree)
    first = _divided_differences(sites)
    second = _divided_differences((sites[1:] + sites[:-1]) / 2) @ first
    return roughness_penalty(first, second)


def _divided_differences(sites: Array) -> sparse.csr_array:
    rows = sparse.eye_array(len(sites), format="csr")
    return sparse.csr_array((rows[1:] - rows[:-1]).multiply(1 / np.diff(sites)[:, None]))
