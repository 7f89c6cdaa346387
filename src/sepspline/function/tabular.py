"""Results that print with their names, and become a data frame."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sepspline.features.reading import FRAME_LIBRARIES
from sepspline.kernels.layout import Array

_SHOWN_ROWS, _SHOWN_COLUMNS = 24, 10


def by_output(parts: Mapping[str, Array], output_names: Sequence[Any]) -> dict[str, Array]:
    """A column for each part and, where there are several, each output."""
    if not output_names:
        return dict(parts)
    return {
        f"{name} ({output})": part[..., k]
        for name, part in parts.items()
        for k, output in enumerate(output_names)
    }


def crossed(names: Sequence[str], axes: Sequence[Array]) -> dict[str, Array]:
    """Columns with every combination of the axes' values, in the order of a flattened array."""
    grids = np.meshgrid(*axes, indexing="ij")
    return {name: grid.ravel() for name, grid in zip(names, grids, strict=True)}


def joined(*groups: Mapping[str, Any]) -> dict[str, Any]:
    """All the columns. Underscores set a name apart from an earlier one."""
    columns: dict[str, Any] = {}
    for name, column in (item for group in groups for item in group.items()):
        while name in columns:
            name += "_"
        columns[name] = column
    return columns


def _shown(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    # Four digits would not tell years, or sums of money, apart.
    return f"{value:.2f}".rstrip("0").rstrip(".") if 100 <= abs(value) < 1e12 else f"{value:.4g}"


def _cells(name: str, column: Any) -> list[str]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        seconds = column.astype("M8[s]")
        column = seconds if len(np.unique(seconds)) == len(np.unique(column)) else column
    ends = [column] if len(column) <= _SHOWN_ROWS else [column[:10], ["..."], column[-10:]]
    cells = [name, *(_shown(value) for end in ends for value in end)]
    return [cell.rjust(max(map(len, cells))) for cell in cells]


class Tabular:
    def columns(self) -> dict[str, Any]:
        """The table's columns, by name."""
        raise NotImplementedError

    def to_frame(self, library: str | None = None) -> Any:
        """A data frame of `"pandas"`, `"polars"` or `"pyarrow"`; by default pandas, if present."""
        library = library or ("pandas" if find_spec("pandas") else "polars")
        if library not in FRAME_LIBRARIES:
            raise ValueError(f"library must be one of {FRAME_LIBRARIES}, not {library!r}")
        columns = {name: np.asarray(column) for name, column in self.columns().items()}
        for name, column in columns.items():
            if column.dtype == object:  # levels, among which may be words for the rare and missing
                mixed = len(set(map(type, column))) > 1
                columns[name] = np.array([str(x) if mixed else x for x in column])
        return nw.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]

    def __repr__(self) -> str:
        columns = list(self.columns().items())
        rows = zip(*(_cells(*column) for column in columns[:_SHOWN_COLUMNS]), strict=True)
        title = type(self).__name__ + (
            f": {method}" if (method := getattr(self, "method", "")) else ""
        )
        more = [f"and {len(columns) - _SHOWN_COLUMNS} more columns"] * (
            len(columns) > _SHOWN_COLUMNS
        )
        return "\n".join([title, *map("  ".join, rows), *more])
