"""Whether a fit can go on from the last one, whose rank and bases it keeps."""

from typing import Any

import numpy as np

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.features import Feature
from sepspline.features.planning.plan import BasisRule, FeatureOptions, RowTotals, plan_feature
from sepspline.features.planning.summary import LevelSummary, Summary
from sepspline.features.training.data import TrainingData


def _column_fault(feature: Feature, summary: Summary) -> str | None:
    if summary.missing_weight and not feature.has_missing and feature.value_kind != "empty":
        return f"that of {feature.name!r} has no missing values"
    if isinstance(summary, LevelSummary) != (feature.levels is not None):
        return None if summary.kind == "empty" else f"column {feature.name!r} has changed its type"
    levels = feature.levels or ()
    unpooled = isinstance(summary, LevelSummary) and feature.basis.size == len(levels)
    if unpooled and set(getattr(summary, "labels", ())) - set(levels):
        return f"column {feature.name!r} has new levels"
    return None


def _changed_options(
    feature: Feature, summary: Summary, options: FeatureOptions, rows: RowTotals
) -> list[str]:
    """Planning the feature anew also holds the rows to the options."""
    kept, planned = feature.basis, plan_feature(summary, options, BasisRule(1), rows).basis
    if not isinstance(kept, BSplineBasis | PeriodicBasis) or kept.size == 1:
        return []
    if not isinstance(planned, BSplineBasis | PeriodicBasis):
        return []
    fixed_range = options.bounds is not None or options.period is not None
    changed = {
        "n_basis": options.n_basis not in (None, kept.size),
        "degree": options.degree not in (None, kept.degree),
        "knots": isinstance(options.knots, np.ndarray)
        and not np.isin(options.knots, kept.knots).all(),
        "periodic_features": type(planned) is not type(kept),
        "bounds or period": fixed_range and planned.bounds != kept.bounds,
        "extrapolation": isinstance(kept, BSplineBasis)
        and options.extrapolation not in (None, kept.extrapolation),
    }
    return [name for name, differs in changed.items() if differs]


def check_warm_start(estimator: Any, data: TrainingData, rank: int | None) -> None:
    previous, target = estimator.function_, data.target
    added = estimator.exposure_position_, estimator.offset_position_
    if (data.schema.exposure, data.schema.offset) != added:
        raise ValueError("warm_start needs the last fit's exposure and offset")
    if target.classes is None and target.loss.link != estimator.link_:
        raise ValueError(f"warm_start needs a loss with the last fit's link, {estimator.link_}")
    if target.classes is not None and not np.array_equal(target.classes, estimator.classes_):
        raise ValueError(f"warm_start needs the last fit's classes, {estimator.classes_.tolist()}")
    if np.size(previous.intercept) != target.n_outputs:
        raise ValueError("warm_start needs the same classes or outputs as the last fit")
    if rank not in (None, previous.rank) or not previous.rank:
        raise ValueError(f"warm_start keeps the fitted rank, {previous.rank}; it cannot be {rank}")
    columns = zip(previous.features, data.summaries, data.schema.features, strict=True)
    for feature, summary, options in columns:
        if changed := _changed_options(feature, summary, options, data.rows):
            raise ValueError(
                f"warm_start keeps the bases, so {changed[0]} of {feature.name!r} cannot change"
            )
        if fault := _column_fault(feature, summary):
            raise ValueError(f"warm_start keeps the bases, and {fault}")
