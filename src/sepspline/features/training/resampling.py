"""Rows rearranged so that random folds treat each as one independent observation.

Cross-validation fails on a table that is copied several times, on counts given as weights, on a
level whose evidence lies in one large row, and on a few weights that dominate the rest.
"""

from copy import copy

import numpy as np
from scipy import special

from sepspline.execution.shard import N_FOLDS
from sepspline.features.planning.summary import common_unit
from sepspline.features.training.partition import Partition
from sepspline.kernels.layout import Array

_MAX_DISCRETE_VALUES = 32  # of a numeric feature whose values new rows are taken to repeat
_MAX_LIGHTEST_COUNT = 100_000
_EXPANDED_ROWS = 30_000  # or twice the given rows; larger counts are scaled down to this total
_AGGREGATION_P_VALUE = 1e-3
_LARGE_ROW_FACTOR = 8.0  # times the mean weight and exposure
_LARGE_ROW_EVENTS = 25.0  # expected under a Poisson loss
_MIN_WEIGHT_CAP = 10.0  # times the mean weight


def _label_rows(columns: list[Array]) -> tuple[Array, Array]:
    """Return an index for each row that equal rows share, and the number of rows with each."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        values = np.nan_to_num(column.astype(float), nan=np.inf, posinf=np.inf) + 0.0
        hashes = (hashes ^ values.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    _, labels, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return labels, counts


def _list_features(partition: Partition) -> list[Array]:
    return [column.values for column in partition.columns]


def _list_targets(partition: Partition) -> list[Array]:
    return list(partition.targets.reshape(len(partition), -1).T)


def _is_first_row_repeated(columns: list[Array]) -> bool:
    rows = np.flatnonzero(columns[0] == columns[0][0])
    for column in columns[1:]:
        if len(rows) > 1 and not np.isnan(column[0]):
            rows = rows[column[rows] == column[0]]
    return len(rows) > 1


def _is_lookup_table(partition: Partition, rows: Array) -> bool:
    """Whether new rows must be expected to repeat these distinct ones."""
    n_levels = 0
    log_combinations = 0.0
    for column in partition.columns:
        n_values = len(np.unique(column.values[rows]))
        is_discrete = column.labels is not None or n_values <= _MAX_DISCRETE_VALUES
        log_combinations += np.log(n_values) if is_discrete else np.inf
        n_levels += (n_values - 1) * (column.labels is not None or n_values == 2)
    return log_combinations <= np.log(len(partition)) or n_levels >= len(rows) - 1


def remove_copies(partition: Partition) -> Partition:
    """Divide the multiplicity of each row by the greatest common divisor of all of them."""
    if not partition.schema.is_cross_validated or not len(partition):
        return partition
    optional = partition.weights, partition.exposure, partition.groups
    columns = _list_targets(partition) + _list_features(partition)
    columns += [values for values in optional if values is not None]
    if not _is_first_row_repeated(columns):
        return partition
    labels, counts = _label_rows(columns)
    if (n_copies := np.gcd.reduce(counts)) == 1:
        return partition
    order = np.argsort(labels, kind="stable")
    if _is_lookup_table(partition, order[np.cumsum(counts) - 1]):
        return partition
    return partition.select_rows(np.sort(order[::n_copies]))


def _split_rows(partition: Partition, n_parts: Array) -> Partition:
    rows = np.repeat(np.arange(len(partition)), n_parts)
    return partition.select_rows(rows, 1 / n_parts[rows])


def _is_aggregated(cells: Array, cell_sizes: Array, targets: list[Array]) -> bool:
    """Whether rows with equal features list each target value, as a contingency table does.

    Among independent rows, the chi-square of cells against target values is at least about its
    degrees of freedom, whatever the signal. In an aggregated table it is near 0.
    """
    is_shared = cell_sizes[cells] > 1
    if is_shared.mean() < 0.5:
        return False
    cells = cells[is_shared]
    values, value_counts = _label_rows([column[is_shared] for column in targets])
    pairs, pair_counts = _label_rows([cells, values])
    if np.mean(pair_counts[pairs] < cell_sizes[cells]) < 0.5:
        return False
    ratios = pair_counts[pairs] / (cell_sizes[cells] * value_counts[values])
    chi_square = max(len(cells) * (ratios.sum() - 1), 0.0)
    degrees_of_freedom = max(len(np.unique(cells)) - 1, 1) * (len(value_counts) - 1)
    return bool(special.chdtr(degrees_of_freedom, chi_square) < _AGGREGATION_P_VALUE)


def _expand_counts(partition: Partition) -> Partition:
    """Write out the counts of an aggregated table as rows, so that every fold gets its share."""
    if (weights := partition.sample_weights) is None:
        return partition
    cells, cell_sizes = _label_rows(_list_features(partition))
    if not _is_aggregated(cells, cell_sizes, _list_targets(partition)):
        return partition
    if (unit := common_unit(weights, _MAX_LIGHTEST_COUNT)) is None:
        # The weights are fractions of one observation, which must stay in one fold.
        partition = copy(partition)
        partition.groups = cells if partition.groups is None else partition.groups
        return partition
    unit = max(unit, weights.sum() / max(_EXPANDED_ROWS, 2 * len(partition)))
    return _split_rows(partition, np.maximum(np.round(weights / unit), 1).astype(int))


def _split_large_singletons(partition: Partition) -> Partition:
    """Spread a row over the folds if it is worth many rows and alone has some level or flag."""
    if partition.weights is None and partition.schema.exposure is None:
        return partition
    sizes = np.ones(len(partition)) if partition.weights is None else partition.weights
    threshold = np.inf
    if partition.schema.exposure is not None and partition.exposure is not None:
        if partition.schema.has_counts:
            rate = partition.weigh(partition.targets).min() / partition.total_exposure()
            threshold = _LARGE_ROW_EVENTS * sizes.mean() / (rate + 1e-300)
        sizes = sizes * partition.exposure
    rows = np.flatnonzero(sizes >= min(threshold, _LARGE_ROW_FACTOR * np.median(sizes)))
    n_parts = np.ones(len(partition), int)
    for column in partition.columns if len(rows) else ():
        values = column.values
        if column.labels is None and not np.isin(values, (0, 1)).all():
            continue
        codes = values.astype(int) + 1
        is_singleton = (np.bincount(codes) == 1)[codes]
        if is_singleton.mean() < 0.5:  # otherwise it is an identifier
            n_parts[rows[is_singleton[rows]]] = N_FOLDS
    return _split_rows(partition, n_parts) if n_parts.max() > 1 else partition


def truncate_weights(partition: Partition) -> Partition:
    """Cap each weight at sqrt(n) times the mean capped weight of its class.

    This is truncated importance sampling, which is consistent and has a finite variance.
    """
    if partition.weights is None or not len(partition):
        return partition
    factor = max(len(partition) ** 0.5, _MIN_WEIGHT_CAP)
    classes = np.zeros(len(partition), int) if partition.classes is None else partition.targets
    weights = partition.weights.copy()
    for label in np.flatnonzero(np.bincount(classes)):
        rows = np.flatnonzero(classes == label)
        if (values := weights[rows]).max() > factor * values.mean():
            # With the i largest at the cap, cap = factor * (i * cap + the sum of the rest) / n.
            values = np.sort(values)[::-1]
            denominators = len(values) / factor - np.arange(len(values))
            caps = np.cumsum(values[::-1])[::-1] / np.where(denominators > 0, denominators, np.nan)
            weights[rows] = np.minimum(weights[rows], caps[np.argmax(values <= caps)])
    result = copy(partition)
    result.weights = weights
    return result


def resample_rows(partition: Partition) -> Partition:
    if not partition.schema.is_cross_validated or not len(partition):
        return partition
    return truncate_weights(_split_large_singletons(_expand_counts(partition)))
