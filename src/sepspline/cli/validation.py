"""`fit --validation`: a second table, read as the first was."""

from argparse import Namespace
from dataclasses import replace

import polars as pl

from sepspline.cli.dataset import Dataset
from sepspline.cli.tables import CellReader, ReadingOptions, open_table, read_columns
from sepspline.cli.terminal import quoted
from sepspline.cli.training import Training, assemble, rows_with_target


def with_validation(training: Training, arguments: Namespace) -> Training:
    path, fitted = arguments.validation, training.dataset
    if path.samefile(arguments.data):
        raise ValueError("--validation needs other rows than those that are fitted")
    roles = {
        role: name
        for role, name in training.roles.items()
        if role in ("target", "weight", "exposure")
    }
    names = list(dict.fromkeys([*fitted.features.columns, *roles.values()]))
    options = ReadingOptions.from_arguments(arguments)
    table = open_table(path, options, names)
    columns = {name: table.find(name, "--validation needs the columns in use") for name in names}
    orders = training.conventions["date_orders"]
    orders = {columns[name]: orders[name] for name in names if name in orders}
    reader = CellReader(table, options, training.conventions | {"date_orders": orders})
    frame, _ = read_columns(table, reader, {columns[name]: training.kinds[name] for name in names})
    frame = pl.DataFrame([frame[columns[name]].alias(name) for name in names])
    kind = training.kinds[roles["target"]]
    try:
        frame, notes = rows_with_target(frame, roles["target"], kind)
        inputs = pl.DataFrame([frame[name] for name in fitted.features.columns])
        rows = assemble(inputs, frame, roles, training.task, kind)
        if training.task == "classification":
            rows = _in_classes_of(fitted, rows)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    notes = [*training.notes, *(f"{note} of {path}" for note in notes)]
    return replace(training, validation=rows, notes=notes)


def _in_classes_of(fitted: Dataset, rows: Dataset) -> Dataset:
    known = set(fitted.labels())
    for label in (label for label in rows.labels() if label not in known):
        raise ValueError(f"the class {quoted(label)} is not among the rows that are fitted")
    return replace(rows, target=rows.target.cast(fitted.target.dtype), positive=fitted.positive)
