"""Predictions for Dask collections, which need no cluster."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame(wave):
    X, y = wave
    return pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] > 0.5, "a", "b"), "y": y})


def test_every_method_gives_lazily_what_it_gives_in_memory(regressor, classifier, frame):
    X, labels = frame[["x", "site"]], pd.cut(frame.y, 3, labels=["p", "q", "r"]).astype(str)
    one, two = regressor().fit(X, frame.y), regressor().fit(X, frame[["y", "x"]])
    methods = [one.predict, two.predict, one.predict_interval]
    methods.append(lambda rows: two.predict_interval(rows, coverage=0.5))
    for model in (classifier().fit(X, labels), classifier().fit(X, frame.y > 0)):
        methods += [model.predict, model.predict_proba, model.predict_log_proba]
        methods.append(model.decision_function)
    parts = dd.from_pandas(X, npartitions=3)
    with_empty = dd.concat([parts[parts.x > 5], parts])
    for method in methods:
        lazy, expected = method(with_empty), method(X)
        assert isinstance(lazy, (dd.Series, dd.DataFrame, da.Array)[expected.ndim - 1])
        assert lazy.shape[1:] == expected.shape[1:]
        np.testing.assert_array_equal(lazy.compute(), expected)


def test_nothing_is_computed_early_and_a_refit_changes_no_earlier_prediction(regressor, wave):
    X, y = wave
    seen, model = [], regressor().fit(X, y)
    rows = da.from_array(X, (100, 1)).map_blocks(lambda block: seen.append(1) or block, meta=X[:0])
    lazy, expected = model.predict(rows), model.predict(X)
    assert lazy.chunks == ((100, 100, 100),)
    assert not seen
    model.fit(X, -y)
    np.testing.assert_array_equal(lazy.compute(), expected)
    assert model.n_jobs == 1


def test_predictions_join_their_frame_and_are_scored(regressor, frame, tmp_path):
    columns = ["x", "site"]
    model = regressor().fit(frame[columns], frame.y)
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    table, frame = dd.read_parquet(tmp_path), frame[frame.x > 0.3]
    table = table[table.x > 0.3]
    joined = table.assign(prediction=model.predict(table[columns]))[["y", "prediction"]].compute()
    np.testing.assert_array_equal(joined.prediction, model.predict(frame[columns]))
    assert model.score(table[columns], table.y) == model.score(frame[columns], frame.y)


def test_wrong_columns_and_arguments_are_refused_at_once(regressor, frame):
    model, table = regressor().fit(frame[["x", "site"]], frame.y), dd.from_pandas(frame, 2)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["site", "x"]])
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(table[["x", "site"]], 2)
    with pytest.raises(ValueError, match="not fitted"):
        regressor().predict(table)


def test_a_fit_without_a_client_says_how_to_get_one(regressor):
    with pytest.raises(ValueError, match=r"no dask\.distributed client is active"):
        regressor().fit(da.ones((5, 2)), da.ones(5))


def test_the_estimators_and_the_command_do_not_import_dask():
    code = "import sys, sepspline.estimators, sepspline.cli.fit; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
