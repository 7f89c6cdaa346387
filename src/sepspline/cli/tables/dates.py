"""Dates and clock times as people write them. A cell that is neither becomes null."""

from collections.abc import Sequence

import polars as pl

DATE_LIKE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d\.\d\d\.\d\d|\d\d?[- ]\p{L}{3,9}[- ]\d\d(\d\d)?|\p{L}{3,9} \d\d?, \d{4})([T ]\d.*)?$"
)
ZONED = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
CLOCK_TIME = r"^(\d{1,6})[:.]([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?$"
NEEDS_ORDER = r"^\d\d?[-/.]\d\d?[-/.]\d"

_YEAR, _MONTH = r"((?:1[6-9]|2[01])\d\d)", "(0[1-9]|1[0-2])"
_NAME = (
    r"((?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec))(?i:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
)
SHORT_MONTH, NO_DAY = rf"^{_NAME}-(\d\d)$", r"(00|3[2-9]|[4-9]\d)$"  # Excel's Jan-10
_FIRST_DAYS = {
    SHORT_MONTH: "1-$1-$2",
    rf"^{_YEAR}(?:[-/]|-?M){_MONTH}$": "$1-$2-01",
    rf"^(0?[1-9]|1[0-2])[-/]{_YEAR}$": "$2-$1-01",
    rf"^{_NAME}[- ]{_YEAR}$": "1 $1 $2",
    rf"^{_YEAR}[- ]{_NAME}$": "1 $2 $1",
    **{rf"^(?:{_YEAR}[- ]?Q{n}|Q{n}[- ]{_YEAR})$": f"$1$2-{3 * n - 2}-01" for n in range(1, 5)},
}
_DATES = {
    None: ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y"],
    "day-first": [f"%d{mark}%m{mark}{year}" for year in ("%Y", "%y") for mark in "/.-"],
    "month-first": [f"%m{mark}%d{mark}{year}" for year in ("%Y", "%y") for mark in "/.-"],
    "year-first": [f"%y{mark}%m{mark}%d" for mark in "/.-"],
}
_TIMES = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p"]
_TIMES += [" %H.%M.%S%.f", "T%H.%M.%S%.f", " %H.%M"]


def with_days(text: pl.Series) -> pl.Series:
    """Months and quarters as their first days."""
    for pattern, day in _FIRST_DAYS.items():
        text = text.str.replace(pattern, day)
    return text


def are_seasons(distinct: pl.Series) -> bool:
    """Whether these are pairs of years, such as 2010-11 and 2011-12, rather than months."""
    first, second = (distinct.str.extract(r"^(\d{4})[-/](\d\d)$", at).cast(int) for at in (1, 2))
    return first.count() > 1 and ((first + 1) % 100 == second).all()


def are_clock_times(distinct: pl.Series) -> pl.Series:
    """Which are times. With dots, as in 18.00.00, they are if more read so than as dates."""
    dotted = distinct.str.contains(r"^([01]?\d|2[0-4])(\.[0-5]\d){2}$")
    as_dates = (_all_matches(distinct, _DATES[order]).count() for order in _DATES if order)
    if dotted.any() and dotted.sum() > max(as_dates) and distinct.str.contains(DATE_LIKE).any():
        return dotted
    return distinct.str.contains(CLOCK_TIME) & distinct.str.contains(":", literal=True)


def parse_dates(text: pl.Series, order: str | None, zoned: bool) -> pl.Series:
    """Dates like 01/02/2024 are read only given their `order`. Zoned ones come back in UTC."""
    text, times = with_days(text), _TIMES
    if zoned:
        text = text.str.replace(r" ?(Z|UTC)$", "+00:00")
        times = [time + "%#z" for time in _TIMES[1:]]
    dtype = pl.Datetime("us", "UTC" if zoned else None)
    needs_order = text.str.contains(NEEDS_ORDER)
    values = _first_match(text.set(needs_order, None), _DATES[None], times, dtype)
    if order is None:
        return values
    return values.fill_null(_first_match(text.set(~needs_order, None), _DATES[order], times, dtype))


def possible_orders(text: pl.Series) -> list[str]:
    """The orders that read the most of these dates. Several mean that the user must choose."""
    days = text.str.extract(NEEDS_ORDER + r"\d*", 0).drop_nulls().unique()
    readings = {order: _all_matches(days, _DATES[order]) for order in _DATES if order}
    most = max(values.count() for values in readings.values())
    best = {order: values for order, values in readings.items() if values.count() == most}
    if "year-first" in best and len(best) > 1:
        # Most dates like 25/03/24 allow the year first: a rival only if it spans fewer years.
        years = {order: values.dt.year().n_unique() for order, values in best.items()}
        if years.pop("year-first") >= min(years.values()):
            del best["year-first"]
    return list(best) if most else []


def _all_matches(days: pl.Series, layouts: Sequence[str]) -> pl.Series:
    readings = [_read(days, layout, pl.Datetime("us")).drop_nulls() for layout in layouts]
    return pl.concat(readings)


def _first_match(
    text: pl.Series, dates: Sequence[str], times: Sequence[str], dtype: pl.Datetime
) -> pl.Series:
    values = pl.repeat(None, len(text), dtype=dtype, eager=True).alias(text.name)
    pending = text.is_not_null().arg_true()
    layouts = [date + time for date in dates for time in times]
    # Layouts are tried on a few cells, and the one that fits is then applied to all.
    while len(pending):
        few = text.gather(pending.head(100))
        layout = next((layout for layout in layouts if _read(few, layout, dtype).count()), None)
        if layout is None:
            break
        parsed = _read(text.gather(pending), layout, dtype)
        values.scatter(pending, parsed)
        pending = pending.filter(parsed.is_null())
    return values


def _read(text: pl.Series, layout: str, dtype: pl.Datetime) -> pl.Series:
    parsed = text.str.strptime(dtype, layout, strict=False)
    return parsed.set(parsed.dt.year().fill_null(0) < 1000, None)  # %Y takes 24 for the year 24


def parse_clock_times(text: pl.Series) -> pl.Series:
    """Hours:minutes or hours:minutes:seconds, as durations."""
    *parts, half = text.str.extract_groups(CLOCK_TIME).struct.unnest().get_columns()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    hours = (hours % 12 + 12 * half.is_in(["p", "P"]).cast(int)).fill_null(hours)
    hours = hours.set(text.str.contains(r"^\d+\.\d+$").fill_null(False), None)  # 1.50 is a number
    total = 3600 * hours + 60 * minutes + seconds.fill_null(0)
    return (total * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).alias(text.name)
