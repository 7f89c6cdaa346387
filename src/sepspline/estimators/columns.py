"""Whether a table has the columns of another."""

from sepspline.features.reading.table import Table


def check_same_columns(training: Table, validation: Table) -> None:
    fitted, given = (list(map(str, one.keys)) for one in (training, validation))
    if fitted and given and fitted != given:
        difference = describe_difference(fitted, given)
        raise ValueError(f"X_val must have the columns of X. {difference}")
    if training.shape[1] != validation.shape[1]:
        raise ValueError(f"X_val has {validation.shape[1]} columns, but X has {training.shape[1]}")


def describe_difference(fitted: list[str], given: list[str]) -> str:
    """scikit-learn's own wording, which its checks ask for, with the misplaced column added."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    for heading, names in [
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", absent),
    ]:
        if names:
            listed = [*names[:5], "..."] if len(names) > 5 else names
            message += f"Feature names {heading}:\n" + "".join(f"- {name}\n" for name in listed)
    if not unseen and not absent:
        found, expected = next(
            pair for pair in zip(given, fitted, strict=True) if pair[0] != pair[1]
        )
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Column {found!r} stands where {expected!r} stood."
    return message
