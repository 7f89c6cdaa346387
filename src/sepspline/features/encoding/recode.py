"""Cells and coefficients carried from some bases to others."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from sepspline.basis import Basis
from sepspline.basis.base import build_locator
from sepspline.basis.categorical import UNSEEN
from sepspline.execution.shard import Shard
from sepspline.features.encoding.blocks import matrix_block
from sepspline.features.feature import Feature
from sepspline.kernels.encode import encode_block
from sepspline.kernels.layout import Array

_SEEN_WEIGHT = 1000.0
_RIDGE = 1e-14


Encodings = tuple[Sequence[Basis], Sequence[Basis]]  # the bases of the rows, and of a model


def bases_of(features: Sequence[Feature]) -> list[Basis]:
    return [feature.full_basis for feature in features]


def cell_values(basis: Basis, pieces: Array, positions: Array) -> Array:
    table = basis.pieces
    flat = table.slopes == 0
    origins = np.where(flat, np.maximum(table.starts, UNSEEN), table.origins)
    origins[-1] = np.nan
    widths = np.divide(1, table.slopes, out=np.zeros(len(flat)), where=~flat)
    return origins.take(pieces) + positions * widths.take(pieces)


def encode_matrix(bases: Sequence[Basis], values: Array) -> tuple[Array, Array]:
    pieces, positions = np.empty(values.shape, np.uint16), np.empty(values.shape, np.float32)
    locator, places = (
        build_locator([basis.pieces for basis in bases]),
        np.arange(len(values), dtype=np.int32),
    )
    encode_block(locator, matrix_block(values), places, pieces, positions)
    return pieces, positions


def recoded(shard: Shard, old: Sequence[Basis], new: Sequence[Basis]) -> Shard:
    """The same rows and folds on other bases, without another look at the user's table."""
    if all(ours is theirs for ours, theirs in zip(old, new, strict=True)):
        return shard
    values = np.empty(shard.rows.pieces.shape)
    for d, basis in enumerate(old):
        values[:, d] = cell_values(basis, shard.rows.pieces[:, d], shard.rows.positions[:, d])
    pieces, positions = encode_matrix(new, values)
    return Shard(shard.rows._replace(pieces=pieces, positions=positions), shard.folds)


def split_by_feature(coefficients: Array, bases: Sequence[Basis]) -> list[Array]:
    return np.split(coefficients, np.cumsum([basis.size for basis in bases], dtype=int))[:-1]


def projected(coefficients: Array, old: Sequence[Basis], new: Sequence[Feature]) -> Array:
    """The stacked coefficients on `new` whose factors are closest to these on `old`.

    Closest above all on the training values: between few of them, a factor may swing widely.
    """
    tables = [coefficients[:0]]
    for table, source, feature in zip(split_by_feature(coefficients, old), old, new, strict=True):
        target, marginal = feature.full_basis, feature.marginal
        if target is source:
            tables.append(table)
            continue
        count, width = target.pieces.columns.shape
        sites = np.tile((np.arange(width + 1) + 0.5) / (width + 1), count)
        values = cell_values(target, np.repeat(np.arange(count), width + 1), sites)
        values = values[~((values < target.bounds[0]) | (values > target.bounds[1]))]
        roots = np.r_[np.ones(len(values)), _SEEN_WEIGHT * np.ones(len(marginal.values))]
        values = np.r_[values, marginal.values]
        design = sparse.diags_array(roots) @ target.design(values)[:, :-1]
        factors = roots[:, None] * (source.design(values)[:, :-1] @ table)
        # Spans as narrow as rounding leave some functions without a site; those stay neutral.
        normal = design.T @ design + _RIDGE * sparse.eye_array(target.size)
        tables.append(splu(sparse.csc_array(normal)).solve(design.T @ factors + _RIDGE))
    return np.vstack(tables)
