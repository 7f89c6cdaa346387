"""`sepspline fit --scheduler`, beside the same command in memory."""

import re
import socket

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sepspline
from sepspline.cli import cluster as option
from sepspline.cli import main
from sepspline.cli.tables import parquet

QUICK = "--rank 2 --n-basis 5 --knots uniform --smoothing 1e-4 --max-iter 4"


@pytest.fixture
def fit(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        returned = main(f"fit {line} --out model.sepspline {QUICK}".split())
        out, err = capsys.readouterr()
        assert returned == status, err
        return (sepspline.load("model.sepspline"), out) if status == 0 else err

    return run


@pytest.fixture
def sales(rng, tmp_path, monkeypatch):
    """A folder as Spark writes it, several times as long as the sample that the client sees."""
    monkeypatch.setattr(option, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(parquet, "STRETCH_CELLS", 5000)
    n_rows = 3000
    frame = pd.DataFrame({"n": np.arange(n_rows), "price": rng.random(n_rows)})
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n_rows), "D")
    frame["rare"] = np.where(frame.n == 1234, 1.0, np.nan)
    frame["buyer"] = [None if code < 9 else f"b{code}" for code in rng.integers(200, size=n_rows)]
    frame["shop"] = np.repeat(["01", "north", "south"], n_rows // 3)
    frame["units"] = frame.price**2 + (frame.shop == "north") + rng.normal(0, 0.1, n_rows)
    frame["size"] = np.where(frame.units > 0.5, "big", "small")
    frame.loc[::100, ["units", "size"]] = None
    frame.to_parquet(tmp_path / "sales", partition_cols=["shop"])
    return frame


@pytest.mark.parametrize("roles", ["units --ignore size", "size --ignore units"])
def test_a_cluster_reads_and_fits_a_folder_as_one_machine_does(roles, fit, sales, cluster):
    line = f"sales --group buyer --target {roles}"
    local, _ = fit(f"{line} --holdout none --ignore n")
    remote, out = fit(f"{line} --holdout full --scheduler {cluster.scheduler_address}")
    assert list(remote.feature_names_in_) == ["price", "day", "rare", "shop"]
    assert "it counts the rows" in out
    assert "fitted to all 2,970 rows" in out
    assert re.search(r"in whole groups, from a fit to 2,[2-5]\d\d others", out)
    rows = sales[list(remote.feature_names_in_)]
    np.testing.assert_allclose(remote.function_(rows), local.function_(rows), atol=1e-6)


def test_held_out_rows_follow_a_published_hash():
    # MurmurHash3's 32-bit test vectors, for seed 0.
    assert option._stable_hash(pl.Series(["test", None])).to_list() == [0xBA6BD213, None]
    assert option._stable_hash(pl.Series([0])).to_list() == [0x2362F9DE]


def test_local_starts_its_own_workers(fit, sales, tmp_path):
    line = "sales --target units --ignore size buyer --report report.html"
    model, out = fit(f"{line} --scheduler local --n-jobs 1")
    assert model.report_.n_rows == 2970
    assert float(re.search(r"RMSE +(\S+)", out)[1]) < 0.2
    assert "2,970 rows" in (tmp_path / "report.html").read_text("utf-8")


def test_a_bad_cell_outside_the_sample_is_reported_with_its_row(fit, sales, cluster):
    text = sales.price.astype(str).where(sales.n != 2222, "0.5x")
    sales.assign(price=text).to_parquet("text.parquet")
    error = fit(f"text.parquet --target units --scheduler {cluster.scheduler_address}", 1)
    assert "row 2223, column 'price': '0.5x' is not a number" in error


def test_mistakes_are_named(fit, sales, monkeypatch):
    sales.to_csv("sales.csv")
    assert "needs Parquet" in fit("sales.csv --target units --scheduler local", 1)
    assert "did you mean 'units'" in fit("sales --target unit --scheduler local", 1)
    monkeypatch.setattr(option, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:  # a port of our own on which nothing listens
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot connect" in fit(f"sales --target units --scheduler {address}", 1)
