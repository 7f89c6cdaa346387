"""Which features each term may use, where `interaction_cst` limits the interactions."""

import numpy as np

from sepspline.solvers.constraints import Support
from sepspline.solvers.protocol import MainEffectStatistics, SearchContext

RANK_MULTIPLE = 16  # the terms in one SIMD vector; fewer cost as much
_MAX_MAIN_TERMS = 128


def plan_supports(
    context: SearchContext, main_effects: MainEffectStatistics | None, rank: int
) -> list[Support]:
    """One term for each feature alone, and about `rank` more that the allowed sets share."""
    constraints = context.constraints
    n_features = len(context.features)
    if constraints.sets is None:
        return [tuple(range(n_features))] * rank
    chi_square = np.zeros(n_features) if main_effects is None else main_effects.chi_square
    order = np.argsort(-chi_square, kind="stable")[:_MAX_MAIN_TERMS].tolist()
    n_copies = min(len(context.problem.constant), 4, _MAX_MAIN_TERMS // len(order))
    main_terms: list[Support] = [(d,) for _ in range(n_copies) for d in order]
    scores = {support: len(support) - 1.0 for support in constraints.sets if len(support) > 1}
    if constraints.pairwise and main_effects is not None:
        scores = {pair: z_score**0.35 for pair, z_score in main_effects.pair_scores.items()}
    n_terms = len(main_terms) + (max(rank, 2 * len(scores)) if scores else 0)
    n_terms = min(-(-n_terms // RANK_MULTIPLE) * RANK_MULTIPLE, context.budget.max_rank)
    if not scores:
        return (main_terms * RANK_MULTIPLE)[:n_terms]
    # D'Hondt apportionment, after each set's first two terms, which have opposite signs.
    priorities = [
        (2.0 * (index < 2) * max(scores.values()) + score / (index + 1), support)
        for support, score in scores.items()
        for index in range(max(n_terms - len(main_terms), 1))
    ]
    return [*main_terms, *(support for _, support in sorted(priorities, reverse=True))][:n_terms]
