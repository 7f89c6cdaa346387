"""From the members of an ensemble to one compact model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of
from sepspline.search.intercept import calibrate_intercept
from sepspline.search.pruning import PruningLimits, prune_terms
from sepspline.search.quantization import quantize_coefficients
from sepspline.solvers.problem import ScaledModel
from sepspline.solvers.protocol import SearchContext

_PRUNING_TOL = 0.0003  # the fraction of the validation loss that fewer terms may cost
_LARGE_TABLE_ROWS = 100_000  # on more, the fit's own error is so small that less may be lost


def merge_members(
    members: Sequence[ScaledModel],
    features: Sequence[Feature],
    context: SearchContext,
    residual_variance: float,
    is_rank_fixed: bool,
) -> ScaledModel:
    """Prune and quantize the members' sum, and calibrate its intercept on `context.problem`.

    `residual_variance` is that of errors on the link scale that would double the validation loss.
    """
    problem = context.problem
    encodings = problem.bases, bases_of(features)
    if not problem.fit_intercept:
        intercepts = np.sum([member.intercepts for member in members], axis=0)
        members = [replace(member, intercepts=0 * member.intercepts) for member in members]
        members.append(ScaledModel.from_constant(encodings[1], intercepts, fit_intercept=False))
    # The terms of a model with posterior samples cancel each other, so all of them stay.
    fixed = [member for member in members if member.samples is not None]
    prunable = [member for member in members if member.samples is None]
    residual_variance *= min(_LARGE_TABLE_ROWS / problem.n_rows, 1) ** 2
    limits = PruningLimits(
        max_rank=context.budget.max_rank - is_rank_fixed * sum(member.rank for member in fixed),
        max_variance=_PRUNING_TOL * residual_variance,
        fit_intercept=problem.fit_intercept,
        constraints=context.constraints,
    )
    if any(member.rank for member in prunable):
        prunable = [problem.shards.call(prune_terms, encodings, prunable, limits)]
    model = ScaledModel.from_sum([*prunable, *fixed])
    # Quantization would magnify rounding errors along a flat stretch, and so break a shape.
    if residual_variance and model.rank and not context.constraints.shaped.any():
        model = problem.shards.call(
            quantize_coefficients, encodings, model, problem.loss, residual_variance
        )
    return calibrate_intercept(model, features, problem) if problem.fit_intercept else model
