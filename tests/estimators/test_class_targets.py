"""Labels, softmax and class weights."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.utils.class_weight import compute_sample_weight

WORDS = np.array(["ant", "bee", "cat"])
LABELS = {
    "integers": lambda codes: 10 * codes - 5,
    "large integers": lambda codes: codes + 2**62,
    "whole floats": lambda codes: 1.0 * codes,
    "text": lambda codes: WORDS[codes],
    "bytes": lambda codes: WORDS[codes].astype("S"),
    "list": lambda codes: WORDS[codes].tolist(),
    "dates": lambda codes: codes.astype("M8[D]"),
    "nullable": lambda codes: pd.Series(codes, dtype="Int8"),
    "category": lambda codes: pd.Series(pd.Categorical(WORDS[codes], ["unused", *WORDS[::-1]])),
    "intervals": lambda codes: pd.cut(codes, 3),
    "polars": lambda codes: pl.Series(WORDS[codes], dtype=pl.Categorical),
    "arrow": lambda codes: pa.chunked_array([WORDS[codes]]),
}


@pytest.fixture
def three(wave):
    return wave[0], np.digitize(wave[1], [0, 0.3])


@pytest.mark.parametrize("label", LABELS.values(), ids=LABELS)
def test_any_label_type(classifier, three, label):
    X, codes = three
    plain, model = (classifier(max_iter=3).fit(X, y) for y in (codes, label(codes)))
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(model.predict(X), np.asarray(label(plain.predict(X))))


def test_truth_values_stay_truth_values(classifier, three):
    X, codes = three
    for y in (codes > 0, pd.Series(codes > 0, dtype="boolean")):
        assert classifier().fit(X, y).predict(X).dtype == bool


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "a", "a"],
        ["a", "b", None],
        ["a", "b", np.nan],
        ["a", "b", 1],
        [0, 1, np.nan],
        [0, 1, np.inf],
        [0, 1, 0.5],
        list(enum.Enum("Unsorted", "A B C")),
    ],
)
def test_bad_labels_are_named(classifier, labels):
    for y, name in [(labels, r"\by\b"), (pd.Series(labels, name="species"), "'species'")]:
        with pytest.raises(ValueError, match=name):
            classifier().fit([[0], [1], [2]], y)


@pytest.mark.parametrize("n_classes", [2, 26])
def test_probabilities_are_recovered_with_terms_that_classes_share(classifier, rng, n_classes):
    X, angles = rng.uniform(-1, 1, (4000, 2)), np.arange(n_classes) * 2 * np.pi / n_classes
    scores = 3 * X @ [np.cos(angles), np.sin(angles)]
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model = classifier(smoothing=1e-3, max_iter=15).fit(X, labels)
    probabilities, truth = model.predict_proba(X), special.softmax(scores, axis=1)
    assert model.function_.rank == 2
    assert special.rel_entr(truth, probabilities).sum(axis=1).mean() < 0.02
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
    assert_array_equal(model.decision_function(X), model.function_(X))


@pytest.mark.parametrize("class_weight", ["balanced", {"ant": 5.0, "cat": 0.5}])
def test_class_weights_are_row_weights(classifier, three, class_weight):
    X, y = three[0], WORDS[three[1]]
    expected = classifier(max_iter=5).fit(X, y, compute_sample_weight(class_weight, y))
    model = classifier(max_iter=5, class_weight=class_weight).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)


def test_balanced_classes_count_row_weights(classifier, rng):
    y, X = np.arange(100) % 10 == 0, np.zeros((100, 1))
    model = classifier(class_weight="balanced").fit(X, y, rng.random(100) + 3 * y)
    assert_allclose(model.predict_proba(X[:1]), 0.5, atol=1e-3)


def test_a_class_of_zero_weight_is_never_predicted(classifier, three):
    X, codes = three
    probabilities = classifier(class_weight={0: 0}).fit(X, codes).predict_proba(X)
    assert probabilities.shape[1] == 3
    assert probabilities[:, 0].max() < 1e-3


@pytest.mark.parametrize("weights", ["even", [1, 2], {7: 1}, {0: -1}, {0: "a"}, {0: 0, 1: 0}])
def test_bad_class_weights_are_named(classifier, three, weights):
    with pytest.raises(ValueError, match="class_weight"):
        classifier(class_weight=weights).fit(*three)
