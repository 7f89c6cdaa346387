"""The rows on which candidates are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard, Shards
from sepspline.features.encoding.recode import Encodings, bases_of, recoded
from sepspline.features.planning.target import Target
from sepspline.kernels.layout import Array
from sepspline.search.stacking_weights import StackingProblem
from sepspline.solvers.problem import ScaledModel, out_of_fold
from sepspline.solvers.protocol import FoldEnsemble


@dataclass(frozen=True)
class Evaluation:
    predictions: Array  # (n, K) raw, for the first n validation rows
    relative_losses: Array  # of each target column after calibration, over the constant's loss

    @property
    def relative_loss(self) -> float:
        """The geometric mean, which ranks candidates as their likelihood does."""
        return float(np.exp(np.log(self.relative_losses + 1e-300).mean()))


def _evaluate_models(
    shard: Shard,
    encodings: Encodings,
    splits: Sequence[Folds],
    models: Sequence[ScaledModel],
    target: Target,
) -> Evaluation:
    """The predictions are rescaled first, so that overconfidence alone is no reason to stop."""
    predictions = out_of_fold(recoded(shard, *encodings), encodings[1], splits, models)
    problem = StackingProblem.from_shard(shard, target, len(predictions))
    deltas = problem.compute_deltas([predictions])
    raw = problem.predict(deltas, *problem.fit_weights(deltas))
    return Evaluation(predictions, problem.compute_relative_losses(raw))


def _predict_rows(shard: Shard, encodings: Encodings, model: ScaledModel, n_rows: int) -> Array:
    return model.predict(recoded(shard, *encodings), encodings[1], shard.chosen(ALL_FOLDS)[:n_rows])


@dataclass(frozen=True)
class ValidationSet:
    """One shard, sorted by split. Predictions for the first splits are a prefix of its rows."""

    rows: Shards
    bases: Sequence[Basis]  # on which the rows are encoded
    splits: Sequence[Folds]
    target: Target
    is_user_defined: bool = False  # then the rows are one split, which no fit has seen

    def evaluate_ensembles(self, ensembles: Sequence[FoldEnsemble]) -> list[Evaluation]:
        tasks = []
        for ensemble in ensembles:
            models = ensemble.fold_models
            if self.is_user_defined:
                models = [ScaledModel.from_sum(ensemble.members)]
            encodings = self.bases, bases_of(ensemble.features)
            arguments = encodings, self.splits[: len(models)], models, self.target
            tasks.append((0, _evaluate_models, arguments))
        return list(self.rows.run(tasks))

    def predict_rows(
        self, models: Sequence[ScaledModel], bases: Sequence[Basis], n_rows: int
    ) -> list[Array]:
        """Each model's raw predictions for the first `n_rows` rows."""
        encodings = self.bases, bases
        return list(self.rows.run([(0, _predict_rows, (encodings, m, n_rows)) for m in models]))
