"""What kind of values a column holds, and reading its cells as that kind or saying why not."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import polars as pl

from sepspline.cli.tables import dates, numbers, units
from sepspline.cli.tables.table import ReadingOptions, TableFile, name_key
from sepspline.cli.terminal import quoted
from sepspline.features.reading.values import EXACT_INTEGERS

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# These can be real labels (Na, None), so they mean "no value" only among numbers and dates.
_MISSING_UNLESS_LABEL = ["na", "n/a", "n.a.", "nan", "nat", "null", "none", "?", "-", "--", "."]
_TRUTH = {"true": 1.0, "false": 0.0}
_QUICK_SAMPLE = 1000
_KIND_SAMPLE = 20_000
_MEND = "correct it, or pass its text to --missing if it means no value"
_EXPECTED = {
    "number": "a number",
    "boolean": "true or false",
    "datetime": "a date without a time zone",
    "zoned_datetime": "a date with a time zone",
    "duration": "a time such as 12:30:05",
}


class CellReader:
    """Reads one table's cells, and keeps the conventions that it has settled on.

    `fitted` holds the `conventions()` of the table that a model was fitted to. They decide what
    this table leaves open, so that a column is read at prediction as it was at fitting. Its
    "labels", by column, are taken as they stand, and whole numbers in its "exact" columns too.
    """

    def __init__(
        self, table: TableFile, options: ReadingOptions, fitted: Mapping[str, Any] | None = None
    ) -> None:
        self._table = table
        self._options = options
        self._fitting = fitted is None
        self._fitted = fitted or {}
        self.decimal = options.decimal
        self.date_orders: dict[str, str] = dict(self._fitted.get("date_orders", {}))
        self._missing = [
            mark.strip() for mark in (*options.missing, *self._fitted.get("missing", ()))
        ]
        self._units: dict[str, str] = dict(self._fitted.get("units", {}))
        self._units_here: dict[str, str] = {}
        self._first_row: int | None = None
        self._long_integers: dict[str, pl.Series] = {}

    def conventions(self) -> dict[str, Any]:
        return {
            "separator": self._table.separator,
            "decimal": self.decimal,
            "date_orders": self.date_orders,
            "missing": self._missing,
            "units": {key: unit for key, unit in self._units_here.items() if unit},
        }

    def unit_of(self, name: str) -> str:
        """The currency or unit that the column's numbers were written with, if any."""
        return self._units_here.get(name_key(name), "")

    def settle_decimal(self, columns: Sequence[pl.Series], rows: pl.Series) -> None:
        """Find the decimal mark from a block's columns that may hold numbers, if still open."""
        if self._first_row is None and len(rows):
            self._first_row = rows[0]
        texts = [column for column in columns if column.dtype == pl.String]
        if self.decimal or not texts:
            return
        self.decimal = numbers.evident_decimal(pl.concat(map(_spread_sample, texts)))
        if self.decimal is None and self._fitted.get("separator", "") == self._table.separator:
            self.decimal = self._fitted["decimal"]
        if self.decimal or not any(numbers.fits_either_decimal(text).any() for text in texts):
            return
        self.decimal = numbers.evident_decimal(pl.concat(texts))
        if self.decimal is None:
            self._refuse_open_decimals(texts, rows)
            self.decimal = "point"

    def _refuse_open_decimals(self, texts: Sequence[pl.Series], rows: pl.Series) -> None:
        for text in texts:
            undecided = numbers.fits_either_decimal(text)
            # Only among semicolons is 1.234 likely to be a thousand and more.
            if self._table.separator != ";":
                undecided &= text.str.contains(",", literal=True)
            if undecided.any():
                problem = (
                    "could have decimals or thousands; pass --decimal point or --decimal comma"
                )
                self._refuse(text, rows, undecided, problem)

    def kind_of(self, cells: pl.Series) -> str:
        """One of "empty", "category" and the kinds in `_EXPECTED`.

        A column that is largely numbers or dates is of that kind, so that reading it reports the
        stray cells instead of turning every value into a label.
        """
        self._check_usable(cells.name)
        if cells.dtype != pl.String:
            return self._kind_of_typed(cells)
        sample = _spread_sample(cells.drop_nulls())
        if len(sample) and self._parse_numbers(sample).is_finite().sum() == len(sample):
            return "number"
        present = self._blank_missing(cells).drop_nulls()
        counts = _spread_sample(present, _KIND_SAMPLE).alias("text").value_counts()
        if counts.is_empty():
            return "empty"
        counts = counts.filter(~pl.col("text").str.to_lowercase().is_in(_MISSING_UNLESS_LABEL))
        distinct, weights = counts.get_columns()
        if distinct.is_empty():
            return "category"

        def largely(matches: pl.Series) -> bool:
            share_of_rows = int(weights.filter(matches).sum()) / int(weights.sum())
            return 2 * matches.sum() > len(distinct) or share_of_rows >= 0.5

        if distinct.str.to_lowercase().is_in(list(_TRUTH)).all():
            return "boolean"
        if largely(dates.are_clock_times(distinct)):
            return "duration"
        days = distinct if dates.are_seasons(distinct) else dates.with_days(distinct)
        if largely(days.str.contains(dates.DATE_LIKE)):
            return "zoned_datetime" if largely(distinct.str.contains(dates.ZONED)) else "datetime"
        is_number = self._parse_numbers(distinct).is_not_null()
        if largely(numbers.resembles_number(distinct) | is_number):
            return "category" if numbers.is_label_set(distinct, weights, is_number) else "number"
        return "category"

    def _check_usable(self, name: str) -> None:
        if fault := self._table.faults.get(name):
            raise ValueError(f"{self._table.path}, column {quoted(name)}: {fault}")

    def _kind_of_typed(self, cells: pl.Series) -> str:
        dtype = cells.dtype
        if not cells.count():
            return "empty"
        if dtype.is_numeric():
            return "number"
        if dtype == pl.Boolean:
            return "boolean"
        if dtype in (pl.Date, pl.Datetime):
            return "zoned_datetime" if getattr(dtype, "time_zone", None) else "datetime"
        if dtype in (pl.Duration, pl.Time):
            return "duration"
        if dtype in (pl.Categorical, pl.Enum):
            return "category"
        raise ValueError(
            f"column {quoted(cells.name)} of {self._table.path} holds {dtype} values, "
            "which a model cannot use; leave it out with --ignore"
        )

    def read(self, cells: pl.Series, rows: pl.Series, kind: str) -> pl.Series:
        """The values of `cells`, null where missing."""
        self._check_usable(cells.name)
        written = cells
        if kind == "number" and cells.dtype == pl.String and self.decimal != "comma":
            plain = cells.cast(pl.Float64, strict=False)  # most columns need nothing more
            if plain.null_count() == cells.null_count() and plain.is_finite().all():
                cells = cells if cells.name in self._fitted.get("exact", ()) else plain
        if cells.dtype.is_float() and kind == "category":
            values = as_labels(cells)
        elif cells.dtype != pl.String and self._kind_of_typed(cells) == kind:
            values = _standard_type(cells, kind)
        else:
            values = self._read_text(as_text(cells), rows, kind)
        if kind == "number":
            if self._missing:  # a mark such as -999 matches -999.0 too
                marks = self._parse_numbers(pl.Series(self._missing)).drop_nulls()
                values = values.set(values.is_in(marks.to_list()), None)
            if not values.is_finite().all():
                values = values.fill_nan(None)
                if values.is_infinite().any():
                    self._refuse(cells, rows, values.is_infinite(), f"is not finite; {_MEND}")
            self._check_unit(cells, rows, values)
            if self._fitting and (long := values.abs() >= EXACT_INTEGERS).any():
                self._check_apart(written.filter(long), rows.filter(long))
            if cells.name in self._fitted.get("exact", ()) and not cells.dtype.is_float():
                whole = as_labels(cells).cast(pl.Int128, strict=False).set(values.is_null(), None)
                values = whole if whole.count() == values.count() else values
        elif kind == "category":
            labels = as_labels(self._blank_missing(values))
            if known := self._fitted.get("labels", {}).get(cells.name):
                labels = values.zip_with(values.is_in(known).fill_null(False), labels)
            values = labels
        return values.alias(cells.name)

    def _check_apart(self, cells: pl.Series, rows: pl.Series) -> None:
        """Different integers, in this block or an earlier one, must stay different as floats."""
        whole = as_labels(cells).cast(pl.Int128, strict=False)
        earlier = self._long_integers.get(cells.name, whole.clear())
        seen = self._long_integers[cells.name] = pl.concat([earlier, whole.drop_nulls()]).unique()
        if (merged := seen.cast(pl.Float64).is_duplicated()).any():
            problem = (
                "has too many digits to tell it from another number of its column; if the column "
                "holds labels, name it in --categorical or --ignore, else subtract its least value"
            )
            self._refuse(as_text(cells), rows, whole.is_in(seen.filter(merged).implode()), problem)

    def _check_unit(self, cells: pl.Series, rows: pl.Series, values: pl.Series) -> None:
        """All of a column's numbers have one unit or none, but a zero needs none."""
        plain = cells.dtype != pl.String or not cells.str.contains(r"[^0-9.,+\-eE ]").any()
        if plain and self._units_here.get(name_key(cells.name)) == "":
            return
        found = pl.repeat("", len(cells), eager=True) if plain else units.units_of(cells)
        telling = values.is_not_null() & ((values != 0) | (found != ""))
        if not telling.any():
            return
        key, first = name_key(cells.name), found[telling.arg_max() or 0]
        fitted = self._units.get(key, "")
        if not self._fitting and key not in self._units_here and bool(first) != bool(fitted):
            had, has = (f"the unit {quoted(one)}" if one else "no unit" for one in (fitted, first))
            warnings.warn(
                f"column {quoted(cells.name)} has {has}, and had {had} at fitting; its numbers "
                "are taken as they stand",
                stacklevel=2,
            )
        unit = self._units_here.setdefault(key, first and (fitted or first))
        if (other := telling & (found != unit)).any():
            like = f"is not in {quoted(unit)}" if unit else "has a unit"
            advice = "; if the column holds labels, name it in --categorical" * self._fitting
            problem = f"{like}, unlike the column's other numbers; give all one unit{advice}"
            self._refuse(as_text(cells), rows, other, problem)

    def _read_text(self, text: pl.Series, rows: pl.Series, kind: str) -> pl.Series:
        if kind == "category":
            return text
        if kind in ("number", "boolean"):
            values = self._parse_numbers(text)
        else:
            text = self._blank_missing(text)
            if kind == "duration":
                values = dates.parse_clock_times(text)
            else:
                zoned = kind == "zoned_datetime"
                values = dates.parse_dates(text, self._date_order(text, rows), zoned)
        unread = (values.is_null() & text.is_not_null()).arg_true()
        if unread.is_empty():
            return values
        words = self._blank_missing(text.gather(unread)).str.to_lowercase()
        stray = ~words.is_in(_MISSING_UNLESS_LABEL)
        if kind in ("number", "boolean"):
            truth = words.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
            if values.drop_nulls().is_in([0.0, 1.0]).all():
                values.scatter(unread, truth)
                stray &= truth.is_null()
        if stray.any():
            self._refuse_stray(text.gather(unread), rows.gather(unread), stray, kind)
        return values

    def _parse_numbers(self, text: pl.Series) -> pl.Series:
        return numbers.parse_numbers(text, self.decimal)

    def _blank_missing(self, text: pl.Series) -> pl.Series:
        text = text.str.strip_chars()
        return text.set(text.is_in([*MISSING, *self._missing]), None)

    def _date_order(self, text: pl.Series, rows: pl.Series) -> str | None:
        order = self._options.date_order or self.date_orders.get(text.name)
        if (months := text.str.contains(dates.SHORT_MONTH)).any():
            if order != "month-first" and not text.filter(months).str.contains(dates.NO_DAY).any():
                problem = (
                    "could end in a year or a day; pass --date-order month-first if it is a year"
                    + ", or name the column in --categorical" * self._fitting
                )
                self._refuse(text, rows, months, problem)
            order = self.date_orders[text.name] = "month-first"
        needs_order = text.str.contains(dates.NEEDS_ORDER)
        if order is None and needs_order.any():
            orders = dates.possible_orders(text)
            if len(orders) > 1:
                choices = " or ".join(f"--date-order {order}" for order in orders)
                self._refuse(text, rows, needs_order, f"is an ambiguous date; pass {choices}")
            order = orders[0] if orders else None
        if order and needs_order.any():
            self.date_orders[text.name] = order
        return order

    def _refuse_stray(
        self, text: pl.Series, rows: pl.Series, stray: pl.Series, kind: str
    ) -> NoReturn:
        first = stray.arg_true()[0]
        cell = text.slice(first, 1)
        advice = _MEND
        if kind == "number" and numbers.evident_decimal(cell):
            advice = "it has another decimal mark than the rest: correct it, or set --decimal"
        elif "datetime" in kind and cell.str.contains(dates.NEEDS_ORDER).any():
            advice = "correct it, or set --date-order"
        elif rows[first] == self._first_row and not cell.str.contains(r"^\W*\d").any():
            advice += "; if this row holds units, pass --units-row"
        if self._fitting:
            advice += "; if the column holds labels, name it in --categorical"
        self._refuse(text, rows, stray, f"is not {_EXPECTED[kind]}; {advice}")

    def _refuse(self, cells: pl.Series, rows: pl.Series, bad: pl.Series, problem: str) -> NoReturn:
        first = bad.arg_true()[0]
        raise ValueError(
            f"{self._table.path}, row {rows[first]}, column {quoted(cells.name)}: "
            f"{quoted(cells[first])} {problem}"
        )


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as the text that a CSV file would hold."""
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells.cast(pl.String)


def as_labels(cells: pl.Series) -> pl.Series:
    """One spelling for what differs only by the program that saved it: 3.0 and 3, TRUE and true."""
    text = as_text(cells)
    if cells.dtype.is_float():  # a long identifier would get an exponent
        whole = cells.set((cells != cells.floor()).fill_null(False), None)
        text = whole.cast(pl.Int128, strict=False).cast(pl.String).fill_null(text)
    distinct = text.drop_nulls().unique()
    labels = distinct.str.strip_chars().str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", "$1")
    labels = labels.str.replace(r"^([\[(]-?\d+)\.0+(, ?[-\w.]+[\])])$", "$1$2")  # a bin's edges
    labels = labels.str.replace(r"^([\[(][-\w.]+, ?-?\d+)\.0+([\])])$", "$1$2")
    labels = labels.str.replace("(?i)^true$", "true").str.replace("(?i)^false$", "false")
    return text if labels.equals(distinct) else text.replace(distinct, labels)


def _standard_type(cells: pl.Series, kind: str) -> pl.Series:
    if kind in ("number", "boolean"):
        return cells.cast(pl.Float64)
    if kind == "category":
        return cells.cast(pl.String)
    if kind == "duration":
        return cells.cast(pl.Duration("us"))
    return cells.cast(pl.Datetime("us", "UTC" if kind == "zoned_datetime" else None))


def _spread_sample(cells: pl.Series, size: int = _QUICK_SAMPLE) -> pl.Series:
    # Drawn at random, since every nth row of a designed experiment can hold the same value.
    return cells if len(cells) <= size else cells.sample(size, seed=0)
