"""The worked examples run, and find what their generated data hides."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import openpyxl
import pytest
from scipy import optimize
from sklearn.metrics import d2_tweedie_score, roc_auc_score

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    plt.close("all")


def test_the_surrogate_finds_the_simulators_optimum(run):
    example = run("damper_surrogate")
    direct = optimize.minimize(
        lambda x: example.sway(0.05, *x, 0.02), [1.0, 0.1], bounds=example.f.bounds
    )
    assert example.error < 0.05
    np.testing.assert_allclose(example.best.x, direct.x, atol=0.01)
    assert example.sobol.first_order.sum() < 1 < example.sobol.total.sum()


def test_the_design_of_runs_leads_to_the_optimum_and_cheap_runs_help(run):
    example = run("design_of_runs")
    direct = optimize.minimize(
        lambda x: example.rise(example.found | {"gap": x[0], "thickness": x[1]}),
        [3.0, 1.0],
        bounds=example.f.bounds,
    )
    assert example.rise(example.found) < 1.01 * direct.fun
    assert example.error(example.mean, example.rise(example.unseen)) < example.first_error
    crude, dear, fused = example.errors.values()
    assert fused < 0.6 * min(crude, dear)


def test_the_frequency_model_finds_the_true_rates(run):
    example = run("claim_frequency")
    policies, claims = example.policies[example.test], example.claims[example.test]
    truth = example.true_rate(policies) * policies["years_insured"].to_numpy()
    assert example.explained > 0.95 * d2_tweedie_score(claims, truth, power=1)
    np.testing.assert_allclose(example.tariff["rate"], example.tariff["true_rate"], rtol=0.25)
    assert example.same
    assert Path("claim-frequency.png").stat().st_size
    np.testing.assert_allclose(example.looked_up, example.expected, rtol=0.05)
    book = openpyxl.load_workbook("claim-frequency.xlsx")
    assert "age by power_kw" in book.sheetnames
    regions = dict(book["region"].iter_rows(2, values_only=True))
    for region, relativity in example.REGIONS.items():
        assert regions[region] / regions["suburb"] == pytest.approx(relativity, rel=0.1)


def test_the_classifier_is_explained_and_exported(run):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    example = run("churn_classifier")
    assert example.area > roc_auc_score(example.y[4000:], -example.log_odds[4000:]) - 0.03
    assert example.X.columns[np.abs(example.shapley.values).mean(axis=0).argmin()] == "shoe_size"
    np.testing.assert_allclose(example.exported, example.probabilities, rtol=1e-6)
    assert list(example.labels) == list(example.model.predict(example.test))
    assert Path("churn.png").stat().st_size
