"""`sepspline fit --scheduler` passes on constraints, an offset and validation rows."""

import numpy as np
import pandas as pd

import sepspline
from sepspline.cli import main


def test_they_reach_the_cluster(cluster, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame(rng.random((600, 3)), columns=["speed", "load", "tariff"])
    rows = X.assign(y=X.sum(axis=1) + rng.normal(0, 0.1, 600))
    rows[:400].to_parquet("rows.parquet")
    rows[400:].assign(y=rows.y + 10 * (rows.index % 2) - 5).to_csv("new.csv", index=False)
    line = (
        "fit rows.parquet --target y --out m --effort fast --holdout none --offset tariff "
        f"--decreasing speed --validation new.csv --scheduler {cluster.scheduler_address}"
    )
    assert main(line.split()) == 0
    model = sepspline.load("m")
    assert (model.function_.gradient(X)[:, 0] <= 1e-12).all()
    np.testing.assert_allclose(model.predict(X) - model.function_(X), X.tariff, atol=1e-9)
    assert np.diff(model.predict_interval(X)).mean() > 8  # as wide as the validation rows ask
