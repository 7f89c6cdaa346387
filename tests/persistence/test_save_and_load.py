"""A loaded model is the saved one, bit for bit."""

import copy
import datetime as dt
import enum
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from sample_models import answers, fit_classifier, fit_regressor, new_rows, training_table
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import sepspline
from sepspline import (
    BSplineBasis,
    CategoricalBasis,
    PeriodicBasis,
    SeparableSpline,
    SeparableSplineClassifier,
    SeparableSplineRegressor,
    load,
    save,
)
from sepspline.basis import WithMissing

QUICK = {"rank": 2, "n_basis": 5, "max_iter": 3, "solver": "gauss_newton", "n_jobs": 1}
POINTS = np.random.default_rng(0).random((60, 2))
CONSTANT = SeparableSpline([], [], intercept=1.5)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.sepspline"


@pytest.fixture(scope="module")
def regressor():
    return fit_regressor()


def reloaded(model, path, **options):
    save(model, path, **options)
    return load(path)


def assert_same_answers(first, second, rows):
    expected, found = answers(first, rows), answers(second, rows)
    assert expected.keys() == found.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


def explanations(model):
    function, rows = model.function_, new_rows()
    return (
        function.shap_values(rows).values,
        function.sobol_indices().total,
        function.gradient(rows),
    )


@pytest.mark.parametrize("fit", [fit_regressor, fit_classifier])
def test_an_estimator_comes_back_whole(fit, path):
    model = fit()
    loaded = reloaded(model, path)
    assert type(loaded) is type(model)
    assert set(vars(loaded)) == {*vars(model), "metadata_"}
    assert_same_answers(model, loaded, new_rows())
    np.testing.assert_equal(explanations(loaded), explanations(model))
    assert loaded.report_ == model.report_
    assert loaded.function_.output_names == model.function_.output_names
    np.testing.assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)
    np.testing.assert_equal(loaded.get_params(), model.get_params())


def test_a_default_fit_to_an_array_comes_back_and_refits(path):
    target = POINTS.prod(axis=1)
    model = SeparableSplineRegressor(effort="fast", n_jobs=1).fit(POINTS, target)
    loaded = reloaded(model, path)
    assert not hasattr(loaded, "feature_names_in_")
    assert_same_answers(model, loaded, np.vstack([POINTS, [np.nan, 3]]))
    assert_same_answers(model, loaded.fit(POINTS, target), POINTS)
    assert not hasattr(loaded, "metadata_")


def test_numbered_columns_keep_their_order(path):
    frame = pd.DataFrame(POINTS, columns=[7, 3])
    loaded = reloaded(SeparableSplineRegressor(**QUICK).fit(frame, POINTS[:, 0]), path)
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(frame[[3, 7]])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(0,), (1,), (37,), (0, 2), (5, 1), (37, 3)])
def test_a_bare_function_comes_back(shape, order, path):
    rng = np.random.default_rng(1)
    knots = np.linspace(0, 1, 40)
    bases = [
        BSplineBasis(knots, 5, "linear"),
        PeriodicBasis(knots, 2),
        CategoricalBasis(3),
        WithMissing(BSplineBasis(knots, 1)),
    ]
    tables = [np.asarray(rng.normal(size=(b.size, shape[0])), order=order) for b in bases]
    function = SeparableSpline(bases, tables, rng.normal(size=shape), rng.normal(size=shape[1:]))
    rows = np.where(rng.random((50, 4)) < 0.2, np.nan, rng.normal(size=(50, 4)))
    rows[:, 2] = rows[:, 2].round()
    assert_same_answers(function, reloaded(function, path), rows)


def test_derived_functions_come_back(regressor, path):
    whole, rows = regressor.function_, new_rows()
    for function in (
        whole.output("calls"),
        whole.fix({"colour": "red", "hour": 3}),
        whole.marginalize(["size"]),
        whole.compress(rank=1),
    ):
        assert_same_answers(function, reloaded(function, path), rows)


def test_single_precision_coefficients_take_half_the_space(path):
    basis, sizes = BSplineBasis(np.arange(48.0)), []
    table = np.random.default_rng(2).normal(size=(50, 200))
    for values in (table, table.astype(np.float32)):
        loaded = reloaded(SeparableSpline([basis], [values]), path)
        np.testing.assert_array_equal(loaded.coefficients[0], values.astype(float), strict=True)
        sizes.append(path.stat().st_size)
    assert sizes[0] - sizes[1] == pytest.approx(4 * table.size, rel=0.05)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([3, -1, 7], np.int8),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([0.0, 2.0], np.float32),
        np.array(["no", "sí", "$"]),
        np.array(["no", "yes"], object),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
        np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels, path):
    target = labels[(POINTS[:, 0] * len(labels)).astype(int)]
    model = SeparableSplineClassifier(**QUICK).fit(POINTS, target)
    assert_same_answers(model, reloaded(model, path), POINTS)


ZONES = st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=-3))])
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=4) | st.sampled_from(["$", "value", "\ud800"]),
    st.binary(max_size=4),
    st.dates(),
    st.builds(dt.datetime.combine, st.dates(), st.times().map(lambda t: t.replace(fold=0)), ZONES),
    st.timedeltas(),
)
ARRAYS = numpy_strategies.arrays(
    st.sampled_from(["?", "i1", "u8", "f2", "f4", "f8", "M8[ns]", "M8[D]", "m8[s]"]),
    numpy_strategies.array_shapes(min_dims=0, min_side=0, max_side=3),
)
VALUES = st.recursive(
    LEAVES | ARRAYS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner),
    max_leaves=6,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(VALUES)
def test_any_plain_value_survives(path, value):
    loaded = reloaded(CONSTANT, path, metadata={"value": value})
    with np.printoptions(floatmode="unique"):
        assert repr(loaded.metadata_["value"]) == repr(value)


def test_parameters_from_pandas_and_numpy_keep_their_values(regressor, path):
    fine = pd.Timestamp("2022-01-01 00:00:00.000000007")
    zoned = pd.Timestamp("2020-06-01", tz="Europe/Paris")
    model = copy.copy(regressor).set_params(
        rank=np.int32(2),
        categorical_features=pd.Index(["zone"]),
        periodic_features={np.int64(7): pd.Timedelta(hours=1)},
        bounds={"day": (pd.Timestamp("2019-01-01"), fine), "stamp": [zoned, zoned]},
        degree=range(3),
        n_basis={4, 5},
    )
    expected = model.get_params() | {"categorical_features": ["zone"], "degree": [0, 1, 2]}
    found = reloaded(model, path).get_params()
    assert all(found[name] == expected[name] for name in expected if name != "knots")


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("face", [np.random.RandomState, np.random.Generator])
def test_a_random_generator_goes_on_where_it_stood(face, bits, regressor, path):
    generator = face(getattr(np.random, bits)(5))
    generator.normal()
    loaded = reloaded(copy.copy(regressor).set_params(random_state=generator), path)
    assert list(loaded.random_state.normal(size=5)) == list(generator.normal(size=5))


def test_metadata_stays_until_it_is_replaced(regressor, path):
    assert reloaded(regressor, path).metadata_ == {}
    for model in (regressor, regressor.function_):
        tagged = reloaded(model, path, metadata={"target": "claims"})
        assert not hasattr(model, "metadata_")
        assert reloaded(tagged, path).metadata_ == {"target": "claims"}
        assert reloaded(tagged, path, metadata={}).metadata_ == {}


def test_saving_a_loaded_model_gives_the_same_bytes(regressor, path, tmp_path):
    save(reloaded(regressor, path), str(tmp_path / "again"))
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_the_file_holds_no_rows_and_no_label_seen_once(path):
    table = training_table(4000)[["size", "depth"]].assign(name=[f"id-{i}" for i in range(4000)])
    save(SeparableSplineRegressor(**QUICK).fit(table, table["depth"] * np.pi), path)
    content = path.read_bytes()
    assert b"id-" not in content
    found = [value for value in table["depth"].to_numpy() if value.tobytes() in content]
    assert 2 <= len(found) < 80  # the ends of the range, and knots


def test_what_cannot_be_saved_leaves_the_old_file(regressor, tmp_path, monkeypatch):
    class Subclass(SeparableSplineRegressor):
        pass

    class Custom(BSplineBasis):
        pass

    path = tmp_path / "model"
    path.write_text("old")
    shade = enum.Enum("Shade", "DARK")
    for model, metadata, error, cause in [
        (SeparableSplineRegressor(), None, NotFittedError, "not fitted"),
        (make_pipeline(regressor), None, TypeError, "not Pipeline"),
        (Subclass(), None, TypeError, "not Subclass"),
        (SeparableSpline([Custom([0, 1], 0)], [[[1.0]]]), None, TypeError, "not Custom"),
        (copy.copy(regressor).set_params(knots=print), None, TypeError, "parameter knots"),
        (copy.copy(regressor).set_params(n_jobs=0), None, ValueError, "n_jobs"),
        (regressor, {"shade": shade.DARK}, TypeError, "metadata cannot be saved.*Shade"),
        (regressor, ["a list"], TypeError, "metadata must be a dict"),
    ]:
        with pytest.raises(error, match=cause):
            save(model, path, metadata)

    def full_disk(_):
        raise OSError("No space left")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        save(regressor, path)
    monkeypatch.setattr(sepspline.persistence.container, "MAX_HEADER_BYTES", 1000)
    with pytest.raises(ValueError, match="too large to save"):
        save(regressor, path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_missing_folder_is_reported_under_the_given_name(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        save(CONSTANT, tmp_path / "absent" / "model")
    assert caught.value.filename == str(tmp_path / "absent" / "model")
