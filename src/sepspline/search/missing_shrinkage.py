"""Shrinkage of a rarely missing value's effect towards the feature's average.

No held-out row can show the harm of a value that was missing once, yet it may be missing in every
row that is predicted.
"""

from collections.abc import Sequence

import numpy as np

from sepspline.features.encoding.recode import bases_of, split_by_feature
from sepspline.kernels.layout import Array
from sepspline.solvers.protocol import FoldEnsemble, MainEffectStatistics, SearchContext

_HALF_SHRINKAGE_ROWS = 10


def shrink_missing_effects(
    ensemble: FoldEnsemble, main_effects: Sequence[MainEffectStatistics], context: SearchContext
) -> FoldEnsemble:
    features = ensemble.features
    counts = np.array([f.has_missing and f.training_average[-1] for f in features], float)
    counts *= context.problem.n_rows
    # The shrinkage must vanish on enough rows, or it would spoil an exact fit.
    shrinkages = (counts > 0) * np.exp2(-(np.minimum(counts / _HALF_SHRINKAGE_ROWS, 9) ** 4))
    if not main_effects or not shrinkages.any():
        return ensemble
    shrinkages /= 1 + np.median([s.missing_precision_ratio for s in main_effects], axis=0)

    def shrink_rows(coefficients: Array) -> Array:
        tables = split_by_feature(coefficients, bases_of(features))
        for d in np.flatnonzero(shrinkages).tolist():
            masses = features[d].training_average[:-1]
            tables[d][-1] += shrinkages[d] * (
                masses @ tables[d][:-1] / masses.sum() - tables[d][-1]
            )
        return coefficients

    return ensemble.map_coefficients(shrink_rows)
