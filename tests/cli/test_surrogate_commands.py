"""Gradient columns, deviations and next runs, on a function whose optimum is known."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sepspline

FIT = "fit runs.csv --target cost --out m --effort fast --holdout none"


def bowl(rows):
    return np.cosh(2 * (rows.a - 0.3)) + (rows.b - 0.6) ** 2


@pytest.fixture
def design(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((12, 2)), columns=["a", "b"])
    rows = rows.assign(cost=bowl(rows), da=2 * np.sinh(2 * (rows.a - 0.3)), db=2 * (rows.b - 0.6))
    rows.loc[3, "da"] = None
    rows.to_csv(tmp_path / "runs.csv", index=False)
    return rows


def test_gradients_deviations_and_the_next_run(command, design):
    command(f"{FIT} --gradient B=db a=da --bounds a=0:1 b=0:1")
    model = sepspline.load("m")
    assert_allclose(model.function_.gradient(design)[:, 1], design.db, atol=2e-3)
    best = pd.read_csv(io.StringIO(command("suggest m --goal minimize").out))
    assert_allclose(best, [[0.3, 0.6]], atol=0.02)

    command("suggest m -n 5 --out next.csv")
    runs = pd.read_csv(io.StringIO(command("predict m next.csv --std").out))
    assert_allclose(runs[["a", "b"]], sepspline.suggest(model, 5).to_numpy())
    assert_allclose(runs["std"], model.predict(runs[["a", "b"]], return_std=True)[1])
    assert_allclose(runs.prediction, bowl(runs), atol=0.05)


def test_a_dozen_runs_show_their_interaction(command, design):
    design.assign(cost=(design.a - 0.5) * (design.b - 0.5)).to_csv("runs.csv", index=False)
    command(f"{FIT} --ignore da db --effort balanced --report report.html")
    assert "effects: a and b" in Path("report.html").read_text()


def test_runs_are_written_as_the_table_was(command, design):
    design = design.assign(cooled=design.index % 2 == 0, blades=design.index % 3 + 2)
    design["coat"] = ["-none-", "=thin"] * 6
    design.to_csv("runs.csv", index=False, sep=";", decimal=",")
    command(f"{FIT} --ignore da db")
    command("suggest m -n 3 --out next.csv")
    assert not command("predict m next.csv").err
    runs = pd.read_csv("next.csv", sep=";", decimal=",").drop(columns="coat")
    assert runs.dtypes.to_dict() == design.dtypes[["a", "b", "cooled", "blades"]].to_dict()


def test_bad_gradients_name_their_column(command, design):
    design.assign(site=["x", "y"] * 6, blank=None, huge=np.inf).to_csv("runs.csv", index=False)
    for options, cause in [
        ("site=da --ignore huge", "'site', which is a category"),
        ("a=da --ignore a huge", "'a', which is not among the features"),
        ("a=blank --ignore huge", "'blank' has no values"),
        ("a=huge", "column 'huge'"),
        ("a=da a=db", "'a' twice"),
    ]:
        assert cause in command(f"{FIT} --gradient {options}", status=1).err
