"""`sepspline export`: the output's extension chooses the format."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import sepspline
from sepspline.atomic import replacing
from sepspline.cli.files import check_outputs
from sepspline.cli.saved import RECORD_KEY
from sepspline.cli.scores import facing
from sepspline.cli.terminal import say

_TABLES, _C, _ONNX = "rating tables", "C source", "ONNX"
_FORMATS = {".c": _C, ".csv": _TABLES, ".xlsx": _TABLES}
_OPTIONS = {"name": _C, "tol": _TABLES, "max_error": _TABLES, "fractional": _TABLES}
_IN_OPTIONS = {
    "interaction_cst='pairwise' or 'no_interactions'": "--interactions pairwise or none",
    r"\bmax_error[= ]": "--max-error ",
    r"\btol\b": "--tol",
    r"^to_tables\b": "a rating table",
    r"; pass one of them.*": "",
}


def run(arguments: Namespace) -> None:
    out = arguments.out
    check_outputs([out], [arguments.model])
    kind = _FORMATS.get(out.suffix.lower(), _ONNX)
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    for name in (name for name in given if _OPTIONS[name] != kind):
        extensions = " or ".join(key for key in _FORMATS if _FORMATS[key] == _OPTIONS[name])
        raise ValueError(
            f"--{name.replace('_', '-')} is for {_OPTIONS[name]} ({extensions}), but {out} "
            f"would be {kind}"
        )
    model = sepspline.load(arguments.model)
    if kind == _TABLES:
        _write_tables(model, out, **given)
    else:
        contents = (
            sepspline.to_c(model, **given).encode()
            if kind == _C
            else sepspline.to_onnx(model).SerializeToString()
        )
        with replacing(out) as draft:
            draft.write_bytes(contents)
    say(f"Wrote {out} as {kind}.")


def _write_tables(model: Any, out: Path, fractional: bool = False, **limits: float) -> None:
    if positive := getattr(model, "metadata_", {}).get(RECORD_KEY, {}).get("positive"):
        model = facing(model, positive)
    try:
        tables = sepspline.to_tables(model, whole_numbers=not fractional, **limits)
    except ValueError as error:
        message = str(error)
        for pattern, words in _IN_OPTIONS.items():
            message = re.sub(pattern, words, message)
        raise ValueError(message) from error
    (tables.to_csv if out.suffix.lower() == ".csv" else tables.to_excel)(out)
    for line in str(tables).split("\n"):
        say(line)
