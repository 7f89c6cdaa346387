"""`sepspline report`."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import polars as pl
from sklearn.base import is_classifier

from sepspline.cli.dataset import Dataset
from sepspline.cli.files import check_outputs
from sepspline.cli.holdout import (
    FORECAST,
    Quality,
    held_out_quality,
    latest_quality,
    trial_outcomes,
)
from sepspline.cli.page import write_report
from sepspline.cli.saved import SavedModel
from sepspline.cli.scores import chosen_positive, class_labels, score_table
from sepspline.cli.tables import ReadingOptions, open_table, read_columns
from sepspline.cli.terminal import counted, say
from sepspline.cli.training import ADDED_ROLES, assemble, rows_with_target


def run(arguments: Namespace) -> None:
    check_outputs([arguments.out], [arguments.model, arguments.data])
    saved = SavedModel(arguments.model)
    model, record = saved.estimator, saved.record
    if not is_classifier(model) and model.function_.output_names:
        raise ValueError(f"{arguments.model} has several targets; a report covers one")
    positive = chosen_positive(saved, arguments.positive)
    dataset, has_all_roles = _read_rows(arguments, saved)
    dataset = replace(dataset, positive=positive)

    model.set_params(verbose=sys.stderr.isatty())
    entries = [record["quality"], *record.get("other_qualities", [])] if record else []
    recorded = [Quality(**entry) for entry in entries]
    if dataset.fingerprint() != record.get("fingerprint"):
        now = _quality_on(dataset, model, arguments.data.name)
    elif has_all_roles:
        # The model has seen these rows and keeps none, so the held-out fit is made again.
        now = held_out_quality(model, dataset, "auto", to_draw=bool(recorded[0].scores))
    else:
        raise ValueError(f"{arguments.data} lacks the weight, group or gradient column of the fit")
    qualities = [now] + [
        replace(one, method=f"At fitting: {one.method}")
        for one in recorded
        if one.scores and one.method != now.method
    ]
    forecast_known = any(one.method.startswith(FORECAST) for one in recorded)
    if not forecast_known and (latest := latest_quality(model, dataset, "auto")):
        qualities.append(latest)
    write_report(arguments.out, model, dataset, qualities, record.get("left_out", {}))
    say(f"Wrote {arguments.out}.")


def _read_rows(arguments: Namespace, saved: SavedModel) -> tuple[Dataset, bool]:
    """The table's rows with a target, and whether it has the fit's other special columns."""
    fitted_roles = saved.record.get("roles", {})
    target = arguments.target or fitted_roles.get("target")
    if target is None:
        raise ValueError(f"{arguments.model} does not name its target column; pass --target")
    options = ReadingOptions.from_arguments(arguments)
    table = open_table(arguments.data, options, [target, *saved.inputs])
    columns = saved.locate(table)
    optional = [role for role in fitted_roles if role not in ("target", *ADDED_ROLES)]
    roles = {"target": table.find(target, "the target; --target names another")}
    roles |= {
        role: table.find(fitted_roles[role], role)
        for role in optional
        if table.has(fitted_roles[role])
    }
    if roles["target"] in columns.values():
        raise ValueError(f"the target {roles['target']!r} is one of the model's inputs")

    classify = is_classifier(saved.estimator)
    kinds = {
        "target": "category" if classify else "number",
        "group": "category",
    }
    wanted = {column: kinds.get(role, "number") for role, column in roles.items()}
    wanted |= {column: saved.kind(name) for name, column in columns.items()}
    reader = saved.reader(table, options)
    frame, _ = read_columns(table, reader, wanted)
    frame, notes = rows_with_target(frame, roles["target"], kinds["target"])
    for note in notes:
        say(f"Note: {note}.")
    inputs = pl.DataFrame(
        [saved.as_fitted(name, frame[column]) for name, column in columns.items()]
    )
    task = "classification" if classify else "regression"
    dataset = assemble(inputs, frame, roles, task, kinds["target"])
    return dataset, len(roles) > len(optional)


def _quality_on(dataset: Dataset, model: Any, file_name: str) -> Quality:
    if is_classifier(model) and set(dataset.labels()).isdisjoint(class_labels(model)):
        raise ValueError(f"the target in {file_name} holds none of the model's classes")
    outcomes = trial_outcomes(model, model, dataset, dataset)
    method = (
        f"Score on the {counted(len(dataset), 'row')} of {file_name}. It is a held-out score only "
        "if the model was fitted to none of them."
    )
    return Quality(method, score_table(model, outcomes), outcomes)
