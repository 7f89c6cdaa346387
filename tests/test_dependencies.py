"""One short use of each dependency. CI also runs this on Python 3.15."""

import dask.dataframe as dd
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import sepspline
from sepspline.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds one table in three formats, and a model of it."""
    folder, random = tmp_path_factory.mktemp("dependencies"), np.random.default_rng(0)
    days, codes = random.integers(0, 300, 200), random.integers(0, 2, 200)
    frame = pl.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + days,
            "site": np.array(["north", "south"])[codes],
            "price": [f"${price:.2f}" for price in random.random(200)],
            "y": days / 100 + codes,
        }
    )
    frame.write_csv(folder / "t.csv")
    frame.to_pandas().to_parquet(folder / "t.parquet", partition_cols=["site"])
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        frame.write_excel(book)
    fit = ["fit", folder / "t.csv", "--target", "y", "--out", folder / "m.sepspline"]
    run(*fit, "--rank", "2", "--smoothing", "1e-5", "--report", folder / "report.html")
    return folder


def run(*words):
    assert main([*map(str, words), "--traceback"]) == 0


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_each_format_is_read(folder, name):
    run("predict", folder / "m.sepspline", folder / name, "--out", folder / "out.csv")
    rows = pl.read_csv(folder / "out.csv")
    assert_allclose(rows["prediction"], rows["y"], atol=0.05)


def test_the_report_and_the_graph_are_written(folder):
    assert "<img" in (folder / "report.html").read_text(encoding="utf-8")
    onnx.checker.check_model(sepspline.to_onnx(sepspline.load(folder / "m.sepspline")))


def test_frames_in_memory_and_lazy_ones(folder):
    model, rows = (
        sepspline.load(folder / "m.sepspline"),
        pd.read_csv(folder / "t.csv", parse_dates=["day"]),
    )
    X = rows.drop(columns="y").assign(price=0.5)
    assert_allclose(model.predict(X), rows["y"], atol=0.05)
    assert_allclose(model.predict(dd.from_pandas(X, npartitions=2)).compute(), model.predict(X))
