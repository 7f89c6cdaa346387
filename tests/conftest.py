"""Fixtures for the whole suite."""

import ctypes
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor, to_c
from sepspline.estimators.feature_parameters import read_schema
from sepspline.estimators.parameters import read_settings
from sepspline.execution.threads import INLINE
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.losses import regression_loss
from sepspline.search.budget import Budget
from sepspline.search.dataset import Dataset

# A given smoothing means one Gauss-Newton fit, which is quick and holds no rows out.
QUICK = {"rank": 2, "smoothing": 1e-5, "max_iter": 30, "n_jobs": 1}


def pytest_addoption(parser):
    parser.addoption(
        "--all-table-kinds", action="store_true", help="fit every kind of table under every loss"
    )


@pytest.fixture
def build_dataset():
    """Encodes and splits rows as the automatic fit does. `loss=None` classifies."""

    def build_from_rows(X, y, groups=None, sample_weight=None, loss="squared_error", **options):
        parameters = SeparableSplineRegressor(**options).get_params()
        source = LocalSource(X, y, sample_weight, groups, INLINE)
        schema = read_schema(parameters, source.table, "logit" if loss is None else "identity")
        schema = replace(schema, is_cross_validated=True)
        data = TrainingData(source, schema, loss and regression_loss(loss), None, True)
        shape = data.rows.count, len(data.summaries), data.target.n_outputs
        return Dataset.from_training_data(data, Budget(read_settings(parameters), *shape))

    return build_from_rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def regressor():
    """Makes quick regressors."""
    return partial(SeparableSplineRegressor, **QUICK)


@pytest.fixture
def classifier():
    """Makes quick classifiers."""
    return partial(SeparableSplineClassifier, **QUICK)


@pytest.fixture
def wave(rng):
    """300 rows of two features in [0, 1], and a smooth target with noise of deviation 0.05."""
    X = rng.random((300, 2))
    return X, np.sin(4 * X[:, 0]) * X[:, 1] + 0.05 * rng.standard_normal(len(X))


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not (folder / "index.json").exists():
        pytest.skip("the public tables are not in ../shared/data")
    return folder


@pytest.fixture
def compiled(tmp_path):
    """Compiles `to_c(model)`, and gives what its two functions write for each row of a matrix."""
    if (compiler := shutil.which("cc")) is None:
        pytest.skip("there is no C compiler named cc")

    def build(model, name="model", optimise="-O0"):
        source = Path(tempfile.mkdtemp(dir=tmp_path), "model.c")
        source.write_text(to_c(model, name), encoding="ascii")
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", optimise]
        library = source.with_suffix(".so")
        subprocess.run(
            [compiler, *strict, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
        )
        loaded = ctypes.CDLL(str(library))

        def call(function, rows, n_outputs=1):
            rows = np.ascontiguousarray(rows, float)
            each = rows.shape[1:] if function.endswith("_gradient") else ()
            results = np.empty((len(rows), *each, n_outputs))
            for row, out in zip(rows, results, strict=True):
                loaded[function](row.ctypes, out.ctypes)
            return results

        return partial(call, name), partial(call, f"{name}_gradient")

    return build
