"""The report's contents, and how a real browser shows it."""

import base64
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import sepspline
from sepspline.cli.dataset import Dataset
from sepspline.cli.expectation_plots import draw_expectations
from sepspline.cli.pairs import evident_pairs
from sepspline.cli.quality_plots import draw_quality
from sepspline.cli.scores import Outcomes

OPTIONS = "--rank 3 --n-basis 5 --solver gauss_newton --smoothing 1e-4 --max-iter 30"
FIT = f"fit runs.csv --target noise --out m {OPTIONS}"


def picture_texts(page):
    """The words in each of the page's pictures."""
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return ["".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in pictures]


def test_the_training_table_is_never_scored_as_held_out(command, runs):
    error = re.search(r"RMSE +(\S+)", command(f"{FIT} --report at_fit.html").out)[1]
    page = Path("at_fit.html").read_text()
    assert f"<td>{error}</td>" in page
    assert re.search(r"effects: (speed and angle|angle and speed)", page)
    assert "Predicted against actual" in picture_texts(page)[0]

    runs[::-1].rename(columns=str.title).to_parquet("same_rows.parquet")
    command("report m same_rows.parquet --out again.html")
    assert "from a fit to the other 800" in Path("again.html").read_text()


def test_new_rows_are_scored_beside_the_score_at_fitting(command, runs):
    runs[:900].to_csv("runs.csv", index=False)
    new = runs[900:]
    new.to_csv("new.csv", index=False)
    command(FIT)
    command("report m new.csv --out report.html")
    page = Path("report.html").read_text()
    residuals = sepspline.load("m").predict(new.drop(columns="noise")) - new.noise
    assert f"<td>{np.sqrt(np.mean(residuals**2)):#.4g}</td>" in page
    assert "At fitting" in page


def test_a_python_model_of_one_feature_and_many_classes(command, runs):
    runs["grade"] = (runs.speed * 5).astype(int)
    runs.to_csv("runs.csv", index=False)
    seen = runs[runs.grade > 0]
    model = sepspline.SeparableSplineClassifier(2, n_basis=5, solver="gauss_newton", max_iter=5)
    sepspline.save(model.fit(seen[["speed"]], seen.grade), "m")
    assert "--target" in command("report m runs.csv --out report.html", status=1).err
    command("report m runs.csv --out report.html --target grade")
    quality, _, _ = picture_texts(Path("report.html").read_text())
    assert "Confusion, 12 largest classes" in quality


def test_constraints_given_in_python_are_listed(command, runs):
    rising = pd.Series({"angle": 1, "speed": 0})
    model = sepspline.SeparableSplineRegressor(effort="fast", monotonic_cst=rising)
    model.set_params(convex_cst=[-1, 0], interaction_cst=[[0]])
    sepspline.save(model.fit(runs[["speed", "angle"]], runs.noise), "m")
    command("report m runs.csv --out report.html --target noise")
    assert re.findall("<li>(.*?)</li>", Path("report.html").read_text().replace("&#39;", "")) == [
        "The prediction never falls with a rise in angle.",
        "The prediction is concave in speed.",
        "No features interact.",
    ]


def test_a_file_of_version_1_on_dated_rows_with_a_new_class(command):
    path = Path(__file__).parents[1] / "persistence/version_1/classifier.sepspline"
    days = pd.date_range("2020", periods=30)
    rows = pd.DataFrame({"day": days, "stamp": days.tz_localize("UTC"), "wait": days - days[0]})
    rows[["size", "depth", "hour", "years"]] = np.random.default_rng(0).uniform(0.3, 0.6, (30, 4))
    rows.assign(colour="red", zone=1, blank=None, y=["low", "mid", "new"] * 10).to_parquet("t.pq")
    command(f"report '{path}' t.pq --target y --out report.html")
    page = Path("report.html").read_text()
    assert "Forecast score on the latest 6 rows" in page and "Bands" not in page


def test_lift_counts_weights_and_shares_out_ties():
    chances = np.array([0.9, 0.5, 0.5, 0.1])
    predicted = np.column_stack([chances, 1 - chances])
    weights, actual = np.array([1, 1, 3, 5]), np.array([0, 0, 1, 1])
    figure = Figure()
    draw_quality(figure, Outcomes(actual, predicted, predicted, weights, ["a", "b"], "a"), "y")
    heights = [bar.get_height() for bar in figure.axes[0].patches]
    assert_allclose(heights, [5] + [1.25] * 4 + [0] * 5, atol=1e-12)


def test_a_tariff_shows_relativities_and_actual_against_expected(command, runs, monkeypatch):
    runs["years"] = (1.5 + runs.pop("angle")) / 20
    runs["noise"] = np.random.default_rng(0).poisson(runs.years * np.exp(runs.speed))
    runs.to_csv("runs.csv", index=False)
    calls, importances = [], sepspline.SeparableSpline.importances
    monkeypatch.setattr(
        sepspline.SeparableSpline, "importances", lambda *a: calls.append(a) or importances(*a)
    )
    command(f"{FIT} --exposure years --report report.html")
    quality, _, effects, expected = picture_texts(Path("report.html").read_text())[:4]
    assert "Lift" in quality and "relativity" in effects and "per years" in expected
    assert len(calls) == 1

    model, frame, figure = sepspline.load("m"), pl.read_csv("runs.csv"), Figure()
    rows = Dataset(frame.drop("noise"), frame["noise"])
    draw_expectations(figure, model, rows, model.function_.features[1:])
    totals = runs.assign(model=model.predict(rows.features)).groupby("site").sum()
    drawn = [line.get_ydata() for line in figure.axes[0].lines]
    assert_allclose(drawn, [totals.noise / totals.years, totals.model / totals.years])


@pytest.mark.parametrize("joint", [0, 1])
def test_only_true_interactions_are_drawn(joint):
    random = np.random.default_rng(0)
    a, b, c, d, noise = random.normal(size=(5, 1500))
    rows = Dataset(
        pl.DataFrame({"a": a, "b": a + b, "c": c, "d": d}),
        pl.Series(np.sin(a) + b + c + joint * np.tanh(c) * d + noise),
    )
    # Hardly smoothed, so that it learns interactions from the noise.
    model = rows.fit(sepspline.SeparableSplineRegressor(5, n_basis=4, smoothing=1e-6, max_iter=20))
    assert model.function_.interaction_strengths(rows.features)[:2].max() > 0.05
    assert [pair.names for pair in evident_pairs(model, rows, [0, 1, 2, 3], 1)] == [
        ("c", "d")
    ] * joint


def test_in_chromium_it_is_offline_and_names_stay_text(command, runs):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    target, markup, mathematics = "<script>alert(1)</script>", "<img src=x>", r"$\oops$ 速度"
    runs["noise"] = np.where(runs.noise > 2, "$b^$", "</svg>\x07")
    names = {"noise": target, "speed": mathematics, "angle": markup}
    runs.rename(columns=names).to_csv("runs.csv", index=False)
    assert not command(f"{FIT} --target '{target}' --report report.html").err
    quality, importances, effects, _ = picture_texts(Path("report.html").read_text())
    assert "$b^$" in quality and markup in importances and mathematics in effects

    events, address = [], Path("report.html").resolve().as_uri()
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=executable).new_page(offline=True)
        for event in ("request", "dialog", "pageerror", "console"):
            page.on(event, lambda what: events.append(getattr(what, "url", what)))
        page.set_viewport_size({"width": 400, "height": 800})
        page.goto(address)
        assert page.inner_text("h1") == f"Model of {target}"
        assert markup in page.inner_text("main")
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 500)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert events == [address]
