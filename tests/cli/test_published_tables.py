"""Units, months, workbooks and Parquet folders as other programs write them."""

from datetime import UTC, datetime, timedelta

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import sepspline
from sepspline.cli.tables import CellReader, ReadingOptions, open_table, read_columns, text

OPTIONS = ReadingOptions()


def read(path, wanted=None, options=OPTIONS, fitted=None):
    table = open_table(path, options, ["y"])
    reader = CellReader(table, options, fitted)
    frame, _ = read_columns(table, reader, wanted or dict.fromkeys(table.columns))
    return frame.to_dict(as_series=False), reader


@pytest.fixture
def column(tmp_path):
    def column(cells, **arguments):
        pl.DataFrame({"x": cells, "y": 1}).write_csv(tmp_path / "t.csv")
        values, reader = read(tmp_path / "t.csv", **arguments)
        return values["x"], reader

    return column


@pytest.mark.parametrize(
    "form",
    [
        "${}",
        "US${}",
        "R$ {}",
        "CHF {}",
        "EUR{}",
        "{} USD",
        "{} €",
        "{} kr.",
        "${} CAD",
        "{}%",
        "{} kg",
        "{}mm",
        "{} °C",
        "{} km/h",
        "{} m²",
        "{} kWh",
        "{}V",
        "{} A",
        "{} €/kg",
    ],
)
def test_numbers_with_one_unit(column, form):
    for texts in (["1,200.50", "-3.25", "7"], ["1.200,50", "-3,25", "7"]):
        values, reader = column([*map(form.format, texts), "0", "n/a"])
        assert values == [1200.5, -3.25, 7, 0, None]
        assert reader.unit_of("x") == " ".join(form.replace("{}", " ").split())


@pytest.mark.parametrize(
    "cells",
    [
        ["A12", "A13"],
        ["12A", "12B", "14C"],
        ["SKU 1", "SKU 2"],
        ["1st", "2nd"],
        ["4G", "5G"],
        ["2010-11", "2011-12"],
        ["1 year", "2 years", "10+ years"],
        ["Mars 2020", "Junk 2021"],
    ],
)
def test_codes_stay_labels(column, cells):
    assert column(cells)[0] == cells


@pytest.mark.parametrize("cells", [["$1.5"] * 20 + ["2.5"] * 20, ["2.5"] * 20 + ["$1.5"] * 20])
def test_a_unit_may_not_change_between_blocks(column, cells, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1)
    with pytest.raises(ValueError, match=r"row 22, column 'x'.*one unit"):
        column(cells)


def test_a_later_table_keeps_the_unit_of_the_fit(column):
    fitted = column(["-$1.5", "$2"])[1].conventions()
    assert column(["-$3.5"], fitted=fitted)[0] == [-3.5]
    with pytest.raises(ValueError, match=r"row 2, column 'x': '€3' is not in '\$'"):
        column(["€3"], fitted=fitted)
    with pytest.warns(UserWarning, match=r"'x' has no unit, and had the unit '\$'"):
        assert column(["3"], fitted=fitted)[0] == [3]


def test_a_price_is_a_regression_target_and_the_summary_gives_its_unit(command, runs):
    runs.assign(noise=runs.noise.map("CHF {:.2f}".format))[:60].to_csv("t.csv", index=False)
    out = command("fit t.csv --target noise --out m --smoothing 1e-4 --holdout none").out
    assert "in 'CHF'" in out and "Task: regression" in out


@pytest.mark.parametrize(
    "cells",
    [
        "1990-01|1991-10",
        "1990/01|1991/10",
        "1990M01|1991M10",
        "1/1990|10/1991",
        "1990Q1|1991-Q4",
        "Jan 1990|October 1991",
        "JAN-1990|1991 Oct",
        "Q1 1990|Q4 1991",
    ],
)
def test_months_and_quarters_are_their_first_days(column, cells):
    assert column(cells.split("|"))[0] == [datetime(1990, 1, 1), datetime(1991, 10, 1)]


def test_times_with_dots_or_halves_of_the_day(column):
    times = [
        timedelta(hours=18),
        timedelta(minutes=30),
        timedelta(hours=10, minutes=11, seconds=12),
    ]
    assert column(["18.00.00", "00.30.00", "10.11.12"])[0] == times
    assert column(["6:00 PM", "12:30 am", "10:11:12 AM"])[0] == times
    assert column(["25.03.2004 18.00.00"])[0] == [datetime(2004, 3, 25, 18)]
    assert column(["23.03.24", "14.11.23"])[0] == [datetime(2024, 3, 23), datetime(2023, 11, 14)]


def test_cells_that_are_long_or_look_compressed(column, tmp_path):
    assert column(["x^2", "x^3"])[0] == ["x^2", "x^3"]
    cells = ["word " * 50_000 + "\nend", "short"]
    assert column(cells)[0] == cells


def test_bins_and_long_floats_have_one_spelling(column, tmp_path):
    assert column(["(0.0, 1.5]", "(0, 1.5]", "[-2.0, 10.0)"])[0] == ["(0, 1.5]"] * 2 + ["[-2, 10)"]
    pl.DataFrame({"x": [1e18, 0.5, None], "y": 1}).write_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet", {"x": "category"})[0]["x"] == [str(10**18), "0.5", None]


def test_long_identifiers_of_a_python_model_are_read_exactly(command, regressor):
    X, y = pl.DataFrame({"id": [10**18 + 1, 10**18 + 2, None] * 10}), [1.0, 2.0, 3.0] * 10
    sepspline.save(regressor(categorical_features=["id"]).fit(X, y), "m")
    X.with_columns(other=1).write_csv("t.csv")
    assert "warning" not in command("predict m t.csv --out out.csv").err
    assert pl.read_csv("out.csv")["prediction"].to_list() == pytest.approx(y, abs=0.01)


@pytest.mark.parametrize("row", ["gas,four,four,0.5,1.5", "gas,four,two,0.5,1.5", "y,n,y,n,y"])
def test_a_file_without_a_header_is_told_so(command, tmp_path, row):
    (tmp_path / "t.csv").write_text(f"{row}\n" * 5)
    assert "--no-header" in command("fit t.csv --target y --out m", status=1).err


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    book = openpyxl.Workbook()
    for number, sheet in enumerate([book.active, book.create_sheet("new")]):
        sheet.append(["x", "y"])
        sheet.append([number, 5])
    book["Sheet"].sheet_state, book.active = state, 1
    book.save(path := tmp_path / "t.xlsx")
    assert read(path)[0]["x"] == [1]
    assert read(path, options=ReadingOptions(sheet="Sheet"))[0]["x"] == [0]


def test_formulas_without_values_are_named(tmp_path):
    path, rows = tmp_path / "t.xlsx", [["x", "y"], [1, "=A2*2"], [2, "=A3*2"]]

    def check_refused():
        with pytest.raises(ValueError, match="column 'y': the formula in B2 has no stored value"):
            read(path)
        assert read(path, {"x": None})[0] == {"x": [1, 2]}

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    check_refused()
    for values in ([0, 0], [0, 4]):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, rows[0])
            for at, value in enumerate(values, 1):
                sheet.write(at, 0, at)
                sheet.write_formula(at, 1, rows[at][1], value=value)
        if any(values):
            assert read(path)[0]["y"] == values
        else:
            check_refused()


def test_a_folder_has_the_columns_of_its_files_and_subfolders_only(tmp_path):
    folder = tmp_path / "run=3" / "day=4"
    index = pd.MultiIndex.from_tuples([(5, "a"), (9, "b"), (7, "c")])
    frame = pd.DataFrame({"y": [1, 2, 3], "town": ["A/B=C", "Zürich", None], "year": 2024}, index)
    frame.to_parquet(folder, partition_cols=["year", "town"])
    assert read(folder)[0] == frame.to_dict("list") | {"town": ["A/B=C", "Zürich", None]}
    assert list(read(min(folder.rglob("*.parquet")))[0]) == ["y"]


def test_files_whose_types_differ(tmp_path):
    day = datetime(2024, 1, 2)
    first = {"y": [1], "text": [None], "day": [float("nan")], "kind": pd.Categorical(["a"])}
    second = {"kind": ["b"], "y": [2.5], "text": ["b"], "day": [day]}
    for name, columns, zone in (("a", first, "+05:30"), ("b", second, "-02:00")):
        zoned = pd.to_datetime([f"2024-01-02 12:00{zone}"])
        pd.DataFrame(columns | {"at": zoned}).to_parquet(tmp_path / f"{name}.parquet")
    instants = [datetime(2024, 1, 2, 6, 30, tzinfo=UTC), datetime(2024, 1, 2, 14, tzinfo=UTC)]
    expected = {"y": [1, 2.5], "text": [None, "b"], "day": [None, day], "kind": ["a", "b"]}
    assert read(tmp_path)[0] == expected | {"at": instants}
    assert read(tmp_path / "a.parquet")[0]["at"] == instants[:1]
    pd.DataFrame(second).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(ValueError, match=r"c\.parquet has the column 'at'"):
        read(tmp_path)
