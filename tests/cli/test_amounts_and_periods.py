"""Amounts, months and long numbers keep their meaning, or the cause is named."""

from datetime import datetime

import pandas as pd
import pytest

from sepspline.cli.arguments import build_parser
from sepspline.cli.tables import text
from sepspline.cli.training import prepare_training


@pytest.fixture
def prepare(tmp_path):
    def prepare(cells, *options, kind="csv", target="y"):
        path = tmp_path / f"data.{kind}"
        frame = pd.DataFrame({"x": cells}).assign(y=lambda d: d.index / 7, z=lambda d: d.y**2)
        getattr(frame, f"to_{kind}")(path, index=False)
        arguments = ["fit", str(path), "--target", target, "--out", "unused", *options]
        return prepare_training(build_parser().parse_args(arguments))

    return prepare


def values(training):
    return training.dataset.features["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$160K", "-$2.5K", "($3K)"], [160, -2.5, -3]),
        (["160 sq ft", "1,200.5 sq ft"], [160, 1200.5]),
        (["($5.00)", "$ (1,200.50)", "$7.00"], [-5, -1200.5, 7]),
        (["(5.50 EUR)", "7.25 EUR"], [-5.5, 7.25]),
        (["4K", "8K"], ["4K", "8K"]),
        (["Dec-99", "Jan-10"], [datetime(1999, 12, 1), datetime(2010, 1, 1)]),
    ],
)
def test_cells_as_spreadsheets_show_them(prepare, cells, expected):
    assert values(prepare(cells)) == expected


def test_thousands_beside_millions_are_refused(prepare):
    with pytest.raises(ValueError, match="one unit"):
        prepare(["$160K", "$1.2M"])


def test_an_unknown_unit_is_named(prepare):
    cells = [f"{count} metric tons" for count in range(12)]
    assert "remove 'metric tons'" in prepare(cells, target="x").task_reason
    assert "remove 'metric tons'" in prepare(cells).columns[0][2]


def test_months_that_could_be_days(prepare):
    with pytest.raises(ValueError, match="a year or a day"):
        prepare(["Jan-10", "May-11"])
    read = values(prepare(["Jan-10", "May-11"], "--date-order", "month-first"))
    assert read == [datetime(2010, 1, 1), datetime(2011, 5, 1)]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_long_integers_never_merge(prepare, kind, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1)
    cells = [10**18, 10**18, 10**18 + 1]
    with pytest.raises(ValueError, match=r"column 'x'.*too many digits"):
        prepare(cells, kind=kind)
    assert values(prepare(cells, "--categorical", "x", kind=kind)) == list(map(str, cells))
    assert values(prepare([10**18, 2 * 10**18], kind=kind)) == [1e18, 2e18]


@pytest.mark.parametrize("unit", ["M", "2M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h"])
def test_parquet_periods_are_their_starts(prepare, unit):
    periods = pd.PeriodIndex(["1965-02-11", "2024-11-30", None], freq=unit)
    assert values(prepare(periods, kind="parquet")) == [*periods[:2].start_time, None]


def test_parquet_intervals_are_labels(prepare):
    bins = pd.arrays.IntervalArray.from_tuples([(0, 1.5), (1.5, 3), None], closed="left")
    assert values(prepare(bins, kind="parquet")) == ["[0, 1.5)", "[1.5, 3)", None]
