"""Which of the rows' folds each bagged fit holds out."""

import numpy as np

from sepspline.execution.shard import N_FOLDS, Folds
from sepspline.solvers.problem import Problem

_MIN_HELD_OUT_ROWS = 4
_MAX_CLASS_FRACTION = 0.75


def choose_splits(problem: Problem, n_splits: int, fraction: float) -> list[Folds]:
    """Return up to `n_splits` disjoint sets of folds, each with about `fraction` of the rows.

    Each fold joins the smallest set that leaves every class in training. The result is empty if too
    few rows can be held out.
    """
    fold_sizes = np.array([problem.count(frozenset([fold])) for fold in range(N_FOLDS)])
    class_fractions = problem.class_counts / problem.class_counts.sum(axis=1, keepdims=True).clip(1)
    splits: list[list[int]] = [[] for _ in range(n_splits)]
    n_held_out = 0
    for fold in np.flatnonzero(fold_sizes).tolist():
        if all(splits) and n_held_out + fold_sizes[fold] / 2 > n_splits * fraction * problem.n_rows:
            break
        for split in sorted(splits, key=lambda split: fold_sizes[split].sum()):
            keeps_rows = fold_sizes[[*split, fold]].sum() <= _MAX_CLASS_FRACTION * problem.n_rows
            held_out_fractions = class_fractions[:, [*split, fold]].sum(axis=1)
            if keeps_rows and (held_out_fractions <= _MAX_CLASS_FRACTION).all():
                split.append(fold)
                n_held_out += fold_sizes[fold]
                break
    return [frozenset(split) for split in splits if split and n_held_out >= _MIN_HELD_OUT_ROWS]
