"""Columns that mix numbers and text: sets of labels, and errors among numbers."""

import polars as pl
import pytest

from sepspline.cli.tables.numbers import is_label_set

MEASUREMENTS = [str(value) for value in range(200)]


@pytest.mark.parametrize(
    ("numbers", "texts", "text_count", "expected"),
    [
        (["1", "2", "3"], [">3"], 20, True),
        (MEASUREMENTS, ["V45", "V56", "V57", "V58", "E888"], 3, True),
        (["1", "2", "3"], ["2o"], 1, False),
        (["1", "2", "3"], ["#DIV/0!"], 20, False),
        (MEASUREMENTS, ["<LOD"], 50, False),
    ],
)
def test_text_is_told_from_errors(numbers, texts, text_count, expected):
    counts = pl.Series([20] * len(numbers) + [text_count] * len(texts))
    is_number = pl.Series([True] * len(numbers) + [False] * len(texts))
    assert is_label_set(pl.Series(numbers + texts), counts, is_number) == expected
