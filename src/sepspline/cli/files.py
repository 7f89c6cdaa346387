"""Output files: writable, and never on top of an input."""

import os
from collections.abc import Sequence
from pathlib import Path

from sepspline.atomic import is_stream


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse a bad destination before any work is spent on it."""
    paths = [path for path in outputs if path is not None]
    for position, path in enumerate(paths):
        for source in inputs:
            if _same_file(path, source):
                raise ValueError(f"{path} is an input of this command; choose another output")
            if source.resolve() in path.resolve().parents:
                raise ValueError(f"{path} is inside the input {source}; choose another output")
        if any(_same_file(path, other) for other in paths[:position]):
            raise ValueError(f"{path} is named for two outputs; give each its own file")
        if path.is_dir():
            raise ValueError(f"{path} is a folder; the output needs a file name")
        folder = path.resolve().parent
        if not is_stream(path) and not folder.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        needed = [path] if is_stream(path) else [path, folder]
        if any(place.exists() and not os.access(place, os.W_OK) for place in needed):
            raise ValueError(f"cannot write {path}: permission denied")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
