"""Summaries of a column, which merge across partitions and depend on weighted sums only."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sepspline.features.reading.table import Column
from sepspline.features.reading.values import Label, common_kind
from sepspline.kernels.codes import code_totals
from sepspline.kernels.layout import Array

EXACT_ROWS = 100_000  # beyond this, distributions (but not ranges or levels) come from a sample
SAMPLE_ROWS = 50_000
_SPARSE_SHARE = 0.98
_MAX_MULTIPLE = 1e7
_MAX_LIGHTEST_MULTIPLE = 100


def sample_rows(n_rows: int, size: int) -> Array | slice:
    if n_rows <= EXACT_ROWS:
        return slice(None)
    # One row from each stretch, at a varying place, so that no cycle in the rows is picked up.
    edges = np.linspace(0, n_rows, size + 1).astype(int)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def common_unit(weights: Array, max_multiple: int = _MAX_LIGHTEST_MULTIPLE) -> float | None:
    """The greatest weight of which all are whole multiples, if they look like counts of rows.

    The lightest may be at most `max_multiple` times that unit.
    """
    lightest = float(weights.min())
    if weights.max() / _MAX_MULTIPLE > lightest:
        return None
    ratios, parts = weights / lightest, 1
    while parts <= max_multiple:
        multiples = ratios * parts
        misfits = np.abs(multiples - multiples.round())
        if misfits.max() < 1e-6:
            return lightest / parts
        fraction = Fraction(float(misfits.max())).limit_denominator(max_multiple)
        if not fraction or abs(fraction - float(misfits.max())) > 1e-6:
            break
        parts *= fraction.denominator
    return None


def tally(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The sorted distinct values, and the weight of each."""
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(float)
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct, np.bincount(inverse, weights, len(distinct))


def coarsen(values: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """At most `count` values: the means of bins of about equal weight."""
    if len(values) <= count:
        return values, weights
    shares = np.maximum(weights / weights.sum(), 1e-300)
    # The small shift keeps rounding from deciding the bin of a value that lies on an edge.
    bins = np.minimum(((np.cumsum(shares) - shares / 2) * count + 1e-7).astype(int), count - 1)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    totals = np.add.reduceat(shares, starts)
    means = np.add.reduceat(values * shares, starts) / totals
    ends = np.append(starts[1:], len(values)) - 1
    return np.clip(means, values[starts], values[ends]), totals * weights.sum()


@dataclass(frozen=True)
class NumberSummary:
    kind: str
    values: Array  # sorted and distinct, from the lowest to the highest of the column
    weights: Array
    missing_weight: float

    @classmethod
    def of_sample(
        cls,
        kind: str,
        sample: Array,
        weights: Array | None,
        span: Array,
        present: float,
        missing: float,
    ) -> NumberSummary:
        """`span` and the total weights of present and missing values are those of all rows."""
        if span[0] > span[1]:
            return cls("empty", np.zeros(0), np.zeros(0), missing)
        known = ~np.isnan(sample) if missing else slice(None)
        values, totals = tally(
            sample[known].astype(float), None if weights is None else weights[known]
        )
        least = totals.min(initial=present)
        if not len(values) or span[0] < values[0]:
            values, totals = np.r_[span[0], values], np.r_[least, totals]
        if span[1] > values[-1]:
            values, totals = np.r_[values, span[1]], np.r_[totals, least]
        return cls(kind, values, totals * (max(present, least) / totals.sum()), missing)

    @property
    def is_sparse(self) -> bool:
        """Whether one value, or NaN, so fills the column that a sample shows few of the others."""
        commonest = max(self.weights.max(initial=0.0), self.missing_weight)
        return bool(commonest > _SPARSE_SHARE * (self.weights.sum() + self.missing_weight))

    def coarsened(self, count: int) -> NumberSummary:
        """A smaller summary with the same range."""
        if len(self.values) <= count:
            return self
        values, weights = coarsen(self.values[1:-1], self.weights[1:-1], count)
        return NumberSummary(
            self.kind,
            np.r_[self.values[0], values, self.values[-1]],
            np.r_[self.weights[0], weights, self.weights[-1]],
            self.missing_weight,
        )


@dataclass(frozen=True)
class LevelSummary:
    kind: str
    labels: list[Label]  # in order of first appearance
    weights: Array
    counts: Array
    missing_weight: float

    @classmethod
    def of(cls, column: Column, weights: Array | None) -> LevelSummary:
        assert column.labels is not None
        codes, size = column.values, len(column.labels) + 1
        counts = code_totals(codes, size)
        totals = counts if weights is None else code_totals(codes, size, weights)
        return cls(column.kind, column.labels, totals[:-1], counts[:-1], float(totals[-1]))

    def coarsened(self, count: int) -> LevelSummary:
        return self


Summary = NumberSummary | LevelSummary


def merge_summaries(parts: Sequence[Summary], name: str) -> Summary:
    if len(parts) == 1:
        return parts[0]
    kind = common_kind([part.kind for part in parts], name)
    missing = sum(part.missing_weight for part in parts)
    levels = [part for part in parts if isinstance(part, LevelSummary)]
    if not levels:
        numbers = [part for part in parts if isinstance(part, NumberSummary)]
        values = np.concatenate([part.values for part in numbers])
        return NumberSummary(
            kind, *tally(values, np.concatenate([p.weights for p in numbers])), missing
        )
    index: dict[Label, int] = {}
    codes = np.array([index.setdefault(x, len(index)) for part in levels for x in part.labels], int)
    weights = np.bincount(codes, np.concatenate([part.weights for part in levels]))
    counts = np.bincount(codes, np.concatenate([part.counts for part in levels]))
    return LevelSummary(kind, list(index), weights, counts, missing)
