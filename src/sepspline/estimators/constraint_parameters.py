"""`monotonic_cst`, `convex_cst` and `interaction_cst`, resolved against a table's columns."""

from collections.abc import Mapping, Set
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sepspline.estimators.feature_parameters import by_position, column_position, is_list
from sepspline.estimators.parameters import CONSTRAINT_PARAMETERS
from sepspline.features.planning.plan import FeatureOptions
from sepspline.features.planning.summary import LevelSummary
from sepspline.features.training.data import TrainingData
from sepspline.features.training.partition import Schema
from sepspline.kernels.layout import Array
from sepspline.solvers.constraints import Constraints, Support


def _feature_at(parameter: str, position: int, names: list[str], used: list[int]) -> int:
    if position not in used:
        raise ValueError(
            f"{parameter} names {names[position]!r}, which is the exposure or the offset, and so "
            "no feature"
        )
    return used.index(position)


def _directions(parameter: str, value: Any, names: list[str], used: list[int]) -> Array:
    directions = np.zeros(len(used), int)
    if value is None:
        return directions
    listed = is_list(value) and not isinstance(value, Set)
    if not (isinstance(value, Mapping) or (listed and not all(isinstance(x, str) for x in value))):
        raise ValueError(
            f"{parameter} must give 1, -1 or 0 by feature: as a dict, such as "
            f"{ {names[used[0]]: 1} }, or as a list with one entry for each"
        )
    for position, direction in by_position(parameter, value, False, names, used).items():
        if not (isinstance(direction, Real | np.bool_) and direction in (-1, 0, 1)):
            raise ValueError(
                f"{parameter} for column {names[position]!r} must be 1, -1 or 0, not {direction!r}"
            )
        if direction:
            directions[_feature_at(parameter, position, names, used)] = direction
    return directions


def _sets(value: Any, names: list[str], used: list[int]) -> list[Support] | None:
    """As in scikit-learn, the features that no set names form one more."""
    name = "interaction_cst"
    if value is None:
        return None
    if isinstance(value, str) and value in ("pairwise", "no_interactions"):
        return []
    if not (is_list(value) and all(map(is_list, value))):
        raise ValueError(
            f"{name} must be 'no_interactions', 'pairwise' or a list of sets of features, "
            f"not {value!r}"
        )
    sets = [
        {_feature_at(name, column_position(name, key, names), names, used) for key in keys}
        for keys in value
    ]
    sets.append(set(range(len(used))).difference(*sets))
    return [tuple(sorted(features)) for features in sets if len(features) > 1]


def _scales_a_shape(constraints: Constraints, d: int) -> bool:
    """Whether feature d may share a term with another that has a shape to keep."""
    anyone = constraints.sets is None or constraints.pairwise
    sets = [range(len(constraints.rises))] if anyone else constraints.sets or ()
    shaped = constraints.shaped
    return any(shaped[list(own)].sum() > shaped[d] for own in sets if d in own)


def _with_safe_ends(options: FeatureOptions, constraints: Constraints, d: int) -> FeatureOptions:
    """A convex factor must go on along its tangent. Any other could turn negative there, which
    would reverse the shape that it scales.
    """
    bend = constraints.bends[d]
    wanted = "linear" if bend else "constant"
    safe = [None, "error", wanted]
    if not (bend or _scales_a_shape(constraints, d)):
        safe += ["linear"] if constraints.rises[d] else ["linear", "smooth"]
    if options.extrapolation not in safe:
        raise ValueError(
            f"extrapolation={options.extrapolation!r} for column {options.name!r} would break "
            f"{'convex_cst' if bend else 'the shape constraints'} beyond the bounds; use "
            f"{wanted!r}, 'error' or 'auto'"
        )
    if bend and options.degree == 0:
        raise ValueError(f"convex_cst needs a degree above 0 for column {options.name!r}")
    return replace(options, extrapolation=options.extrapolation or wanted)


def read_constraints(
    given: dict[str, Any], schema: Schema, names: list[str]
) -> tuple[Constraints, Schema]:
    used = [options.position for options in schema.features]
    rises, bends = (_directions(key, given[key], names, used) for key in CONSTRAINT_PARAMETERS[:2])
    limit = given["interaction_cst"]
    pairwise = isinstance(limit, str) and limit == "pairwise"
    constraints = Constraints(rises, bends, _sets(limit, names, used), pairwise)
    if constraints.shaped.any():
        features = [_with_safe_ends(one, constraints, d) for d, one in enumerate(schema.features)]
        schema = replace(schema, features=features)
    return constraints, replace(schema, constrained=bool(constraints))


def check_constraints(constraints: Constraints, data: TrainingData) -> None:
    directions = constraints.rises, constraints.bends
    for parameter, wanted in zip(CONSTRAINT_PARAMETERS, directions, strict=False):
        if wanted.any() and data.target.loss.link == "softmax":
            raise ValueError(f"{parameter} needs two classes, but y has {data.target.n_outputs}")
        for d in np.flatnonzero(wanted).tolist():
            options = data.schema.features[d]
            if isinstance(data.summaries[d], LevelSummary) or options.period is not None:
                kind = "a category" if options.period is None else "periodic"
                raise ValueError(f"{parameter} names {options.name!r}, but that is {kind}")
