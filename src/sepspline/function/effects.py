"""Effect curves and importances, on the data where rows are given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature, Marginal
from sepspline.function.moments import products_of_others
from sepspline.function.naming import decode
from sepspline.function.tabular import Tabular, by_output
from sepspline.function.terms import Terms, marginal_of, sampled
from sepspline.kernels.layout import Array

PARTIAL = "partial dependence (independent features)"
ACCUMULATED = "accumulated local effect"
CONDITIONAL = "mean prediction at each value"
MAX_ROWS = 5000
GRID_POINTS = 200
# An effect this many times wider than all predictions only cancels that of correlated features.
CANCELLING = 1.5
_MAX_GROUPS = 50
_ROWS_PER_GROUP = 20
_TAIL = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Tabular):
    """How the function moves with one feature. Several outputs add a last axis to the effects.

    Attributes
    ----------
    values : the feature's values or levels, in the user's units; `encoded` has them as numbers.
    effect : the curve at each, on the link scale. Its average is the mean prediction.
    missing : the effect of a missing value, or None where the function has learnt none.
    method : how the curve was made, in words.
    marginal : the feature's distribution in the rows, or else in training.
    lower, upper : the band about `effect`, from an estimator's `effect_interval`; else None.
    """

    feature: Feature = field(repr=False)
    encoded: Array = field(repr=False)
    effect: Array
    missing: Any
    method: str
    marginal: Marginal = field(repr=False)
    lower: Array | None = None
    upper: Array | None = None
    output_names: tuple[Any, ...] = ()

    @property
    def values(self) -> Array:
        return decode(self.feature, self.encoded)

    def of_output(self, position: int) -> Effect:
        missing = None if self.missing is None else self.missing[position]
        lower, upper = (
            None if end is None else end[:, position] for end in (self.lower, self.upper)
        )
        return replace(
            self,
            effect=self.effect[:, position],
            missing=missing,
            lower=lower,
            upper=upper,
            output_names=(),
        )

    def columns(self) -> dict[str, Any]:
        """A missing value comes last, where its effect is known."""
        parts = {"effect": self.effect, "lower": self.lower, "upper": self.upper}
        named = {name: part for name, part in parts.items() if part is not None}
        values = self.values
        if self.missing is not None:
            values = decode(self.feature, np.append(self.encoded, np.nan))
            ends = {name: np.where(name == "effect", self.missing, np.nan) for name in named}
            named = {name: np.concatenate([named[name], ends[name][None]]) for name in named}
        return {self.feature.name + "_" * (self.feature.name in parts): values} | by_output(
            named, self.output_names
        )


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Tabular):
    """`values` (D,), or (D, K): the RMS change that each feature makes, on the link scale."""

    values: Array
    feature_names: tuple[str, ...]
    method: str
    output_names: tuple[Any, ...] = ()

    def columns(self) -> dict[str, Any]:
        return {"feature": self.feature_names} | by_output(
            {"importance": self.values}, self.output_names
        )


def curves(terms: Terms, positions: Sequence[int], X: NumericColumns | None) -> list[Effect]:
    if X is None:
        return [_partial_effect(terms, d) for d in positions]
    return list(map(_LocalEffects(terms, X, positions).effect, positions))


def importances(terms: Terms, X: NumericColumns | None) -> Importances:
    if X is None:
        return _total_effects(terms)
    return _LocalEffects(terms, X, range(len(terms.features))).importances()


def grid_of(feature: Feature, marginal: Marginal, count: int, tail: float = 0.0) -> Array:
    """The levels that occur, or values that are dense both where the rows are and all along."""
    present = ~np.isnan(marginal.values) & (marginal.probabilities > 0)
    order = np.argsort(marginal.values[present])
    values, masses = marginal.values[present][order], marginal.probabilities[present][order]
    if feature.levels is not None or not len(values):
        return np.unique(values)
    shares = np.linspace(tail, 1 - tail, count // 2)
    quantiles = np.quantile(values, shares, weights=masses, method="inverted_cdf")
    ends = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else values[[0, -1]]
    return np.unique(np.r_[quantiles, np.linspace(ends[0], ends[1], count // 2)])


def _partial_effect(terms: Terms, d: int) -> Effect:
    feature = terms.features[d]
    grid = grid_of(feature, feature.marginal, GRID_POINTS)
    weights = terms.weights * products_of_others(terms.means(terms.marginals))[d][:, None]
    curve = terms.intercepts + terms.factors(d, np.append(grid, np.nan)) @ weights
    missing = curve[-1] if feature.has_missing else None
    return Effect(feature, grid, curve[:-1], missing, PARTIAL, feature.marginal)


def _total_effects(terms: Terms) -> Importances:
    moments = terms.moments(terms.marginals)
    names = tuple(feature.name for feature in terms.features)
    values = np.sqrt(moments.sobol(with_pairs=False)[1]) * moments.deviation()
    return Importances(values, names, "total effect (independent features)")


class _Groups:
    """A feature's rows in groups of like values. Missing values are the last group."""

    def __init__(self, feature: Feature, column: Array) -> None:
        self.present = ~np.isnan(column)
        distinct, places, counts = np.unique(
            column[self.present], return_inverse=True, return_counts=True
        )
        count = int(np.clip(len(places) // _ROWS_PER_GROUP, 4, _MAX_GROUPS))
        if feature.levels is None and len(distinct) > count:
            middles = (np.cumsum(counts) - counts / 2) * count // len(places)
            places = np.unique(middles, return_inverse=True)[1][places]
        self.of_row = np.full(len(column), places.max(initial=-1) + 1)
        self.of_row[self.present] = places
        self.sizes = np.bincount(self.of_row, minlength=places.max(initial=-1) + 2)
        entries = 1 / self.sizes[self.of_row], (self.of_row, np.arange(len(column)))
        self.averaging = sparse.csc_array(entries, shape=(len(self.sizes), len(column)))
        self.centres = (self.averaging @ np.nan_to_num(column))[:-1]

    def blend(self, values: Array) -> sparse.csr_array:
        """Interpolates between the groups at these values."""
        last = len(self.centres)
        place = np.interp(values, self.centres, np.arange(last)) if last else np.zeros(len(values))
        place[np.isnan(values)] = last
        lower = place.astype(int)
        rows, columns = (
            np.tile(np.arange(len(values)), 2),
            np.r_[lower, np.minimum(lower + 1, last)],
        )
        entries = np.r_[1 + lower - place, place - lower], (rows, columns)
        return sparse.csr_array(entries, shape=(len(values), last + 1))

    def smooth(self, by_row: Array, values: Array) -> Array:
        """The mean over the rows near each value."""
        return self.blend(values) @ (self.averaging @ by_row)


class _LocalEffects:
    """Accumulated local effects (Apley and Zhu), which move a feature only near each row.

    A term is a feature's factor times the product of the others, so the mean local change is the
    factor's change times the mean of that product over the rows nearby.
    """

    def __init__(self, terms: Terms, X: NumericColumns, wanted: Sequence[int]) -> None:
        self._terms, self._rows = terms, sampled(X, MAX_ROWS)
        self._predictions = terms.evaluator(self._rows, None)
        columns = self._rows.columns
        self._groups = {d: _Groups(terms.features[d], columns[d]) for d in wanted}
        self._others = {d: np.zeros((len(self._groups[d].sizes), terms.rank)) for d in wanted}
        self._departures = {d: np.empty_like(self._predictions) for d in wanted}
        means = {d: terms.factors(d, columns[d]).mean(axis=0) for d in wanted}
        low, high = self._predictions.min(axis=0), self._predictions.max(axis=0)
        for rows, factors in terms.factor_blocks(self._rows):
            others = products_of_others(factors)
            for d in wanted:
                self._others[d] += self._groups[d].averaging[:, rows] @ others[d]
                # Averaging a feature can leave the data, so it may predict only what some row does.
                averaged = terms.intercepts + others[d] @ (means[d][:, None] * terms.weights)
                self._departures[d][rows] = self._predictions[rows] - averaged.clip(low, high)

    def _accumulated(self, d: int, grid: Array) -> tuple[Array, Array]:
        """The centred curve on the grid and then at NaN, and its value at each row."""
        terms, groups, column = self._terms, self._groups[d], self._rows.columns[d]
        places = np.where(groups.present, np.searchsorted(grid, column).clip(max=len(grid) - 1), -1)
        # Levels and missing values have no neighbours, so they are compared with the average.
        curve = groups.smooth(self._departures[d], np.append(grid, np.nan))
        if terms.features[d].levels is None and len(grid):
            others = groups.blend(grid) @ self._others[d]
            steps = np.diff(terms.factors(d, grid), axis=0) * (others[:-1] + others[1:]) / 2
            curve[1:-1] = curve[0] + np.cumsum(steps @ terms.weights, axis=0)
            curve[:-1] += (self._departures[d] - curve[places])[groups.present].mean(axis=0)
        curve -= curve[places].mean(axis=0)
        return curve, curve[places]

    def _grid(self, d: int) -> tuple[Marginal, Array]:
        marginal = marginal_of(self._rows.columns[d])
        return marginal, grid_of(self._terms.features[d], marginal, GRID_POINTS, _TAIL)

    def effect(self, d: int) -> Effect:
        feature, groups, (marginal, grid) = self._terms.features[d], self._groups[d], self._grid(d)
        curve, method = self._accumulated(d, grid)[0] + self._predictions.mean(axis=0), ACCUMULATED
        if cancels(curve[:-1] if groups.present.all() else curve, self._predictions):
            curve = groups.smooth(self._predictions, np.append(grid, np.nan))
            method = CONDITIONAL
        missing = curve[-1] if feature.has_missing and not groups.present.all() else None
        return Effect(feature, grid, curve[:-1], missing, method, marginal)

    def _importance(self, d: int) -> Array:
        """The curve's variation, plus that of the rows about it, which is the interactions'."""
        shared = self._groups[d].smooth(self._departures[d], self._rows.columns[d])
        curve = self._accumulated(d, self._grid(d)[1])[1]
        return np.hypot(curve.std(axis=0), (self._departures[d] - shared).std(axis=0))

    def _association(self, d: int) -> Array:
        """The deviation of the mean prediction between groups, less what chance would give."""
        groups, predictions = self._groups[d], self._predictions
        within = (predictions - (groups.averaging @ predictions)[groups.of_row]).var(axis=0)
        within *= len(predictions) / np.maximum(
            len(predictions) - np.count_nonzero(groups.sizes), 1
        )
        return np.sqrt(np.maximum(predictions.var(axis=0) - within, 0))

    def importances(self) -> Importances:
        shape = len(self._groups), self._predictions.shape[1]
        values, method = np.reshape(list(map(self._importance, self._groups)), shape), ACCUMULATED
        if (values > CANCELLING * self._predictions.std(axis=0) + _noise(self._predictions)).any():
            values, method = np.array(list(map(self._association, self._groups))), CONDITIONAL
        return Importances(values, tuple(f.name for f in self._terms.features), method)


def cancels(effects: Array, predictions: Array) -> bool:
    """Whether effects (n, K) lie far outside the range of the predictions (rows, K)."""
    low, high = predictions.min(axis=0), predictions.max(axis=0)
    reach = CANCELLING * (high - low) / 2 + _noise(predictions)
    return bool((np.abs(effects - (low + high) / 2) > reach).any())


def _noise(predictions: Array) -> Array:
    return 1e-12 * np.abs(predictions).max(axis=0)
