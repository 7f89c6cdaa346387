"""`sepspline suggest`."""

import sys
from argparse import Namespace

import polars as pl
from sklearn.base import is_classifier

import sepspline
from sepspline.cli.csv_output import check_csv_name, open_sink, write_csv
from sepspline.cli.files import check_outputs
from sepspline.cli.saved import SavedModel
from sepspline.cli.terminal import counted, say


def run(arguments: Namespace) -> None:
    check_outputs([arguments.out], [arguments.model])
    check_csv_name(arguments.out)
    saved = SavedModel(arguments.model)
    model = saved.estimator
    if is_classifier(model):
        raise ValueError("suggest is for regression, and this model is a classifier")
    # Whatever it was fitted to, its library need not be installed here.
    model.frame_library_, model.column_labels_ = "polars", saved.inputs
    runs: pl.DataFrame = sepspline.suggest(model, arguments.n, arguments.goal)
    flags = saved.record.get("true_false", ())
    runs = pl.DataFrame([_as_typed(column, column.name in flags) for column in runs])
    commas = saved.record.get("conventions", {}).get("decimal") == "comma"
    with open_sink(arguments.out) as sink:
        write_csv(runs, sink, header=True, decimal_comma=commas)
    if arguments.out:
        say(f"Wrote {counted(runs.height, 'run')} to {arguments.out}.", sys.stderr)


def _as_typed(values: pl.Series, true_false: bool) -> pl.Series:
    """A simulator that expects a count or a flag may refuse 3.0."""
    if not values.dtype.is_numeric() or not ((values % 1 == 0) & (values.abs() < 2**53)).all():
        return values
    return values.cast(pl.Boolean if true_false else pl.Int64)
