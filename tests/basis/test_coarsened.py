"""Coarser splines on a finer basis's cells."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sepspline.basis import BSplineBasis, WithMissing
from sepspline.basis.coarsened import coarsened


@pytest.mark.parametrize("extrapolation", ["constant", "linear"])
@pytest.mark.parametrize("degree", range(6))
def test_it_is_the_spline_on_fewer_knots_and_refines_exactly(rng, degree, extrapolation):
    fine = BSplineBasis(np.sort(rng.lognormal(size=20)), degree, extrapolation, jumps=(9,))
    basis, refinement = coarsened(WithMissing(fine), 8)
    points = np.r_[rng.uniform(-1, 9, 300), fine.knots, np.nan]
    found = basis.design(points).toarray()[:, :-1]
    assert basis.size < fine.size
    assert_allclose(
        found, WithMissing(basis.present.coarse).design(points).toarray()[:, :-1], atol=1e-9
    )
    assert_allclose(found, WithMissing(fine).design(points)[:, :-1] @ refinement, atol=1e-9)
