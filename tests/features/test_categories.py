"""Categorical features, and types that drift between fitting and prediction."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

EFFECTS = np.array([0.0, 2.0, -1.0, 1.0])
NAMES = np.array(["north", "east", "south", "west"])


@pytest.fixture
def coded(rng):
    codes, x = rng.choice(4, 400, p=[0.4, 0.3, 0.2, 0.1]), rng.random(400)
    return codes, x, EFFECTS[codes] * (1 + x)


def frame(levels, x=0.5):
    return pd.DataFrame({"level": levels, "x": x})


@pytest.mark.parametrize("named", [["level"], "level", [0], np.array([-2]), [True, False]])
def test_numbers_named_as_categories_equal_text(regressor, coded, named):
    codes, x, y = coded
    expected = regressor().fit(frame(NAMES[codes], x), y).predict(frame(NAMES))
    assert_allclose(expected, 1.5 * EFFECTS, atol=0.02)
    model = regressor(categorical_features=named).fit(frame(codes, x), y)
    assert_array_equal(model.predict(frame(range(4))), expected)


def test_relabelling_or_reordering_levels_changes_nothing(regressor, coded):
    codes, x, y = coded
    variants = [
        NAMES[codes],
        NAMES[::-1][codes],
        pd.Categorical(NAMES[codes], ["unused", *NAMES[::-1]], ordered=True),
        pd.Categorical(-7.5 * codes),
    ]
    first, *others = (regressor().fit(frame(v, x), y).predict(frame(v, x)) for v in variants)
    for other in others:
        assert_array_equal(other, first)


def test_levels_match_by_label_and_not_by_code(regressor, coded):
    codes, x, y = coded
    model = regressor().fit(frame(pd.Categorical(NAMES[codes]), x), y)
    expected = model.predict(frame(NAMES))[2:]
    for X in (
        frame(pd.Categorical(NAMES[2:], ["west", "new", "south"])),
        pl.DataFrame({"level": pl.Series(NAMES[2:], dtype=pl.Enum(NAMES[::-1])), "x": 0.5}),
        pa.table({"level": pa.array(NAMES[2:]).dictionary_encode(), "x": [0.5, 0.5]}),
    ):
        assert_array_equal(model.predict(X), expected)


def test_an_unseen_or_missing_level_gets_the_weighted_average_effect(regressor, coded, rng):
    codes, x, y = coded
    weights = rng.random(len(y)) + codes
    model = regressor().fit(frame(NAMES[codes], x), y, weights)
    average = np.average(model.predict(frame(NAMES[codes])), weights=weights)
    assert_allclose(model.predict(frame(["new", None])), average)


def test_rare_levels_shrink_to_neutral(regressor):
    counts = [3000, 3000, 20, 2]
    levels = np.repeat(["low", "common", "scarce", "rare"], counts)
    model = regressor(smoothing=0.05).fit(levels[:, None], np.repeat([-1.0, 1, 1, 1], counts))
    common, scarce, rare = model.predict([["common"], ["scarce"], ["rare"]])
    assert 1 > common > 0.95 > scarce > 0.6 > rare > 0


def test_levels_seen_once_are_pooled_and_their_labels_dropped(regressor, coded):
    codes, x, y = coded
    levels = NAMES[codes].astype(object)
    levels[:30] = [f"patient {row}" for row in range(30)]
    model = regressor().fit(frame(levels, x), y)
    feature = model.function_.features[0]
    assert (set(feature.levels), feature.basis.size) == (set(NAMES), 5)
    assert b"patient" not in pickle.dumps(model)
    assert len(set(model.predict(frame(["patient 0", "patient 1", "new"])))) == 1


def test_a_column_of_identifiers_does_no_harm(regressor, wave):
    X, y = wave
    table = pd.DataFrame(X, columns=["a", "b"]).assign(id=[f"row {at}" for at in range(len(y))])
    assert regressor().fit(table, y).score(table.assign(id="new"), y) > 0.97


def test_ten_thousand_levels(regressor, rng):
    codes, effects = rng.permutation(np.arange(30_000) % 10_000), rng.standard_normal(10_000)
    model = regressor(rank=1, smoothing=1e-6, max_iter=5, categorical_features=[0])
    assert model.fit(codes[:, None], effects[codes]).score(codes[:, None], effects[codes]) > 0.99


def test_too_many_levels_are_refused(regressor):
    codes = np.arange(120_002) // 2
    with pytest.raises(ValueError, match=r"'level'.*60,001 levels.*60,000"):
        regressor(categorical_features=["level"]).fit(frame(codes), codes)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (np.arange(4), np.arange(4.0)),
        (np.arange(4.0), pd.array(range(4), "UInt8")),
        (np.arange(4), pd.Categorical(np.arange(4.0))),
        (np.arange(4) / 10, np.float32(np.arange(4) / 10)),
        (np.float32(np.arange(4) / 10), np.arange(4) / 10),
        (2**60 + 1001 * np.arange(4), 1.0 * (2**60 + 1001 * np.arange(4))),
        (np.arange(4).astype("M8[D]"), np.arange(4).astype("M8[D]").astype("M8[ns]")),
        (NAMES, NAMES.astype("S").astype(object)),
    ],
)
def test_a_level_is_the_same_in_another_type(regressor, coded, fitted, given):
    codes, x, y = coded
    model = regressor(categorical_features=["level"]).fit(frame(fitted[codes], x), y)
    assert_array_equal(model.predict(frame(given)), model.predict(frame(fitted)))


def test_large_identifiers_stay_apart(regressor, coded):
    codes, x, y = coded
    table = pl.DataFrame({"level": [None, *(2**60 + codes[1:]).tolist()], "x": x})
    model = regressor(categorical_features=["level"]).fit(table, y)
    assert set(model.function_.features[0].levels) == {2**60 + code for code in range(4)}


MOMENTS = pd.Series(pd.date_range("2024-03-01", periods=4))
KINDS = {
    "number": pd.Series(np.arange(4.0)),
    "text": pd.Series(list("0123")),
    "naive": MOMENTS,
    "zoned": MOMENTS.dt.tz_localize("Europe/Paris"),
    "duration": MOMENTS - MOMENTS[0],
}


@pytest.mark.parametrize("categorical", [None, ["level"]])
@pytest.mark.parametrize("fitted", KINDS)
def test_another_kind_of_value_is_an_error_that_names_the_column(
    regressor, coded, fitted, categorical
):
    codes, x, y = coded
    model = regressor(max_iter=2, categorical_features=categorical)
    model.fit(frame(KINDS[fitted].array[codes], x), y)
    missing = model.predict(frame([None]))
    for name, values in KINDS.items():
        assert_array_equal(model.predict(frame(values[:1].mask([True]))), missing)
        if name != fitted:
            with pytest.raises(ValueError, match=r"'level' holds .* but it held"):
                model.predict(frame(values))


def test_an_instant_is_the_same_in_any_zone(regressor, coded):
    codes, x, y = coded
    zoned = KINDS["zoned"]
    model = regressor().fit(frame(zoned.array[codes], x), y)
    elsewhere = zoned.dt.tz_convert("America/Lima").dt.as_unit("s")
    assert_array_equal(model.predict(frame(elsewhere)), model.predict(frame(zoned)))
