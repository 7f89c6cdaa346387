"""All that one pass over the rows tells, in a form that merges across partitions."""

from dataclasses import dataclass, replace

import numpy as np

from sepspline.features.planning.plan import RowTotals
from sepspline.features.planning.summary import (
    SAMPLE_ROWS,
    NumberSummary,
    Summary,
    common_unit,
    merge_summaries,
    sample_rows,
    tally,
)
from sepspline.features.planning.target import OutputSummary
from sepspline.features.training.partition import Partition
from sepspline.kernels.layout import Array

_TRAVELLING_VALUES = 2048  # of each column, at the least


def merge_classes(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    labels, totals = zip(*parts, strict=True)
    try:
        return tally(np.concatenate(labels), np.concatenate(totals))
    except TypeError as error:
        raise ValueError(f"The target y has labels that cannot be sorted: {error}") from None


def _coarsened(summary: NumberSummary, count: int) -> NumberSummary:
    """Bins share the roots of the weights, as knots do, so that a spike takes few of them."""
    if len(summary.values) <= count:
        return summary
    values = replace(summary, weights=np.sqrt(summary.weights)).coarsened(count).values
    nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, summary.values)
    values, weights = tally(values[nearest], summary.weights)
    values[[0, -1]] = summary.values[[0, -1]]  # whatever the rounding of the midpoints
    return replace(summary, values=values, weights=weights)


@dataclass(frozen=True)
class Survey:
    rows: RowTotals
    exposure: float  # the weighted sum
    target_names: list[str]
    classes: tuple[Array, Array] | None
    outputs: list[OutputSummary]
    lowest_targets: Array  # as the user gave them, before any offset is subtracted
    names: list[str]
    summaries: list[Summary]
    n_distinct: Array  # a lower bound for each feature, which coarsening leaves alone

    @classmethod
    def of(cls, partition: Partition, sample_size: int = SAMPLE_ROWS) -> Survey:
        sample, begin = sample_rows(len(partition), sample_size), partition.threads.begin
        weight, classify = partition.total_weight, partition.schema.classify
        classes = begin(lambda: partition.class_totals() if classify else None)
        outputs = begin(lambda: [] if classify else partition.summarise_outputs(sample))
        summaries = partition.summarise_features(sample)
        return cls(
            RowTotals(len(partition), weight, partition.unit_weight(), partition.input_count),
            partition.total_exposure(),
            partition.target_names,
            classes(),
            outputs(),
            partition.lowest_targets,
            [options.name for options in partition.schema.features],
            summaries,
            np.array([len(summary.weights) for summary in summaries]),
        )

    @classmethod
    def merge(cls, parts: list[Survey]) -> Survey:
        first, units = parts[0], [part.rows.unit_weight for part in parts]
        columns = zip(first.names, *(part.summaries for part in parts), strict=True)
        summaries = [merge_summaries(pieces, name) for name, *pieces in columns]
        lengths = [len(summary.weights) for summary in summaries]
        outputs = zip(*(part.outputs for part in parts), strict=True)
        return cls(
            RowTotals(
                sum(part.rows.count for part in parts),
                sum(part.rows.weight for part in parts),
                None if None in units else common_unit(np.array(units)),
                sum(part.rows.input_count for part in parts),
            ),
            sum(part.exposure for part in parts),
            first.target_names,
            first.classes and merge_classes([part.classes for part in parts if part.classes]),
            [OutputSummary.merge(pieces) for pieces in outputs],
            np.min([part.lowest_targets for part in parts], axis=0),
            first.names,
            summaries,
            np.max([np.array(lengths), *(part.n_distinct for part in parts)], axis=0),
        )

    def coarsened(self, most_basis: int) -> Survey:
        """Small enough to travel, and fine enough to place that many basis functions."""
        count = max(_TRAVELLING_VALUES, 8 * most_basis)
        return replace(
            self,
            outputs=[
                replace(output, distribution=_coarsened(output.distribution, count))
                for output in self.outputs
            ],
            summaries=[
                _coarsened(summary, count) if isinstance(summary, NumberSummary) else summary
                for summary in self.summaries
            ],
        )
