"""A table as users save it gives the same rows as the clean one, or an error with the cause."""

import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sepspline.cli.arguments import build_parser
from sepspline.cli.tables import parquet, text
from sepspline.cli.training import prepare_training

CLEAN = """\
speed,angle,city,noise
1910.5,-3,Zürich,0.25
,7,Oslo,-1.5
12.125,0,Zürich,2.75
"""
EXPECTED = pl.DataFrame(
    {
        "speed": [1910.5, None, 12.125],
        "angle": [-3.0, 7.0, 0.0],
        "city": ["Zürich", "Oslo", "Zürich"],
        "noise": [0.25, -1.5, 2.75],
    }
)
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")
WITH_NA = CLEAN.replace("\n,", "\nNA,")


def prepare(path, *options):
    arguments = ["fit", str(path), "--target", "noise", "--out", "unused", *options]
    return prepare_training(build_parser().parse_args(arguments))


def rows_of(training):
    return training.dataset.features.with_columns(training.dataset.target).rename(str.lower)


@pytest.fixture
def read(tmp_path):
    def read(content, *options, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return prepare(path, *options)

    return read


@pytest.fixture
def column(read):
    """The values that a feature with these cells is read as."""

    def column(cells, *options, separator=","):
        lines = [f'"{cell}"{separator}{row}' for row, cell in enumerate(cells)]
        content = "\n".join([f"x{separator}noise", *lines])
        return read(content, *options).dataset.features["x"].to_list()

    return column


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "thousands points": DECIMAL_COMMAS.replace("1910", "1.910"),
    "thousands spaces": DECIMAL_COMMAS.replace("1910", "1\u00a0910"),
    "thousands commas": CLEAN.replace("1910.5", '"1,910.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "  " + WITH_NA.replace(",", "   ").replace("\n", " \n  "),
    "spaces and tabs": WITH_NA.replace(",", " \t", 5).replace(",", " "),
    "spaces and decimal commas": WITH_NA.replace(",", " ").replace(".", ","),
    "commented header": "# " + WITH_NA.replace(",", " ") + "# the end\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Wind tunnel noise log\n\n" + CLEAN,
    "padded title": "Tunnel log;;;\n;;;\n" + DECIMAL_COMMAS,
    "export details": "Exported,2024-01-02\nTarget,noise\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("0.25\n", "0.25\n\n  \n,,,\n") + ",,,\n\n",
    "NA": WITH_NA,
    "n/a": CLEAN.replace("\n,", "\n n/a ,"),
    "question mark": CLEAN.replace("\n,", "\n?,"),
    "padded and cased header": CLEAN.replace(
        "speed,angle,city,noise", " Speed ,ANGLE,city , Noise"
    ),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "spare separators": CLEAN.replace("\n", ",\n"),
    "spare separators below the header": CLEAN.replace("5\n", "5,\n"),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "fortran exponent": CLEAN.replace("1910.5", "1.9105D+03"),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_forms_of_one_table(read, content):
    training = read(content)
    assert_frame_equal(rows_of(training), EXPECTED)
    assert not training.notes


def test_gzip(read):
    assert_frame_equal(rows_of(read(gzip.compress(CLEAN.encode()), name="a.CSV.GZ")), EXPECTED)
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(gzip.compress(CLEAN.encode())[:-12], name="a.csv.gz")


NEED_AN_OPTION = [
    (CLEAN.encode("cp1252"), "--encoding cp1252", "not utf-8 text"),
    (CLEAN.encode("utf-16"), "--encoding utf-16", "not utf-8 text"),
    (CLEAN.replace("noise\n", "noise\nm/s,deg,,dB\n"), "--units-row", "row 2, column 'speed'"),
    (CLEAN.replace("\n,", "\n#DIV/0!,"), "--missing #DIV/0!", "row 3, column 'speed': '#DIV/0!'"),
]


@pytest.mark.parametrize(("content", "option", "cause"), NEED_AN_OPTION)
def test_the_error_names_the_option_that_settles_it(read, content, option, cause):
    with pytest.raises(ValueError, match=f"{cause}.*{option.split()[0]}"):
        read(content)
    assert_frame_equal(rows_of(read(content, *option.split())), EXPECTED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("^a$,noise\n1,2\n", "rename"),
        (CLEAN + "1922.625,4,Total,1.5\n", "row 5 holds totals"),
        ("speed,noise\n", "no rows"),
        ("a,a,noise\n1,2,3\n", "several columns named 'a'"),
        (CLEAN + "5,6\n", "row 5 has 2 cells"),
        (CLEAN + "5,6,Oslo,1,9\n", "row 5 has 5 cells"),
        (CLEAN + '5,6,"Oslo,1\n7,8,Oslo,2\n', "row 5: a quote"),
        (CLEAN.replace("12.125", "inf"), "row 4, column 'speed': 'inf' is not finite"),
        ("1.5\t2\t3\n4.5\t5\t6\n", "--no-header"),
        (CLEAN.replace("noise", "noize"), "did you mean 'noize'"),
        ("x,noise\n1,\n2,NA\n", "has no values"),
    ],
)
def test_unusable_tables(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["*", "count", "text", "label", "literal"])
def test_names_that_mean_something_to_polars(read, name):
    for old in ("speed", "city"):
        rows = read(CLEAN.replace(old, name)).dataset
        assert rows.features[name].to_list() == EXPECTED[old].to_list()
        assert rows.fingerprint() == read(CLEAN).dataset.fingerprint()


def test_over_a_thousand_columns(read):
    values = np.random.default_rng(0).random((3, 1002))
    frame = pl.DataFrame(values, ["noise", *map("x{}".format, range(1001))])
    assert_frame_equal(read(frame.write_csv()).dataset.features, frame.drop("noise"))


def test_without_a_header(read):
    training = read("1.5\t2\t3.5\n4.5\t5\t6.5\n0\t0\t0\n", "--no-header", "--target", "column3")
    assert rows_of(training).rows() == [(1.5, 2, 3.5), (4.5, 5, 6.5), (0, 0, 0)]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", "about 3", "4.5"],
        ["1.5", "2.5", "3,5", "4.5"],
        ["<LOD"] * 9 + ["0.3", "0.4"],
        ["12%", "15%", "0.2"],
        ["$1,200.00", "€30.50", "$7.25"],
        ["1.5 kg", "2 kg", "300 g"],
        ["US$1.5", "2.5 CHF"],
        ["1.5", "2.5", "3 kg"],
        ["(1.5)", "(2.5)", "3.5"],
        [f"{count} pcs" for count in range(30)] * 2,
        ["2024-01-05", "2024-01-06", "soon"],
    ],
)
def test_stray_cells_never_turn_numbers_into_labels(column, cells):
    with pytest.raises(ValueError, match=r"row \d+, column 'x'.*--categorical"):
        column(cells)
    assert column(cells, "--categorical", "x") == cells


def test_labels_that_resemble_other_things(column):
    assert column(["2WD", "4WD", "2WD"]) == ["2WD", "4WD", "2WD"]
    assert column(["Na", "None", "K", "NA"]) == ["Na", "None", "K", None]
    assert column(["3", "3.0", " 4"], "--categorical", "x") == ["3", "3", "4"]
    assert column(["TRUE", "false", "n/a"]) == [1, 0, None]
    assert column(["1.5", "-999", "-999.0"], "--missing=-999") == [1.5, None, None]


def test_a_mark_that_could_be_decimal_or_thousands(column):
    assert column(["1.234", "5.678"]) == [1.234, 5.678]
    for cells, separator in ((["1,234", "5"], ","), (["1.234", "5"], ";")):
        with pytest.raises(ValueError, match="--decimal"):
            column(cells, separator=separator)
    assert column(["1,234", "5"], "--decimal", "comma") == [1.234, 5]
    assert column(["1,234", "5"], "--decimal", "point") == [1234, 5]
    assert column(["1.234", "0,5"], separator=";") == [1234, 0.5]


@pytest.mark.parametrize(
    "layout",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%m/%d/%y %I:%M %p"],
)
def test_dates(column, layout):
    days = [datetime(2024, 1, 2), datetime(2024, 3, 25)]
    assert column([day.strftime(layout) for day in days]) == days


def test_open_dates_zones_and_times(column):
    with pytest.raises(ValueError, match="--date-order"):
        column(["01/02/2024", "03/04/2024"])
    assert column(["01/02/2024"], "--date-order", "day-first") == [datetime(2024, 2, 1)]
    with pytest.raises(ValueError, match="--date-order year-first"):
        column(["24-01-05", "24-03-25"])
    assert column(["24-01-05"], "--date-order", "year-first") == [datetime(2024, 1, 5)]
    noon = datetime(2024, 6, 1, 12, tzinfo=UTC)
    assert column(["2024-06-01T12:00:00Z", "2024-06-01 14:00:00+02:00"]) == [noon, noon]
    assert column(["0:30", "26:00:01.5"]) == [
        timedelta(minutes=30),
        timedelta(hours=26, seconds=1.5),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_blocks_of_any_size_agree_with_pandas(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    labels = ["plain", "a, b", 'a 5" pipe', "two\nlines", "é;"]
    frame = pd.DataFrame(
        {
            "late": np.r_[np.full(25, np.nan), random.normal(size=15)],
            "label": random.choice(labels, 40, p=[0.7, 0.1, 0.05, 0.05, 0.1]),
            "noise": random.normal(size=40),
        }
    )
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", int(random.integers(10, 300)))
    assert_frame_equal(rows_of(read(frame.to_csv(index=False))), pl.from_pandas(frame))


def test_a_late_stray_cell_is_reported_at_its_line(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50)
    with pytest.raises(ValueError, match="row 105, column 'x': 'oops'"):
        read("Title\nx,noise\n" + "1.5,2.5\n" * 50 + "\n\n" + "1.5,2.5\n" * 50 + "oops,1\n")


def test_workbook_with_notes_a_title_and_margins(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the noise tests"])
    sheet = workbook.create_sheet("Runs")
    for row in [["Tunnel log"], [], EXPECTED.columns, *EXPECTED.rows()]:
        sheet.append([None, *row])
    workbook.save(path := tmp_path / "data.xlsx")
    assert_frame_equal(rows_of(prepare(path)), EXPECTED)
    with pytest.raises(ValueError, match=r"no sheet 'Ruins'.*'Runs'"):
        prepare(path, "--sheet", "Ruins")

    sheet["B4"], sheet["B5"] = "1910,5", "2,5"  # text beside the true number 12.125
    workbook.save(path)
    assert rows_of(prepare(path))["speed"].to_list() == [1910.5, 2.5, 12.125]
    sheet.merge_cells("C4:C5")
    workbook.save(path)
    assert rows_of(prepare(path))["angle"].to_list() == [-3, -3, 0]
    sheet["B5"] = "#DIV/0!"
    workbook.save(path)
    with pytest.raises(ValueError, match="row 5, column 'speed': '#DIV/0!'"):
        prepare(path)


def test_parquet_file_and_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "STRETCH_CELLS", 8)
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 8)
    stored = EXPECTED.cast({"angle": pl.Int8, "city": pl.Categorical})
    stored.write_parquet(tmp_path / "runs [1].parquet")
    assert_frame_equal(rows_of(prepare(tmp_path / "runs [1].parquet")), EXPECTED)

    folder = tmp_path / "runs"
    EXPECTED.to_pandas().to_parquet(folder, partition_cols=["city"])
    (folder / "_SUCCESS").touch()
    assert_frame_equal(
        rows_of(prepare(folder)), EXPECTED, check_row_order=False, check_column_order=False
    )


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read(CLEAN, name=name)


def test_identifiers_are_left_out_aloud(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sample_id": random.choice(10**6, 30, replace=False),
            "tag": [f"part-{letter}x" for letter in range(30)],
            "year": np.arange(1990, 2020),
            "pipe_ID": random.random(30),
            "noise": random.random(30),
        }
    )
    training = read(frame.to_csv())
    assert training.dataset.features.columns == ["year", "pipe_ID"]
    left_out = {name for name, _, why in training.columns if "identifier" in why}
    assert left_out == {"column1", "sample_id", "tag"}
    assert "'year' counts up by one" in training.notes[0]
    assert "sample_id" in read(frame.to_csv(), "--use", "sample_id").dataset.features.columns


def test_rows_without_a_target_are_counted(read):
    training = read(CLEAN + "1,2,Oslo,\n3,4,OSLO,NA\n5,6,OSLO,1\n")
    assert len(training.dataset) == 4
    assert training.notes[0] == "2 rows without a target left out"
    assert "'OSLO', 'Oslo'" in training.notes[1]


@pytest.mark.parametrize(
    ("name", "values", "options", "task", "first"),
    [
        ("y", "1.5 2.5 3.5", [], "regression", 1.5),
        ("y", "3 4 5", [], "regression", 3),
        ("y", "3 4 5", ["--task", "classification"], "classification", 3),
        ("fault class", "3 4 5", [], "classification", 3),
        ("y", "0 1.0 1", [], "classification", 0),
        ("y", "0 1 1", ["--loss", "poisson"], "regression", 0),
        ("y", "TRUE False true", [], "classification", "true"),
        ("y", "pass fail pass", [], "classification", "pass"),
    ],
)
def test_task(read, name, values, options, task, first):
    content = f"x,{name}\n" + "".join(f"0.5,{value}\n" for value in values.split())
    training = read(content, "--target", name, *options)
    assert (training.task, training.dataset.target[0]) == (task, first)


def test_a_row_counter_is_left_out_although_rows_lack_a_target(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"case": np.arange(1, 31), "x": random.random(30)})
    frame["noise"] = np.where(frame["case"] % 7 == 0, np.nan, random.random(30))
    assert read(frame.to_csv(index=False)).dataset.features.columns == ["x"]
