"""The HTML report: one file with no scripts, whose pictures are inside it."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from sklearn.base import is_classifier

import sepspline
from sepspline.atomic import replacing
from sepspline.cli.constraints import constraints_in_words
from sepspline.cli.dataset import Dataset
from sepspline.cli.expectation_plots import draw_expectations
from sepspline.cli.holdout import Quality
from sepspline.cli.model_plots import WIDTH, ModelPlots
from sepspline.cli.quality_plots import draw_quality
from sepspline.cli.saved import added_columns
from sepspline.cli.terminal import counted
from sepspline.cli.training import KIND_NAMES
from sepspline.estimators.parameters import CONSTRAINT_PARAMETERS

PLOTTED_ROWS = 5000
# Labels are plain text, and the browser draws them, with its fonts for every script.
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sepspline",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NO_SETTINGS = ("verbose", "n_jobs", *CONSTRAINT_PARAMETERS)  # constraints have their own section
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_report(
    path: Path,
    model: Any,
    dataset: Dataset,
    qualities: Sequence[Quality],
    left_out: Mapping[str, str],
) -> None:
    """The first of the `qualities` that has its predictions is also drawn."""
    target, features = dataset.target.name, model.function_.features
    usable = np.flatnonzero(dataset.weight_array() > 0)
    sample = np.random.default_rng(0).choice(usable, min(len(usable), PLOTTED_ROWS), replace=False)
    plots = ModelPlots(model, dataset.take(sample))
    drawn = next((quality for quality in qualities if quality.outcomes), None)
    quality_figure = (
        drawn
        and drawn.outcomes
        and _picture(
            "Predictions beside the truth",
            partial(draw_quality, outcomes=drawn.outcomes, target=target),
        )
    )
    relative = model.link_ == "log"
    figures = [
        _picture("Importances", plots.importances),
        _picture("Relativities" if relative else "Effects", plots.effects),
    ]
    if relative:
        draw = partial(draw_expectations, model=model, rows=dataset, features=plots.leading)
        figures.append(_picture("Actual against expected", draw))
    if len(features) > 1:
        figures.append(_picture("Strongest interactions", plots.interactions))

    task = "Classification" if is_classifier(model) else "Regression"
    template = resources.files("sepspline.cli").joinpath("report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        target=target,
        summary=f"{task} on {counted(len(features), 'feature')}, "
        f"fitted to {counted(model.report_.n_rows, 'row')}.",
        qualities=qualities,
        drawn=drawn,
        quality_figure=quality_figure,
        constraints=constraints_in_words(model, dataset.positive),
        figures=figures,
        fitting=str(model.report_).splitlines(),
        settings=_settings(model),
        columns=_columns_by_use(model, dataset, left_out),
        version=sepspline.__version__,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _picture(title: str, draw: Callable[[Figure], str]) -> dict[str, str]:
    """An SVG for an <img>, where it can neither run scripts nor fetch anything."""
    drawing = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(WIDTH, 3.7), layout="constrained")
        caption = draw(figure)
        if not figure.axes:
            return {"title": title, "caption": caption, "source": ""}
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    encoded = base64.b64encode(_NOT_XML.sub(" ", drawing.getvalue()).encode()).decode()
    return {"title": title, "caption": caption, "source": f"data:image/svg+xml;base64,{encoded}"}


def _columns_by_use(
    model: Any, dataset: Dataset, left_out: Mapping[str, str]
) -> dict[str, list[str]]:
    uses = [(dataset.target.name, "target")]
    for feature in model.function_.features:
        uses.append((feature.name, f"feature: {KIND_NAMES.get(feature.kind, feature.kind)}"))
    others = {
        **added_columns(model),
        "weight": getattr(dataset.weights, "name", None),
        "group": getattr(dataset.groups, "name", None),
    }
    uses += [(name, role) for role, name in others.items() if name]
    if dataset.gradients is not None:
        uses += [(name, "gradient given along") for name in dataset.gradients.columns]
    uses += [(name, f"left out: {why}") for name, why in left_out.items()]
    columns: dict[str, list[str]] = {}
    for name, use in uses:
        columns.setdefault(use, []).append(name)
    return columns


def _settings(model: Any) -> str:
    defaults = type(model)().get_params()
    changed = [
        f"{name} = {value}"
        for name, value in model.get_params().items()
        if name not in _NO_SETTINGS and repr(value) != repr(defaults[name])
    ]
    return ", ".join(changed) + "; otherwise the defaults" if changed else "the defaults"
