"""Fits are rounded to few digits, and files hold those without loss."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from sepspline import SeparableSplineRegressor, load, save
from sepspline.persistence.packing import restored, stored
from sepspline.persistence.records import Record
from sepspline.search import merging


def read_back(entry, data):
    return restored(Record(entry | {"shape": list(entry["shape"])}, []), memoryview(data))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(arrays.arrays(float, st.sampled_from([(), (0, 3), (70,), (9, 8), (1, 64), (4, 4, 4)])))
def test_any_array_comes_back(array):
    assert_array_equal(read_back(*stored(array)), array)


def test_packed_bytes_are_as_the_manual_describes(rng):
    table = np.ldexp(rng.integers(-50, 50, (40, 6)).cumsum(axis=0), [-1070, -3, 0, 0, 9, 900])
    table[:, 2] = 0
    entry, data = stored(table)
    assert entry["dtype"] == "packed" and len(data) < 1.5 * table.size
    planes, count = zlib.decompress(data), table.size + 6
    words = [int.from_bytes(planes[at::count], "little") for at in range(count)]
    words = np.array([-(word + 1) // 2 if word % 2 else word // 2 for word in words])
    assert_array_equal(np.ldexp(words[6:].reshape(6, 40).T.cumsum(axis=0), words[:6]), table)
    assert_array_equal(read_back(entry, data), table)


def test_packed_bytes_must_fit_their_shape():
    entry, data = stored(np.arange(200.0))
    faults = [(entry | {"shape": shape}, data) for shape in ([199], [201], [0], [], [2, 0])]
    for fault in [*faults, (entry, data[:-2]), (entry, data + b"0"), (entry, data[::-1])]:
        with pytest.raises(ValueError, match="unpack"):
            read_back(*fault)


def test_rounding_keeps_the_deviation_of_a_kernel_fit(rng, monkeypatch):
    X, deviations = rng.random((25, 2)) * [0.5, 1], []
    for _ in range(2):
        model = SeparableSplineRegressor(bounds=(0, 1), n_jobs=1).fit(X, np.sin(X @ [6, 3]))
        deviations.append(model.predict(np.vstack([X, 1 - X]), return_std=True)[1])
        monkeypatch.setattr(merging, "quantize_coefficients", lambda shard, bases, model, *_: model)
    assert "kernel" in model.report_.solver
    np.testing.assert_allclose(*deviations, rtol=0.1)


def test_rounding_halves_the_coefficients_and_changes_neither_values_nor_slopes(
    wave, tmp_path, monkeypatch
):
    (X, y), models = wave, []
    for _ in range(2):
        models.append(SeparableSplineRegressor(effort="fast", n_jobs=1).fit(X, y))
        monkeypatch.setattr(merging, "quantize_coefficients", lambda shard, bases, model, *_: model)
    f, whole = (model.function_ for model in models)
    packed = [sum(len(stored(table)[1]) for table in g.coefficients) for g in (f, whole)]
    assert packed[0] < packed[1] / 2
    save(models[0], tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), models[0].predict(X))
    assert np.std(f(X) - whole(X)) < 0.02 * 0.05
    assert np.std(f.gradient(X) - whole.gradient(X)) < 0.01 * whole.gradient(X).std()
