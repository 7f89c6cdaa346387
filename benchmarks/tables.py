"""Benchmark tables and their train/test splits."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ONE_SPLIT_FROM_ROWS = 3000


@dataclass(frozen=True)
class Table:
    """One data set. Class labels in `y` are coded 0, 1, ... in sorted order."""

    name: str
    X: pd.DataFrame
    y: np.ndarray
    task: str
    periodic: dict[str, float]
    exposure: str | None

    @property
    def is_classification(self) -> bool:
        return self.task in ("binary", "multiclass")


@dataclass(frozen=True)
class Split:
    X_train: pd.DataFrame | np.ndarray
    X_test: pd.DataFrame | np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


def read_index(data_dir: Path | str) -> dict[str, dict]:
    return json.loads((Path(data_dir) / "index.json").read_text(encoding="utf-8"))


def table_names(data_dir: Path | str = DEFAULT_DATA) -> list[str]:
    """The tables scored by RMSE or log loss: all but those with an exposure."""
    return [name for name, entry in read_index(data_dir).items() if "exposure" not in entry]


def load_table(name: str, data_dir: Path | str = DEFAULT_DATA) -> Table:
    entry = read_index(data_dir)[name]
    X = pd.read_csv(Path(data_dir) / entry["file"], keep_default_na=False, na_values=[""])
    target = X.pop(entry["target"])
    if entry["task"] in ("binary", "multiclass"):
        y = pd.factorize(target, sort=True)[0]
    else:
        y = target.to_numpy(float)
    X = X.astype(dict.fromkeys(entry["categorical"], "category"))
    return Table(name, X, y, entry["task"], entry["periodic"], entry.get("exposure"))


def splits(table: Table) -> Iterator[Split]:
    """Unstratified 80/20 splits with seeds 0 to 2, or seed 0 alone on a large table."""
    for seed in range(1 if len(table.y) >= ONE_SPLIT_FROM_ROWS else 3):
        yield Split(*train_test_split(table.X, table.y, test_size=0.2, random_state=seed))


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, help="folder with index.json")
    parser.add_argument("--tables", help="comma-separated names (default: all)")


def chosen_tables(options: argparse.Namespace) -> list[Table]:
    names = options.tables.split(",") if options.tables else table_names(options.data)
    return [load_table(name, options.data) for name in names]
