"""`sepspline predict`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from tqdm import tqdm

from sepspline.cli.csv_output import check_csv_name, open_sink, write_csv
from sepspline.cli.files import check_outputs
from sepspline.cli.novelty import BeyondRange, UnseenLabels
from sepspline.cli.reasons import reasons
from sepspline.cli.saved import SavedModel
from sepspline.cli.scores import chosen_positive, class_labels
from sepspline.cli.tables import CellReader, RawRows, ReadingOptions, open_table
from sepspline.cli.terminal import counted, say


def run(arguments: Namespace) -> None:
    out, coverage = arguments.out, arguments.interval
    check_outputs([out], [arguments.model, arguments.data])
    check_csv_name(out)
    saved = SavedModel(arguments.model)
    if (coverage or arguments.std) and is_classifier(saved.estimator):
        option = "--interval" if coverage else "--std"
        raise ValueError(f"{option} is for regression; a classifier gives probabilities")
    if arguments.positive is not None and not arguments.explain:
        raise ValueError("--positive goes with --explain; every class gets its probability anyway")
    positive = chosen_positive(saved, arguments.positive)
    options = ReadingOptions.from_arguments(arguments)
    table = open_table(arguments.data, options, saved.inputs)
    columns = saved.locate(table)
    reader = saved.reader(table, options)
    novelties = UnseenLabels(saved), BeyondRange(saved)

    n_rows, decimal_comma = 0, None
    show_progress = sys.stderr.isatty() and (out is not None or not sys.stdout.isatty())
    with (
        open_sink(out) as sink,
        tqdm(unit=" rows", disable=not show_progress, leave=False) as progress,
    ):
        for block in _at_least_one(table.blocks(), table.columns):
            filled = block.filled_rows()
            inputs = _read_inputs(block, columns, saved, reader).filter(filled)
            results = _predictions(saved.estimator, inputs, coverage, arguments.std)
            if arguments.explain:
                results = results.hstack(
                    reasons(saved.estimator, inputs, arguments.explain, positive)
                )
            results = _spread(results, filled)
            for novelty in novelties:
                novelty.count(inputs)
            if not arguments.only_predictions:
                results = _appended(block.cells, results)
            if first := decimal_comma is None:
                decimal_comma = reader.decimal == "comma" and table.separator is not None
            write_csv(results, sink, header=first, decimal_comma=bool(decimal_comma))
            n_rows += results.height
            progress.update(results.height)
    for novelty in novelties:
        novelty.report()
    if out:
        say(f"Wrote {counted(n_rows, 'row')} to {out}.", sys.stderr)


def _at_least_one(blocks: Iterator[RawRows], columns: list[str]) -> Iterator[RawRows]:
    """A table without rows still gets a header."""
    yield next(
        blocks, RawRows.starting_at(1, pl.DataFrame(schema=dict.fromkeys(columns, pl.String)))
    )
    yield from blocks


def _read_inputs(
    block: RawRows, columns: dict[str, str], saved: SavedModel, reader: CellReader
) -> pl.DataFrame:
    rows, cells = block.row_numbers, {name: block.cells[column] for name, column in columns.items()}
    reader.settle_decimal([cells[name] for name in cells if saved.kind(name) == "number"], rows)
    values = {name: reader.read(cells[name], rows, saved.kind(name)) for name in cells}
    return pl.DataFrame([saved.as_fitted(name, values[name]) for name in values])


def _predictions(
    model: Any, inputs: pl.DataFrame, coverage: float | None, std: bool
) -> pl.DataFrame:
    def answer(method: Any, width: int, *options: Any) -> np.ndarray:
        rows = method(inputs, *options) if inputs.height else np.empty(0)
        return rows.reshape(inputs.height, width)

    if is_classifier(model):
        labels = class_labels(model)
        chances = answer(model.predict_proba, len(labels))
        return pl.DataFrame(
            {"prediction": pl.Series(labels).gather(chances.argmax(axis=1))}
            | {f"probability_{label}": chances[:, at] for at, label in enumerate(labels)}
        )
    suffixes = [f"_{name}" for name in model.function_.output_names] or [""]
    values = answer(model.predict, len(suffixes))
    names = [f"prediction{suffix}" for suffix in suffixes]
    if std:
        deviations = answer(lambda rows: model.predict(rows, return_std=True)[1], len(suffixes))
        values, names = (
            np.hstack([values, deviations]),
            [*names, *(f"std{suffix}" for suffix in suffixes)],
        )
    if coverage:
        values = np.hstack([values, answer(model.predict_interval, 2 * len(suffixes), coverage)])
        names += [side + suffix for side in ("lower", "upper") for suffix in suffixes]
    return pl.DataFrame(values, names, orient="row")


def _spread(results: pl.DataFrame, filled: pl.Series) -> pl.DataFrame:
    """Put the results back among the table's empty rows, which stay empty."""
    if filled.all():
        return results
    positions = (filled.cast(pl.Int64).cum_sum() - 1).set(~filled, None)
    return pl.DataFrame([column.gather(positions) for column in results])


def _appended(cells: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The table's own columns keep their names: a second prediction becomes prediction_new."""
    while set(cells.columns) & set(results.columns):
        results = results.rename(lambda name: f"{name}_new")
    return cells.hstack(results)
