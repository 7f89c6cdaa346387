"""The search: train each stage of the portfolio, then resume the runs that still improve."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sepspline.search.candidate import Candidate
from sepspline.search.dataset import Dataset
from sepspline.search.early_stopping import Trial, train_trials
from sepspline.search.portfolio import Portfolio
from sepspline.search.progress import ProgressCallback
from sepspline.search.stacking import StackedEnsemble, ValidationScore, stack_candidates
from sepspline.search.validation import ValidationSet
from sepspline.solvers.protocol import Incumbent, SearchContext, SolverConfig

_MAX_COMPETITIVE_LOSS_RATIO = 3.0  # a run with more of the best one's loss gets no more work
_NOISELESS_LOSS = 0.004  # relative to the constant's
_SAMPLED_ROWS = 20_000  # on more, the direct solvers see only a small sample


def _compute_precision_factor(score: ValidationScore, context: SearchContext) -> float:
    """The fraction of their budget that solvers get whose strength is precision.

    Precision removes no noise, so it falls as the loss exceeds what a fit's own error could
    explain. On many rows it also falls as the candidates agree, which leaves little to remove.
    """
    n_rows = context.problem.n_rows
    removable_loss = _NOISELESS_LOSS + 60 / n_rows + context.budget.max_rank**-2.0
    agreement = n_rows / (n_rows + _SAMPLED_ROWS) / (4 * score.disagreement + 1e-30)
    return 1 / (1 + (score.relative_loss / removable_loss) ** 4 + agreement**4)


@dataclass
class Search:
    context: SearchContext
    validation: ValidationSet
    progress: ProgressCallback = field(default_factory=ProgressCallback)
    trials: list[Trial] = field(default_factory=list)  # those that take part in the stack
    incumbent: Incumbent = field(default_factory=Incumbent)
    stack: StackedEnsemble | None = None

    @property
    def candidates(self) -> list[Candidate]:
        return [trial.best for trial in self.trials if trial.best]

    def _train_trials(self, trials: Sequence[Trial]) -> None:
        main_effects = self.incumbent.main_effects
        train_trials(trials, self.context, self.validation, main_effects, self.progress)

    def _set_stack(self, stack: StackedEnsemble) -> None:
        self.stack = stack
        factor = _compute_precision_factor(stack.score, self.context)
        self.incumbent = replace(self.incumbent, loss=stack.score.loss, precision_factor=factor)
        self.progress.report_score(self.validation.target.metric, stack.score.error)

    def _is_competitive(self, trial: Trial) -> bool:
        """Whether it is near the best candidate on some output."""
        if trial.best is None:
            return False
        best_losses = np.min([c.evaluation.relative_losses for c in self.candidates], axis=0)
        losses = trial.best.evaluation.relative_losses
        return bool((losses <= _MAX_COMPETITIVE_LOSS_RATIO * best_losses).any())

    def run_pilot(self, config: SolverConfig, is_candidate: bool) -> None:
        """Measure the main effects, which later stages use."""
        (run,) = config.start_runs(self.context, self.incumbent)
        self._train_trials([trial := Trial(config, run)])
        assert trial.best is not None
        self.incumbent = replace(self.incumbent, main_effects=trial.best.ensemble.main_effects)
        if is_candidate and config.get_unsupported_reason(self.context) is None:
            self.trials.append(trial)

    def run_stage(self, config: SolverConfig, name: str | None = None) -> None:
        """Train a solver's runs, or only the one called `name`, and stack them with the others.

        A solver whose earlier runs are all far behind is skipped. Candidates that were tuned on
        the held-out rows must gain more than their selection bias.
        """
        if config.get_unsupported_reason(self.context) is not None:
            return
        earlier = [t for t in self.trials if t.best and t.config.solver == config.solver]
        if earlier and not any(map(self._is_competitive, earlier)):
            return
        runs = config.start_runs(self.context, self.incumbent)
        trials = [Trial(config, run) for run in [r for r in runs if r.name == name] or runs]
        self._train_trials(trials)
        if not (added := [trial.best for trial in trials if trial.best]):
            return
        stack = stack_candidates([*self.candidates, *added], self.validation)
        bias = max(candidate.ensemble.selection_bias for candidate in added)
        if self.stack is None or not bias or stack.score.compute_gain(self.stack.score) >= bias:
            self.trials += trials
            self._set_stack(stack)

    def promote_trials(self, n_trials: int, budget_factor: float, min_gain: float) -> None:
        """Resume the best runs whose loss was still falling by `min_gain` as their budget ended."""
        losses = {
            trial: trial.best.evaluation.relative_losses.min()
            for trial in self.trials
            if trial.best and not trial.is_stopped and trial.recent_gain > min_gain
        }
        promoted: list[Trial] = []
        for trial in sorted(losses, key=losses.__getitem__):
            if (
                self._is_competitive(trial)
                and len(promoted) < n_trials
                and trial.run.extend_budget(budget_factor)
            ):
                promoted.append(trial)
        if promoted:
            self._train_trials(promoted)
            self._set_stack(stack_candidates(self.candidates, self.validation))

    def get_stack(self) -> StackedEnsemble:
        if self.stack is None:
            if not self.candidates:
                raise ValueError("Every run of the requested solver diverged; use solver='auto'")
            self._set_stack(stack_candidates(self.candidates, self.validation))
        assert self.stack is not None
        return self.stack


def run_search(dataset: Dataset, portfolio: Portfolio, progress: ProgressCallback) -> Search:
    """`dataset` must have rows to validate on."""
    validation = dataset.build_validation_set()
    assert validation is not None
    search = Search(dataset.build_context(portfolio.n_solvers), validation, progress)
    search.run_pilot(portfolio.pilot, portfolio.includes_pilot)
    for config in portfolio.stages:
        search.run_stage(config)
    for n_trials, budget_factor, min_gain in dataset.budget.effort.promotions:
        search.promote_trials(n_trials, budget_factor, min_gain)
    return search
