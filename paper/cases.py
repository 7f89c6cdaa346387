"""The paper's functions, shapes and tables, and its model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.datasets import fetch_openml
from sklearn.model_selection import train_test_split

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

Function = Callable[[np.ndarray], np.ndarray]  # of points (n, 2)

PAPER_MODEL = {"knots": "uniform", "fit_intercept": False, "solver": "gauss_newton", "n_jobs": 1}
SMOOTHINGS = {"default smoothing": "auto", "no smoothing": 0}
SQUARE = {0: (-1, 1), 1: (-1, 1)}
OPENML_IDS = {"airfoil": 44957, "banknote": 1462}


def regressor(**parameters: Any) -> SeparableSplineRegressor:
    return SeparableSplineRegressor(**PAPER_MODEL, **parameters)


def classifier(**parameters: Any) -> SeparableSplineClassifier:
    return SeparableSplineClassifier(**PAPER_MODEL, **parameters)


def points(random: Generator, count: int, reach: float = 1.0) -> np.ndarray:
    return random.uniform(-reach, reach, (count, 2))


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _smooth_terms(X: np.ndarray) -> np.ndarray:
    first, second = X.T
    return np.sin(2 * np.pi * first) * np.cos(2 * np.pi * second) + first**2 * second


def aligned_kinks(X: np.ndarray) -> np.ndarray:
    """Equation 19."""
    return np.abs(X.prod(axis=1)) + _smooth_terms(X)


def rotated_kinks(X: np.ndarray) -> np.ndarray:
    """Equation 20."""
    return np.abs(X[:, 0] ** 2 - X[:, 1] ** 2) / 2 + _smooth_terms(X)


# The least test RMSE by rank, from exact alternating least squares on the paper's basis.
REGRESSION_CASES = {
    "I": (aligned_kinks, {1: 0.410, 2: 0.0506, 3: 0.00073, 6: 0.00077}),
    "II": (rotated_kinks, {3: 0.0234, 6: 0.0058}),
}


def regression_case(function: Function, rank: int, seed: int) -> tuple[Any, float]:
    """A fit at the sizes of case studies I and II, and its test RMSE."""
    random = np.random.default_rng(seed)
    X, test = points(random, 8000), points(random, 20_000, 0.99)
    model = regressor(rank=rank, n_basis=35, smoothing=0, random_state=seed).fit(X, function(X))
    return model, rmse(model.predict(test) - function(test))


def circle(X: np.ndarray) -> np.ndarray:
    return np.hypot(*X.T) < 0.75


def donut(X: np.ndarray) -> np.ndarray:
    return circle(X) & (np.hypot(*X.T) > 0.35)


def no_entry_sign(X: np.ndarray) -> np.ndarray:
    return circle(X) & ~(np.abs(X) < [0.55, 0.15]).all(axis=1)


def flower(X: np.ndarray) -> np.ndarray:
    """Our stand-in for the shape of figure 11: five tilted petals and a hole off the centre."""
    outline = 0.66 + 0.2 * np.cos(5 * np.arctan2(X[:, 1], X[:, 0]) - 0.5)
    return (np.hypot(*X.T) < outline) & (np.hypot(*(X - [0.1, 0.05]).T) > 0.22)


# Each with the rank that the paper finds it to need.
SHAPES = {
    "circle": (circle, 2),
    "donut": (donut, 3),
    "no-entry sign": (no_entry_sign, 4),
    "flower": (flower, 5),
}


def shape_case(shape: Function, rank: int, smoothing: Any, seed: int) -> tuple[Any, Any, float]:
    """A fit to 2,000 labelled points, those points, and the share of test points it gets wrong."""
    random = np.random.default_rng(seed)
    X, test = points(random, 2000), points(random, 10_000)
    model = classifier(rank=rank, n_basis=16, smoothing=smoothing, random_state=seed)
    return model.fit(X, shape(X)), X, 1 - model.score(test, shape(test))


def load_table(name: str, folder: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """From `name`.csv, which has a header and the target last, or else from OpenML."""
    if folder is None:
        X, y = fetch_openml(
            data_id=OPENML_IDS[name], return_X_y=True, as_frame=False, parser="liac-arff"
        )
        return X.astype(float), y.astype(float)
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def residuals(model: Any, table: tuple[np.ndarray, np.ndarray], seed: int) -> list[np.ndarray]:
    """Training and test errors after a fit to a random 80% of the rows, as in the paper."""
    X, X_test, y, y_test = train_test_split(*table, test_size=0.2, random_state=seed)
    model.set_params(random_state=seed).fit(X, y)
    return [model.predict(X) - y, model.predict(X_test) - y_test]
