"""Constraints: from `fit`'s options to the estimator's parameters, and from those to words."""

from argparse import Namespace
from typing import Any

from sklearn.base import is_classifier

from sepspline.cli.saved import input_names
from sepspline.cli.scores import class_labels
from sepspline.cli.terminal import quoted
from sepspline.cli.training import Training
from sepspline.estimators.feature_parameters import by_position, column_position

SHAPE_OPTIONS = {"monotonic_cst": ("increasing", "decreasing"), "convex_cst": ("convex", "concave")}
_INTERACTIONS = {"none": "no_interactions", "pairwise": "pairwise"}
_SHAPE_WORDS = {
    "monotonic_cst": ("never falls with a rise in", "never rises with a rise in"),
    "convex_cst": ("is convex in", "is concave in"),
}


def constraint_parameters(arguments: Namespace, training: Training) -> dict[str, Any]:
    """The options speak of the positive class, and the estimator of the second of two."""
    dataset, parameters = training.dataset, dict[str, Any]()
    labels = dataset.labels() if training.task == "classification" else []
    sign = -1 if len(labels) == 2 and dataset.positive == labels[0] else 1
    if sign < 0 and "offset" in training.roles:
        raise ValueError(
            f"--offset adds to the log odds of {quoted(labels[1])}, the second label in sorted "
            f"order, so it cannot go with --positive {quoted(labels[0])}; recode the target as 0 "
            "and 1"
        )
    for parameter, options in SHAPE_OPTIONS.items():
        up, down = (_features(getattr(arguments, name), name, training) for name in options)
        for name in set(up) & set(down):
            raise ValueError(f"{quoted(name)} cannot be both --{options[0]} and --{options[1]}")
        if up or down:
            parameters[parameter] = dict.fromkeys(up, sign) | dict.fromkeys(down, -sign)
    if arguments.interactions:
        parameters["interaction_cst"] = _INTERACTIONS[arguments.interactions]
    if sets := [_features(names, "interact", training) for names in arguments.interact]:
        if min(map(len, sets)) < 2:
            raise ValueError("--interact needs two or more different columns")
        # Without sets of their own, the other features would form one more.
        named = set().union(*sets)
        others = [name for name, use, _ in training.columns if use == "feature"]
        parameters["interaction_cst"] = sets + [[name] for name in others if name not in named]
    return parameters


def _features(names: list[str], option: str, training: Training) -> list[str]:
    columns = list(dict.fromkeys(training.table.find(name, f"--{option}") for name in names))
    for name, use, why in training.columns:
        if name in columns and use != "feature":
            state = f"left out: {why}" if use == "left out" else f"the {use}, not a feature"
            raise ValueError(f"--{option} names {quoted(name)}, which is {state}")
    return columns


def in_options(message: str) -> str:
    """An estimator's refusal, with the options in place of the parameters that they set."""
    for parameter, (up, down) in SHAPE_OPTIONS.items():
        message = message.replace(parameter, f"--{up} or --{down}")
    message = message.replace("X_val", "--validation")
    return message.replace("interaction_cst", "--interactions or --interact")


def constraints_in_words(model: Any, positive: str | None) -> list[str]:
    """A sentence for each kind of constraint on a fitted model."""
    names, sentences = input_names(model), []
    subjects, sign = ["The prediction"] * 2, 1
    if model.link_ == "log":
        subjects[1] = "The logarithm of the prediction"
    if is_classifier(model):
        labels = class_labels(model)
        label, sign = (labels[0], -1) if positive == labels[0] else (labels[1], 1)
        subjects = [f"The {what} of {quoted(label)}" for what in ("probability", "logit")]
    for (parameter, verbs), subject in zip(_SHAPE_WORDS.items(), subjects, strict=True):
        if (given := getattr(model, parameter)) is None:
            continue
        directions = by_position(parameter, given, False, names, model.feature_positions_)
        for wanted, verb in zip((sign, -sign), verbs, strict=True):
            if shaped := [names[at] for at in directions if directions[at] == wanted]:
                sentences.append(f"{subject} {verb} {', '.join(map(quoted, shaped))}.")
    if model.interaction_cst is not None:
        sentences.append(_interactions_in_words(model, names))
    return sentences


def _interactions_in_words(model: Any, names: list[str]) -> str:
    limit, sets = model.interaction_cst, []
    if not isinstance(limit, str):
        sets = [{column_position("interaction_cst", key, names) for key in keys} for keys in limit]
        sets.append(set(model.feature_positions_).difference(*sets))
    elif limit == "pairwise":
        return "Features interact in pairs at most."
    allowed = [", ".join(quoted(names[at]) for at in sorted(one)) for one in sets if len(one) > 1]
    if not allowed:
        return "No features interact."
    return f"Features interact only within ({'), ('.join(allowed)})."
