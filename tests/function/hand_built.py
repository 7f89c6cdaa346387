"""Functions with random coefficients, and references written from the definitions."""

import itertools

import numpy as np
import pandas as pd

from sepspline import SeparableSpline
from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis
from sepspline.features import Feature, Marginal

LEVELS = ("red", "green", "blue")


def random_function(bases, rank, outputs=None, seed=0, spread=0.5):
    random = np.random.default_rng(seed)
    sizes = [getattr(basis, "full_basis", basis).size for basis in bases]
    tables = [1 + spread * random.normal(size=(size, rank)) for size in sizes]
    shape = () if outputs is None else (len(outputs),)
    weights = random.normal(size=(rank, *shape))
    return SeparableSpline(bases, tables, weights, random.normal(size=shape), outputs)


def numeric_function(degrees=(3, 2, 5), rank=5, extrapolation="constant", **options):
    knots = np.array([0, 0.2, 0.35, 0.7, 1])
    bases = [
        BSplineBasis(knots * (d + 1) - d, degree, extrapolation) for d, degree in enumerate(degrees)
    ]
    return random_function(bases, rank, **options)


def mixed_function(outputs=None, rank=6, seed=0):
    """A number with a learnt missing value, an hour, a colour and a date; small marginals."""
    day = 86_400.0
    features = [
        Feature(
            "size",
            BSplineBasis(np.array([0.0, 1, 4]), 3, "linear"),
            Marginal([0.5, 1.5, 3.5, np.nan], [0.3, 0.3, 0.2, 0.2]),
            has_missing=True,
        ),
        Feature(
            "hour", PeriodicBasis(np.linspace(0, 24, 6)), Marginal([1, 9, 23], [0.2, 0.5, 0.3])
        ),
        Feature(
            "colour", CategoricalBasis(3), Marginal([0, 1, 2], [0.5, 0.3, 0.2]), "text", LEVELS
        ),
        Feature(
            "day",
            BSplineBasis(np.array([0, 5 * day, 10 * day]), 2),
            Marginal([day, 8 * day], [0.4, 0.6]),
            "datetime",
        ),
    ]
    return random_function(features, rank, outputs, seed)


def mixed_frame(encoded):
    size, hour, colour, day = np.transpose(encoded)
    return pd.DataFrame(
        {
            "size": size,
            "hour": hour,
            "colour": np.array(LEVELS)[colour.astype(int)],
            "day": pd.to_datetime(day, unit="s"),
        }
    )


def mixed_grid(function):
    """Every combination of the marginals' values, as a frame, and the probability of each."""
    marginals = [feature.marginal for feature in function.features]
    rows = np.array(list(itertools.product(*(marginal.values for marginal in marginals))))
    masses = np.prod(list(itertools.product(*(m.probabilities for m in marginals))), axis=1)
    return mixed_frame(rows), masses.reshape([len(marginal.values) for marginal in marginals])


def uniform_rows(function, count, seed=0):
    low, high = np.transpose(function.bounds)
    return np.random.default_rng(seed).uniform(low, high, (count, len(low)))


def mixed_rows(function, count):
    rows = uniform_rows(function, count)
    rows[:, 2], rows[:, 3] = np.rint(rows[:, 2]), np.rint(rows[:, 3])
    rows[::5, 0] = np.nan
    return mixed_frame(rows)


def polynomial(powers, weights, low=-1.0, high=1.0):
    """sum_r weights[r] * prod_d x_d ** powers[r][d], for powers up to 3."""
    basis = BSplineBasis(np.array([low, high]))
    sites = np.linspace(low, high, 4)
    inverse = np.linalg.inv(basis.design(sites).toarray()[:, :-1])
    tables = [inverse @ sites[:, None] ** column for column in np.transpose(powers)]
    return SeparableSpline([basis] * len(tables), tables, np.array(weights, float))
