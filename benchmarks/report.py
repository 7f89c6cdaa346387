"""Markdown tables and JSON files of results."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Check(NamedTuple):
    """A measured figure and the range in which it meets its target."""

    figure: str
    value: float
    at_most: float | None = None
    at_least: float | None = None


def _cell(value: object) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(frame: pd.DataFrame, title: str | None = None) -> None:
    if title:
        print(f"### {title}\n")
    rule = ["---:" if pd.api.types.is_numeric_dtype(kind) else "---" for kind in frame.dtypes]
    body = [[_cell(value) for value in row] for row in frame.itertuples(index=False)]
    for row in [list(frame.columns), rule, *body]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def print_checks(checks: list[Check], title: str | None = None) -> None:
    rows = []
    for figure, value, at_most, at_least in checks:
        limits = {"at least": at_least, "at most": at_most}
        target = ", ".join(f"{word} {x:g}" for word, x in limits.items() if x is not None)
        met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        rows.append([figure, float(value), target, "yes" if met else "**no**"])
    if rows:
        print_table(pd.DataFrame(rows, columns=["Figure", "Measured", "Target", "Met"]), title)


def write_json(frame: pd.DataFrame, path: Path | None) -> None:
    if path:
        frame.to_json(path, orient="records", indent=1, double_precision=15)
