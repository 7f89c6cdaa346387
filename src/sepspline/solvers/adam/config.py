"""Adam as a solver of the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.adam.run import AdamRun
from sepspline.solvers.adam.supports import RANK_MULTIPLE
from sepspline.solvers.protocol import Incumbent, Run, SearchContext


@dataclass(frozen=True)
class AdamConfig:
    """One run for each set of hyperparameters."""

    candidates: Mapping[int, AdamHyperparameters]  # by their number in the portfolio
    solver: str = AdamRun.solver

    def get_unsupported_reason(self, context: SearchContext) -> str | None:
        return None

    def start_runs(self, context: SearchContext, incumbent: Incumbent) -> Sequence[Run]:
        # Many outputs need more terms and knots to tell them apart.
        n_outputs = len(context.problem.constant)
        rank_factor = min(max(n_outputs / 6, 1) ** 0.5, 4)
        runs = []
        for number, params in self.candidates.items():
            rank = RANK_MULTIPLE * round(params.rank * rank_factor / RANK_MULTIPLE)
            n_basis = int(params.n_basis * max(n_outputs / 50, 1))
            params = replace(params, rank=min(rank, context.budget.max_rank), n_basis=n_basis)
            runs.append(AdamRun(f"adam_{number}", params, context, incumbent))
        return runs
