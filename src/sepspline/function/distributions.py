"""The `distribution=` argument, as a weighted set of values for each feature."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sepspline.features.feature import Feature, Marginal
from sepspline.function import naming
from sepspline.function.quadrature import breakpoints, piecewise_rule, uniform_marginal
from sepspline.kernels.layout import Array

MAX_PIECES = 200_000
_TAIL = 1e-14  # the probability that is neglected at each end
_LARGELY = 0.25
_NODES = 10
# Quantile functions are steep near 0 and 1, so the steps shrink geometrically there.
_LOWER_STEPS = np.r_[np.geomspace(_TAIL, 1 / 16, 28), np.arange(2, 9) / 16]
_STEPS = np.r_[_LOWER_STEPS, 1 - _LOWER_STEPS]


def _is_law(choice: Any) -> bool:
    return hasattr(choice, "cdf") or hasattr(choice, "rvs")


def read_distribution(
    features: Sequence[Feature], distribution: Any, wanted: Sequence[int] | None = None
) -> list[Marginal]:
    """One choice for all wanted features, a list, or a dict. Others keep their marginals."""
    if isinstance(distribution, str) or _is_law(distribution):
        distribution = dict.fromkeys(
            range(len(features)) if wanted is None else wanted, distribution
        )
    chosen = naming.by_position(distribution, [f.name for f in features], "distribution")
    return [_marginal(feature, chosen.get(d, "marginals")) for d, feature in enumerate(features)]


def _marginal(feature: Feature, choice: Any) -> Marginal:
    if isinstance(choice, str) and choice in ("marginals", "uniform"):
        return feature.marginal if choice == "marginals" else uniform_marginal(feature.basis)
    if isinstance(choice, Mapping):
        values, masses = naming.encode(feature, choice), np.array(list(choice.values()), float)
    elif _is_law(choice):
        values, masses = _from_scipy(feature, choice)
    else:
        raise ValueError(
            f"The distribution of {feature.name!r} must be 'marginals', 'uniform', a scipy.stats "
            f"distribution or a dict from values to probabilities, not {choice!r}"
        )
    if not ((masses >= 0).all() and 0 < masses.sum() < np.inf):
        raise ValueError(f"The probabilities of {feature.name!r} must be non-negative, not all 0")
    _warn_if_outside(feature, values, masses / masses.sum())
    return Marginal(values, masses / masses.sum())


def _warn_if_outside(feature: Feature, values: Array, masses: Array) -> None:
    low, high = feature.basis.bounds
    outside = masses @ ((values < low) | (values > high))
    if outside > _LARGELY and feature.levels is None and not feature.basis.pieces.period:
        warnings.warn(
            f"{outside:.0%} of the distribution of {feature.name!r} lies outside its bounds "
            f"({low:g}, {high:g}), where the function is only extrapolated",
            stacklevel=6,
        )


def _from_scipy(feature: Feature, law: Any) -> tuple[Array, Array]:
    if not hasattr(law, "ppf") and not hasattr(law, "icdf"):
        raise ValueError(
            f"The distribution of {feature.name!r} is multivariate, but features count as "
            "independent: give a list or dict with a univariate distribution for each"
        )
    quantile = law.ppf if hasattr(law, "ppf") else law.icdf
    if np.ndim(quantile(0.5)):
        raise ValueError(
            f"The distribution of {feature.name!r} is multivariate, as its parameters are arrays: "
            "give a list or dict with a univariate distribution for each feature"
        )
    low, lower_quartile, upper_quartile, high = quantile([_TAIL, 0.25, 0.75, 1 - _TAIL])
    if not np.isfinite([low, high]).all():
        raise ValueError(f"The distribution of {feature.name!r} has invalid parameters")
    if hasattr(law, "pmf") and law.pmf(lower_quartile) > 0:
        return _discrete(feature, law, low, high)
    if feature.levels is not None:
        raise ValueError(
            f"Feature {feature.name!r} is categorical: give a dict from levels to probabilities"
        )
    if period := feature.basis.pieces.period:
        _check_width(feature, (high - low) / period * feature.basis.size)
    heavy_tails = (high - low) * np.sqrt(_TAIL) > upper_quartile - lower_quartile
    if heavy_tails and getattr(feature.basis, "extrapolation", None) == "linear":
        raise ValueError(
            f"The distribution of {feature.name!r} has tails too heavy for linear extrapolation"
        )
    # Integrating over probability copes with densities that are narrow or unbounded.
    edges = np.r_[0.0, _STEPS, law.cdf(breakpoints(feature.basis, low, high)), 1.0]
    probabilities, masses = piecewise_rule(np.unique(edges), _NODES)
    values = quantile(np.clip(probabilities, _TAIL, 1 - _TAIL))
    naming.check_limits(feature, values)
    return values, masses


def _discrete(feature: Feature, law: Any, low: float, high: float) -> tuple[Array, Array]:
    listed = getattr(law, "dist", law)
    if hasattr(listed, "xk"):  # rv_discrete(values=...), perhaps shifted
        values, masses = listed.xk + (law.support()[0] - listed.xk[0]), listed.pk
    else:
        _check_width(feature, high - low)
        values = np.arange(low, high + 1)
        masses = law.pmf(values)
    if feature.levels is not None:
        return naming.encode(feature, values), masses
    naming.check_limits(feature, values)
    return values, masses


def _check_width(feature: Feature, n_pieces: float) -> None:
    if n_pieces > MAX_PIECES:
        raise ValueError(
            f"The distribution of {feature.name!r} spreads over more than {MAX_PIECES:,} values "
            "or knot spans"
        )
