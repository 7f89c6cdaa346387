"""`sepspline fit`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import sepspline
from sepspline.cli.constraints import constraint_parameters, constraints_in_words, in_options
from sepspline.cli.files import check_outputs
from sepspline.cli.holdout import Quality, latest_quality, validation_quality
from sepspline.cli.saved import RECORD_KEY
from sepspline.cli.scores import positive_label
from sepspline.cli.terminal import counted, quoted, say, say_table
from sepspline.cli.training import Training, prepare_training
from sepspline.cli.validation import with_validation

_PASSED_ON = (
    *("effort", "rank", "n_basis", "degree", "knots", "smoothing", "solver", "max_iter", "tol"),
    *("loss", "quantile", "power", "class_weight", "extrapolation", "n_jobs"),
)


def run(arguments: Namespace) -> None:
    inputs = [path for path in (arguments.data, arguments.validation) if path]
    check_outputs([arguments.out, arguments.report], inputs)
    if arguments.scheduler is None:
        return _fit(arguments, prepare_training(arguments))
    if arguments.gradient:
        raise ValueError("--gradient cannot be used with --scheduler")
    from sepspline.cli.cluster import cluster_training  # Dask is an extra

    with cluster_training(arguments) as training:
        return _fit(arguments, training)


def _fit(arguments: Namespace, training: Training) -> None:
    labels = training.dataset.labels() if training.task == "classification" else None
    positive = positive_label(arguments.positive, labels)
    training = replace(training, dataset=replace(training.dataset, positive=positive))
    if arguments.validation:
        training = with_validation(training, arguments)
    model = build_estimator(arguments, training)
    _show_reading(training, labels or [])

    try:
        n_rows = training.fit(model.set_params(verbose=sys.stderr.isatty()))
    except ValueError as error:
        raise ValueError(in_options(str(error))) from error
    if sentences := constraints_in_words(model, positive):
        for line in (*sentences, ""):
            say(line)
    qualities = []
    for quality in _qualities(model, training, arguments.holdout):
        qualities.append(quality)
        say(quality.method)
        say_table(quality.scores)
        say()

    record = _record(training, qualities, arguments.holdout)
    sepspline.save(model.set_params(verbose=False), arguments.out, metadata={RECORD_KEY: record})
    say(f"Saved {arguments.out}, fitted to all {counted(n_rows, 'row')}.")
    if arguments.report:
        from sepspline.cli.page import write_report  # Matplotlib is slow to import

        write_report(arguments.report, model, training.dataset, qualities, record["left_out"])
        say(f"Wrote {arguments.report}.")


def _qualities(model: Any, training: Training, holdout: str) -> Iterator[Quality]:
    yield training.quality(model, holdout)
    if latest := latest_quality(model, training.dataset, holdout):
        yield latest
    if training.validation is not None:
        yield validation_quality(model, training.validation, training.dataset)


def build_estimator(arguments: Namespace, training: Training) -> Any:
    given = {name: getattr(arguments, name) for name in _PASSED_ON}
    parameters = {name: value for name, value in given.items() if value is not None}
    for option, loss in (("quantile", "quantile"), ("power", "tweedie")):
        if option in parameters and parameters.setdefault("loss", loss) != loss:
            raise ValueError(f"--{option} goes with --loss {loss}, not {parameters['loss']}")
    if "exposure" in training.roles:
        parameters["exposure"] = training.roles["exposure"]
        parameters.setdefault("loss", "poisson")
    parameters["offset"] = training.roles.get("offset")
    parameters |= constraint_parameters(arguments, training)
    for option, parameter in (("periodic", "periodic_features"), ("bounds", "bounds")):
        if pairs := getattr(arguments, option):
            find = training.table.find
            parameters[parameter] = {find(name, f"--{option}"): value for name, value in pairs}
    if training.task == "classification":
        return sepspline.SeparableSplineClassifier(random_state=arguments.seed, **parameters)
    return sepspline.SeparableSplineRegressor(random_state=arguments.seed, **parameters)


def _record(training: Training, qualities: list[Quality], holdout: str) -> dict[str, Any]:
    """What `predict` and `report` need to know of this fit. It holds no rows."""
    first, *others = ({"method": one.method, "scores": one.scores} for one in qualities)
    return {
        "roles": training.roles,
        "conventions": training.conventions,
        "true_false": [name for name, kind in training.kinds.items() if kind == "boolean"],
        "holdout": holdout,
        "quality": first,
        "other_qualities": others,
        "positive": training.dataset.positive,
        "fingerprint": training.dataset.fingerprint(),
        "left_out": {name: why for name, use, why in training.columns if use == "left out"},
    }


def _show_reading(training: Training, labels: list[str]) -> None:
    table = training.table
    commas = ", decimal commas" if training.conventions["decimal"] == "comma" else ""
    rows = counted(training.n_rows, "row")
    say(f"Read {rows} of {table.path} ({table.description}{commas}).")
    say_table(training.columns)
    for note in training.notes:
        say(f"Note: {note}.")
    say()
    say(f"Task: {training.task} ({training.task_reason}).")
    if len(labels) == 2 and training.dataset.positive is None:
        say(f"The positive class is {quoted(labels[1])}; --positive chooses the other.")
    say()
