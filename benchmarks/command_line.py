"""Time the commands beside the same work in Python, each in a new process.

python benchmarks/command_line.py [--rows 1000000 1000 1] [--repeats 3] [--effort fast]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

# Polars is the quickest way to do this from Python, so it makes the hardest comparison.
PYTHON_FIT = """
import sys, polars, sepspline
table = polars.read_csv("data.csv")
model = sepspline.SeparableSplineRegressor(effort=sys.argv[1]).fit(table.drop("y"), table["y"])
sepspline.save(model, "python.sepspline")
"""
PYTHON_PREDICT = """
import polars, sepspline
table = polars.read_csv("data.csv")
prediction = sepspline.load("model.sepspline").predict(table.drop("y"))
table.with_columns(prediction=prediction).write_csv("python.csv")
"""


def write_friedman(path: Path, n_rows: int) -> None:
    random = np.random.default_rng(0)
    x = random.random((10, n_rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    columns = {f"x{number}": values for number, values in enumerate(x)}
    pl.DataFrame(columns | {"y": y + random.normal(size=n_rows)}).write_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 1000, 1])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--effort", default="balanced")
    options = parser.parse_args()
    fit = f"fit data.csv --target y --out model.sepspline --effort {options.effort}"
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments: str) -> float:
            times = []
            for _ in range(options.repeats):
                start = time.perf_counter()
                subprocess.run(
                    [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
                )
                times.append(time.perf_counter() - start)
            return min(times)

        def show(line: str, rows: str = "", script: str | None = None) -> None:
            ours = seconds("-m", "sepspline", *line.split())
            row = f"{line.split()[0]:8}{rows:>10}{ours:8.2f} s"
            if script:
                python = seconds("-c", script, options.effort)
                row += f"{python:8.2f} s{ours - python:8.2f} s{ours / python:8.2f}"
            print(row, flush=True)

        print(f"{'':8}{'rows':>10}{'command':>10}{'Python':>10}{'added':>10}{'ratio':>8}")
        for n_rows in sorted(options.rows, reverse=True):
            write_friedman(Path(folder, "data.csv"), n_rows)
            if n_rows > 1:  # one row is predicted with the last model
                show(fit, f"{n_rows:,}", PYTHON_FIT)
                show("report model.sepspline data.csv --out report.html", f"{n_rows:,}")
            show("predict model.sepspline data.csv --out scored.csv", f"{n_rows:,}", PYTHON_PREDICT)
        for line in ("export model.sepspline --out model.onnx", "demo", "--help"):
            show(line)


if __name__ == "__main__":
    main()
