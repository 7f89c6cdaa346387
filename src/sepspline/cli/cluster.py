"""`fit --scheduler`: a sample settles how columns are read, and the workers read all rows so."""

import logging
import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import polars as pl
from sklearn.utils import murmurhash3_32

from sepspline.cli.dataset import Dataset
from sepspline.cli.holdout import FOLDS, Quality, scored_quality, trial_copy, trial_outcomes
from sepspline.cli.sampling import extremes, joined, sample_and_extremes
from sepspline.cli.tables import CellReader, RawRows, ReadingOptions, TableFile, is_parquet
from sepspline.cli.tables.parquet import Stretch, cut_files, open_parquet
from sepspline.cli.terminal import counted, quoted
from sepspline.cli.training import Training, assemble, prepare_training
from sepspline.execution.threads import thread_count

try:
    import dask
    import dask.dataframe as dd
    from distributed import Client, KilledWorker, LocalCluster
except ImportError as error:
    raise ImportError('--scheduler needs Dask: pip install "sepspline[dask]"') from error

SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 120_000, 1 << 24, 2000
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class _Reading:
    """What the sample settled. It travels to the workers, so it holds no rows."""

    table: TableFile
    options: ReadingOptions
    conventions: dict[str, Any]
    kinds: dict[str, str]  # of the columns in use
    inputs: list[str]
    roles: dict[str, str]
    task: str
    target_type: pl.DataType

    def dataset(self, block: RawRows) -> tuple[Dataset, pl.Series]:
        """The rows with a target, and whether `--holdout full` keeps each one back."""
        reader, target = (
            CellReader(self.table, self.options, self.conventions),
            self.roles["target"],
        )
        rows = block.row_numbers
        frame = pl.DataFrame(
            [reader.read(block.cells[name], rows, kind) for name, kind in self.kinds.items()]
        )
        known = frame[target].is_not_null()
        frame, rows = frame.filter(known), rows.filter(known)
        inputs = pl.DataFrame([frame[name] for name in self.inputs])
        dataset = assemble(inputs, frame, self.roles, self.task, self.kinds[target])
        labels = dataset.target.cast(self.target_type, strict=False)
        if labels.has_nulls():
            stray = quoted(dataset.target.filter(labels.is_null()).max())
            raise ValueError(f"the target {quoted(target)} mixes whole numbers with {stray}")
        units = _stable_hash(rows)
        if group := self.roles.get("group"):  # codes would differ from one stretch to the next
            units = _stable_hash(frame[group]).zip_with(frame[group].is_not_null(), units)
            dataset = replace(dataset, groups=units.alias(group))
        return replace(dataset, target=labels), units % FOLDS == 0


def _stable_hash(values: pl.Series) -> pl.Series:
    """Of row numbers or labels. Polars' own differs between the versions that workers may run."""
    if values.dtype.is_integer():
        return pl.Series(murmurhash3_32(values.to_numpy().astype("int32"), positive=True))
    labels = values.drop_nulls().unique()
    hashes = [murmurhash3_32(label, positive=True) for label in labels]
    return values.replace_strict(labels, hashes, default=None, return_dtype=pl.UInt32)


def _as_pandas(dataset: Dataset) -> Any:
    extras = [column for column in (dataset.weights, dataset.groups) if column is not None]
    return dataset.features.hstack([dataset.target, *extras]).to_pandas()


def _read_stretch(stretch: Stretch, reading: _Reading, hold_out: bool) -> Any:
    dataset, held = reading.dataset(stretch.read(list(reading.kinds)))
    return _as_pandas(dataset.take((~held).arg_true().to_numpy()) if hold_out else dataset)


@dataclass(frozen=True)
class ClusterTraining(Training):
    """`dataset` is a random sample of the rows."""

    stretches: list[Stretch]
    reading: _Reading
    held: pl.Series

    @property
    def n_rows(self) -> int:
        return sum(stretch.length for stretch in self.stretches)

    def fit(self, model: Any, hold_out: bool = False) -> int:
        like = _as_pandas(self.dataset).iloc[:0].copy()
        frame = dd.from_map(
            _read_stretch,
            self.stretches,
            args=[self.reading, hold_out],
            meta=like,
            enforce_metadata=False,
        )
        given = {"y": "target", "sample_weight": "weight", "groups": "group"}
        columns = {
            key: frame[self.roles[role]] for key, role in given.items() if role in self.roles
        }
        columns |= {} if hold_out else self.validation_arguments()
        return int(model.fit(frame[self.reading.inputs], **columns).report_.n_rows)

    def quality(self, model: Any, mode: str) -> Quality:
        if mode != "full" or self.n_rows <= SAMPLE_ROWS:
            return super().quality(model, mode)
        sides = (~self.held, self.held & pl.Series(self.dataset.weight_array() > 0))
        known, scored = (self.dataset.take(side.arg_true().to_numpy()) for side in sides)
        if not len(known) or not len(scored):
            return Quality("No held-out score: there are too few groups.", [])
        trial = trial_copy(model)
        origin = f"a fit to {self.fit(trial, hold_out=True):,} others"
        outcomes = trial_outcomes(model, trial, scored, known)
        return scored_quality(model, outcomes, scored.groups is not None, origin)


def _sample(stretches: list[Stretch], columns: list[str], share: float) -> tuple[RawRows, RawRows]:
    """Random rows, and the rows that hold each column's extremes."""
    pairs = [dask.delayed(sample_and_extremes)(part, columns, share) for part in stretches]
    samples, ends = ([dask.delayed(getitem)(pair, at) for pair in pairs] for at in range(2))
    while len(ends) > 1:
        ends = [dask.delayed(extremes)(*ends[at : at + 16]) for at in range(0, len(ends), 16)]
    return dask.compute(dask.delayed(joined)(*samples), ends[0])


def _row_counters(block: RawRows, n_rows: int) -> set[str]:
    """The columns that count the rows of the whole table, which their sample does not."""
    return {
        cells.name
        for cells in block.cells
        if cells.dtype.is_numeric()
        and cells.min() in (0, 1)
        and cells.max() == cells.min() + n_rows - 1  # type: ignore[operator]
        and cells.is_unique().all()
        and (cells == cells.floor()).all()
    }


def _prepare(arguments: Namespace, table: TableFile) -> ClusterTraining:
    *_, stretches = cut_files(table.path)
    if not (n_rows := sum(stretch.length for stretch in stretches)):
        raise ValueError(f"{table.path} has a header but no rows")
    wanted = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(table.columns), _LEAST_SAMPLE_ROWS))
    sample, ends = _sample(stretches, table.columns, wanted / n_rows)
    shown = joined(sample, ends)
    shown_table = replace(table, blocks=lambda: iter([shown]))
    training = prepare_training(arguments, shown_table, _row_counters(shown, n_rows))
    inputs = training.dataset.features.columns
    reading = _Reading(
        replace(table, blocks=[].__iter__),
        replace(ReadingOptions.from_arguments(arguments), decimal=training.conventions["decimal"]),
        {key: training.conventions[key] for key in ("date_orders", "units")},
        {name: training.kinds[name] for name in (*inputs, *training.roles.values())},
        inputs,
        training.roles,
        training.task,
        training.dataset.target.dtype,
    )
    dataset, held = reading.dataset(sample)
    notes = training.notes
    if len(shown.row_numbers) < n_rows:
        size = counted(len(shown.row_numbers), "row")
        notes = [f"counts of labels and missing values are those of a sample of {size}", *notes]
    settled: dict[str, Any] = vars(training) | {"dataset": dataset, "notes": notes}
    return ClusterTraining(**settled, stretches=stretches, reading=reading, held=held)


def _local_cluster(n_jobs: int | None) -> LocalCluster:
    # The workers inherit this deafness, so Ctrl-C reaches the command alone, which ends them.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return LocalCluster(
            n_workers=thread_count(n_jobs),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages: any port
            silence_logs=logging.CRITICAL,  # a failed task is reported once, by the command
            env={"POLARS_MAX_THREADS": "1"},
        )
    finally:
        signal.signal(signal.SIGINT, previous)


def _connect(stack: ExitStack, scheduler: str, n_jobs: int | None) -> None:
    address = stack.enter_context(_local_cluster(n_jobs)) if scheduler == "local" else scheduler
    try:
        stack.enter_context(Client(address, timeout=_CONNECT_SECONDS))
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {scheduler}: cannot connect: {error}") from None


@contextmanager
def cluster_training(arguments: Namespace) -> Iterator[Training]:
    """The table's rows on a cluster, which is the active one until the block ends."""
    arguments.data.stat()  # says so if there is no such file
    if not is_parquet(arguments.data):
        raise ValueError(f"--scheduler needs Parquet files, which {arguments.data} is not")
    table = open_parquet(arguments.data)
    table.find(arguments.target, "--target")  # before any wait for workers
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it reports each wait that Ctrl-C ends
    with ExitStack() as stack:
        _connect(stack, arguments.scheduler, arguments.n_jobs)
        try:
            yield _prepare(arguments, table)
        except KilledWorker:
            raise ValueError(
                "a task ended its worker several times, most likely for lack of memory; use "
                "fewer workers with more memory each, or smaller row groups"
            ) from None
