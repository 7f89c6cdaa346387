"""Text for CSV files, which must stay text when a spreadsheet opens them."""

import polars as pl

_STARTS_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-]([\d.,]+([eE][+-]?\d+)?|inf)?\s*$"


def as_spreadsheet_text(text: pl.Series) -> pl.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    text = text.replace("", None)  # Polars would write an empty text as two quotes
    suspects = text.str.contains(_STARTS_FORMULA).arg_true()
    formulas = suspects.filter(~text.gather(suspects).str.contains(_SIGNED_NUMBER))
    if formulas.is_empty():
        return text
    return text.clone().scatter(formulas, "'" + text.gather(formulas))
