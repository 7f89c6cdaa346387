"""The sum of separable splines, as a value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline

from sepspline.basis import Basis, CategoricalBasis
from sepspline.basis.base import frozen
from sepspline.features.encoding.blocks import NumericColumns, read_features
from sepspline.features.feature import Feature
from sepspline.features.reading.labelled import labelled_rows
from sepspline.features.reading.table import as_array, default_names, rows_or_point
from sepspline.function import effects, naming
from sepspline.function.arithmetic import added
from sepspline.function.compression import compress
from sepspline.function.distributions import read_distribution
from sepspline.function.effects import Effect, Importances
from sepspline.function.factors import as_bspline, integrate
from sepspline.function.moments import SobolIndices
from sepspline.function.naming import Key
from sepspline.function.quadrature import uniform_marginal
from sepspline.function.shapley import ShapleyValues, shapley_values
from sepspline.function.surfaces import Surface, interaction_strengths, surface
from sepspline.function.terms import Terms
from sepspline.kernels.layout import Array


class SeparableSpline:
    """f(x) = intercept + sum_r weights[r] * prod_d sum_m coefficients[d][m, r] * B_dm(x_d).

    An immutable value in the user's own units, on the link scale, evaluated in float64.
    Functions over the same features can be added and subtracted, and shifted or scaled by a number.
    Beyond the bounds of both, a sum extrapolates by their common rule, or else as a constant.

    Parameters
    ----------
    bases : one `Basis`, or `Feature` that names one, for each of the D features.
    coefficients : D arrays of shape (basis size, rank). A feature that has learnt the effect of
        missing values has one more row, the last.
    weights : (rank,), or (rank, K) for K outputs. Ones by default.
    intercept : a number, or (K,).
    output_names : K names, where there are several outputs.
    constrained : whether its terms carry constraints, which `compress` must then keep.
    """

    def __init__(
        self,
        bases: Sequence[Basis | Feature],
        coefficients: Sequence[ArrayLike],
        weights: ArrayLike | None = None,
        intercept: ArrayLike = 0.0,
        output_names: Sequence[Any] | None = None,
        constrained: bool = False,
    ) -> None:
        self._constrained = bool(constrained)
        names = default_names(len(bases))
        self._features = tuple(map(_as_feature, bases, names, strict=True))
        self._coefficients = tuple(frozen(table) for table in coefficients)
        if weights is None:
            weights = np.ones(self._coefficients[0].shape[1:] if self._coefficients else 0)
        self._weights = frozen(weights)
        if self._weights.ndim not in (1, 2) or 0 in self._weights.shape[1:]:
            raise ValueError("weights must have shape (rank,) or (rank, outputs)")
        if np.shape(intercept) not in ((), self._weights.shape[1:]):
            raise ValueError("intercept must be one number, or one for each output")
        self._intercept = frozen(np.broadcast_to(intercept, self._weights.shape[1:]))
        count = self._weights.shape[1] if self._weights.ndim == 2 else 0
        self._output_names = tuple(range(count) if output_names is None else output_names)
        if len(self._output_names) != count:
            raise ValueError("output_names must name each column of weights")
        self._check()

    def _check(self) -> None:
        if len(self._coefficients) != len(self._features):
            raise ValueError("coefficients must hold one array for each basis")
        if len(set(self.feature_names)) < len(self._features):
            raise ValueError("feature names must be distinct")
        for feature, table in zip(self._features, self._coefficients, strict=True):
            if table.shape != (expected := (feature.full_basis.size, self.rank)):
                raise ValueError(f"coefficients of {feature.name!r} must have shape {expected}")
        if not all(
            np.isfinite(a).all() for a in (*self._coefficients, self._weights, self._intercept)
        ):
            raise ValueError("coefficients, weights and intercept must be finite")

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (
            self._features,
            self._coefficients,
            self._weights,
            self._intercept,
            self._output_names,
            self._constrained,
        )
        return type(self), parts

    def __repr__(self) -> str:
        outputs = f", outputs={list(self._output_names)}" if self._output_names else ""
        return f"SeparableSpline(rank={self.rank}, features={list(self.feature_names)}{outputs})"

    __array_ufunc__ = None  # so that a NumPy number on the left defers to these

    def __add__(self, other: SeparableSpline | float) -> SeparableSpline:
        if isinstance(other, Real):
            return self._from_terms(
                replace(self._terms, intercepts=self._terms.intercepts + float(other))
            )
        if not isinstance(other, SeparableSpline):
            return NotImplemented
        if other.output_names != self._output_names:
            raise ValueError("Functions must have the same outputs to be added; see output()")
        return self._from_terms(added(self._terms, other._terms), other.constrained)

    def __mul__(self, factor: float) -> SeparableSpline:
        if not isinstance(factor, Real):
            return NotImplemented
        weights, intercepts = (
            float(factor) * part for part in (self._terms.weights, self._terms.intercepts)
        )
        return self._from_terms(replace(self._terms, weights=weights, intercepts=intercepts))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> SeparableSpline:
        return self * -1

    def __sub__(self, other: SeparableSpline | float) -> SeparableSpline:
        return self + -other if isinstance(other, SeparableSpline | Real) else NotImplemented

    def __rsub__(self, other: float) -> SeparableSpline:
        return -self + other

    def __truediv__(self, divisor: float) -> SeparableSpline:
        return self * (1 / float(divisor)) if isinstance(divisor, Real) else NotImplemented

    @property
    def features(self) -> tuple[Feature, ...]:
        """Each feature's name, basis, levels and training distribution."""
        return self._features

    @property
    def bases(self) -> tuple[Basis, ...]:
        return tuple(feature.basis for feature in self._features)

    @property
    def coefficients(self) -> tuple[Array, ...]:
        return self._coefficients

    @property
    def weights(self) -> Array:
        return self._weights

    @property
    def intercept(self) -> Any:
        return self._intercept[()]

    @property
    def rank(self) -> int:
        """The number of terms, the intercept apart."""
        return len(self._weights)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self._features)

    @property
    def output_names(self) -> tuple[Any, ...]:
        """Empty where there is one output."""
        return self._output_names

    @property
    def constrained(self) -> bool:
        """Whether it was fitted under constraints on its shape or its interactions."""
        return self._constrained

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """(low, high) for each feature; for a categorical one, the range of its codes."""
        return [feature.basis.bounds for feature in self._features]

    @cached_property
    def tables(self) -> tuple[Array, ...]:
        """Each feature's coefficients with one more row: its factors' training average.

        `feature.full_basis.design(values) @ table` gives the factors at any encoded values.
        """
        return tuple(
            frozen(np.vstack([table, feature.training_average @ table]))
            for feature, table in zip(self._features, self._coefficients, strict=True)
        )

    @cached_property
    def _terms(self) -> Terms:
        weights = self._weights.reshape(self.rank, self._intercept.size)
        return Terms(self._features, self.tables, weights, self._intercept.reshape(-1))

    def _from_terms(self, terms: Terms, constrained: bool = False) -> SeparableSpline:
        parts = self._shaped(terms.weights), self._shaped(terms.intercepts), self._output_names
        tables = [table[:-1] for table in terms.tables]
        return SeparableSpline(terms.features, tables, *parts, self._constrained or constrained)

    def _shaped(self, result: Array, single: bool = False) -> Any:
        """Drop the last axis for one output, and the first for a single point."""
        result = result[0] if single else result
        return result if self._output_names else result[..., 0][()]

    @cached_property
    def _all_numbers(self) -> bool:
        return all(feature.kind == "number" for feature in self._features)

    def _read(self, X: Any) -> tuple[NumericColumns, bool]:
        """The encoded values of the features, and whether X was a single point."""
        if self._all_numbers and type(X) in (np.ndarray, list, tuple) and not labelled_rows(X):
            # Optimisers call with one point at a time, which is worth a short cut.
            X, width = as_array(X), len(self._features)
            if X.dtype.kind in "fi" and X.shape in ((width,), (1, width)):
                return NumericColumns(
                    1, list(X.reshape(width, 1)), X.reshape(1, width)
                ), X.ndim == 1
        table, single = rows_or_point(X)
        positions = table.locate(self.feature_names, [f.column_label for f in self._features])
        return read_features(table, self._features, positions), single

    def evaluate_encoded(self, values: NumericColumns, n_jobs: int | None = None) -> Array:
        """The function at values that `Feature.encode` has made."""
        return self._shaped(self._terms.evaluator(values, n_jobs))

    def evaluate_with_spread(
        self, values: NumericColumns, samples: Array, n_jobs: int | None = None
    ) -> tuple[Array, Array]:
        """`evaluate_encoded` as (n, K), and the mean square of the sums with other weights."""
        return self._terms.evaluator.with_spread(values, samples, n_jobs)

    def __call__(self, X: Any) -> Any:
        """The function at each row of X: (n,), or (n, K). A single (D,) point drops the first axis.

        Labelled columns and rows are read by label. A missing value or an unseen level takes the
        feature's average effect, unless the function has learnt one for missing values.
        """
        values, single = self._read(X)
        return self._shaped(self._terms.evaluator(values, None), single)

    def gradient(self, X: Any) -> Any:
        """The derivatives at each row: (n, D); per second for dates and durations.

        At a bound they come from inside, and at a kink from the right. They are 0 along a category,
        at a missing value, and where a feature is extrapolated as a constant.
        """
        values, single = self._read(X)
        return self._shaped(self._terms.pointwise.gradient(values), single)

    def hessian(self, X: Any) -> Any:
        """The second derivatives at each row: (n, D, D), with the edge rules of `gradient`."""
        values, single = self._read(X)
        return self._shaped(self._terms.pointwise.hessian(values), single)

    def integrate(self, bounds: Any = None) -> Any:
        """The integral over a box; levels are summed over.

        `bounds` is a list like `self.bounds`, or a dict of the (low, high) that differ from it.
        """
        given = {} if bounds is None else naming.by_position(bounds, self.feature_names, "bounds")
        return self._shaped(integrate(self._terms, given))

    def mean(self, distribution: Any = "marginals") -> Any:
        """The mean over independent features.

        `distribution` is `"marginals"` (each feature's own in training), `"uniform"` (over the
        bounds or levels), or a list or dict by feature. Its entries are one of those words, a
        `scipy.stats` distribution, or a dict from values to probabilities.
        """
        means = self._terms.means(read_distribution(self._features, distribution))
        return self._shaped(self._terms.total(means))

    def variance(self, distribution: Any = "marginals") -> Any:
        """The variance over independent features; see `mean` for `distribution`."""
        moments = self._terms.moments(read_distribution(self._features, distribution))
        return self._shaped(moments.deviation() ** 2)

    def sobol_indices(self, distribution: Any = "marginals") -> SobolIndices:
        """Exact shares of the variance over independent features; see `mean` for `distribution`."""
        moments = self._terms.moments(read_distribution(self._features, distribution))
        first, total, second, variance = map(self._shaped, moments.sobol())
        return SobolIndices(first, total, second, variance, self.feature_names, self._output_names)

    def shap_values(self, X: Any, distribution: Any = "marginals") -> ShapleyValues:
        """Exact Shapley values, where a feature is left out by averaging over it alone.

        That treats features as independent: of correlated ones, it visits combinations that no row
        has. See `mean` for `distribution`.
        """
        rows, single = self._read(X)
        marginals = read_distribution(self._features, distribution)
        values, base, data = shapley_values(self._terms, rows, marginals)
        shaped = self._shaped(values, single), self._shaped(base), data[0] if single else data
        return ShapleyValues(*shaped, self._features, self._output_names)

    def marginalize(
        self, features: Key | Iterable[Key], distribution: Any = "marginals"
    ) -> SeparableSpline:
        """The function of the other features, with these averaged out; see `mean`."""
        positions = naming.positions_of(features, self.feature_names)
        marginals = read_distribution(self._features, distribution, positions)
        means = self._terms.means(marginals)
        return self._from_terms(self._terms.without({d: means[d] for d in positions}))

    def fix(self, values: Mapping[Key, Any]) -> SeparableSpline:
        """The function of the other features, with these held at a value, a level or None."""
        given = naming.by_position(values, self.feature_names, "values")
        encoded = {d: naming.encode(self._features[d], [value]) for d, value in given.items()}
        factors = {d: self._terms.factors(d, value)[0] for d, value in encoded.items()}
        return self._from_terms(self._terms.without(factors))

    def output(self, key: Any) -> SeparableSpline:
        """One output, by name or position. An integer is always a position, never a class label."""
        k = naming.position_of(key, self._output_names or (0,), "output")
        parts = self._terms.weights[:, k], self._terms.intercepts[k]
        return SeparableSpline(self._features, self._coefficients, *parts, None, self._constrained)

    def factor(self, feature: Key, term: int | None = None) -> BSpline:
        """A numeric feature's factor in one term, or in all; NaN beyond the bounds."""
        d = naming.position_of(feature, self.feature_names)
        terms = slice(None) if term is None else naming.position_of(term, range(self.rank), "term")
        return as_bspline(self._features[d], self._coefficients[d][:, terms])

    def compress(
        self, rank: int | None = None, tol: float | None = None, X: Any = None
    ) -> SeparableSpline:
        """A function of at most `rank` terms, or of as few as are found to meet `tol`.

        `tol` (0.01 if neither is given) bounds each output's RMS error over its deviation: on the
        rows X, or else over independent marginals. Terms come in order of importance, and their
        factors have an RMS of 1. If `rank` is too low for `tol`, a warning gives the error.
        A `constrained` function keeps some of its own terms, so that its constraints still hold.
        """
        return self._from_terms(compress(self._terms, rank, tol, self._rows(X), self._constrained))

    def _rows(self, X: Any) -> NumericColumns | None:
        return None if X is None else self._read(X)[0]

    def effects(self, X: Any = None, features: Key | Iterable[Key] | None = None) -> list[Effect]:
        """A curve for each feature: accumulated local effects on rows, else partial dependence."""
        names = self.feature_names
        positions = naming.positions_of(names if features is None else features, names)
        curves = effects.curves(self._terms, positions, self._rows(X))
        return [
            replace(curve, output_names=self._output_names)
            if self._output_names
            else curve.of_output(0)
            for curve in curves
        ]

    def effect(self, feature: Key, X: Any = None) -> Effect:
        """One feature's curve; see `effects`."""
        return self.effects(X, [feature])[0]

    def interaction(self, features: Iterable[Key], X: Any = None) -> Surface:
        """The joint effect of two features; given rows, only where there are some."""
        pair = naming.positions_of(features, self.feature_names)
        joint = surface(self._terms, pair, self._rows(X))
        return replace(joint, effect=self._shaped(joint.effect))

    def interaction_strengths(self, X: Any = None) -> Any:
        """(D, D): the RMS of what each pair does jointly, beyond the sum of its two effects.

        The other features keep their values in the rows X, or else are averaged out.
        """
        return self._shaped(interaction_strengths(self._terms, self._rows(X)))

    def importances(self, X: Any = None) -> Importances:
        """How far each feature moves the function, with its interactions; on the rows if given."""
        found = effects.importances(self._terms, self._rows(X))
        return replace(found, values=self._shaped(found.values), output_names=self._output_names)


def _as_feature(basis: Basis | Feature, name: str) -> Feature:
    """A bare basis gets a uniform distribution over its bounds or levels."""
    if isinstance(basis, Feature):
        return basis
    levels = tuple(range(basis.size)) if isinstance(basis, CategoricalBasis) else None
    return Feature(name, basis, uniform_marginal(basis), levels=levels)
