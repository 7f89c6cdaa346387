"""What a fit returns, and what it reports of itself."""

from dataclasses import dataclass

from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.solvers.protocol import StopReason
from sepspline.uncertainty.intervals import IntervalModel, Proxies
from sepspline.uncertainty.predictive_std import DeviationModel


@dataclass(frozen=True)
class FitReport:
    """How a model was fitted. Losses are weighted means on the unit-free scale of the solvers."""

    solver: str
    rank: int
    n_basis: dict[str, int]
    smoothing: float | None  # None unless Gauss-Newton leads
    n_rows: int
    n_iter: int
    stop_reason: StopReason
    history: tuple[float, ...]  # Gauss-Newton's objective, or the training loss, as it went
    validation_loss: float | None  # None where no rows were held out
    notes: tuple[str, ...]  # the automatic choices, in words
    validation_metric: str | None = None  # "RMSE", "pinball loss" or "log loss"
    validation_error: float | None = None  # cross-validated, in the target's units

    def __str__(self) -> str:
        sizes = sorted(set(self.n_basis.values()))
        span = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else "".join(map(str, sizes))
        smoothing = "" if self.smoothing is None else f", smoothing {self.smoothing:.3g}"
        lines = [
            f"Solver {self.solver} on {self.n_rows:,} rows: rank {self.rank}, "
            f"{span} basis functions a feature{smoothing}.",
            *self.notes,
            f"Stopped after {self.n_iter} iterations: {self.stop_reason.value}.",
        ]
        if self.validation_error is not None:
            lines.insert(
                1, f"Cross-validated {self.validation_metric}: {self.validation_error:.4g}."
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class FitResult:
    function: SeparableSpline
    intervals: tuple[IntervalModel, ...]
    deviation: DeviationModel | None  # None for classes, which have no intervals either
    information: Array  # (D, K) the rows' precision on each feature's effect, on the link scale
    report: FitReport
    proxies: Proxies | None = None
