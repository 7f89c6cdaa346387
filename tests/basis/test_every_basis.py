"""One set of properties for every basis, with SciPy's B-splines as the reference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis, WithMissing


def uneven_knots(count):
    return np.cumsum(np.random.default_rng(count).uniform(0.2, 2, count)) - 3


SPLINES = {
    f"{kind.__name__}-degree{degree}-{count}knots": kind(uneven_knots(count), degree)
    for kind in (BSplineBasis, PeriodicBasis)
    for degree, count in [*((degree, 9) for degree in range(6)), (3, 2), (5, 3), (3, 400)]
}
PLAIN = {
    **SPLINES,
    "linear-extrapolation": BSplineBasis(uneven_knots(6), 3, "linear"),
    "one-level": CategoricalBasis(1),
    "500-levels": CategoricalBasis(500),
}
MISSING = {
    "spline-with-missing": WithMissing(BSplineBasis(uneven_knots(7), 2)),
    "periodic-with-missing": WithMissing(PeriodicBasis(uneven_knots(7), 3)),
    "levels-with-missing": WithMissing(CategoricalBasis(4)),
}


def each(bases):
    return pytest.mark.parametrize("basis", bases.values(), ids=bases)


def inner(basis):
    return getattr(basis, "present", basis)


def points_of(basis):
    """Levels, or random points with the knots and their nearest neighbours."""
    if isinstance(inner(basis), CategoricalBasis):
        return np.arange(inner(basis).size, dtype=float)
    knots = inner(basis).knots
    random = np.random.default_rng(1).uniform(*basis.bounds, 200)
    return np.r_[random, knots[:-1], np.nextafter(knots[1:], -np.inf)]


def reference(basis, points, derivative):
    if isinstance(basis, WithMissing):
        return np.pad(reference(basis.present, points, derivative), [(0, 0), (0, 1)])
    if isinstance(basis, CategoricalBasis):
        return np.eye(basis.size)[points.astype(int)] * (derivative == 0)
    knots, degree = basis.knots, basis.degree
    if isinstance(basis, PeriodicBasis):
        turns = np.concatenate([knots[:-1] + turn * np.ptp(knots) for turn in range(-6, 8)])
        vector = turns[6 * basis.size - degree : 7 * basis.size + degree + 1]
    else:
        vector = np.r_[[knots[0]] * degree, knots, [knots[-1]] * degree]
    coefficients = np.eye(basis.size)[np.arange(len(vector) - degree - 1) % basis.size]
    # SciPy overruns a buffer for derivatives beyond the degree.
    return BSpline(vector, coefficients, degree)(points, min(derivative, degree)) * (
        derivative <= degree
    )


def dense(basis, points, derivative=0):
    return basis.design(points, derivative).toarray()[:, :-1]


@each(PLAIN | MISSING)
def test_values_and_derivatives_match_the_reference(basis):
    points = points_of(basis)
    for derivative in range(3):
        expected = reference(basis, points, derivative)
        assert_allclose(dense(basis, points, derivative), expected, atol=1e-9)


@each(PLAIN | MISSING)
def test_functions_are_a_partition_of_unity(basis):
    values = dense(basis, np.r_[points_of(basis), basis.bounds])
    assert values.min() > -1e-12
    assert_allclose(values.sum(axis=1), 1)


@each(PLAIN | MISSING)
def test_any_finite_value_gives_finite_functions(basis):
    largest = np.finfo(float).max
    assert np.isfinite(basis.design([-largest, -1e30, 5e-324, 1e30, largest]).data).all()


@each(PLAIN | MISSING)
def test_nan_has_its_own_function_or_else_takes_the_average(basis):
    column = basis.size - isinstance(basis, WithMissing)
    assert_array_equal(basis.design([np.nan]).toarray()[0], np.eye(basis.size + 1)[column])


@each(PLAIN | MISSING)
def test_penalty_is_symmetric_and_positive_definite(basis):
    penalty = basis.penalty().toarray()
    assert penalty.shape == (basis.size, basis.size)
    assert_allclose(penalty, penalty.T)
    assert np.linalg.eigvalsh(penalty)[0] > 0


@each(PLAIN | MISSING)
def test_shapes_span_the_coefficients(basis):
    tree = basis.hierarchy
    shapes = tree.values(np.eye(len(tree.levels)))[-basis.size :]
    assert_allclose(shapes[:, 0], 1)
    assert np.linalg.eigvalsh(shapes @ shapes.T)[0] > 1e-6


@each(PLAIN | MISSING)
def test_pickles(basis):
    points = points_of(basis)
    assert_array_equal(dense(pickle.loads(pickle.dumps(basis)), points), dense(basis, points))


@each(SPLINES)
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_change_neither_values_nor_penalty(basis, unit):
    scaled, points = type(basis)(basis.knots * unit, basis.degree), points_of(basis)[:200]
    assert_allclose(dense(scaled, points * unit), dense(basis, points), atol=1e-10)
    assert_allclose(scaled.penalty().toarray(), basis.penalty().toarray())


@pytest.mark.parametrize("degree", range(6))
@pytest.mark.parametrize("extrapolation", ["constant", "linear"])
def test_edges_of_an_open_spline(degree, extrapolation):
    basis = BSplineBasis(uneven_knots(8), degree, extrapolation)
    ends, steps = np.array(basis.bounds), np.array([-2.5, 4.0])
    values, slopes = reference(basis, ends, 0), reference(basis, ends, 1)
    assert_allclose(dense(basis, ends), values, atol=1e-12)
    assert_allclose(dense(basis, ends, 1), slopes, atol=1e-11)
    slopes *= extrapolation == "linear"
    assert_allclose(dense(basis, ends + steps), values + steps[:, None] * slopes, atol=1e-11)
    assert_allclose(dense(basis, ends + steps, 1), slopes, atol=1e-11)


@pytest.mark.parametrize("degree", range(6))
def test_a_periodic_spline_repeats_and_is_smooth_across_the_seam(degree):
    basis = PeriodicBasis(uneven_knots(9), degree)
    points = points_of(basis)[:200]
    for turns in (-3, 1, 1000):
        assert_allclose(
            dense(basis, points + turns * basis.period), dense(basis, points), atol=1e-9
        )
    for derivative in range(degree):
        before, after = dense(basis, basis.bounds[0] + np.array([-1e-11, 1e-11]), derivative)
        assert_allclose(before, after, atol=1e-7)


@pytest.mark.parametrize("basis", [CategoricalBasis(3), WithMissing(CategoricalBasis(3))])
def test_an_unseen_level_takes_the_average(basis):
    assert_array_equal(basis.design([-1.0]).toarray()[0], np.eye(basis.size + 1)[-1])


@pytest.mark.parametrize("kind", [BSplineBasis, PeriodicBasis])
@pytest.mark.parametrize(
    ("knots", "degree", "culprit"),
    [
        *(
            (bad, 3, "knots")
            for bad in ([0], [1, 0], [0, 0, 1], [0, np.inf], [0, np.nan], [[0, 1]])
        ),
        *(([0, 1], bad, "degree") for bad in (-1, 6, 2.0)),
    ],
)
def test_bad_splines_are_refused(kind, knots, degree, culprit):
    with pytest.raises(ValueError, match=culprit):
        kind(knots, degree)


def test_a_basis_keeps_its_own_read_only_knots():
    knots = np.array([0.0, 1.0, 2.0])
    basis = BSplineBasis(knots)
    knots[1] = 5
    assert basis.knots.tolist() == [0, 1, 2]
    assert not basis.knots.flags.writeable
