"""Second moments of terms that nearly cancel, in double-double arithmetic.

A number is a pair whose sum it is, which has about 32 digits. Products are split exactly by a
fused multiply-add, and the compiler must not fuse any others.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from sepspline.kernels.compiler import strict_helper, strict_kernel
from sepspline.kernels.layout import Array

Pair = tuple[float, float]


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding."""
    real = types.float64
    return real(real, real, real), lambda _, builder, __, arguments: builder.fma(*arguments)


@strict_helper
def _plus(a: Pair, b: Pair) -> Pair:
    high = a[0] + b[0]
    part = high - a[0]
    low = (a[0] - (high - part)) + (b[0] - part) + (a[1] + b[1])
    total = high + low
    return total, low - (total - high)


@strict_helper
def _times(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return high, _fused(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])  # type: ignore[call-arg]


@strict_helper
def _get(table: Array, row: int, s: int) -> Pair:
    return table[row, 0, s], table[row, 1, s]


@strict_helper
def _set(table: Array, row: int, s: int, value: Pair) -> None:
    table[row, 0, s], table[row, 1, s] = value


@strict_helper
def _add_quadratic(sums: Array, at: int, shares: Array, row: int, weights: Array, r: int) -> None:
    """Add the pairs of term r with those up to it. `weights` is (K, rank)."""
    for k in range(len(weights)):
        total = _times(_get(shares, row, r), (weights[k, r] / 2, 0.0))
        for s in range(r):
            total = _plus(total, _times(_get(shares, row, s), (weights[k, s], 0.0)))
        _set(sums, at, k, _plus(_get(sums, at, k), _times(total, (2 * weights[k, r], 0.0))))


@strict_kernel
def doubled_variances(
    means: Array,
    roots: Array,
    starts: Array,
    weights: Array,
    scratch: Array,
    sums: Array,
    totals: bool,
) -> None:
    """Add the variance to `sums[0]`, and if `totals`, each feature's total part to `sums[1 + d]`.

    `roots[starts[d]:starts[d + 1]]` is a root of feature d's covariance between terms. `sums` is
    (D + 1, 2, K) and `scratch` (3 D + 2, 2, rank).
    """
    count, rank = means.shape
    joint, product = 3 * count, 3 * count + 1
    for r in range(rank):
        for s in range(r + 1):
            _set(scratch, joint, s, (0.0, 0.0))
            _set(scratch, product, s, (1.0, 0.0))
        for d in range(count):
            own, square, before = 3 * d, 3 * d + 1, 3 * d + 2
            for s in range(r + 1):
                _set(scratch, own, s, (0.0, 0.0))
            for j in range(starts[d], starts[d + 1]):
                ours = roots[j, r], 0.0
                for s in range(r + 1):
                    _set(
                        scratch,
                        own,
                        s,
                        _plus(_get(scratch, own, s), _times(ours, (roots[j, s], 0.0))),
                    )
            for s in range(r + 1):
                level, covariance = (
                    _times((means[d, r], 0.0), (means[d, s], 0.0)),
                    _get(scratch, own, s),
                )
                varying, flat = _get(scratch, joint, s), _get(scratch, product, s)
                second = _plus(covariance, level)
                _set(scratch, square, s, second)
                _set(scratch, before, s, _plus(varying, flat))
                _set(scratch, joint, s, _plus(_times(varying, second), _times(covariance, flat)))
                _set(scratch, product, s, _times(flat, level))
        _add_quadratic(sums, 0, scratch, joint, weights, r)
        for s in range(r + 1):
            _set(scratch, product, s, (1.0, 0.0))
        for d in range(count - 1, -1 if totals else count, -1):
            for s in range(r + 1):
                after = _get(scratch, product, s)
                others = _times(_get(scratch, 3 * d + 2, s), after)
                _set(scratch, joint, s, _times(others, _get(scratch, 3 * d, s)))
                _set(scratch, product, s, _times(after, _get(scratch, 3 * d + 1, s)))
            _add_quadratic(sums, 1 + d, scratch, joint, weights, r)
