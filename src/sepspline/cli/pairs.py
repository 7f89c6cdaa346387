"""The pairs of features whose interaction is more than noise."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse, special
from scipy.sparse.linalg import lsqr

from sepspline import SeparableSpline
from sepspline.cli.dataset import Dataset, encoded_columns
from sepspline.cli.scores import variance_power
from sepspline.features import Feature

LEADING_FEATURES = 12
NOTICEABLE = 0.02  # an interaction's strength over the largest importance
_CANDIDATES = 10
_FALSE_ALARMS = 0.05
_CURVE_FREEDOM = 3  # about what smoothing leaves a numeric feature in a weak interaction


@dataclass(frozen=True, order=True)
class Pair:
    strength: float
    names: tuple[str, str]
    output: int


def evident_pairs(model: Any, rows: Dataset, ranked: list[int], largest: float) -> list[Pair]:
    """The strongest first. `ranked` are the features by importance, of which `largest` is the top.

    A pair's variance times the rows' information is what it gains in deviance. Noise alone would
    gain a chi-squared amount, so a pair must beat what the luckiest of those tried would reach.
    """
    whole: SeparableSpline = model.function_
    leading = whole.marginalize(ranked[LEADING_FEATURES:])
    names = leading.feature_names
    rough = np.atleast_3d(leading.interaction_strengths(rows.features))
    tried = sorted(combinations(range(len(names)), 2), key=lambda pair: -rough[pair].max())
    says, found = _row_information(model, rows), []
    for pair in tried[:_CANDIDATES]:
        output = int(rough[pair].argmax())
        joint = leading.output(output).marginalize(set(range(len(names))).difference(pair))
        strength, freedom = _beyond_additive(joint, rows, says[:, output])
        gain = np.inf  # files of format version 1 hold no information
        if model.information_ is not None:
            positions = [whole.feature_names.index(names[at]) for at in pair]
            gain = strength**2 * model.information_[positions, output].min()
        luck = special.chdtri(freedom, _FALSE_ALARMS / (len(tried) * says.shape[1]))
        if gain > luck and strength > NOTICEABLE * largest:
            found.append(Pair(strength, (names[pair[0]], names[pair[1]]), output))
    return sorted(found, reverse=True)


def _row_information(model: Any, rows: Dataset) -> np.ndarray:
    """(n, K), up to a factor. A near-certain class or a tiny mean says little on the link scale."""
    weights = rows.weight_array()[:, None]
    if model.link_ == "identity":
        return weights
    if model.link_ == "log":
        return weights * model.predict(rows.features)[:, None] ** (2 - variance_power(model))
    chances = model.predict_proba(rows.features)
    return weights * (chances * (1 - chances)).clip(1e-300)


def _beyond_additive(joint: SeparableSpline, rows: Dataset, says: np.ndarray) -> tuple[float, int]:
    """The RMS of a pair's interaction on these rows, and its degrees of freedom.

    Where the two are correlated, a sum of two simple curves can stand in for part of it.
    """
    X, roots = rows.features, np.sqrt(says / (says.sum() + 1e-300))
    heights = joint(X) - joint.marginalize(0)(X) - joint.marginalize(1)(X)
    designs = list(
        map(_simple_curves, joint.features, encoded_columns(X, joint.features), strict=True)
    )
    freedom = math.prod(max(design.shape[1] - 1, 1) for design in designs)
    design = sparse.diags_array(roots) @ sparse.hstack(designs)
    return float(lsqr(design, roots * (heights - roots**2 @ heights))[3]), freedom


def _simple_curves(feature: Feature, values: np.ndarray) -> sparse.csr_array:
    """A column for each level, or polynomials of the values' ranks."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if feature.levels is not None or len(distinct) <= _CURVE_FREEDOM:
        return sparse.eye_array(len(distinct), format="csr")[ranks]
    return sparse.csr_array(legendre.legvander(2 * ranks / ranks.max() - 1, _CURVE_FREEDOM))
