"""From a partition's rows to the shards that solvers work on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.basis.base import build_locator
from sepspline.basis.categorical import UNSEEN
from sepspline.execution.placement import Placement, count_shards
from sepspline.execution.shard import Shard
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.encoding.folds import assign_group_folds, draw_folds
from sepspline.features.feature import Feature
from sepspline.features.planning.target import Target
from sepspline.features.training.partition import Partition
from sepspline.kernels.encode import encode_block
from sepspline.kernels.layout import Array, Rows


@dataclass(frozen=True)
class Encoder:
    """What all partitions are encoded with."""

    features: Sequence[Feature]
    target: Target
    mean_weight: float
    seed: int
    planned: bool = True  # whether the features were planned from these rows

    def shards(self, partition: Partition, whole: bool) -> list[Shard]:
        """A partition that is not the `whole` data becomes one shard."""
        n_shards = count_shards(len(partition), len(self.features)) if whole else 1
        placement = Placement(len(partition), n_shards)
        rows = self._rows(partition, placement)
        folds = self._folds(partition, rows, placement)
        shards = [Shard(Rows(*(part[s] for part in rows)), folds[s]) for s in placement.shards]
        if partition.gradients is not None:
            placed = np.empty_like(partition.gradients)
            placed[placement.places(slice(0, len(partition)))] = partition.gradients
            for shard, own in zip(shards, placement.shards, strict=True):
                shard.gradients = placed[own] / self.target.scale
        return shards

    def _values(self, partition: Partition) -> NumericColumns:
        def encode(at: int) -> Array:
            feature, column = self.features[at], partition.columns[at]
            if feature.levels is not None and column.labels is None:  # it has labels elsewhere
                position = partition.schema.features[at].position
                column = partition.table.column(position, as_labels=True)
            # Labels that a feature lacks are the pooled ones, which follow its labelled levels.
            return feature.encode(column, len(feature.levels or ()) if self.planned else UNSEEN)

        columns = partition.threads.map(encode, range(len(self.features)))
        return NumericColumns.of(partition.table, columns)

    def _targets(self, partition: Partition, rows: slice) -> Array:
        target, given = self.target, partition.targets[rows]
        if target.classes is None:
            return (given - target.shift) / target.scale
        assert partition.classes is not None
        return np.searchsorted(target.classes, partition.classes).take(given)[:, None]

    def _rows(self, partition: Partition, placement: Placement) -> Rows:
        n_rows, values = len(partition), self._values(partition)
        weights, exposure = partition.weights, partition.exposure
        locator = build_locator([feature.full_basis.pieces for feature in self.features])
        result = Rows(
            pieces=np.empty((n_rows, len(self.features)), np.uint16),
            positions=np.empty((n_rows, len(self.features)), np.float32),
            targets=np.empty((n_rows, len(self.target.scale))),
            weights=np.empty(0 if weights is None else n_rows),
            offsets=np.empty(0 if exposure is None else n_rows),
        )

        def encode(blocks: list[slice]) -> None:
            rows = slice(blocks[0].start, blocks[-1].stop)
            places = placement.places(rows)
            for block in blocks:
                own = places[block.start - rows.start :]
                encode_block(locator, values.block(block), own, result.pieces, result.positions)
            result.targets[places] = self._targets(partition, rows)
            if weights is not None:
                result.weights[places] = weights[rows] / self.mean_weight
            if exposure is not None:
                result.offsets[places] = np.log(exposure[rows] / self.target.exposure_unit)

        # Neighbouring tasks would touch the same new pages at once, and both pay to clear them.
        tasks = values.tasks()
        stretch = -(-len(tasks) // partition.threads.count)
        partition.threads.map(
            encode, [task for at in range(stretch) for task in tasks[at::stretch]]
        )
        return result

    def _folds(self, partition: Partition, rows: Rows, placement: Placement) -> Array:
        if partition.groups is not None:
            groups = np.empty_like(partition.groups)
            groups[placement.places(slice(0, len(partition)))] = partition.groups
            return assign_group_folds(groups, self.seed)

        def draw_shard_folds(shard: slice) -> Array:
            classes = np.zeros(shard.stop - shard.start, np.int16)
            if self.target.classes is not None:
                classes[:] = rows.targets[shard, 0]
            return draw_folds(classes, [self.seed, shard.start])

        return np.concatenate(partition.threads.map(draw_shard_folds, placement.shards))
