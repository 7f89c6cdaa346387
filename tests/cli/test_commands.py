"""The commands from end to end, checked against the same work in Python."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import sepspline
from sepspline import SeparableSplineClassifier, SeparableSplineRegressor
from sepspline.cli import holdout
from sepspline.cli.dataset import Dataset
from sepspline.cli.tables import text

QUICK = {"rank": 3, "n_basis": 5, "solver": "gauss_newton", "smoothing": 1e-5, "max_iter": 30}
OPTIONS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in QUICK.items())
FIT = f"fit runs.csv --target noise --out m {OPTIONS}"
FIT_ONLY = f"{FIT} --holdout none"


def table(result, **options):
    return pd.read_csv(io.StringIO(result.out), **options)


def scores(result, measure):
    """The model's score and the baseline's."""
    return map(float, re.search(rf"{measure} +([\d.]+) +([\d.]+)", result.out).groups())


def test_fit_and_predict_equal_python(command, runs):
    fitted = command(f"{FIT} --seed 3")
    error, baseline = scores(fitted, "RMSE")
    assert 0.08 < error < 0.2
    assert baseline == pytest.approx(runs.noise.std(), rel=0.15)
    assert "Task: regression" in fitted.out
    assert not fitted.err

    X = runs.drop(columns="noise")
    model = SeparableSplineRegressor(random_state=3, **QUICK).fit(X, runs.noise)
    predicted = table(command("predict m runs.csv --interval 0.8"))
    pd.testing.assert_frame_equal(predicted[runs.columns], runs)
    assert_allclose(predicted.prediction, model.predict(X), atol=1e-9)
    assert_allclose(predicted[["lower", "upper"]], model.predict_interval(X, 0.8), atol=1e-9)


def test_classifier_and_its_spreadsheet_safe_labels(command, runs):
    runs["noise"] = np.where(runs.noise > 2, "=loud()", "quiet")
    runs.to_csv("runs.csv", index=False)
    loss, baseline = scores(command(f"{FIT} --smoothing 1e-3"), "log loss")
    assert loss < baseline / 2
    predicted = table(command("predict m runs.csv --only-predictions"))
    assert list(predicted) == ["prediction", "probability_=loud()", "probability_quiet"]
    expected = sepspline.load("m").predict_proba(runs.drop(columns="noise"))
    assert_allclose(predicted.iloc[:, 1:], expected)
    assert (predicted.prediction == np.where(expected[:, 0] > 0.5, "'=loud()", "quiet")).all()
    assert "for regression" in command("predict m runs.csv --interval 0.9", status=1).err


def test_weights_exposure_and_periods_reach_the_estimator(command, runs):
    random = np.random.default_rng(1)
    runs["years"] = random.uniform(0.5, 2, len(runs)).round(3)
    runs["noise"] = random.poisson(runs.years * np.exp(runs.speed))
    runs["trust"] = random.integers(0, 3, len(runs))
    runs.to_csv("runs.csv", index=False)
    fitted = command(f"{FIT} --exposure YEARS --weight trust --ignore site --periodic angle=2")
    deviance, baseline = scores(fitted, "Poisson deviance")
    assert deviance < baseline / 2

    X = runs[["speed", "angle", "years"]]
    model = SeparableSplineRegressor(
        loss="poisson", exposure="years", periodic_features={"angle": 2}, **QUICK
    ).fit(X, runs.noise, runs.trust)
    assert_allclose(table(command("predict m runs.csv")).prediction, model.predict(X), rtol=1e-8)
    Path("blank.csv").write_text("speed,angle,years\n,,\n")
    assert command("predict m blank.csv").out == "speed,angle,years,prediction\n,,,\n"


@pytest.fixture
def fitted_rows(monkeypatch):
    """Every dataset that a command fits, in order."""
    datasets, fit = [], Dataset.fit
    monkeypatch.setattr(
        Dataset, "fit", lambda rows, model: datasets.append(rows) or fit(rows, model)
    )
    return datasets


def test_groups_are_held_out_whole(command, runs, fitted_rows):
    runs.assign(batch=[f"b{row % 20}" for row in runs.index]).to_csv("runs.csv", index=False)
    assert "200 rows, in whole groups" in command(f"{FIT} --group batch").out
    everything, known = fitted_rows
    assert "batch" not in everything.features.columns
    assert known.groups.value_counts()["count"].to_list() == [50] * 16


def test_a_large_table_is_scored_by_a_sample(command, runs, fitted_rows, monkeypatch):
    monkeypatch.setattr(holdout, "LARGE_TABLE_ROWS", 500)
    monkeypatch.setattr(holdout, "SAMPLE_ROWS", 250)
    monkeypatch.setattr(holdout, "ENOUGH_SCORED_ROWS", 50)
    assert "a sample of 200" in command(FIT).out
    assert "the other 800" in command(f"{FIT} --holdout full").out
    assert list(map(len, fitted_rows)) == [1000, 200, 1000, 800]


def test_small_tables(command, runs):
    runs.head(40).to_csv("runs.csv", index=False)
    assert "40 rows, from 5 fits" in command(f"{FIT} --extrapolation error").out
    runs.head(6).to_csv("runs.csv", index=False)
    assert "No held-out score" in command(FIT).out


def test_predict_matches_names_and_streams_in_order(command, runs, monkeypatch):
    command(FIT_ONLY)
    runs.loc[4, ["speed", "angle", "site"]] = None
    runs.loc[5] = None
    runs.loc[7, "site"] = "east"
    expected = sepspline.load("m").predict(runs.drop(columns="noise"))
    expected[5] = np.nan
    shuffled = runs[["site", "noise", "angle", "speed"]].rename(columns=str.upper)
    shuffled.to_csv("new.csv", index=False, sep=";", decimal=",")
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 3000)
    result = command("predict m new.csv --out out.csv.gz")
    assert_allclose(pd.read_csv("out.csv.gz", sep=";", decimal=",").prediction, expected)
    assert "'east'; 1 row" in result.err
    alone = table(command("predict m new.csv --only-predictions"), sep=";", decimal=",")
    assert_allclose(alone.prediction, expected)

    runs.head(0).to_csv("none.csv", index=False)
    assert command("predict m none.csv").out == "speed,angle,site,noise,prediction\n"


def test_columns_are_read_as_at_fitting(command, runs):
    days = pd.date_range("2024-01-01", periods=len(runs))
    runs = runs.assign(day=days, site=runs.site.map({"north": "1", "south": "2", "west": "far"}))
    runs.loc[::50, "speed"] = -999
    style = {"index": False, "sep": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    runs.to_csv("runs.csv", **style)
    command(f"{FIT_ONLY} --categorical site --missing -999")
    # On their own, these rows settle neither the date order, the decimal mark nor the labels.
    Path("new.csv").write_text(
        "speed;angle;site;day\n1,125;0;1;01/02/2024\n-999;0;2.0;01/02/2024\n"
    )
    meant = pd.DataFrame({"speed": [1.125, None], "angle": 0, "site": ["1", "2"], "day": days[31]})
    predicted = table(command("predict m new.csv"), sep=";", decimal=",")
    assert_allclose(predicted.prediction, sepspline.load("m").predict(meant))


def test_models_saved_from_python(command, runs):
    X = runs.drop(columns="noise").assign(
        site=runs.site.map({"north": "NA", "south": "True", "west": "EU"}),
        wet=runs.index % 2 == 0,
        gear=pd.Categorical(runs.index % 3),
    )
    X.to_csv("new.csv", index=False)
    model = SeparableSplineClassifier(**QUICK).fit(X, runs.noise > 2)
    sepspline.save(model, "m")
    result = command("predict m new.csv")
    assert_allclose(table(result).probability_true, model.predict_proba(X)[:, 1])
    assert not result.err

    array = runs[["speed", "angle"]].to_numpy()
    model = SeparableSplineRegressor(**QUICK).fit(array, np.c_[runs.noise, -runs.noise])
    sepspline.save(model, "m")
    pd.DataFrame({"x1": runs.angle, "x0": runs.speed}).to_parquet("new.parquet")
    predicted = table(command("predict m new.parquet --interval 0.9"))
    assert_allclose(predicted[["prediction_y0", "prediction_y1"]], model.predict(array))
    assert_allclose(predicted.lower_y1, model.predict_interval(array)[:, 0, 1])


def test_a_late_failure_leaves_the_old_output(command, runs, monkeypatch, tmp_path):
    command(FIT_ONLY)
    Path("new.csv").write_text(Path("runs.csv").read_text() + "fast,0,west,1\n")
    Path("out.csv").write_text("old")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 3000)
    assert "row 1002, column 'speed'" in command("predict m new.csv --out out.csv", status=1).err
    assert Path("out.csv").read_text() == "old"
    assert set(tmp_path.iterdir()) == before


def test_export(command, runs):
    onnxruntime = pytest.importorskip("onnxruntime")
    command(FIT_ONLY)
    command("export m --out m.onnx")
    model, X = sepspline.load("m"), runs.drop(columns="noise")
    exported = onnxruntime.InferenceSession("m.onnx").run(None, sepspline.onnx_feed(model, X))[0]
    assert_allclose(exported.ravel(), model.predict(X), rtol=1e-6, atol=1e-9)


def test_export_goes_by_the_extension(command, runs):
    command(f"{FIT_ONLY} --ignore site")
    model = sepspline.load("m")
    command("export m --out m.C --name loudness")
    assert Path("m.C").read_text("utf-8") == sepspline.to_c(model, "loudness")
    command("export m --out m.CSV --tol 0.5")
    sepspline.to_tables(model, tol=0.5).to_csv("python.csv")
    assert Path("m.CSV").read_bytes() == Path("python.csv").read_bytes()
    command("export m --out m.xlsx --tol 0.5")
    assert "speed by angle" in pd.ExcelFile("m.xlsx", engine="openpyxl").sheet_names

    command(FIT_ONLY)
    advice = command("export m --out m.csv --tol 0.01", status=1).err
    assert "--interactions pairwise" in advice and "--max-error" in advice
    assert "as measured" in command("export m --out m.csv --max-error 1").out


def test_mistakes_give_one_line(command, runs):
    command(FIT_ONLY)
    runs.drop(columns="angle").to_csv("short.csv", index=False)
    original = Path("runs.csv").read_bytes(), Path("m").read_bytes()
    for line, status, cause in [
        ("", 2, "required"),
        ("fit runs.csv --out m", 2, "--target"),
        (f"{FIT} --rank many", 2, "a whole number or 'auto'"),
        ("predict m runs.csv --interval 90", 2, "between 0 and 1"),
        (f"{FIT} --target nosie", 1, "did you mean 'noise'?"),
        (f"{FIT} --ignore sight", 1, "no column 'sight' (--ignore)"),
        (f"{FIT} --rank 0", 1, "rank"),
        (f"{FIT} --weight angle", 1, "'angle' is missing or negative"),
        (f"{FIT} --target site --task regression", 1, "holds labels"),
        (f"{FIT} --loss huber --quantile 0.9", 1, "--loss quantile"),
        (f"{FIT} --out runs.csv", 1, "is an input"),
        (f"{FIT} --report runs.csv", 1, "is an input"),
        ("fit absent.csv --target y --out m", 1, "absent.csv: No such file"),
        ("predict m short.csv", 1, "no column 'angle'"),
        ("predict m runs.csv --out m", 1, "is an input"),
        ("predict m runs.csv --out out.xlsx", 1, "CSV"),
        ("predict runs.csv m", 1, "runs.csv"),
        ("report m runs.csv --out runs.csv", 1, "is an input"),
        ("export m --out m", 1, "is an input"),
        ("export m --out m.onnx --tol 1", 1, "--tol is for rating tables"),
        ("export m --out m.csv --name f", 1, "--name is for C source"),
        ("predict m runs.csv --positive a", 1, "goes with --explain"),
    ]:
        error = command(line, status).err
        assert error.startswith("sepspline: error: ") and error.count("\n") == 1
        assert cause in error
    assert (Path("runs.csv").read_bytes(), Path("m").read_bytes()) == original


def test_a_terminal_gets_progress_and_no_escape_codes_from_the_file(command, runs, monkeypatch):
    runs.rename(columns={"site": "\x1b[2Jsite"}).to_csv("runs.csv", index=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = command(FIT_ONLY)
    assert "Fitting" in result.err
    assert r"\x1b[2Jsite" in result.out


def test_help_loads_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "sepspline", "fit", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert not re.search(r"numpy|polars|matplotlib", result.stderr)


def test_demo(command):
    result = command("demo")
    error, baseline = scores(result, "RMSE")
    assert 0.09 < error < 0.15 < baseline
    assert float(re.search(r"misclassified +([\d.]+)%", result.out)[1]) < 5
    assert imread("sepspline-demo.png").std() > 0.1
