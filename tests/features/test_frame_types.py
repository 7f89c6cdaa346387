"""Every column type of NumPy, pandas, Polars and Arrow reads as the same plain values."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sepspline.features.reading.table import Table

WHOLE, TRUTHS, TEXT = [3, None, 1, 3], [True, None, False, True], ["b", None, "é", "b"]
DECIMALS = [Decimal("2.5"), None, Decimal(1), Decimal("2.5")]
DAYS = [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31), dt.date(1970, 1, 3)]
MOMENTS = [day and dt.datetime(day.year, day.month, day.day) for day in DAYS]
SPANS = [moment and moment - dt.datetime(1970, 1, 1) for moment in MOMENTS]
SECONDS = [172_800, None, -86_400, 172_800]
CLOCK = [dt.time(1), None, dt.time(0, 1), dt.time(1)]
UNITS = ("s", "ms", "us", "ns")

ARROW_COLUMNS = [
    *(
        (pa.array(WHOLE, kind), "number", WHOLE)
        for kind in ("int8", "int64", "uint8", "uint64", "float32", "float64")
    ),
    (pa.array([3.0, np.nan, None, 3.0]), "number", [3, None, None, 3]),
    (pa.array(WHOLE).dictionary_encode(), "number", WHOLE),
    (pa.array(TRUTHS), "number", [1, None, 0, 1]),
    (pa.array(DECIMALS), "number", [2.5, None, 1, 2.5]),
    *(
        (pa.array(TEXT, kind), "text", TEXT)
        for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
    ),
    (pa.array(TEXT).dictionary_encode(), "text", TEXT),
    (
        pa.chunked_array([pa.array(half).dictionary_encode() for half in (TEXT[:2], TEXT[2:])]),
        "text",
        TEXT,
    ),
    *((pa.array(DAYS, kind), "datetime", SECONDS) for kind in (pa.date32(), pa.date64())),
    *((pa.array(MOMENTS, pa.timestamp(unit)), "datetime", SECONDS) for unit in UNITS),
    (pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")), "zoned_datetime", SECONDS),
    *((pa.array(SPANS, pa.duration(unit)), "duration", SECONDS) for unit in UNITS),
    (pa.array(CLOCK), "duration", [3600, None, 60, 3600]),
]
LIBRARIES = {
    "arrow": lambda table: table,
    "arrow-batch": lambda table: table.combine_chunks().to_batches()[0],
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-object": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "lists": lambda table: [[value] for value in table["c"].to_pylist()],
}


def assert_reads_as(X, kind, expected):
    for as_labels in (False, True):
        column = Table(X).column(0, as_labels)
        if column.labels is None:
            values = [None if np.isnan(value) else value for value in column.values]
        else:
            values = [None if code < 0 else column.labels[code] for code in column.values]
        assert (column.kind, values) == (kind, expected)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_arrow_types_in_every_library(convert):
    for values, kind, expected in ARROW_COLUMNS:
        assert_reads_as(convert(pa.table({"c": values})), kind, expected)


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize(
    ("series", "kind", "expected"),
    [
        *(
            (pd.Series(WHOLE, dtype=dtype), "number", WHOLE)
            for dtype in ("Int8", "UInt64", "Float32", "Sparse[float]", "category")
        ),
        (pd.Series(TRUTHS, dtype="boolean"), "number", [1, None, 0, 1]),
        (pd.Series([pd.NA, 1, pd.NaT, np.nan], dtype=object), "number", [None, 1, None, None]),
        (pd.Series(TEXT, dtype="string"), "text", TEXT),
        (pd.Series(TEXT, dtype=pd.CategoricalDtype(["unused", "é", "b"], True)), "text", TEXT),
        (pd.Series(["", "nan", "None"]), "text", ["", "nan", "None"]),
        (pd.Series(pd.cut([1, 3], [0, 2, 4])), "text", ["(0, 2]", "(2, 4]"]),
        (pd.Series([Colour.RED]), "text", ["Colour.RED"]),
        (pd.Series(MOMENTS, dtype="period[D]"), "datetime", SECONDS),
        (pl.Series(WHOLE, dtype=pl.Int128), "number", WHOLE),
        (pl.Series(TEXT, dtype=pl.Enum(["unused", "é", "b"])), "text", TEXT),
        (pl.Series(TEXT, dtype=pl.Object), "text", TEXT),
    ],
    ids=lambda value: str(getattr(value, "dtype", ""))[:20],
)
def test_types_of_one_library(series, kind, expected):
    assert_reads_as(series.to_frame("c"), kind, expected)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        *((np.array([3, 1], t), "number", [3, 1]) for t in ("i1", "u8", "f2", ">f8", "g", "O")),
        *((np.array(["b", "a"], t), "text", ["b", "a"]) for t in "USTO"),
        *((np.array(DAYS, f"M8[{unit}]"), "datetime", SECONDS) for unit in ("D", "h", *UNITS)),
        (np.array(["1970-02"], "M8[M]"), "datetime", [31 * 86_400]),
        (np.ma.array([3, 1], mask=[1, 0]), "number", [None, 1]),
        (np.ma.array(["b", "a"], mask=[1, 0]), "text", [None, "a"]),
    ],
)
def test_numpy_types(values, kind, expected):
    assert_reads_as(values[:, None], kind, expected)


def test_a_moment_is_the_same_number_at_any_resolution(rng):
    moments = rng.integers(-(10**12), 2 * 10**12, 200).astype("M8[ms]")
    expected = Table(moments[:, None]).column(0).values
    np.testing.assert_allclose(expected, moments.astype(np.int64) / 1000, rtol=1e-15)
    stamps = pd.Series(moments.astype("M8[ns]")).to_numpy(object)
    for same in (moments.astype("M8[us]"), moments.astype("M8[ns]"), moments.astype("O"), stamps):
        assert_array_equal(Table(same[:, None]).column(0).values, expected)


@pytest.mark.parametrize(
    "X",
    [
        pa.table({"odd": [[1], [2]]}),
        pl.DataFrame({"odd": [{"a": 1}, {"a": 2}]}),
        *(
            pd.DataFrame({"odd": pd.Series(values, dtype=object)})
            for values in (
                [[1], [2]],
                [(1, 2), (3, 4)],
                [{"a": 1}, None],
                [np.zeros(2), np.zeros(2)],
                [object(), object()],
                [1j, 2],
                [10**400, 1],
                [1, "a"],
                [dt.date(2020, 1, 1), 1.5],
                [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)],
            )
        ),
    ],
)
def test_an_unusable_column_is_named(X, regressor):
    with pytest.raises(ValueError, match="'odd'"):
        regressor().fit(X, [0.0, 1.0])


@pytest.mark.parametrize(
    ("X", "error", "words"),
    [
        (np.zeros(3), ValueError, "Reshape"),
        (np.zeros((2, 2, 2)), ValueError, "shape"),
        (sparse.eye_array(2), TypeError, "Sparse"),
        (pl.LazyFrame({"a": [1]}), ValueError, "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "repeated"),
        (pd.DataFrame([[1, 2]], columns=["1", 1]), ValueError, "repeated"),
    ],
)
def test_what_is_no_table_is_refused(X, error, words):
    with pytest.raises(error, match=words):
        Table(X)


def test_every_library_gives_the_same_model(regressor, wave, rng):
    X, y = wave
    holes = rng.random((4, len(y))) < 0.1
    table = pa.table(
        {
            "number": pa.array(X[:, 0], mask=holes[0]),
            "when": pa.array((X[:, 1] * 1e8).astype("M8[s]"), mask=holes[1]),
            "text": pa.array(rng.choice(["u", "v", "w"], len(y)), mask=holes[2]),
            "flag": pa.array(y > 0.3, mask=holes[3]),
        }
    )
    weights = rng.integers(3, size=len(y))
    frames = [convert(table) for name, convert in LIBRARIES.items() if name != "lists"]
    expected = regressor(max_iter=3).fit(table, y, weights).predict(table)
    for fitted_on, predicted_on in zip(frames, [*frames[1:], table], strict=True):
        model = regressor(max_iter=3).fit(fitted_on, y, weights)
        assert_array_equal(model.predict(predicted_on), expected)
    array = table.to_pandas().to_numpy(object)
    assert_array_equal(regressor(max_iter=3).fit(array, y, weights).predict(array), expected)


def test_memory_layout_changes_nothing_and_inputs_are_left_alone(regressor, wave):
    X, y = wave
    expected = regressor().fit(X, y).predict(X)
    y.flags.writeable = False
    for same in (X.copy(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(">f8")):
        assert_array_equal(regressor().fit(same, y).predict(same), expected)
        assert_array_equal(same, X)
        assert same.flags.writeable


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pd.Series(WHOLE, dtype="Int64"), "number", WHOLE),
        (pd.Series(TEXT), "text", TEXT),
        (pd.Series(MOMENTS, dtype="M8[ns]"), "datetime", SECONDS),
        (pd.Series(SPANS, dtype="m8[ns]"), "duration", SECONDS),
    ],
)
def test_unused_pandas_categories_are_no_labels(values, kind, expected):
    X = pd.DataFrame({"c": values.astype("category")})
    assert_reads_as(X, kind, expected)
    assert Table(X[:2]).column(0).labels == expected[:1]
