"""Arrays and data frames, read column by column."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_like_series
from narwhals.exceptions import DuplicateError
from scipy import sparse

from sepspline.features.reading.labelled import are_labels, are_names, by_label, labelled_rows
from sepspline.features.reading.values import (
    EXACT_IN_FLOAT32,
    EXACT_INTEGERS,
    TIME_KINDS,
    Label,
    common_kind,
    read_value,
    to_seconds,
    unusable,
)
from sepspline.kernels.codes import by_first_appearance
from sepspline.kernels.layout import Array

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
OFFSET_LIMITS = {"identity": 1e150, "log": 100.0, "logit": 100.0}
_PLAIN_NUMBERS = {float, int, bool, np.float64, np.int64, type(None)}
_WIDE_NUMBERS = (nw.Decimal, nw.Int128, nw.UInt128)  # NumPy has no such types


@dataclass(frozen=True)
class Column:
    """Either numbers (NaN where missing), or codes into `labels` (-1 where missing)."""

    name: str
    kind: str  # a key of KIND_WORDS
    values: Array
    labels: list[Label] | None = None

    def look_up(self, replacements: list[Any], dtype: type = float) -> Array:
        """Each row's replacement for its label."""
        return np.array([*replacements, np.nan], dtype)[self.values]

    def numbers(self) -> Array:
        return self.values if self.labels is None else self.look_up(self.labels)

    def unlabelled(self) -> Column:
        """Numbers, unless the labels are text."""
        return self if self.kind == "text" else Column(self.name, self.kind, self.numbers())


def _labelled(name: str, codes: Array, objects: list[Any]) -> Column:
    """Codes into objects, some of which may be missing or stand for the same label."""
    codes = codes.astype(np.min_scalar_type(-2 - len(objects)), copy=False)  # kept for a whole fit
    types = set(map(type, objects))
    if types in ({str}, {int}) and len(set(objects)) == len(objects):  # labels as they stand
        return Column(name, "text" if str in types else "number", codes, objects)
    read = [read_value(value, name) for value in objects]
    index = {label: None for _, label in read if label is not None}
    place = {label: code for code, label in enumerate(index)}
    if len(place) < len(read):
        codes = np.array([*(-1 if label is None else place[label] for _, label in read), -1])[codes]
    return Column(name, common_kind({kind for kind, _ in read}, name), codes, list(place))


def _factorise(name: str, values: Array) -> Column:
    """Labels are kept in order of first appearance, so that their names affect nothing."""
    if values.dtype.kind in "biufMm":
        distinct, first, codes = np.unique(values, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return _labelled(name, np.argsort(order)[codes], list(distinct[order]))
    index: dict[Any, int] = {}
    try:
        codes = np.fromiter((index.setdefault(v, len(index)) for v in values), int, len(values))
    except TypeError as error:
        raise unusable(name, str(error)) from None
    return _labelled(name, codes, list(index))


def read_array(name: str, values: Array, as_labels: bool = False) -> Column:
    if as_labels or values.dtype.kind == "U":
        return _factorise(name, values)
    if values.dtype.kind in "biuf":
        return Column(name, "number", values)
    if values.dtype.kind in "Mm":
        return Column(name, TIME_KINDS[values.dtype.kind], to_seconds(values))
    try:
        if set(map(type, values)) <= _PLAIN_NUMBERS:
            return Column(name, "number", values.astype(float))
        return _factorise(name, values).unlabelled()
    except OverflowError as error:
        raise unusable(name, str(error)) from None


def _objects(index: Any) -> list[Any]:
    """A pandas index's values. Floats keep their width, which says how they were rounded."""
    return list(index.to_numpy()) if index.dtype.kind == "f" else index.astype(object).tolist()


def _factorise_series(name: str, series: Any) -> Column:
    native = series.to_native()
    if is_pandas_like_series(native):
        if hasattr(native.dtype, "categories"):
            categories = native.dtype.categories
            codes, seen = by_first_appearance(native.array.codes, len(categories))
            return _labelled(name, codes, _objects(categories.take(seen)))
        try:
            codes, distinct = native.factorize()
        except TypeError as error:
            raise unusable(name, str(error)) from None
        return _labelled(name, codes, _objects(distinct))
    if series.dtype in (nw.Categorical, nw.Enum) and series.implementation.is_pyarrow():
        series = nw.from_native(native.cast(native.type.value_type), series_only=True)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):  # Arrow has several kinds of text
        series = series.cast(nw.String)
    if series.dtype.is_float():
        return _factorise(name, series.to_numpy())
    if not (series.dtype == nw.String or series.dtype.is_integer()):
        return _factorise(name, np.fromiter(series.to_list(), object, len(series)))
    distinct = series.drop_nulls().unique(maintain_order=True).to_list()
    if not distinct:
        return Column(name, "empty", np.full(len(series), -1), [])
    codes = series.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
    return _labelled(name, codes.fill_null(-1).to_numpy(), distinct)


def _read_series(name: str, series: Any, as_labels: bool) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise unusable(name, str(dtype))
    if as_labels or dtype in (nw.Categorical, nw.Enum):
        return _factorise_series(name, series)
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = (series.cast(nw.Float64) if dtype in _WIDE_NUMBERS else series).to_numpy()
        plain = values.dtype.kind in "biuf"
        return read_array(name, values if plain else series.cast(nw.Float64).to_numpy())
    if dtype == nw.Datetime and dtype.time_zone is not None:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return Column(name, "zoned_datetime", read_array(name, instants).values)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return read_array(name, series.to_numpy())
    if dtype == nw.Object:
        return read_array(name, np.fromiter(series.to_list(), object, len(series)))
    return _factorise_series(name, series).unlabelled()


def as_array(values: Any) -> Array:
    """An array in which a list's numbers stay as they are beside text or wider numbers."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        numeric = values.dtype.kind in "biuf"
        return np.where(values.mask, np.nan, values.data if numeric else values.data.astype(object))
    array = np.asarray(values)
    if array is not values and array.dtype.kind == "U":
        return np.array(values, object)
    listed_floats = isinstance(values, list | tuple) and array.dtype == float
    if listed_floats and (np.abs(array) >= EXACT_IN_FLOAT32).any():
        objects = np.array(values, object)
        types = set(map(type, objects.flat))
        if np.float32 in types or (len(types) > 1 and (np.abs(array) >= EXACT_INTEGERS).any()):
            return objects
    return array


class Table:
    """A user's `X`. Columns without names, or with integers only, are called x0, x1, and so on."""

    def __init__(self, X: Any) -> None:
        if sparse.issparse(X):
            raise TypeError("Sparse data is not supported for X; pass X.toarray()")
        self.frame: Any = None
        self.matrix: Array | None = None
        self._pandas: Any = X if is_pandas_dataframe(X) else None
        if type(X).__name__ == "RecordBatch":  # which Narwhals does not take as a frame
            X = nw.from_arrow(X, backend="pyarrow").to_native()
        try:
            frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
        except DuplicateError as error:
            raise ValueError(f"X has repeated column names. {error}") from None
        if isinstance(frame, nw.LazyFrame):
            raise ValueError("X is a lazy frame; collect it first")
        self.keys: list[Any] = []
        if isinstance(frame, nw.DataFrame):
            self.frame, self.shape, self.keys = frame, frame.shape, frame.columns
        else:
            self.keys, matrix = labelled_rows(X) or ([], as_array(X))
            if matrix.ndim < 2 and by_label(X) is not None:
                raise ValueError(
                    f"X must be a table, not one {type(X).__name__}. Pass a single row as [row], "
                    "and columns as a data frame"
                )
            self.matrix = _checked_matrix(matrix)
            self.shape = self.matrix.shape
        self.named, self.labelled = are_names(self.keys), are_labels(self.keys)
        self.names = list(map(str, self.keys)) if self.named else default_names(self.shape[1])
        if self.named and len(set(self.names)) < len(self.names):
            raise ValueError(f"X has repeated column names: {Counter(self.names).most_common(1)}")

    def __len__(self) -> int:
        return int(self.shape[0])

    @property
    def library(self) -> str | None:
        """One of FRAME_LIBRARIES. Others that Narwhals takes resemble the first."""
        if self.frame is None:
            return None
        name = str(self.frame.implementation.value)
        return name if name in FRAME_LIBRARIES else FRAME_LIBRARIES[0]

    def take(self, rows: Array) -> Table:
        if self.matrix is None:
            return Table(self.frame[rows].to_native())
        taken = copy(self)
        taken.matrix = self.matrix[rows]
        taken.shape = taken.matrix.shape
        return taken

    def locate(self, names: Sequence[str], numbers: Sequence[int | None]) -> Sequence[int]:
        """Where a model's columns stand: found by label, unless the table has no labels.

        `numbers` are their integer labels in training, if any. Else x3 answers to the label 3.
        """
        numbered = bool(self.keys) and not self.named and any(n is not None for n in numbers)
        if not (self.labelled or numbered):
            if self.shape[1] != len(names):
                raise ValueError(
                    f"X has {self.shape[1]} columns, but the model has {len(names)} features"
                )
            return range(len(names))
        wanted: Sequence[Any] = numbers if numbered else names
        keys = self.keys if numbered else self.names if self.named else map("x{}".format, self.keys)
        found = {key: position for position, key in enumerate(keys)}
        if absent := [key for key in wanted if key not in found]:
            raise ValueError(
                f"X lacks the columns {absent}; to go by position, pass an array without labels"
            )
        return [found[key] for key in wanted]

    def contradicts(self, fitted: Sequence[Any]) -> list[Any] | None:
        """The labels that this table should have, if its own differ from those of training.

        Names where training had none, or none where it had names, are no contradiction.
        """
        if self.named and not are_names(fitted):
            fitted = ()
        expected = list(fitted) or list(
            default_names(self.shape[1]) if self.named else range(self.shape[1])
        )
        given = self.keys
        if self.named:
            given, expected = self.names, list(map(str, expected))
        comparable = len(fitted) and (self.labelled or not are_names(fitted))
        differs = given and given != expected and (comparable or set(given) == set(expected))
        return expected if differs else None

    def column(self, position: int, as_labels: bool = False) -> Column:
        """Text and category columns always come as labels; others if `as_labels`."""
        name = self.names[position]
        if self.matrix is not None:
            return read_array(name, self.matrix[:, position], as_labels)
        if self._pandas is not None and not as_labels:  # several times as quick as Narwhals
            series = self._pandas[self.keys[position]]
            if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
                return read_array(name, series.to_numpy())
        return _read_series(name, self.frame.get_column(self.keys[position]), as_labels)


def rows_or_point(X: Any) -> tuple[Table, bool]:
    """X as a table, and whether it was a single row."""
    if by_label(X) is not None:
        return Table([X]), True
    if hasattr(X, "columns") or labelled_rows(X) or (values := as_array(X)).ndim != 1:
        return Table(X), False
    return Table(values[None]), True


def default_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _checked_matrix(matrix: Array) -> Array:
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has shape {matrix.shape}. Reshape your "
            "data with X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row"
        )
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    return matrix


def read_exposure(table: Table, position: int) -> Array:
    column = table.column(position)
    values = column.numbers().astype(float) if column.kind == "number" else np.array([np.nan])
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"The exposure column {column.name!r} must hold finite, non-negative numbers"
        )
    return values


def read_offset(table: Table, position: int, link: str) -> Array:
    column, limit = table.column(position), OFFSET_LIMITS[link]
    values = column.numbers().astype(float) if column.kind == "number" else np.array([np.nan])
    if not (np.abs(values) <= limit).all():
        raise ValueError(
            f"The offset column {column.name!r} must hold numbers on the {link} scale, from "
            f"{-limit:g} to {limit:g}, and no missing values"
        )
    return values


def is_dask(values: Any) -> bool:
    """Whether `values` is a Dask array, data frame or series."""
    return hasattr(type(values), "__dask_keys__") and hasattr(type(values), "to_delayed")
