"""Model files: versioned, checked, and free of code. docs/saving.md describes the format."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sepspline.persistence.container import ModelFileError, read_file, write_file
from sepspline.persistence.models import describe_model, model_kind, restore_model

__all__ = ["ModelFileError", "load", "model_kind", "save"]


def save(
    model: Any, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a model to one file that holds no code, and no training rows unless `solver="kernel"`.

    The file is replaced in one step, so a failure leaves the old one as it was.

    Parameters
    ----------
    model : a fitted regressor or classifier, or a `SeparableSpline`.
    path : where to write; `.sepspline` is the usual ending.
    metadata : a dict of your own, which `load` gives back as `model.metadata_`. By default, a
        loaded model keeps what it came with.
    """
    header, arrays = describe_model(model, metadata)
    try:
        restore_model(header, list(arrays))
    except ValueError as error:  # better now than on the day that the file is needed
        raise ValueError(f"This model is inconsistent, and cannot be saved: {error}") from None
    write_file(Path(path), header, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote: an estimator or a `SeparableSpline` that predicts the same.

    Nothing in the file is executed. A damaged, inconsistent, oversized or newer file raises
    `ModelFileError`.
    """
    try:
        header, arrays = read_file(Path(path))
        return restore_model(header, list(arrays))
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from None
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{path} holds an inconsistent model: {error}") from None
