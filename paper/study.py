"""What every case study is given: its sizes, and where its figures and tables go."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

Value = TypeVar("Value")
_PANEL_INCHES = 3.1


@dataclass(frozen=True)
class Study:
    out: Path
    data: Path | None
    quick: bool

    def seeds(self, count: int) -> range:
        return range(1 if self.quick else count)

    def sweep(self, values: Sequence[Value]) -> list[Value]:
        """The values of a figure's axis; a quick run takes the first two."""
        return list(values[:2] if self.quick else values)

    @contextmanager
    def figure(
        self, number: int, columns: int, rows: int = 1, aspect: float = 1.0, **sharing: Any
    ) -> Iterator[np.ndarray]:
        """A flat array of axes, saved afterwards as figure-NN.png."""
        size = columns * _PANEL_INCHES * aspect, rows * _PANEL_INCHES
        figure = Figure(size, layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
        path = self.out / f"figure-{number:02}.png"
        figure.savefig(path, dpi=80)
        with Image.open(path) as picture:  # a palette takes a third of the space
            small = picture.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
        small.save(path, optimize=True)

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Print a Markdown table, and save it as `name`.md."""
        lines = [header, ["---"] * len(header), *rows]
        cells = [[f"{x:.3g}" if isinstance(x, float) else str(x) for x in line] for line in lines]
        text = "".join(f"| {' | '.join(line)} |\n" for line in cells)
        (self.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(f"### {name}\n\n{text}", flush=True)
