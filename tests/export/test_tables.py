"""Rating tables keep within their tolerance, and their files say the same as `lookup`."""

import csv
import datetime as dt
import re
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sepspline import (
    BSplineBasis,
    CategoricalBasis,
    Feature,
    Marginal,
    PeriodicBasis,
    SeparableSpline,
    SeparableSplineClassifier,
    SeparableSplineRegressor,
    to_tables,
)

KNOTS = np.array([-1, -0.4, 0.1, 1])
BASES = [
    BSplineBasis(KNOTS, 3),
    BSplineBasis(KNOTS, 5, "smooth"),
    BSplineBasis(KNOTS, 0),
    BSplineBasis(KNOTS, 1),
    PeriodicBasis(KNOTS),
    PeriodicBasis(KNOTS, 0),
    CategoricalBasis(3),
]


def built(bases, supports, seed=0):
    """A random term on each set of features."""
    rng = np.random.default_rng(seed)
    sizes = [getattr(basis, "full_basis", basis).size for basis in bases]
    tables = [
        1 + 0.3 * rng.normal(size=(size, len(supports))) * [d in own for own in supports]
        for d, size in enumerate(sizes)
    ]
    return SeparableSpline(bases, tables, rng.normal(size=len(supports)), 1.0)


def policies(seed, width=1):
    rng, n = np.random.default_rng(seed), 1500
    X = pd.DataFrame(
        {
            "age": rng.integers(50 - 30 * width, 50 + 30 * width, n),
            "years": rng.uniform(0.1, 2, n),
            "power": rng.uniform(-width, width, n),
            "town": rng.choice(list("abcdefghi")[: 3 * width], n),
            "prior": rng.normal(0, 0.2, n),
            "day": pd.to_datetime(1.7e9 + rng.integers(width * 10**8, size=n), unit="s"),
        }
    )
    raw = X["power"] * (X["town"] == "a") - X["age"] / 50 + X["day"].dt.year.sub(2023) / 5 + 1
    for at, name in enumerate(["power", "town", "day"][:width]):
        X.loc[at::13, name] = None
    return X, rng.poisson(np.exp((raw + X["prior"]).clip(upper=3)) * X["years"])


@cache
def fitted(link):
    X, y = policies(0)
    pairs = [["power", "town"], ["age"], ["day"], ["years"]]
    options = {"effort": "fast", "n_jobs": 1, "offset": "prior", "interaction_cst": pairs}
    if link == "logit":
        return SeparableSplineClassifier(**options).fit(X, y > 1)
    if link == "log":
        options |= {"loss": "poisson", "exposure": "years", "interaction_cst": pairs[:-1]}
    return SeparableSplineRegressor(**options).fit(X, y)


@pytest.mark.parametrize("seed", range(8))
def test_the_tolerance_bounds_the_worst_case(seed):
    rng = np.random.default_rng(seed)
    supports = [rng.choice(len(BASES), size, replace=False) for size in (1, 2, 2, 2)][: 1 + seed]
    f, tol = built(BASES, supports, seed), 10 ** rng.uniform(-2, -0.5)
    rows = rng.uniform(-2, 2, (20_000, len(BASES)))
    rows[:2000] = rng.choice([*KNOTS, np.nan, 1e9, -1e9], (2000, len(BASES)))
    rows[:, -1] = rng.choice([0, 1, 2, 7, np.nan], len(rows))
    tables = to_tables(f, tol)
    assert np.abs(tables.lookup(rows) - f(rows)).max() <= tables.error == pytest.approx(tol)
    pairs = {tuple(f"x{d}" for d in sorted(own)) for own in supports[1:]}
    assert set(f.feature_names) <= set(tables.tables) <= {*f.feature_names, *pairs}


def test_a_slight_pair_gets_no_table():
    # Two levels each, and a joint effect of 0.01 either way.
    f = SeparableSpline([CategoricalBasis(2)] * 2, [[[1.1], [0.9]]] * 2)
    rows, tables = [[0, 0], [0, 1]], to_tables(f, 0.11)
    assert list(tables.tables) == ["x0", "x1"] and ("x0", "x1") in to_tables(f, 0.09).tables
    np.testing.assert_allclose(tables.lookup(rows), [1.2, 1.0])


def test_a_line_takes_about_the_fewest_bands_and_round_edges():
    line = SeparableSpline([BSplineBasis([0, 100], 1)], [[[0.0], [100.0]]])
    tables = to_tables(line, tol=5.2)
    labels = ["under 10", *(f"{x} to under {x + 10}" for x in range(10, 90, 10)), "90 or more"]
    frame = tables.tables["x0"].to_frame()
    assert frame["x0"].tolist() == [*labels, "(missing)"]
    np.testing.assert_allclose(frame["amount"], [*range(-45, 50, 10), 0], atol=1e-9)
    assert tables.base == pytest.approx(50)


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_lookups_follow_the_model_in_the_links_unit(link):
    model, X = fitted(link), policies(1, width=3)[0]
    tables = to_tables(model, tol=0.02)
    found = tables.lookup(X[X.columns[::-1]])
    if link == "logit":
        np.testing.assert_allclose(found / 20 * np.log(2), model.decision_function(X), 0, 0.02)
    else:
        np.testing.assert_allclose(found, model.predict(X), *np.roll([0, 0.02], link == "log"))
    assert ("power", "town") in tables.tables
    assert "power by town" in repr(tables) and "'prior'" in repr(tables)


def test_the_default_tolerance_follows_the_targets_scale():
    f = built(BASES[:2], [(0, 1)])
    small, large = (to_tables(f * scale) for scale in (1e-6, 1e6))
    assert large.error == pytest.approx(0.05e6 * f.variance() ** 0.5)
    assert small.tables["x0", "x1"].values.shape == large.tables["x0", "x1"].values.shape


def test_the_default_tolerance_widens_for_large_tables_and_says_so():
    line = np.array([[0.0], [1.0]])
    f = SeparableSpline(
        [BSplineBasis([-1, 1], 1), CategoricalBasis(40_000)],
        [2 * line - 1, np.tile(2 * line - 1, (20_000, 1))],
    )
    with pytest.raises(ValueError, match="1,000,000 cells"):
        to_tables(f, 0.05 * 3**-0.5)
    tables = to_tables(f)
    assert tables.error == pytest.approx(0.1 * 3**-0.5) and "within 0.0577" in repr(tables)


def read_cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def applies(cell, row, side):
    value, (low, high) = row[cell[f"feature{side}"]], (cell[x + side] for x in ("from", "to"))
    if pd.isna(value) or cell[f"kind{side}"] == "missing":
        return pd.isna(value) and cell[f"kind{side}"] == "missing"
    if isinstance(value, str):
        return cell[f"level{side}"] == (value if value in "abc" else "")
    read = pd.Timestamp if isinstance(value, pd.Timestamp) else float
    return (not low or read(low) <= value) and (not high or value < read(high))


def test_the_csv_alone_gives_the_lookups(tmp_path):
    tables, X = to_tables(fitted("log"), tol=0.2), policies(1, width=3)[0][:30]
    tables.to_csv(tmp_path / "t.csv")
    base, exposure, offset, *cells = read_cells(tmp_path / "t.csv")
    sides = {"main": [""], "pair": ["", "_2"]}
    for row, expected in zip(X.to_dict("records"), tables.lookup(X), strict=True):
        own = [c for c in cells if all(applies(c, row, side) for side in sides[c["table"]])]
        assert len(own) == len(tables.tables)
        rate = np.prod([float(cell["relativity"]) for cell in (base, *own)])
        added = row[exposure["feature"]] * np.exp(row[offset["feature"]])
        assert rate * added == pytest.approx(expected, rel=1e-12)


def test_the_workbook_holds_every_table(tmp_path):
    tables = to_tables(fitted("log"))
    tables.to_excel(tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert book.sheetnames == ["Summary", "age", "power", "town", "day", "power by town"]
    assert book["Summary"]["B1"].value == pytest.approx(tables.base)
    for sheet, table in zip(book.worksheets[1:], tables.tables.values(), strict=True):
        corner = sheet[sheet.freeze_panes]
        cells = list(sheet.iter_rows(corner.row, min_col=corner.column, values_only=True))
        np.testing.assert_allclose(np.squeeze(cells), table.values, rtol=1e-14)
    assert isinstance(book["day"]["B3"].value, dt.datetime)
    across = [cell.value for cell in book["power by town"][2]]
    assert across == ["power", "from", "to", "a", "b", "c", "(unseen level)", "(missing)"]


def test_text_never_becomes_a_formula(tmp_path):
    texts = ("=1+1", "{=A1}", "@SUM(A1)", "+cmd", "-a", "\t=1", " =1", "http://example.invalid")
    names = [*texts, "Summary", "history", "a" * 40, "A" * 40, "'[]:*?/\\'", ""]
    uniform = Marginal(np.arange(8), np.full(8, 1 / 8))
    features = [Feature(name, CategoricalBasis(8), uniform, "text", texts) for name in names]
    tables = to_tables(built(features, [(0, 1)]))
    tables.to_csv(tmp_path / "t.csv")
    cells = read_cells(tmp_path / "t.csv")
    written = {cell[key] for cell in cells for key in ("feature", "level", "feature_2", "level_2")}
    assert not any(re.match(r"\s*[=+\-@]", text) for text in written)
    assert set(texts) <= {text.removeprefix("'") for text in written}
    tables.to_excel(tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert len(book.sheetnames) == len(names) + 2
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert set(names) - {""} <= {cell.value for cell in cells}


def test_whole_numbers_have_whole_bands_unless_told_otherwise():
    model, X = fitted("log"), policies(1)[0]
    tables = to_tables(model, tol=0.01)
    assert tables.tables["age"].to_frame()["age"].tolist()[:2] == ["20 or less", "21"]
    X["age"] += 0.5
    with pytest.raises(ValueError, match=r"'age' holds fractions.*whole_numbers=False"):
        tables.lookup(X)
    found = to_tables(model, tol=0.01, whole_numbers=False).lookup(X)
    np.testing.assert_allclose(found, model.predict(X), rtol=0.01)


@pytest.mark.parametrize("extrapolation", ["linear", "error"])
def test_tables_stop_where_the_model_does_not_level_off(extrapolation):
    f = built([BSplineBasis(KNOTS, 3, extrapolation)], [(0,)])
    tables, inside = to_tables(f, 0.01), np.linspace(-1, 1, 500)[:, None]
    np.testing.assert_allclose(tables.lookup(inside), f(inside), atol=0.01)
    with pytest.raises(ValueError, match=r"'x0' has a value outside its tables \(-1, 1\)"):
        tables.lookup([[1.001]])


def test_higher_interactions_need_the_error_to_be_accepted(rng):
    f = built([CategoricalBasis(2)] * 3, [(0, 1, 2)])
    # On two equally likely levels, what three features do jointly has one size everywhere.
    joint = abs(f.weights[0]) * np.prod([np.ptp(table) / 2 for table in f.coefficients])
    for max_error in None, 0.99 * joint:
        with pytest.raises(ValueError, match=f"up to {joint:.3g}.*'pairwise'.*max_error="):
            to_tables(f, max_error=max_error)
    tables, rows = to_tables(f, max_error=1.01 * joint), rng.integers(2, size=(50, 3))
    np.testing.assert_allclose(np.abs(tables.lookup(rows) - f(rows)), joint)
    assert tables.error <= 1.01 * joint and "measured" in repr(tables)


def test_refusals_name_their_cause():
    f = built(BASES[:2], [(0, 1)])
    with pytest.raises(ValueError, match=r"1,000,000 cells; the largest is 'x0' by 'x1'"):
        to_tables(f, tol=3e-3)
    with pytest.raises(ValueError, match=r"'x0' would pass the limit of 10,000 bands"):
        to_tables(f, tol=1e-12)
    with pytest.raises(ValueError, match="1,000,000 cells"):
        to_tables(built([CategoricalBasis(5000)] * 2, [(0, 1)]), tol=1)
    with pytest.raises(ValueError, match="has 2 outputs"):
        to_tables(SeparableSpline(f.bases, f.coefficients, np.ones((1, 2))))
    for name, bad in [("tol", 0), ("tol", np.nan), ("tol", "1"), ("max_error", -1)]:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            to_tables(f, **{name: bad})


def test_a_constant_has_only_a_base():
    f = built(BASES[:1], [(0,)])
    assert to_tables(f.fix({0: 0.5})).base == pytest.approx(f([0.5]))
    assert to_tables(f * 0 + 3).lookup([[0.2]]) == 3
