"""Numbers cut to the digits that matter. A model file stores such numbers in few bytes."""

import numpy as np

from sepspline.kernels.layout import Array

_SAMPLE_PRECISION = 0.003  # of the random errors' size


def to_multiples(table: Array, steps: Array) -> Array:
    """Each column to whole multiples of a power of two, at most its step; 0 leaves it as it is."""
    powers = np.frexp(steps)[1] - 1
    return np.where(steps > 0, np.ldexp(np.rint(np.ldexp(table, -powers)), powers), table) + 0.0


def rounded_samples(samples: Array, terms: Array) -> Array:
    """Weights (rank, samples), whose sums over these `terms` (rows, rank) hardly change."""
    share = _SAMPLE_PRECISION * np.sqrt(12 * np.square(terms @ samples).mean() / len(samples))
    sizes = np.sqrt(np.square(terms).mean(axis=0)) + 1e-150
    # A term that these rows hardly use may matter on others.
    steps = np.minimum(share / sizes, _SAMPLE_PRECISION * 4 * np.abs(samples).max(axis=1))
    return to_multiples(samples.T, steps).T
