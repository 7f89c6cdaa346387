"""The encoded and split rows that a search starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Folds, Shard, Shards
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature
from sepspline.features.planning.plan import BasisRule
from sepspline.features.planning.target import Target
from sepspline.features.training.data import TrainingData
from sepspline.kernels.layout import Array
from sepspline.search.adaptive_knots import adapt_knots
from sepspline.search.budget import Budget
from sepspline.search.conversion import build_problem, convert_rows, encode_problem
from sepspline.search.discontinuities import add_jump_knots
from sepspline.search.splits import choose_splits
from sepspline.search.validation import ValidationSet
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import Problem
from sepspline.solvers.protocol import SearchContext


@dataclass(frozen=True)
class Dataset:
    features: Sequence[Feature]
    plan_features: Callable[[BasisRule], list[Feature]]  # the same features on other bases
    target: Target
    problem: Problem
    splits: Sequence[Folds]
    user_rows: Shards | None  # from X_val and y_val
    budget: Budget
    is_grouped: bool

    @classmethod
    def from_training_data(cls, data: TrainingData, budget: Budget) -> Dataset:
        config = budget.config
        features = adapt_knots(data, data.plan(budget.basis_rule), config)
        problem = encode_problem(data, features, config)
        if stepped := add_jump_knots(features, data.schema.features, problem, budget):
            del problem  # two encodings of a large table would exceed the memory limit
            features = stepped
            problem = encode_problem(data, features, config)
        user_rows = None
        if data.validation is not None:
            shard = data.encode_validation(features).at_most(budget.max_validation_rows)
            user_rows = LocalShards([shard])
        splits = choose_splits(problem, budget.n_splits, budget.split_fraction)
        plan_features = partial(_plan_other_bases, data, features)
        is_grouped = data.source.grouped
        return cls(
            features, plan_features, data.target, problem, splits, user_rows, budget, is_grouped
        )

    def transform_rows(
        self, target: Target, function: Callable[..., Shard], *arguments: Any
    ) -> Dataset:
        """Apply a function that keeps the rows and their order, and gives them another target."""
        shards = self.problem.shards.transform(function, *arguments)
        return replace(
            self,
            target=target,
            problem=build_problem(shards, self.features, target, self.budget.config.fit_intercept),
            user_rows=self.user_rows and self.user_rows.transform(function, *arguments),
        )

    def standardize_target(self) -> Dataset:
        """Bring changed targets back to the solvers' scale, keeping the user's units."""
        old = self.target
        weight, total, squares = self.problem.shards.reduce(_sum_moments)
        mean = total / weight
        std = np.sqrt(np.maximum(squares / weight - mean**2, 0))
        if old.loss.link == "log" and self.problem.fit_intercept:
            new = replace(old, scale=old.scale * mean, lift=old.lift + np.log(mean))
        elif old.loss.link == "log":
            new = replace(
                old, constant=old.constant + np.log(mean / old.loss.inverse_link(old.constant))
            )
        else:
            std = np.where(std > 0, std, 1.0)
            shift = old.shift + old.scale * mean * self.problem.fit_intercept
            constant = mean / std * (not self.problem.fit_intercept)
            scale = old.scale * std
            new = replace(old, shift=shift, lift=shift, scale=scale, gain=scale, constant=constant)
        return self.transform_rows(new, convert_rows, old, new)

    def build_validation_set(self) -> ValidationSet | None:
        """None if there are no rows to validate on."""
        problem = self.problem
        if self.user_rows is not None:
            return ValidationSet(self.user_rows, problem.bases, [ALL_FOLDS], self.target, True)
        if not self.splits:
            return None
        held_out: Folds = frozenset().union(*self.splits)
        stride = max(round(problem.count(held_out) / self.budget.max_validation_rows), 1)
        rows = problem.shards.sample(held_out, stride).transform(Shard.in_order_of, self.splits)
        return ValidationSet(rows, problem.bases, self.splits, self.target)

    def build_context(self, n_solvers: int) -> SearchContext:
        """For a portfolio with `n_solvers` solvers besides the pilot."""
        budget = self.budget
        training_sets = [ALL_FOLDS - split for split in self.splits]
        training_sets += [ALL_FOLDS] * budget.n_full_fits
        if self.user_rows is not None or not self.splits:
            training_sets = [ALL_FOLDS] * budget.n_splits
        return SearchContext(
            problem=self.problem,
            features=self.features,
            plan_features=self.plan_features,
            splits=self.splits,
            training_sets=training_sets,
            budget=budget.plan_solver_budget(n_solvers),
            constraints=budget.config.constraints or Constraints.none(len(self.features)),
            seed=budget.config.seed,
            is_grouped=self.is_grouped,
        )


def _sum_moments(shard: Shard) -> Array:
    targets = shard.rows.targets
    weights = shard.weights(shard.chosen(ALL_FOLDS))
    return np.array([weights @ targets**power for power in range(3)])


def _plan_other_bases(
    data: TrainingData, features: Sequence[Feature], rule: BasisRule
) -> list[Feature]:
    """The features under another rule. Those with adaptive knots keep them."""
    triples = zip(data.plan(rule), features, data.schema.features, strict=True)
    return [old if options.adaptive else new for new, old, options in triples]
