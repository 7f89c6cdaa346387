"""Numbers as people write them. A cell that is no number becomes null; callers say why."""

import polars as pl

from sepspline.cli.tables.units import without_units

_GAP = "[ '\u2019\u00a0\u202f\u2009]"
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_NUMBER_LIKE = (
    rf"^[(<>~≤≥+\-\u2212\p{{Sc}} ]*[.,]?\d(\d|[.,]|{_GAP})*([eE][+-]?\d+)?[)%\-\p{{Sc}}\s]*$"
)
_WITH_UNIT = r"^([+-]?\d[\d.,]*\s?[^\d\s]{1,6}|\p{L}{1,4}\.? [\d.,]+[.,]\d\d)$"
_MAX_LABELS = 30
_MIN_LABEL_ROWS = 10
_MIN_CODES = 5


def parse_numbers(text: pl.Series, decimal: str | None) -> pl.Series:
    """`decimal` is "point", "comma", or `None` to accept points but no commas."""
    if decimal == "comma":
        plain = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    else:
        plain = text
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    failed = (values.is_null() & text.is_not_null()).arg_true()
    return values.scatter(failed, _parse_ornate(without_units(text.gather(failed)), decimal))


def _parse_ornate(text: pl.Series, decimal: str | None) -> pl.Series:
    """Padding, thousands marks, the typographic minus and Fortran's exponent."""
    mark = "," if decimal == "comma" else r"\."
    group = {"comma": rf"(\.|{_GAP})", "point": f"(,|{_GAP})", None: _GAP}[decimal]
    cell = pl.first().str.strip_chars().str.replace_all("\u2212", "-", literal=True)
    cell = cell.str.replace(r"[dD]([+-]\d+)$", "e$1")
    grouped = cell.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({mark}\d*)?$")
    cell = pl.when(grouped).then(cell.str.replace_all(group, "")).otherwise(cell)
    if decimal == "comma":
        cell = cell.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return text.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()


def evident_decimal(text: pl.Series) -> str | None:
    """The decimal mark that most of the cells which allow only one have."""
    as_point = parse_numbers(text, "point").is_not_null()
    as_comma = parse_numbers(text, "comma").is_not_null()
    points, commas = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
    if not points and not commas:
        return None
    return "comma" if commas > points else "point"


def fits_either_decimal(text: pl.Series) -> pl.Series:
    """Cells like 1.234 and 1,234."""
    return without_units(text).str.strip_chars().str.contains(_EITHER_MARK)


def resembles_number(distinct: pl.Series) -> pl.Series:
    """Which of a column's distinct texts were meant as numbers, readable or not: (12), 3 pcs."""
    resembling = distinct.str.contains(_NUMBER_LIKE)
    with_unit = distinct.str.contains(_WITH_UNIT)
    # A few of these are labels (2WD, 4WD); many are measurements.
    return resembling | with_unit if with_unit.sum() > 20 else resembling


def is_label_set(distinct: pl.Series, counts: pl.Series, is_number: pl.Series) -> bool:
    """Whether a column's text is part of a set of labels, rather than errors among its numbers.

    That holds for a few often repeated values, such as 1, 2 and >2, and for codes such as V56.
    """
    texts = distinct.filter(~is_number)
    if int(counts.filter(~is_number).sum()) < _MIN_LABEL_ROWS or texts.str.starts_with("#").any():
        return False
    if len(distinct) <= min(_MAX_LABELS, int(counts.sum()) / _MIN_LABEL_ROWS):
        return True
    return len(texts) >= _MIN_CODES and texts.str.contains(r"^[A-Za-z]\d[\d.]*$").all()
