"""Validation folds: random and stratified by class, or by group."""

import zlib
from typing import Any

import numpy as np

from sepspline.execution.shard import N_FOLDS
from sepspline.features.reading.table import as_array, read_array
from sepspline.kernels.encode import hash_rows
from sepspline.kernels.layout import Array


def group_hashes(groups: Any) -> Array:
    """A number for each row that depends on its group's label alone, in any partition."""
    column = read_array("groups", as_array(groups), as_labels=True)
    if (column.values < 0).any():
        raise ValueError("groups contains missing values")
    hashes = [zlib.crc32(repr(label).encode()) for label in column.labels or ()]
    return np.array(hashes, np.int64)[column.values]


def row_hashes(pieces: Array, positions: Array, seed: int) -> Array:
    hashes = np.empty(len(pieces), np.uint32)
    hash_rows(pieces, positions, seed, hashes)
    return hashes


def draw_folds(classes: Array, seed: list[int]) -> Array:
    """Random folds of equal size, over which each class is spread evenly."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    folds = np.empty(len(classes), np.uint8)
    folds[order] = np.arange(len(classes)) % N_FOLDS
    return folds


def assign_group_folds(groups: Array, seed: int) -> Array:
    """A row's fold depends on its group's hash alone, so all partitions agree."""
    halves = np.column_stack([groups & 0xFFFF, groups >> 16]).astype(np.uint16)
    hashes = row_hashes(halves, np.zeros(halves.shape, np.float32), seed)
    return (hashes % N_FOLDS).astype(np.uint8)
