"""Only `solver="kernel"` may put a row into a model."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sepspline import SeparableSplineRegressor, load, save

RUNS = np.random.default_rng(0).random((100, 3))
RUNS[50:, 0] = RUNS[:50, 0]  # so terms that are centred on runs come in pairs
TARGET = np.sin(4 * RUNS.sum(axis=1)) + np.abs(RUNS[:, 1] - 0.4) ** 1.5


@pytest.fixture(scope="module")
def model():
    return SeparableSplineRegressor(n_jobs=1).fit(RUNS, TARGET)


@pytest.fixture(scope="module")
def loaded(model, tmp_path_factory):
    save(model, path := tmp_path_factory.mktemp("rows") / "model")
    return load(path)


def share_of_twins(function):
    """Of the terms, those whose first factor is that of exactly one other term."""
    table = function.coefficients[0] / np.linalg.norm(function.coefficients[0], axis=0)
    return np.mean((cdist(table.T, table.T) < 1e-6).sum(axis=1) == 2)


def test_terms_are_centred_on_the_runs_only_where_the_kernel_is_asked_for(model):
    asked = SeparableSplineRegressor(solver="kernel", n_jobs=1).fit(RUNS, TARGET)
    assert "kernel" in model.report_.solver
    assert share_of_twins(model.function_) < 0.03
    assert share_of_twins(asked.function_) > 0.06


@pytest.mark.parametrize("kind", ["model", "loaded"])
def test_no_array_holds_the_values_of_a_column_or_the_target(kind, request):
    whole = request.getfixturevalue(kind)
    whole.predict_interval(RUNS[:1] / 2)  # fills the caches
    content = pickle.dumps(whole)
    for column in [*RUNS.T, TARGET]:
        found = {x for x in column if x.tobytes() in content or np.float32(x).tobytes() in content}
        assert len(found) <= 20  # the ends of the range, and knots
        assert column is TARGET or {column.min(), column.max()} <= found
