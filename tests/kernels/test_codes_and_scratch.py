"""The small kernels over integer codes, and the memory that kernels write to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sepspline.kernels.codes import by_first_appearance, code_totals, rows_with
from sepspline.kernels.layout import CACHE_LINE, aligned_zeros


@pytest.mark.parametrize(("dtype", "size"), [(np.int8, 127), (np.int16, 3000)])
def test_codes_agree_with_pandas_and_numpy(rng, dtype, size):
    codes, weights = rng.integers(-1, size, 1000).astype(dtype), rng.random(1000)
    codes.flags.writeable = False
    renumbered, seen = by_first_appearance(codes, size)
    expected, distinct = pd.factorize(np.where(codes < 0, np.nan, codes))
    assert_array_equal(renumbered, expected)
    assert_array_equal(seen, distinct)
    last = np.where(codes < 0, size, codes)
    assert_array_equal(code_totals(codes, size + 1), np.bincount(last, minlength=size + 1))
    assert_allclose(code_totals(codes, size + 1, weights), np.bincount(last, weights, size + 1))
    wanted = rng.random(size + 1) < 0.5
    for mask in (wanted, wanted | True, wanted & False):
        assert_array_equal(rows_with(codes, mask), np.flatnonzero(mask[codes]))


def test_scratch_owns_every_cache_line_that_it_touches():
    for length in range(1, 40):
        array = aligned_zeros((length,), float)
        start, buffer = array.ctypes.data, array.base
        assert start % CACHE_LINE == 0
        lines = -(-array.nbytes // CACHE_LINE)
        assert start + lines * CACHE_LINE <= buffer.ctypes.data + buffer.nbytes
