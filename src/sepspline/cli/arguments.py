"""The commands and their options. Imports nothing heavy, so that --help is quick."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from sepspline.cli.terminal import complain

_TABLE_HELP = "CSV, TSV or other text (also gzipped), Excel, Parquet, or a folder of Parquet files"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message} (see {self.prog} --help)")
        raise SystemExit(2)


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"sepspline {version('sepspline')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="sepspline",
        description="From a table of measurements to a model, predictions and a report.",
        epilog="Start with: sepspline fit data.csv --target COLUMN --out model.sepspline",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in [
        ("fit", "fit a model to a table, and score it on held-out rows", _add_fit),
        ("predict", "add a model's predictions to a table, as CSV", _add_predict),
        ("suggest", "write the runs that a regression would gain most from, as CSV", _add_suggest),
        ("report", "write a model's quality and effects as one HTML file", _add_report),
        ("export", "write a model as ONNX, C source or rating tables", _add_export),
        ("demo", "fit built-in data, print held-out errors and draw a picture", _add_demo),
    ]:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help=_TABLE_HELP)
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--out", type=Path, required=True, metavar="FILE", help="where to save the model")
    add("--report", type=Path, metavar="FILE", help="also write an HTML report")
    add("--task", choices=["regression", "classification"], help="default: from the target")
    add(
        "--holdout",
        choices=["auto", "full", "none"],
        default="auto",
        help="the held-out score: auto (default) uses a quick fit to a sample on large tables",
    )
    add(
        "--validation",
        type=Path,
        metavar="FILE",
        help="rows that make the automatic choices and set the intervals, and are not fitted",
    )
    add(
        "--positive",
        metavar="LABEL",
        help="the class that constraints, AUC, plots and reasons speak of; default: the second of "
        "two in sorted order",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="fit Parquet files larger than memory on this Dask cluster; 'local' starts one here",
    )
    _add_column_roles(parser)
    _add_constraints(parser)
    _add_model_options(parser)
    _add_reading_options(parser)


def _add_column_roles(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--weight", metavar="COLUMN", help="how much each row counts")
    add("--exposure", metavar="COLUMN", help="multiplies the mean; implies --loss poisson")
    add("--offset", metavar="COLUMN", help="is added to the prediction, its log or the log odds")
    add("--group", metavar="COLUMN", help="rows that share a value are held out together")
    several: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    add("--ignore", metavar="COLUMN", help="leave these out", **several)
    add("--use", metavar="COLUMN", help="use these although they look like identifiers", **several)
    add("--categorical", metavar="COLUMN", help="read these as labels, not numbers", **several)
    add("--periodic", type=_period, metavar="COLUMN=PERIOD", help="such as hour=24", **several)
    add("--bounds", type=_bounds, metavar="COLUMN=LOW:HIGH", help="such as x=0:1", **several)
    add(
        "--gradient",
        type=_gradient,
        metavar="FEATURE=COLUMN",
        help="the column that holds the target's derivative along a feature",
        **several,
    )


def _add_constraints(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("constraints", "They hold for every row, seen or not.")
    for option, meaning in [
        ("--increasing", "the prediction never falls as one of these rises"),
        ("--decreasing", "the prediction never rises as one of these rises"),
        ("--convex", "the prediction (its log, or the log odds) bends upwards along these"),
        ("--concave", "the same, downwards"),
    ]:
        group.add_argument(
            option, action="extend", nargs="+", default=[], metavar="COLUMN", help=meaning
        )
    add = group.add_mutually_exclusive_group().add_argument
    add("--interactions", choices=["none", "pairwise"], help="default: no limit")
    add(
        "--interact",
        action="append",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="only these may interact; repeat the option for further sets",
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "model", "What is not given is chosen from the data."
    ).add_argument
    add("--effort", choices=["fast", "balanced", "best"], help="default: balanced")
    add("--rank", type=_or_auto(int), metavar="N", help="the most terms in the sum")
    add("--n-basis", type=_or_auto(int), metavar="N", help="basis functions per feature")
    add("--degree", type=_or_auto(int), metavar="N", help="of the splines, 0 to 5")
    add("--knots", choices=["auto", "uniform", "quantile", "adaptive"])
    add("--smoothing", type=_or_auto(float), metavar="X", help="strength of the penalty")
    add("--solver", metavar="NAME", help="adam, gauss_newton or kernel")
    add("--max-iter", type=_or_auto(int), metavar="N", help="the solver's most iterations")
    add("--tol", type=_or_auto(float), metavar="X", help="the solver's tolerance")
    add("--loss", choices=["squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"])
    add("--quantile", type=_fraction, metavar="Q", help="implies --loss quantile")
    add("--power", type=float, metavar="P", help="implies --loss tweedie")
    add("--class-weight", choices=["balanced"], help="make every class count equally")
    add(
        "--extrapolation",
        choices=["auto", "constant", "linear", "smooth", "error"],
        help="default: auto",
    )
    add("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    add("--n-jobs", type=int, metavar="N", help="threads; default: all cores")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "An error names the option to use.").add_argument
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16; default: utf-8")
    add("--separator", type=_separator, metavar="CHARACTER", help="or 'tab', or 'whitespace'")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add(
        "--date-order",
        choices=["day-first", "month-first", "year-first"],
        help="for dates like 01/02/2024",
    )
    add("--missing", action="append", default=[], metavar="TEXT", help="a mark for no value")
    add("--sheet", metavar="NAME", help="default: the first that has the columns")
    add("--header-row", type=_at_least(1), metavar="N", help="the row with the column names")
    add("--no-header", action="store_true", help="name the columns column1, column2, ...")
    add("--units-row", action="store_true", help="skip the row below the header")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a saved model")
    add("data", type=Path, help=_TABLE_HELP)
    add("--out", type=Path, metavar="FILE", help="default: standard output")
    add("--interval", type=_fraction, metavar="COVERAGE", help="add bounds, such as 0.9")
    add("--std", action="store_true", help="add the deviation of each prediction's error")
    add("--explain", type=_at_least(1), metavar="N", help="add each row's N main reasons")
    add("--positive", metavar="LABEL", help="the class that --explain speaks of")
    add("--only-predictions", action="store_true", help="do not repeat the table's columns")
    _add_reading_options(parser)


def _add_suggest(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a saved model")
    add("--n", "-n", type=_at_least(1), default=1, metavar="N", help="how many runs; default: 1")
    add(
        "--goal",
        choices=["explore", "minimize", "maximize"],
        default="explore",
        help="explore (default) improves the fit everywhere; the others seek an optimum",
    )
    add("--out", type=Path, metavar="FILE", help="default: standard output")


def _add_report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a saved model")
    add("data", type=Path, help="the table that the model was fitted to, or new rows")
    add("--out", type=Path, required=True, metavar="FILE", help="the HTML file to write")
    add("--target", metavar="COLUMN", help="default: the one that the model was fitted to")
    add("--positive", metavar="LABEL", help="the class that AUC and plots speak of")
    _add_reading_options(parser)


def _add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a saved model")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help=".c gives C source, .csv and .xlsx rating tables, and any other name ONNX",
    )
    add("--name", metavar="NAME", help="of the C function; default: model")
    add = parser.add_argument_group(
        "rating tables", "Errors are shares under a log link, log odds, or in the target's units."
    ).add_argument
    add("--tol", type=float, metavar="X", help="the most that bands may move a result")
    add("--max-error", type=float, metavar="X", help="accept this error from higher interactions")
    add(
        "--fractional",
        action="store_true",
        default=None,
        help="features that held a few whole numbers may be looked up between them",
    )


def _add_demo(parser: argparse.ArgumentParser) -> None:
    picture = Path("sepspline-demo.png")
    parser.add_argument(
        "--out", type=Path, default=picture, metavar="FILE", help=f"default: {picture}"
    )


def _expecting(description: str) -> Callable[[Callable[[str], Any]], Callable[[str], Any]]:
    """Make a parser of one value say what it expected."""

    def decorate(parse: Callable[[str], Any]) -> Callable[[str], Any]:
        def checked(text: str) -> Any:
            try:
                return parse(text)
            except ValueError:
                raise argparse.ArgumentTypeError(f"expected {description}, not {text!r}") from None

        return checked

    return decorate


def _or_auto(number: type) -> Callable[[str], Any]:
    description = "a whole number or 'auto'" if number is int else "a number or 'auto'"
    return _expecting(description)(lambda text: text if text == "auto" else number(text))


def _at_least(lowest: int) -> Callable[[str], Any]:
    @_expecting(f"a whole number from {lowest} to {2**32 - 1}")
    def parse(text: str) -> int:
        if not lowest <= int(text) < 2**32:
            raise ValueError
        return int(text)

    return parse


@_expecting("a number between 0 and 1, such as 0.9")
def _fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ValueError
    return float(text)


@_expecting("COLUMN=PERIOD, such as hour=24")
def _period(text: str) -> tuple[str, float]:
    name, period = text.rsplit("=", 1)
    if not 0 < float(period) < math.inf:
        raise ValueError
    return name, float(period)


@_expecting("COLUMN=LOW:HIGH, such as x=0:1")
def _bounds(text: str) -> tuple[str, tuple[float, float]]:
    name, limits = text.rsplit("=", 1)
    low, high = map(float, limits.split(":"))
    return name, (low, high)


@_expecting("FEATURE=COLUMN, such as x=dy_dx")
def _gradient(text: str) -> tuple[str, str]:
    feature, column = text.split("=", 1)
    return feature, column


@_expecting("one ASCII character, 'tab' or 'whitespace'")
def _separator(text: str) -> str:
    separator = {"tab": "\t", r"\t": "\t", "whitespace": " "}.get(text, text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError
    return separator
