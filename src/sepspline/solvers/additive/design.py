"""Each feature cut into bins, and the columns that its effect is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.features import Feature
from sepspline.features.encoding.recode import encode_matrix
from sepspline.kernels.backfit import Columns
from sepspline.kernels.layout import Array, Rows

_BINS = 64  # of a spline, about
_DETAILED_WAVES, _WAVES, _BENDS = 192, 16, 3
_WAVE_FALLOFF = 1.5  # a wave's size falls as this power of its frequency
_NEGLIGIBLE = 1e-9


class Kind(IntEnum):
    """Groups of one kind share what is learnt of their variances."""

    LINE, BENDS, WIGGLES, RIPPLES, STEP, LEVELS, MISSING = range(7)


@dataclass(frozen=True)
class _FeatureDesign:
    cuts: int  # of each piece
    kinds: list[Kind]
    sizes: list[int]  # each group's columns
    coefficients: sparse.csc_array | Array  # (basis functions, columns)
    counts: Array  # each column's entries
    bins: Array
    values: Array
    indicated: Array  # for each column, the coefficient that it alone sets, or -1


def _find_bins(pieces: Array, positions: Array, cuts: Array | int) -> Array:
    return pieces * cuts + np.clip(positions * cuts, 0, cuts - 1).astype(np.uint16)


def _bin_design(feature: Feature, cuts: int) -> Array:
    """The basis functions in each bin (bins, size): their mean on its values, or at its middle."""
    table, size = feature.full_basis.pieces, feature.full_basis.size
    powers = ((np.arange(cuts) + 0.5) / cuts)[:, None] ** np.arange(table.polynomials.shape[1])
    design: Array = np.zeros((len(table.starts), cuts, size + 1))
    pieces = np.arange(len(design))[:, None, None]
    np.add.at(
        design,
        (pieces, np.arange(cuts)[:, None], table.columns[:, None]),
        powers @ table.polynomials,
    )
    design = design.reshape(-1, size + 1)
    marginal = feature.marginal
    bins = _find_bins(*encode_matrix([feature.full_basis], marginal.values[:, None]), cuts)[:, 0]
    weights = (np.arange(len(design))[:, None] == bins) * marginal.probabilities
    masses = weights.sum(axis=1, keepdims=True)
    np.divide(
        weights @ feature.full_basis.design(marginal.values), masses, design, where=masses > 0
    )
    return design[:, :-1]


def _waves(basis: BSplineBasis | PeriodicBasis, detailed: bool) -> Array:
    """Smooth in a feature's rank, since knots follow the data."""
    count = min(basis.size - 1, _DETAILED_WAVES if detailed else _WAVES)
    orders, places = 1 + np.arange(count), np.arange(basis.size)[:, None]
    if isinstance(basis, PeriodicBasis):
        turns = (orders + 1) // 2
        angles = np.pi * (2 * turns * places / basis.size + orders % 2 / 2)
        return np.cos(angles) / turns**_WAVE_FALLOFF
    return np.cos(np.pi * orders * (places + 0.5) / basis.size) / orders**_WAVE_FALLOFF


def _spline_groups(
    basis: BSplineBasis | PeriodicBasis, at_values: Array, masses: Array, detailed: bool
) -> list[tuple[Kind, Array]]:
    """Groups of coefficients, each of mean 0 and variance 1 on values with these masses."""
    gramian = at_values.T @ (masses[:, None] * at_values)
    mean, groups = masses @ at_values, []
    waves = _waves(basis, detailed)
    waves -= mean @ waves
    if isinstance(basis, BSplineBasis):
        line, steps = (shape - mean @ shape for shape in (basis.line[:, None], basis.steps))
        overlaps = line.T @ gramian
        waves -= line @ (overlaps @ waves) / (overlaps @ line + 1e-300)
        groups = [(Kind.STEP, step[:, None]) for step in steps.T] + [(Kind.LINE, line)]
    variances, axes = np.linalg.eigh(waves.T @ gramian @ waves)
    waves = waves @ axes[:, variances > _NEGLIGIBLE][:, ::-1]
    bands = np.hsplit(waves, [_BENDS, _WAVES])
    groups += zip((Kind.BENDS, Kind.WIGGLES, Kind.RIPPLES), bands, strict=True)
    sized = [(kind, part, np.vdot(part, gramian @ part)) for kind, part in groups]
    return [(kind, part / np.sqrt(size)) for kind, part, size in sized if size > _NEGLIGIBLE]


def _spline_design(
    feature: Feature, basis: BSplineBasis | PeriodicBasis, detailed: bool
) -> _FeatureDesign:
    cuts, marginal = max(_BINS // len(basis.knots), 4 if detailed else 1), feature.marginal
    present = ~np.isnan(marginal.values)
    masses = marginal.probabilities[present] / marginal.probabilities[present].sum()
    at_values = basis.design(marginal.values[present]).toarray()[:, :-1]
    groups = _spline_groups(basis, at_values, masses, detailed)
    coefficients = np.hstack([np.zeros((basis.size, 0)), *(part for _, part in groups)])
    kinds, sizes = [kind for kind, _ in groups], [part.shape[1] for _, part in groups]
    indicated = np.full(coefficients.shape[1] + feature.has_missing, -1)
    if feature.has_missing:  # the other columns are 0 there, which is the average effect
        coefficients = np.pad(coefficients, (0, 1))
        coefficients[-1, -1], indicated[-1] = 1.0, basis.size
        kinds, sizes = [*kinds, Kind.MISSING], [*sizes, 1]
    at_bins = (_bin_design(feature, cuts) @ coefficients).T
    columns, bins = np.nonzero(at_bins)
    counts = np.bincount(columns, minlength=len(at_bins))
    return _FeatureDesign(
        cuts, kinds, sizes, coefficients, counts, bins, at_bins[columns, bins], indicated
    )


def _level_design(feature: Feature) -> _FeatureDesign:
    size, count = feature.full_basis.size, feature.basis.size
    kinds, sizes = [Kind.LEVELS, Kind.MISSING], [count, 1]
    used = 1 + feature.has_missing
    return _FeatureDesign(
        cuts=1,
        kinds=kinds[:used],
        sizes=sizes[:used],
        coefficients=sparse.eye_array(size, format="csc"),
        counts=np.ones(size, int),
        bins=1 + np.arange(size),  # the first piece is for unseen levels
        values=np.ones(size),
        indicated=np.arange(size),
    )


def _starts(counts: Sequence[int] | Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


class Design:
    """It depends on the features alone, so all splits can share it."""

    def __init__(self, features: Sequence[Feature], detailed: bool) -> None:
        parts = [
            _spline_design(feature, feature.basis, detailed)
            if isinstance(feature.basis, BSplineBasis | PeriodicBasis)
            else _level_design(feature)
            for feature in features
        ]
        self._cuts = np.array([part.cuts for part in parts], np.uint16)
        self._to_coefficients = [part.coefficients for part in parts]
        self.kinds = np.array([kind for part in parts for kind in part.kinds], int)
        n_bins = self._cuts * np.array([len(f.full_basis.pieces.starts) for f in features])
        n_groups = [len(part.kinds) for part in parts]
        last_pieces = np.repeat(n_bins - self._cuts, n_groups)
        self.columns = Columns(
            n_bins=n_bins,
            first_group=_starts(n_groups),
            first_column=_starts([size for part in parts for size in part.sizes]),
            first_entry=_starts(np.concatenate([part.counts for part in parts])),
            bins=np.concatenate([part.bins for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            lone_bins=np.where(self.kinds == Kind.MISSING, last_pieces, -1),
            is_dense=self.kinds < Kind.LEVELS,
        )
        self._ends = _starts([len(part.counts) for part in parts])
        firsts = _starts([feature.full_basis.size for feature in features])
        own = np.concatenate([part.indicated for part in parts])
        # For each column, the coefficient among all features' that it alone sets, or -1.
        self.indicated = np.where(own < 0, -1, own + np.repeat(firsts[:-1], np.diff(self._ends)))

    def codes(self, rows: Rows, chosen: Array) -> Array:
        """Each cell's bin: (D, rows)."""
        bins = _find_bins(rows.pieces[chosen], rows.positions[chosen], self._cuts)
        return np.ascontiguousarray(bins.T)

    def tables(self, weights: Array) -> list[Array]:
        """Each feature's coefficients (size, K), from the columns' weights (columns, K)."""
        parts = np.split(weights, self._ends[1:-1])
        return [table @ part for table, part in zip(self._to_coefficients, parts, strict=True)]
