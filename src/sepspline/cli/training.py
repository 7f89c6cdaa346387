"""From `fit`'s arguments to training rows: the role of each column, and the task."""

import re
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sepspline.cli.dataset import Dataset, as_classes, group_codes
from sepspline.cli.holdout import Quality, held_out_quality
from sepspline.cli.identifiers import (
    identifier_doubt,
    identifier_reason,
    is_row_counter,
    unknown_unit,
)
from sepspline.cli.tables import CellReader, ReadingOptions, TableFile, open_table, read_columns
from sepspline.cli.terminal import counted, listed, quoted

MAX_CLASSES = 1000
ADDED_ROLES = ("exposure", "offset")  # inputs of the model that are no features
GRADIENT_ROLE = "gradient along "  # and then the feature's name
_CLASS_NAME = re.compile(r"(?i)(^|[\W_])(class|label|category|type|kind|code)([\W_]|$)")
KIND_NAMES = {
    "boolean": "true/false",
    "datetime": "date",
    "zoned_datetime": "date with zone",
    "duration": "time",
}


@dataclass(frozen=True)
class Training:
    """The rows to fit, and how they were arrived at."""

    table: TableFile
    dataset: Dataset
    roles: dict[str, str]  # "target", and "weight", "exposure", "offset" and "group" where given
    task: str
    task_reason: str
    columns: list[tuple[str, str, str]]  # each column's name, use and contents, for people
    notes: list[str]
    conventions: dict[str, Any]
    kinds: dict[str, str]
    validation: Dataset | None = field(default=None, kw_only=True)

    @property
    def n_rows(self) -> int:
        return len(self.dataset)

    def fit(self, model: Any) -> int:
        """Returns the number of rows."""
        self.dataset.fit(model, **self.validation_arguments())
        return self.n_rows

    def validation_arguments(self) -> dict[str, Any]:
        if (rows := self.validation) is None:
            return {}
        weights = None if rows.weights is None else rows.weights.to_numpy()
        return {"X_val": rows.features, "y_val": rows.target, "sample_weight_val": weights}

    def quality(self, model: Any, mode: str) -> Quality:
        return held_out_quality(model, self.dataset, mode)


def prepare_training(
    arguments: Namespace, sample: TableFile | None = None, counters: Collection[str] = ()
) -> Training:
    """A `sample` stands in for the table; `counters` are the columns that count all its rows."""
    options = ReadingOptions.from_arguments(arguments)
    table = sample or open_table(arguments.data, options, [arguments.target])
    roles = _find_roles(table, arguments)
    ignored, used, categorical = (
        {table.find(name, f"--{option}") for name in getattr(arguments, option)}
        for option in ("ignore", "use", "categorical")
    )
    for name in ignored & (used | set(roles.values())):
        raise ValueError(f"column {quoted(name)} is both used and named in --ignore")
    target = roles["target"]

    wanted: dict[str, str | None] = {name: None for name in table.columns if name not in ignored}
    wanted |= dict.fromkeys(categorical - ignored, "category")
    wanted |= {name: _role_kind(role, arguments.task, wanted[name]) for role, name in roles.items()}
    reader = CellReader(table, options)
    frame, kinds = read_columns(table, reader, wanted)
    counters = {*counters, *(name for name in kinds if is_row_counter(frame[name], kinds[name]))}
    frame, notes = rows_with_target(frame, target, kinds[target])

    candidates = [name for name in kinds if name not in roles.values()]
    left_out = dict.fromkeys(ignored, "ignored")
    left_out |= _unusable(frame, kinds, candidates, used | categorical, counters)
    features = [name for name in candidates if name not in left_out]
    if not features:
        reasons = "".join(f"; {quoted(name)}: {why}" for name, why in left_out.items())
        raise ValueError(f"{table.path} has no column to predict {quoted(target)} from{reasons}")
    _check_gradients(frame, roles, features, kinds)
    for name in features:
        if name not in used and (doubt := identifier_doubt(frame[name], kinds[name])):
            notes.append(f"{quoted(name)} {doubt}; if it is one, pass it to --ignore or --group")
    for name in (*features, target):
        notes += _near_duplicate_labels(frame[name])

    task, task_reason = _choose_task(frame[target], kinds[target], arguments)
    inputs = features + [roles[role] for role in ADDED_ROLES if role in roles]
    dataset = assemble(
        pl.DataFrame([frame[name] for name in inputs]), frame, roles, task, kinds[target]
    )
    role_of = {name: role for role, name in roles.items()}
    columns = [
        (name, "left out", left_out[name])
        if name in left_out
        else (name, role_of.get(name, "feature"), _describe(frame[name], kinds[name], reader))
        for name in table.columns
    ]
    conventions = reader.conventions()
    return Training(table, dataset, roles, task, task_reason, columns, notes, conventions, kinds)


def rows_with_target(frame: pl.DataFrame, target: str, kind: str) -> tuple[pl.DataFrame, list[str]]:
    """The rows that have a target, and a note on those that have not."""
    missing = frame[target].null_count()
    if kind == "empty" or missing == frame.height:
        raise ValueError(f"the target {quoted(target)} has no values")
    if not missing:
        return frame, []
    note = f"{counted(missing, 'row')} without a target left out"
    return frame.filter(frame[target].is_not_null()), [note]


def assemble(
    inputs: pl.DataFrame, frame: pl.DataFrame, roles: dict[str, str], task: str, target_kind: str
) -> Dataset:
    """Join the model's `inputs` with the columns of `frame` that have other `roles`."""
    for role in ("weight", "exposure"):
        if role in roles:
            values = frame[roles[role]]
            if unusable := values.null_count() + int((values < 0).sum()):
                raise ValueError(
                    f"the {role} {quoted(values.name)} is missing or negative in "
                    f"{counted(unusable, 'row')}"
                )
    if "offset" in roles and (missing := frame[roles["offset"]].null_count()):
        name = quoted(roles["offset"])
        raise ValueError(f"the offset {name} is missing in {counted(missing, 'row')}")
    target = frame[roles["target"]]
    if task == "classification":
        target = as_classes(target.cast(pl.Boolean) if target_kind == "boolean" else target)
        if (n_classes := target.n_unique()) > MAX_CLASSES:
            raise ValueError(
                f"the target {quoted(target.name)} has {n_classes:,} different values; "
                f"classification takes at most {MAX_CLASSES:,}"
            )
    gradients = [
        frame[column].alias(role.removeprefix(GRADIENT_ROLE))
        for role, column in roles.items()
        if role.startswith(GRADIENT_ROLE)
    ]
    return Dataset(
        inputs,
        target,
        frame[roles["weight"]] if "weight" in roles else None,
        group_codes(frame[roles["group"]]) if "group" in roles else None,
        pl.DataFrame(gradients) if gradients else None,
    )


def _find_roles(table: TableFile, arguments: Namespace) -> dict[str, str]:
    given = {
        role: (getattr(arguments, role), f"--{role}")
        for role in ("target", "weight", "exposure", "offset", "group")
    }
    for feature, name in arguments.gradient:
        if (role := GRADIENT_ROLE + table.find(feature, "--gradient")) in given:
            raise ValueError(f"--gradient names the feature {quoted(feature)} twice")
        given[role] = name, "--gradient"
    roles: dict[str, str] = {}
    for role, (name, option) in given.items():
        if name is not None:
            column = table.find(name, option)
            for other in (other for other in roles if roles[other] == column):
                raise ValueError(
                    f"column {quoted(column)} cannot be both {given[other][1]} and {option}"
                )
            roles[role] = column
    return roles


def _check_gradients(
    frame: pl.DataFrame, roles: dict[str, str], features: list[str], kinds: dict[str, str]
) -> None:
    for role in (role for role in roles if role.startswith(GRADIENT_ROLE)):
        along = role.removeprefix(GRADIENT_ROLE)
        if along not in features or kinds[along] == "category":
            what = "a category" if along in features else "not among the features"
            raise ValueError(f"--gradient is along {quoted(along)}, which is {what}")
        if not frame[roles[role]].count():
            raise ValueError(f"the gradient column {quoted(roles[role])} has no values")


def _role_kind(role: str, task: str | None, otherwise: str | None) -> str | None:
    if role == "target":
        return "category" if task == "classification" else otherwise
    return "category" if role == "group" else "number"


def _unusable(
    frame: pl.DataFrame,
    kinds: dict[str, str],
    candidates: list[str],
    insisted: set[str],
    counters: Collection[str],
) -> dict[str, str]:
    """The columns that are no features, each with the reason."""
    empty = {
        name: "empty" for name in candidates if kinds[name] == "empty" or not frame[name].count()
    }
    filled = [name for name in candidates if name not in empty]
    identifiers = {
        name: f"an identifier: {reason} (--use keeps it){unknown_unit(frame[name])}"
        for name in filled
        if name not in insisted
        and (reason := identifier_reason(frame[name], kinds[name], name in counters))
    }
    # A lone column of 1, 2, 3, ... is the x of a curve.
    if len(filled) == 1 and kinds[filled[0]] == "number":
        return empty
    return empty | identifiers


def _choose_task(target: pl.Series, kind: str, arguments: Namespace) -> tuple[str, str]:
    """The task, and the reason for it."""
    name = quoted(target.name)
    if kind not in ("number", "boolean", "category"):
        raise ValueError(f"the target {name} holds dates or times; it must hold numbers or labels")
    regression_options = [
        f"--{option}"
        for option in ("loss", "quantile", "power", "exposure", "gradient")
        if getattr(arguments, option) not in (None, [])
    ]
    task, reason = _likely_task(target, kind, regression_options, arguments)
    if task == "regression" and kind == "category":
        raise ValueError(
            f"regression needs numbers, but the target {name} holds labels such as "
            f"{quoted(target[0])}{unknown_unit(target)}"
        )
    if task == "regression" and arguments.class_weight:
        raise ValueError("--class-weight is for classification, but the task is regression")
    if task == "classification" and regression_options:
        raise ValueError(f"{regression_options[0]} is for regression, not classification")
    return task, reason


def _likely_task(
    target: pl.Series, kind: str, regression_options: list[str], arguments: Namespace
) -> tuple[str, str]:
    if arguments.task:
        return arguments.task, "as --task says"
    if regression_options:
        return "regression", f"as {regression_options[0]} implies"
    if arguments.class_weight:
        return "classification", "as --class-weight implies"
    name, n_values = quoted(target.name), target.n_unique()
    if kind != "number":
        return "classification", f"{name} holds {counted(n_values, 'label')}{unknown_unit(target)}"
    if n_values == 2:
        return "classification", f"{name} has two values; --task regression overrides"
    if not 2 < n_values <= 30 or (target != target.floor()).any():
        return "regression", f"{name} holds numbers"
    if _CLASS_NAME.search(target.name):
        return "classification", f"{name} looks like {n_values} codes; --task regression overrides"
    return "regression", (
        f"{name} holds {n_values} different whole numbers; if they are labels, "
        "pass --task classification"
    )


def _near_duplicate_labels(values: pl.Series) -> list[str]:
    """Labels such as Oslo and OSLO stay apart, as Aa and AA must; but the user is told."""
    if values.dtype != pl.String:
        return []
    labels = values.drop_nulls().unique().sort()
    keys = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    repeated = keys.filter(keys.is_duplicated())
    if repeated.is_empty():
        return []
    alike = listed(labels.filter(keys == repeated[0]).to_list())
    return [f"{quoted(values.name)} has labels that look alike but count as different: {alike}"]


def _describe(values: pl.Series, kind: str, reader: CellReader) -> str:
    words = KIND_NAMES.get(kind, kind)
    if kind == "number":
        words += f", {values.min():.6g} to {values.max():.6g}"  # type: ignore[str-bytes-safe]
        if unit := reader.unit_of(values.name):
            words += f", in {quoted(unit)}"
    elif kind == "category":
        labels = values.drop_nulls().unique(maintain_order=True)
        words += f", {counted(len(labels), 'label')}: {listed(labels.head(4).to_list(), 3)}"
    elif kind != "boolean":
        words += f", {values.min()!s} to {values.max()!s}".replace(" 00:00:00", "")
        if values.name in reader.date_orders:
            words += f", read {reader.date_orders[values.name]}"
    return words + (f"; {values.null_count():,} missing" if values.has_nulls() else "")
