"""The paper's case studies from a few seeds, and the script that reproduces them."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval2d
from numpy.testing import assert_allclose


@pytest.fixture
def paper(monkeypatch):
    """Imports a module of the folder paper/."""
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "paper")
    return importlib.import_module


@pytest.mark.parametrize(
    ("case", "rank"), [("I", 1), ("I", 2), ("I", 3), ("I", 6), ("II", 3), ("II", 6)]
)
def test_cases_one_and_two_reach_their_optimum(paper, case, rank):
    cases = paper("cases")
    function, optima = cases.REGRESSION_CASES[case]
    for seed in (5, 13):  # at rank 1, both starts lead close to a saddle
        assert cases.regression_case(function, rank, seed)[1] < 1.1 * optima[rank]


@pytest.mark.parametrize("name", ["circle", "donut", "no-entry sign", "flower"])
def test_shapes_are_found_at_the_papers_ranks(paper, name):
    cases = paper("cases")
    assert cases.shape_case(*cases.SHAPES[name], "auto", 0)[2] <= 0.03


@pytest.mark.parametrize(
    ("name", "kind", "rank", "limit"),
    [("airfoil", "regressor", 5, 2.2**2), ("banknote", "classifier", 2, 0.01)],
)
def test_the_papers_tables(paper, data_dir, name, kind, rank, limit):
    cases = paper("cases")
    model, table = getattr(cases, kind)(rank=rank), cases.load_table(name, data_dir)
    squares = [np.mean(cases.residuals(model, table, seed)[1] ** 2) for seed in range(3)]
    assert np.median(squares) <= limit


def test_the_chebyshev_model_recovers_a_polynomial(paper, rng):
    chebyshev, (X, test) = paper("chebyshev"), rng.uniform(-1, 1, (2, 200, 2))
    coefficients = rng.normal(size=(5, 2)) @ rng.normal(size=(2, 5))
    parameters = chebyshev.fit(X, chebval2d(*X.T, coefficients), 5, 2, 100, 0)
    assert_allclose(
        chebyshev.evaluate(parameters, test), chebval2d(*test.T, coefficients), atol=1e-8
    )


def test_a_quick_run_draws_every_figure(paper, data_dir, tmp_path, capsys):
    paper("reproduce").main(["--quick", "--out", str(tmp_path), "--data", str(data_dir)])
    drawn = sorted(path.name for path in tmp_path.glob("*.png"))
    assert drawn == [f"figure-{number:02}.png" for number in range(1, 16)]
    assert "nan" not in capsys.readouterr().out
