"""Small models on a generated table that has every kind of feature."""

import datetime as dt

import numpy as np
import pandas as pd

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

CLUSTERED = ["size", "depth", "hour", "years"]
SETTINGS = {
    "rank": 2,
    "n_basis": {"size": 6, "depth": 4, "hour": 5, "day": 4, "stamp": 4, 7: 4},
    "degree": {1: 2, "wait": 0},
    "knots": {"depth": np.array([0.0, 0.4, 1.0])},
    "max_iter": 5,
    "solver": "gauss_newton",
    "categorical_features": ["zone"],
    "periodic_features": {"hour": 24},
    "bounds": {"day": (dt.date(2019, 1, 1), np.datetime64("2022-01-01"))},
    "extrapolation": {"size": "linear", "depth": "error"},
    "n_jobs": 1,
}


def spread(n_rows, prime):
    """Evenly spread in [0, 1), and the same whatever NumPy's random streams become."""
    return np.arange(1, n_rows + 1) * np.sqrt(prime) % 1


def training_table(n_rows=120):
    a, b, c, d, e, f, g, h, i = (spread(n_rows, p) for p in (2, 3, 5, 7, 11, 13, 17, 19, 23))
    start = pd.Timestamp("2020-01-01")
    return pd.DataFrame(
        {
            "size": np.where(i < 0.1, np.nan, 10 * a),
            "depth": b,
            "hour": 24 * c,
            "colour": np.array(["red", "grün", "青", None], object)[(4 * d).astype(int)],
            "zone": np.r_[99, (3 * e[1:]).astype(int)],
            "day": start + pd.to_timedelta((400 * f).round(), "D"),
            "stamp": (start + pd.to_timedelta((1e6 * g).round(), "s")).tz_localize("UTC"),
            "wait": pd.to_timedelta((900 * h).round(), "s"),
            "blank": np.nan,
            "years": 0.5 + i,
        }
    )


def new_rows():
    """Ordinary rows, then values that are missing, unseen or out of range."""
    rows = training_table(132).tail(12).reset_index(drop=True)
    rows.loc[6:8, "size"] = -3.0, 14.0, np.nan
    rows.loc[7:9, "hour"] = -5.0, 50.0, np.nan
    rows.loc[9:10, "colour"] = "mauve", None
    rows.loc[10:11, "zone"] = 99, 7
    rows.loc[11, ["day", "stamp", "wait"]] = pd.NaT
    return rows


def signal(table):
    wave = np.sin(table["hour"] * np.pi / 12) * (table["colour"] == "red")
    return (0.1 * table["size"].fillna(8) * table["depth"] + wave).to_numpy(float)


def fit_regressor(**changes):
    table = training_table()
    counts = np.floor(table["years"] * np.exp(signal(table)) + spread(len(table), 29))
    targets = pd.DataFrame({"claims": counts, "calls": 1 + table["zone"] % 2 + counts})
    settings = SETTINGS | {"loss": "poisson", "exposure": "years"} | changes
    return SeparableSplineRegressor(**settings).fit(table, targets)


def fit_classifier():
    table = training_table()
    labels = np.array(["low", "mid", "high"])[np.digitize(signal(table), [0.1, 0.4])]
    return SeparableSplineClassifier(**SETTINGS, class_weight={"low": 2}).fit(table, labels)


def fit_clustered():
    """An automatic fit under a constraint, with an offset, to rows that come in clusters."""
    table, of_row = training_table(400), np.arange(400) // 10
    table[["depth", "hour", "years"]] = table[["depth", "hour", "years"]].to_numpy()[of_row]
    table = table.assign(wait=table["wait"].dt.total_seconds() / 900)[[*CLUSTERED, "wait"]]
    y = table["depth"] + table["wait"] + 3 * spread(40, 31)[of_row] + 0.1 * spread(400, 37)
    settings = {"offset": "wait", "monotonic_cst": {"size": 1}, "effort": "fast", "n_jobs": 1}
    return SeparableSplineRegressor(12, **settings).fit(table, y + table["size"].fillna(3) / 9)


def fit_curves():
    """A kernel fit to more outputs than are fitted."""
    table, times = training_table(30)[["depth", "years"]], np.linspace(0, 1, 40)
    curves = np.outer(table["depth"], times) + np.outer(table["years"] ** 2, times**2)
    return SeparableSplineRegressor(40, solver="kernel", n_jobs=1).fit(table, curves)


def rows_for(model, rows):
    """The columns that this model was fitted to."""
    if getattr(model, "offset_position_", None) is not None:
        rows = rows.assign(wait=np.linspace(0, 1, len(rows)))
    return rows.filter(list(getattr(model, "feature_names_in_", rows)))


def answers(model, rows):
    """All that a model says about these rows."""
    if not hasattr(model, "function_"):
        return {"value": model(rows)}
    methods = ("predict", "predict_proba", "predict_interval")
    return {name: getattr(model, name)(rows) for name in methods if hasattr(model, name)}
