"""The time of each public call at 1, 1,000 and a million rows, beside LightGBM's equivalent.

    python benchmarks/calls.py [--only ratios prediction inputs fitting formula plots files]

Everything runs on one thread, and times are CPU times. `ratios` is the summary, and alone needs
the tables (`--data`). A time marked * was measured on fewer rows and scaled up.
`encoding.py` times each loss and feature kind in training, and `command_line.py` the commands.
"""

import argparse
import os
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import peers
import polars as pl
import pyarrow as pa
from encoding import N_COLUMNS, feature_kinds
from learner import sepspline
from matplotlib import pyplot
from problems import NOISY, Sample
from report import Check, print_checks, print_table
from sklearn.exceptions import UndefinedMetricWarning
from tables import Table, add_table_options, load_table, splits
from threadpoolctl import threadpool_limits

from sepspline import load, onnx_feed, plot, save, to_onnx
from sepspline.cli import main as command
from sepspline.losses import REGRESSION_LOSSES

SIZES = (1, 1000, 1_000_000)
TRAINING_ROWS = 20_000
REPEAT_SECONDS = 0.03
LONG_SECONDS = 0.15  # a longer call is not tried on ten times the rows

RATIO_TABLES = "concrete,airfoil,wine_red,power,phoneme,bike,adult"

Call = Callable[[Any], object]


def best_time(call: Callable[[], object], least_repeats: int = 3) -> float:
    times: list[float] = []
    while len(times) < least_repeats or len(times) * min(times) < REPEAT_SECONDS:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def show(seconds: float) -> str:
    unit, scale = next(
        ((unit, scale) for unit, scale in [("s", 1), ("ms", 1e3)] if seconds * scale >= 0.9995),
        ("µs", 1e6),
    )
    return f"{seconds * scale:.3g} {unit}"


def time_on_rows(call: Call | None, X: Any, n_rows: int) -> str:
    if call is None:
        return "-"
    count = min(n_rows, SIZES[1])
    seconds = best_time(partial(call, X[:count]))
    while count < n_rows and seconds < LONG_SECONDS:
        count *= 10
        seconds = best_time(partial(call, X[:count]), 1)
    return show(seconds * n_rows / count) + "*" * (count < n_rows)


def by_size(name: str, X: Any, ours: Call, theirs: Call | None = None) -> dict[str, str]:
    row = {"Call": name}
    for prefix, call in [("", ours), ("LightGBM, ", theirs)]:
        row |= {f"{prefix}{size:,}": time_on_rows(call, X, size) for size in SIZES}
    return row


def by_optional_rows(calls: dict[str, Call], X: np.ndarray) -> pd.DataFrame:
    tables = {"No rows": None} | {f"{size:,}": X[:size] for size in SIZES[1:]}
    return pd.DataFrame(
        {"Call": name} | {key: show(best_time(partial(call, x), 2)) for key, x in tables.items()}
        for name, call in calls.items()
    )


@cache
def sample(problem: str) -> Sample:
    return NOISY[problem].sample(SIZES[-1], 0)


def fit_both(X: Any, y: np.ndarray, effort: str = "fast", **settings: Any) -> tuple[Any, Any]:
    classify, rows = y.dtype.kind != "f", slice(TRAINING_ROWS)
    ours, theirs = sepspline(classify, 1, effort, **settings), peers.lightgbm(X, classify, 1)
    return ours.fit(X[rows], y[rows]), theirs.fit(X[rows], y[rows])


@cache
def default_models() -> tuple[Any, Any]:
    return fit_both(sample("friedman1").X, sample("friedman1").y, "balanced")


def onnx_session(model: Any) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), options)


def _over_lightgbm(table: Table) -> dict[str, Any]:
    split, classify = next(splits(table)), table.is_classification
    models = sepspline(classify, 1), peers.lightgbm(table.X, classify, 1)
    ours, theirs = (model.fit(split.X_train, split.y_train) for model in models)
    own, peer = (model.predict_proba if classify else model.predict for model in models)
    row, rows = table.X[:1], table.X.sample(10_000, replace=True, random_state=0)
    in_onnx = partial(onnx_session(ours).run, None, onnx_feed(ours, rows))
    with tempfile.TemporaryDirectory() as folder:
        save(ours, path := Path(folder, "model"))
        size = path.stat().st_size / len(theirs.booster_.model_to_string().encode())
    return {
        "Table": table.name,
        "Rank": ours.function_.rank,
        "One row": best_time(partial(own, row)) / best_time(partial(peer, row)),
        "ONNX Runtime": best_time(in_onnx) / best_time(partial(peer, rows)),
        "File": size,
    }


def _wide_function(n_rows: int, n_features: int) -> tuple[Any, float]:
    """A default fit to Friedman's function among idle features, and its time."""
    random = np.random.default_rng(0)
    X = random.random((n_rows, n_features))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    model = sepspline(False, 1)
    seconds = best_time(partial(model.fit, X, y + random.normal(size=n_rows)), 1)
    return model.function_, seconds


def ratios(options: argparse.Namespace) -> None:
    names = (options.tables or RATIO_TABLES).split(",")
    found = pd.DataFrame(_over_lightgbm(load_table(name, options.data)) for name in names)
    print_table(found, "Default models over LightGBM's; ONNX Runtime on 10,000 rows")
    (f, fit), (wide, _) = _wide_function(2000, 100), _wide_function(500, 1000)
    importances = best_time(wide.importances, 2) / best_time(wide.variance, 2)
    checks = [
        Check("One row of a data frame, median table", found["One row"].median(), 0.5),
        Check("ONNX Runtime, median table", found["ONNX Runtime"].median(), 1),
        Check("File, median table", found["File"].median(), 1),
        Check("`compress()` over the fit, 2,000 x 100", best_time(f.compress, 1) / fit, 1),
        Check("`importances()` over `variance()`, 500 x 1,000", importances, 3),
    ]
    print_checks(checks)


def prediction() -> None:
    X, y = sample("friedman1").X, sample("friedman1").y
    ours, theirs = default_models()
    session = onnx_session(ours)
    booster = partial(theirs.booster_.predict, num_threads=1)
    rows = [
        by_size(f"`predict`, rank {ours.function_.rank}", X, ours.predict, theirs.predict),
        by_size("`function_(X)`; LightGBM's `Booster`", X, ours.function_, booster),
        by_size("`predict_interval`", X, ours.predict_interval),
        by_size("`score`", X, _scorer(ours, y), _scorer(theirs, y)),
        by_size("ONNX Runtime", X, lambda rows: session.run(None, onnx_feed(ours, rows))),
    ]
    counts = sepspline(False, 1, "fast", loss="poisson", exposure=9)
    counts.fit(X[:TRAINING_ROWS], np.abs(y[:TRAINING_ROWS]))
    rows.append(by_size(f"`predict`, exposure, rank {counts.function_.rank}", X, counts.predict))
    classes = sample("five_classes")
    for labels in (classes.y > 1, classes.y):
        ours, theirs = fit_both(classes.X, labels)
        size = f"{len(ours.classes_)} classes, rank {ours.function_.rank}"
        for name in ("predict_proba", "predict"):
            calls = getattr(ours, name), getattr(theirs, name)
            rows.append(by_size(f"`{name}`, {size}", classes.X, *calls))
    margins = partial(theirs.predict, raw_score=True)
    rows += [
        by_size(f"`predict_log_proba`, {size}", classes.X, ours.predict_log_proba),
        by_size(f"`decision_function`, {size}", classes.X, ours.decision_function, margins),
        by_size(f"`score`, {size}", classes.X, _scorer(ours, labels), _scorer(theirs, labels)),
    ]
    print_table(pd.DataFrame(rows), "Prediction")


def _scorer(model: Any, y: np.ndarray) -> Call:
    return lambda X: model.score(X, y[: len(X)])


def inputs() -> None:
    X, y = sample("friedman1").X, sample("friedman1").y
    frame, mixed = pd.DataFrame(X).add_prefix("x"), sample("mixed_table")
    ours, theirs = fit_both(frame, y)
    frames = {"pandas": frame, "Polars": pl.from_pandas(frame), "Arrow": pa.table(frame)}
    rows = [by_size(name, table, ours.predict, theirs.predict) for name, table in frames.items()]
    ours, theirs = fit_both(mixed.X, mixed.y)
    rows.append(by_size("pandas, 3 categories, gaps", mixed.X, ours.predict, theirs.predict))
    for kind, (column, options) in feature_kinds(SIZES[-1]).items():
        table = pd.DataFrame({f"c{j}": column for j in range(N_COLUMNS)})
        model = sepspline(False, 1, "fast", rank=16, solver="adam", max_iter=1, **options)
        model.fit(table[:TRAINING_ROWS], y[:TRAINING_ROWS])
        rows.append(by_size(f"pandas, rank 16: {kind}", table, model.predict))
    print_table(pd.DataFrame(rows), "`predict` by input")


def fitting() -> None:
    X, y = sample("friedman1").X, np.abs(sample("friedman1").y) + 1
    objectives = {"squared_error": "l2"}
    rows = []
    for loss in REGRESSION_LOSSES:
        ours = sepspline(False, 1, "fast", loss=loss)
        theirs = peers.lightgbm(X, False, 1).set_params(objective=objectives.get(loss, loss))
        row = {"Loss": loss}
        for prefix, model in [("", ours), ("LightGBM, ", theirs)]:
            for size, repeats in zip(SIZES[1:], (3, 1), strict=True):
                seconds = best_time(partial(model.fit, X[:size], y[:size]), repeats)
                row[f"{prefix}{size:,}"] = show(seconds)
        rows.append(row)
    print_table(pd.DataFrame(rows), '`fit` with `effort="fast"`')


def formula() -> None:
    X, (ours, theirs) = sample("friedman1").X, default_models()
    f = ours.function_
    rows = [
        by_size("`gradient`", X, f.gradient),
        by_size("`hessian`", X, f.hessian),
        by_size("`shap_values`", X, f.shap_values, partial(theirs.predict, pred_contrib=True)),
    ]
    print_table(pd.DataFrame(rows), f"The formula at each row, rank {f.rank}")
    summaries = {
        "`importances`": f.importances,
        "`effects`": f.effects,
        "`effect`": partial(f.effect, 0),
        "`interaction`": partial(f.interaction, (0, 1)),
        "`interaction_strengths`": f.interaction_strengths,
        "`compress(tol=0.02)`": partial(f.compress, None, 0.02),
    }
    print_table(by_optional_rows(summaries, X), "Summaries of the formula")
    classes = sample("five_classes")
    outputs = fit_both(classes.X, classes.y)[0].function_
    calls = {
        "`integrate`": f.integrate,
        "`mean`": f.mean,
        "`variance`": f.variance,
        "`sobol_indices`": f.sobol_indices,
        "`marginalize`": partial(f.marginalize, [0, 1]),
        "`fix`": partial(f.fix, {0: 0.5}),
        "`factor`": partial(f.factor, 0),
        "`output`, of 5": partial(outputs.output, 0),
    }
    print_table(pd.DataFrame([{name: show(best_time(call)) for name, call in calls.items()}]))


def plots() -> None:
    X, model = sample("friedman1").X, default_models()[0]
    pyplot.switch_backend("agg")

    def drawn(draw: Callable, *arguments: Any) -> None:
        draw(model, *arguments)
        pyplot.savefig(BytesIO())
        pyplot.close()

    with_rows = {
        "`plot.effect`": partial(drawn, plot.effect, 0),
        "`plot.effects`": partial(drawn, plot.effects),
        "`plot.importances`": partial(drawn, plot.importances),
        "`plot.interaction`": partial(drawn, plot.interaction, None),
    }
    table = by_optional_rows(with_rows, X)
    for draw in (plot.factors, plot.convergence):
        seconds = best_time(partial(drawn, draw), 2)
        table.loc[len(table)] = [f"`plot.{draw.__name__}`", show(seconds), "-", "-"]
    print_table(table, "Plots, drawn and saved as PNG")


def files() -> None:
    ours, theirs = default_models()
    with tempfile.TemporaryDirectory() as folder:
        model, text, graph = (str(Path(folder, name)) for name in ("model", "text", "graph.onnx"))
        calls = {
            "`save`": (partial(save, ours, model), partial(theirs.booster_.save_model, text)),
            "`load`": (partial(load, model), partial(lightgbm.Booster, model_file=text)),
            "`pickle`, there and back": [partial(_repickle, each) for each in (ours, theirs)],
            "`to_onnx`": (partial(to_onnx, ours), None),
            "`sepspline export`, after imports": (partial(_export, model, graph), None),
        }
        rows = [
            [name, *(show(best_time(call)) if call else "-" for call in pair)]
            for name, pair in calls.items()
        ]
        rows.append(["File size", *(f"{os.path.getsize(p) / 1e3:.0f} kB" for p in (model, text))])
    print_table(pd.DataFrame(rows, columns=["Call", "sepspline", "LightGBM"]), "Files")


def _repickle(model: Any) -> None:
    pickle.loads(pickle.dumps(model))


def _export(model: str, graph: str) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if command(["export", model, "--out", graph]):
            raise RuntimeError("sepspline export failed")


def main() -> None:
    parts = {part.__name__: part for part in (prediction, inputs, fitting, formula, plots, files)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=["ratios", *parts], default=list(parts))
    add_table_options(parser)
    options = parser.parse_args()
    parts["ratios"] = partial(ratios, options)
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # a function's calls use as many threads as joblib would
    warnings.simplefilter("ignore", UndefinedMetricWarning)  # the score of one row
    with threadpool_limits(1):
        for name in options.only:
            parts[name]()


if __name__ == "__main__":
    main()
