"""Write docs/api.md from the docstrings: `python docs/build_api.py`."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import sepspline

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

`python docs/build_api.py` builds this page from the docstrings. Shapes are for n rows, D features
and K outputs. The estimators also have scikit-learn's `get_params`, `set_params` and `score`."""
SECTIONS = {
    "Estimators": ["SeparableSplineRegressor", "SeparableSplineClassifier", "suggest"],
    "The fitted function": ["SeparableSpline"],
    "Plots": [f"plot.{name}" for name in sepspline.plot.__all__],
    "Saving and export": ["save", "load", "ModelFileError", "to_onnx", "onnx_feed"],
    "Rating tables and C": ["to_tables", "RatingTables", "to_c"],
    "Parts of a function": [
        "BSplineBasis",
        "PeriodicBasis",
        "CategoricalBasis",
        "Feature",
        "Marginal",
    ],
}
# Public so that the package's layers can call each other, and of no use to its users.
INTERNAL = {
    "average_of_basis",
    "encode",
    "evaluate_encoded",
    "of_output",
    "penalty",
    "pieces",
    "line",
    "sites",
    "steps",
    "training_average",
    "shapes",
}
LINE_LENGTH = 96


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith("sepspline")


def escaped(text: str) -> str:
    """Formulas outside code spans must not read as emphasis or HTML."""
    return re.sub(r"`[^`]*`|([*<])", lambda found: "\\" * bool(found[1]) + found[0], text)


def markdown(docstring: str) -> Iterator[str]:
    """Paragraphs stay, indented ones are code, and an underlined section becomes a list."""
    for paragraph in filter(None, docstring.split("\n\n")):
        title, *body = re.split(r"\n-{3,}\n", paragraph, maxsplit=1)
        if body:
            entries = re.sub(r"\n +", " ", body[0]).splitlines()
            named = (re.sub(r"^([\w, ]+) : ", r"`\1`: ", entry) for entry in entries)
            yield f"**{title}**\n\n" + "\n".join(f"- {escaped(entry)}" for entry in named)
        else:
            yield paragraph if paragraph.startswith("    ") else escaped(paragraph)


def signature(name: str, function: Any) -> str:
    """Without annotations, whose spelling changes with Python and NumPy."""
    kept = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    arguments = str(inspect.Signature(kept))
    if len(name + arguments) > LINE_LENGTH:
        arguments = "(\n    " + arguments[1:-1].replace(", ", ",\n    ") + ",\n)"
    return f"```python\n{name}{arguments}\n```"


def members(cls: type) -> dict[str, Any]:
    """Public methods and properties in the order of their definition, our own base classes' too."""
    owners = [owner for owner in reversed(cls.__mro__) if is_ours(owner)]
    found = {name: member for owner in owners for name, member in vars(owner).items()}
    return {
        name: member
        for name, member in found.items()
        if (name == "__call__" or not name.startswith("_"))
        and name not in INTERNAL
        and is_ours(getattr(member, "fget", getattr(member, "func", member)))
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
    }


def describe(name: str, thing: Any, built_by_users: bool = True) -> Iterator[str]:
    yield f"### {name}"
    if not built_by_users:
        yield "Fields: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(thing)) + "."
    elif not (inspect.isclass(thing) and issubclass(thing, Exception)):
        yield signature(f"sepspline.{name}", thing)
    yield from markdown(inspect.getdoc(thing) or "")
    found = members(thing) if inspect.isclass(thing) else {}
    methods = {key: member for key, member in found.items() if inspect.isfunction(member)}
    if properties := [key for key in found if key not in methods]:
        yield "**Properties**"
        yield "\n".join(describe_property(thing, key) for key in properties)
    for key, method in methods.items():
        yield f"#### {name}.{key}".replace("__", r"\_\_")
        yield signature(key, method)
        yield from markdown(inspect.getdoc(method) or "")


def describe_property(cls: type, name: str) -> str:
    inherited = (vars(owner)[name].__doc__ for owner in cls.__mro__ if name in vars(owner))
    words = escaped(" ".join(next(filter(None, inherited), "").split()))
    return f"- `{name}`: {words}" if words else f"- `{name}`"


def records(classes: list[Any]) -> list[Any]:
    """The data classes that these classes return or hold, and that have no entry of their own."""
    hints = [hint for cls in classes for hint in typing.get_type_hints(cls).values()]
    for cls in classes:
        methods = filter(inspect.isfunction, members(cls).values())
        hints += [typing.get_type_hints(method).get("return") for method in methods]
    return [x for x in dict.fromkeys(hints) if dataclasses.is_dataclass(x) and x not in classes]


def build_page() -> str:
    parts, classes = [INTRODUCTION], []
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names:
            thing = attrgetter(name)(sepspline)
            parts += describe(name, thing)
            classes += [thing] * inspect.isclass(thing)
    parts.append("## Records that calls return")
    for record in records(classes):
        parts += describe(record.__name__, record, built_by_users=False)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8")
