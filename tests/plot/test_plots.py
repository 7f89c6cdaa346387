import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor, plot

matplotlib.use("Agg")
PRICE, SHOP = r"price $\nonsense{$", "_shop $a$"
SHOPS = ["$1 to $5", r"$\frac$", "_other"]
SMALL = {"rank": 3, "n_basis": 6, "max_iter": 15, "solver": "gauss_newton", "n_jobs": 1}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    price, shop = random.random(300), random.integers(3, size=300)
    X = pd.DataFrame(
        {
            PRICE: np.where(random.random(300) < 0.1, np.nan, price),
            SHOP: np.array(SHOPS)[shop],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.random(300) * 90, "D"),
            "fixed": 1.0,
        }
    )
    return X, 4 * price * shop + 0.1 * random.normal(size=300)


@pytest.fixture(scope="module")
def regressor(table):
    return SeparableSplineRegressor(**SMALL).fit(*table)


@pytest.fixture(scope="module")
def classifier(table):
    X, y = table
    return SeparableSplineClassifier(**SMALL).fit(X, np.array(SHOPS)[np.digitize(y, [0.5, 2])])


def drawn_texts(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return [text for text in figure.findobj(Text) if text.get_visible()]


@pytest.mark.parametrize("rows", [False, True])
def test_names_and_labels_stay_text(classifier, table, rows):
    X, figure = table[0] if rows else None, Figure()
    axes = figure.subplots(1, 7)
    plot.effects(classifier, X, features=[PRICE, SHOP], axes=axes[:2])
    plot.importances(classifier, X, ax=axes[2])
    plot.interaction(classifier, [PRICE, SHOP], X, output=SHOPS[0], ax=axes[3])
    plot.effect(classifier, SHOP, X, output=SHOPS[1], ax=axes[4])
    plot.factors(classifier, terms=[0], features=[0, 1], axes=axes[5:])
    texts = drawn_texts(figure)
    assert {PRICE, SHOP, *SHOPS} <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    assert not pyplot.get_fignums()


def test_an_effect_plot_shows_the_curve_and_the_missing_value(regressor, table):
    ax = Figure().subplots()
    assert plot.effect(regressor, PRICE, table[0], ax=ax) is ax
    curve = regressor.function_.effect(PRICE, table[0])
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([curve.values, curve.effect]))
    assert_allclose(ax.lines[1].get_ydata(), curve.missing)
    assert ax.get_title() == curve.method


def test_density_bars_follow_the_levels(regressor, table):
    ax = plot.effect(regressor, SHOP, table[0])
    counts = table[0][SHOP].value_counts()[[text.get_text() for text in ax.get_xticklabels()]]
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert_allclose(heights / heights.max(), counts / counts.max())


def test_dates_are_drawn_as_dates(regressor):
    ax = plot.effect(regressor.function_, "day")
    assert "Feb" in {text.get_text() for text in drawn_texts(ax.figure)}


def test_defaults_choose_what_matters(regressor, table):
    axes = plot.effects(regressor, table[0]).ravel()
    assert [ax.get_xlabel() for ax in axes] == [SHOP, PRICE, "day", "fixed"]
    ax = plot.interaction(regressor, X=table[0])
    assert {ax.get_xlabel(), ax.get_ylabel()} == {PRICE, SHOP}
    widths = [bar.get_width() for bar in plot.importances(regressor, max_features=2).patches]
    assert_allclose(widths, regressor.function_.importances().values[[1, 0]])


def test_a_surface_has_its_first_feature_across(regressor):
    ax = plot.interaction(regressor, ["day", PRICE])
    surface = regressor.function_.interaction(["day", PRICE])
    assert_allclose(ax.collections[0].get_array(), surface.effect.T)
    assert plot.interaction(regressor, ["fixed", "day"]).get_xlabel() == "fixed"


def test_factors_are_the_splines(regressor):
    axes = plot.factors(regressor)
    assert axes.shape == (regressor.function_.rank, 4)
    x, y = axes[1, 0].lines[0].get_data()
    assert_allclose(y, regressor.function_.factor(PRICE, 1)(x))
    given = Figure().subplots(4, 2)
    assert plot.factors(regressor, axes=given) is given
    assert not given[3, 0].axison


def test_convergence_shows_the_history(regressor):
    ax = plot.convergence(regressor)
    assert_allclose(ax.lines[0].get_ydata(), regressor.history_)
    assert "objective" in {text.get_text() for text in drawn_texts(ax.figure)}


def test_a_log_link_gives_relativities_without_the_exposure():
    random = np.random.default_rng(0)
    X = random.uniform(0.5, 1, (200, 3))
    model = SeparableSplineRegressor(loss="poisson", exposure=0, **SMALL)
    model.fit(X, random.poisson(9 * X[:, 0] * X[:, 1]))
    ax = plot.effect(model, 0, X)
    typical = stats.gmean(model.predict(X) / X[:, 0])
    curve = model.effect_interval(0, X)
    assert_allclose(ax.lines[1].get_ydata(), np.exp(curve.effect) / typical)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(band.max(), np.exp(curve.upper.max()) / typical)
    assert ax.get_ylabel() == "relativity"
    surface = model.function_.interaction([0, 1], X[:, 1:]).effect
    drawn = plot.interaction(model, [0, 1], X).collections[0].get_array()
    assert_allclose(drawn.filled(np.nan), np.exp(surface.T) / typical)
    logs = plot.effect(model.function_, 0, X[:, 1:]).lines[0].get_ydata()
    assert_allclose(logs, curve.effect)


def test_mistakes_are_named(regressor):
    with pytest.raises(NotFittedError):
        plot.effects(SeparableSplineRegressor())
    with pytest.raises(ValueError, match="no feature named 'size'"):
        plot.effect(regressor, "size")
    with pytest.raises(ValueError, match="needs 2"):
        plot.effects(regressor, features=[0, 1], axes=Figure().subplots())
    with pytest.raises(TypeError, match="no history"):
        plot.convergence(regressor.function_)
