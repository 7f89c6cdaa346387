"""Training with early stopping on the pooled, calibrated out-of-fold loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sepspline.search.candidate import Candidate
from sepspline.search.missing_shrinkage import shrink_missing_effects
from sepspline.search.progress import ProgressCallback
from sepspline.search.validation import Evaluation, ValidationSet
from sepspline.solvers.protocol import (
    FoldEnsemble,
    MainEffectStatistics,
    Run,
    SearchContext,
    SolverConfig,
)

_N_CHECKPOINTS_NO_CHANGE = 3
_TOL = 0.2  # on the relative gain over those checkpoints, times the root of the rows
_LATE_FACTOR = 5  # checkpoints within this many tolerances of the best count as equal


@dataclass(eq=False)
class Trial:
    """A run and its best checkpoint."""

    config: SolverConfig
    run: Run
    best: Candidate | None = None
    best_losses: list[float] = field(default_factory=list)  # up to each checkpoint
    is_stopped: bool = False  # by validation, or because the run has failed

    @property
    def is_active(self) -> bool:
        return not (self.is_stopped or self.run.is_finished)

    @property
    def recent_gain(self) -> float:
        """The relative fall of the best loss over the last few checkpoints."""
        if len(self.best_losses) <= _N_CHECKPOINTS_NO_CHANGE:
            return 1.0
        return 1 - self.best_losses[-1] / self.best_losses[-1 - _N_CHECKPOINTS_NO_CHANGE]

    def record_checkpoint(
        self, ensemble: FoldEnsemble, evaluation: Evaluation, context: SearchContext
    ) -> None:
        """A given `max_iter` turns early stopping off."""
        self.run.report_validation(evaluation.relative_losses)
        is_fixed = context.budget.max_iter is not None
        # The more rows, the smaller a fit's own error, and the smaller the gains that matter.
        tol = _TOL / context.problem.n_rows**0.5
        loss = evaluation.relative_loss
        best_loss = min([loss, *self.best_losses[-1:]])
        self.best_losses.append(best_loss)
        # Of checkpoints that are about equal the latest is kept, as bagging removes its variance.
        if is_fixed or loss <= best_loss * (1 + _LATE_FACTOR * tol):
            self.best = Candidate(self.run.name, self.config, ensemble, evaluation)
        self.is_stopped = not is_fixed and self.run.can_stop_early and self.recent_gain < tol


def train_trials(
    trials: Sequence[Trial],
    context: SearchContext,
    validation: ValidationSet,
    main_effects: Sequence[MainEffectStatistics],
    progress: ProgressCallback,
) -> None:
    """Advance all trials, one checkpoint at a time, until each is stopped or finished."""
    progress.add_steps(len(trials))
    while trials := [trial for trial in trials if trial.is_active]:
        context.problem.shards.follow([chain for t in trials for chain in t.run.plan_chains()])
        ensembles = {}
        for trial in trials:
            if (ensemble := trial.run.get_ensemble()) is None:
                trial.is_stopped = True
            else:
                statistics = main_effects or ensemble.main_effects
                ensembles[trial] = shrink_missing_effects(ensemble, statistics, context)
        evaluations = validation.evaluate_ensembles([*ensembles.values()])
        for (trial, ensemble), evaluation in zip(ensembles.items(), evaluations, strict=True):
            trial.record_checkpoint(ensemble, evaluation, context)
        for trial in trials:
            if not trial.is_active:
                progress.advance_step()


def train_without_validation(run: Run, context: SearchContext) -> FoldEnsemble | None:
    while not run.is_finished:
        context.problem.shards.follow(run.plan_chains())
    return run.get_ensemble()
