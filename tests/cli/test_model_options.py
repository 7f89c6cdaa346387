"""Constraints, offsets, validation rows, forecasts and reasons, against plain NumPy."""

import io
import re
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import sepspline
from sepspline import SeparableSplineRegressor
from sepspline.cli.dataset import Dataset

FAST = "--out m --effort fast --n-jobs 1"
EXACT = "--out m --rank 2 --n-basis 5 --smoothing 1e-4 --max-iter 10"
FIT = f"fit runs.csv --target noise {FAST} --holdout none"


def table(result):
    return pd.read_csv(io.StringIO(result.out))


def scores(text, measure):
    """The model's score and the baseline's, in the last table that has the measure."""
    return list(map(float, re.findall(rf"{measure} +([\d.]+) +([\d.]+)", text)[-1]))


def test_constraints_hold_against_the_data(command, runs):
    fitted = command(f"{FIT} --decreasing SPEED --concave angle --interact speed site")
    assert "never rises with a rise in 'speed'" in fitted.out
    assert "only within ('speed', 'site')" in fitted.out
    function = sepspline.load("m").function_
    assert (function.gradient(runs)[:, 0] <= 1e-12).all()
    assert (function.hessian(runs)[:, 1, 1] <= 1e-9).all()
    assert_allclose(function.interaction_strengths()[1], 0, atol=1e-7)


def test_features_in_no_set_do_not_interact(command, runs):
    runs.assign(idle=runs.index % 7).to_csv("runs.csv", index=False)
    command(f"{FIT} --interact idle site")
    assert sepspline.load("m").function_.interaction_strengths()[0, 1] < 1e-7


def test_everything_speaks_of_the_positive_class(command, runs):
    runs["noise"] = np.where(runs.speed + np.sin(runs.index) > 2.5, "bad", "good")
    runs[:700].to_csv("runs.csv", index=False)
    runs[700:].to_csv("later.csv", index=False)
    options = "--positive bad --increasing speed --interactions none --validation later.csv"
    fitted = command(f"{FIT} {options} --report report.html")
    predicted = table(command("predict m later.csv --explain 3"))
    bad, chances = predicted.noise == "bad", predicted.probability_bad
    wins = stats.mannwhitneyu(chances[bad], chances[~bad]).statistic / bad.sum() / (~bad).sum()
    assert wins > 0.8
    assert scores(fitted.out, "AUC") == pytest.approx([wins, 0.5], abs=1e-4)
    assert scores(fitted.out, "Gini") == pytest.approx([2 * wins - 1, 0], abs=1e-4)
    rest = special.logit(chances) - predicted.filter(like="contribution").sum(axis=1)
    assert np.ptp(rest) < 1e-8
    assert "bad&#39; never falls with a rise in &#39;speed" in Path("report.html").read_text()

    assert "odds of 'bad'" in command("export m --out points.csv").out
    points = pd.read_csv("points.csv").query("feature == 'speed'").points
    assert points.iloc[0] < 0 < points.max()


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_an_offset_is_in_the_model_and_in_its_baseline(command, runs, loss):
    runs["tariff"] = runs.pop("angle")
    runs["noise"] = np.random.default_rng(0).poisson(np.exp(runs.speed + runs.tariff))
    known, new = runs[:800], runs[800:]
    known.to_csv("runs.csv", index=False)
    new.to_csv("new.csv", index=False)
    fitted = command(f"{FIT} --offset tariff --loss {loss} --validation new.csv")
    X, X_new = (rows.drop(columns="noise") for rows in (known, new))
    model = SeparableSplineRegressor(effort="fast", offset="tariff", loss=loss)
    predicted = model.fit(X, known.noise, X_val=X_new, y_val=new.noise).predict(X_new)
    assert_allclose(table(command("predict m new.csv")).prediction, predicted, rtol=1e-8)
    baseline = new.tariff + (known.noise - known.tariff).mean()
    if loss == "poisson":
        baseline = np.exp(new.tariff) * known.noise.sum() / np.exp(known.tariff).sum()
    errors = [np.sqrt(np.mean((new.noise - guess) ** 2)) for guess in (predicted, baseline)]
    assert scores(fitted.out, "RMSE") == pytest.approx(errors, rel=1e-3)


def test_an_offset_of_log_odds_is_relevelled(command, runs):
    runs["noise"] = 1 * (np.random.default_rng(1).random(1000) < special.expit(3 * runs.angle))
    runs.assign(angle=3 * runs.angle + 5).to_csv("runs.csv", index=False)
    fitted = command(f"fit runs.csv --target noise --offset angle {EXACT} --report report.html")
    entropy = stats.bernoulli(special.expit(3 * runs.angle)).entropy().mean()
    assert scores(fitted.out, "log loss")[1] == pytest.approx(entropy, abs=0.07)
    assert scores(fitted.out, "AUC")[1] > 0.8
    assert re.search(r"offset</th><td>angle<", Path("report.html").read_text())


def test_the_latest_rows_are_forecast_from_earlier_ones(command, runs, monkeypatch):
    fitted, fit = [], Dataset.fit
    monkeypatch.setattr(Dataset, "fit", lambda rows, model: fitted.append(rows) or fit(rows, model))
    days = np.random.default_rng(0).permutation(1000) // 10
    runs["born"] = pd.Timestamp("1980-01-01") + pd.to_timedelta(runs.index, "D")
    runs["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    runs["noise"] += days
    runs.to_csv("runs.csv", index=False)
    out = command(f"fit runs.csv --target noise {EXACT}").out
    assert "latest 200 rows ('day' from 2024-03-21), from a fit to 800 earlier" in out
    assert fitted[-1].features["day"].max() == pd.Timestamp("2024-03-20")
    baseline = np.sqrt(np.mean((runs.noise[days >= 80] - runs.noise[days < 80].mean()) ** 2))
    assert scores(out, "RMSE")[1] == pytest.approx(baseline, rel=1e-3)

    assert not command("predict m runs.csv").err
    runs.loc[:2, "day"] += pd.Timedelta(days=100)
    runs.loc[2:3, "speed"] = -1
    runs.to_csv("new.csv", index=False)
    warning = command("predict m new.csv").err
    assert "4 of 1,000 rows lie beyond the training range (3 in 'day', 2 in 'speed')" in warning
    command("report m new.csv --out report.html")
    assert "At fitting: Forecast score on the latest 200" in Path("report.html").read_text()


def test_reasons_are_the_largest_shapley_values(command, runs):
    runs["noise"] = np.digitize(runs.noise, [1.5, 3])
    runs.to_csv("runs.csv", index=False)
    command(f"fit runs.csv --target noise --task classification --holdout none {EXACT}")
    function, row = sepspline.load("m").function_, runs.iloc[0].drop("noise")
    shares = dict.fromkeys(row.index, 0)
    for order in permutations(row.index):
        means = [function.fix(dict(row[list(order[:n])])).mean() for n in range(4)]
        for name, gain in zip(order, np.diff(means, axis=0), strict=True):
            shares[name] += (gain - gain.mean()) / 6
    for option, explained in [("", runs.noise[0]), ("--positive 2.0", 2)]:
        first = table(command(f"predict m runs.csv --explain 2 {option}")).iloc[0]
        names = sorted(shares, key=lambda name: -abs(shares[name][explained]))[:2]
        assert [first.reason_1, first.reason_2] == names
        assert_allclose(first.contribution_2, shares[names[1]][explained])
    Path("blank.csv").write_text("speed,angle,site\n,,\n")
    assert table(command("predict m blank.csv --explain 9")).shape == (1, 3 + 4 + 2 * 3)


def test_the_fits_warnings_show(command, runs):
    runs.loc[3, "noise"] = 1e6
    runs.assign(flat=1.5).to_csv("runs.csv", index=False)
    assert re.match(r"sepspline: warning: .*\(1,000,000\).*--loss huber", command(FIT).err)
    assert re.match("sepspline: warning: .*constant", command(f"{FIT} --target flat").err)


def test_mistakes_name_their_option(command, runs):
    runs = runs.assign(kind=np.where(runs.speed > 1, "a", "b"), holed=runs.speed.shift())
    runs.to_csv("runs.csv", index=False)
    runs.assign(kind="c").to_csv("other.csv", index=False)
    runs.drop(columns="angle").to_csv("short.csv", index=False)
    for options, cause in [
        ("--increasing site", "--decreasing names 'site', but that is a category"),
        ("--increasing speed --decreasing Speed", "cannot be both"),
        ("--convex speed --ignore speed", "--convex names 'speed', which is left out"),
        ("--interact speed noise", "the target, not a feature"),
        ("--interact speed speed", "two or more"),
        ("--offset holed", "'holed' is missing in 1 row"),
        ("--positive 1", "for classification"),
        ("--target kind --positive c", "none of the classes 'a', 'b'"),
        ("--target kind --positive a --offset angle", "log odds of 'b'"),
        ("--target kind --validation other.csv", "other.csv: the class 'c'"),
        ("--validation short.csv", "short.csv has no column 'angle'"),
        ("--validation runs.csv", "other rows"),
        ("--validation other.csv --out other.csv", "is an input"),
        ("--validation other.csv --smoothing 1", "--validation cannot be used"),
    ]:
        assert cause in command(f"{FIT} {options}", status=1).err
