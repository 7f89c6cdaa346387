"""The regressor."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from sepspline.estimators import parameters
from sepspline.estimators.base import FROM_VERSION_1, SeparableSplineEstimator
from sepspline.estimators.lazy import lazy_on_dask, score_with
from sepspline.estimators.outputs import FittedOutputs
from sepspline.estimators.report import FitResult
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.planning.target import check_output_order
from sepspline.features.reading.table import Table, is_dask, read_exposure
from sepspline.features.training.data import TrainingData
from sepspline.features.training.given import ValidationRows
from sepspline.kernels.layout import Array
from sepspline.losses import REGRESSION_LOSSES, Loss, regression_loss
from sepspline.uncertainty.intervals import IntervalModel, Proxies, widened
from sepspline.uncertainty.predictive_std import DeviationModel

NO_DEVIATION = FROM_VERSION_1.format("deviation")


class SeparableSplineRegressor(RegressorMixin, SeparableSplineEstimator):
    """Regression with a sum of separable splines, for one output or several.

    Every parameter that is `"auto"` is chosen from the data; a given value is obeyed. Features go
    by name or position.

    Parameters
    ----------
    rank : the most terms that `function_` may have, the intercept apart.
    n_basis, degree : basis functions, and their degree (0 to 5), for each numeric feature. One
        value, a list with one for each feature, or a dict. `degree` is 3 where only `n_basis` or
        knot positions are given.
    knots : `"uniform"`, `"quantile"`, `"adaptive"` or increasing positions; likewise by feature.
    smoothing : multiplies a unit-free roughness penalty that is added to the weighted mean loss.
    solver : `"gauss_newton"`, `"adam"` or `"kernel"`. `smoothing`, `tol` and `warm_start` imply
        the first. Only a model with `"kernel"` given here holds training rows.
    max_iter, tol : Gauss-Newton's iterations (Adam's epochs), and its least relative gain.
    effort : `"fast"`, `"balanced"` or `"best"`: the time that automatic choices may take.
    loss : `"squared_error"`, `"huber"`, `"quantile"` (at `quantile`), or, with a log link,
        `"poisson"`, `"gamma"` and `"tweedie"` (of `power`, from 1 to 2).
    exposure : a column of X that multiplies the mean under a log link, and is no feature.
    offset : a column of X that is added on the link scale, and is no feature.
    monotonic_cst, convex_cst : 1, -1 or 0 for each feature, as a list or a dict: rising or falling,
        and convex or concave, on the link scale. They hold everywhere, by construction.
    interaction_cst : `"no_interactions"`, `"pairwise"`, or a list of the sets of features that may
        interact. Features in no set form one more.
    categorical_features : columns to treat as categories, besides text and category columns.
    periodic_features : periods by feature, such as `{"hour": 24}`.
    bounds : (low, high) by feature. Training rows outside them are an error.
    extrapolation : `"constant"`, `"linear"`, `"smooth"` or `"error"`, beyond the bounds or the
        training range. `"auto"` is `"smooth"` for a noise-free regression, and else `"constant"`.
    fit_intercept, warm_start, verbose : as in scikit-learn. `warm_start` keeps rank and bases.
    n_jobs : threads; None uses every core, up to `OMP_NUM_THREADS`. The model does not depend
        on it.
    random_state : the seed.

    Attributes
    ----------
    function_ : the fitted `SeparableSpline`, on the link scale.
    report_ : what was chosen and how the fit went; print it.
    link_ : `"identity"` or `"log"`.
    """

    intervals_: tuple[IntervalModel, ...]
    interval_proxies_: Proxies | None = None
    deviation_: DeviationModel | None = None

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        n_basis: Any = "auto",
        degree: Any = "auto",
        knots: Any = "auto",
        smoothing: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        effort: str = "balanced",
        loss: str = "squared_error",
        quantile: float = 0.5,
        power: float = 1.5,
        exposure: int | str | None = None,
        offset: int | str | None = None,
        monotonic_cst: Any = None,
        convex_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = None,
        periodic_features: Any = None,
        bounds: Any = None,
        extrapolation: Any = "auto",
        fit_intercept: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _regression_loss(self) -> Loss:
        given = self.get_params(deep=False)
        loss = regression_loss(
            parameters.choice("loss", given["loss"], REGRESSION_LOSSES),
            parameters.real("quantile", given["quantile"], 0, 1, closed=False),
            parameters.real("power", given["power"], 1, 2),
        )
        if given["exposure"] is not None and loss.link != "log":
            raise ValueError("exposure needs a log link: loss='poisson', 'gamma' or 'tweedie'")
        return loss

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        gradients: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. X needs no scaling or encoding.

        Rescaling all weights changes nothing, and a zero weight drops its row. Rows of one group
        are never split between training and the validation behind the automatic choices.
        If `X_val` and `y_val` are given, they make those choices and set the intervals, and are not
        trained on. A Dask array or data frame is fitted on the active `dask.distributed` client.

        `gradients` are the derivatives of y in the user's units: (n, D), or (n, D, K), with NaN
        where one is unknown; or a data frame that names some of X's columns.
        """
        given, outputs = self.get_params(deep=False), None
        validation = ValidationRows.of(X_val, y_val, sample_weight_val)
        # Mixtures of outputs would keep no shape, and would each need the offset in part.
        own_terms = (given[name] for name in ("monotonic_cst", "convex_cst", "offset"))
        if given["loss"] == "squared_error" and not (
            is_dask(X)
            or given["warm_start"] is True
            or any(value is not None for value in (gradients, *own_terms))
        ):
            outputs = FittedOutputs.of(y, sample_weight, bool(given["fit_intercept"]))
        if outputs and validation:
            validation = replace(validation, y=outputs.chosen_from(y_val))
        y = outputs.values if outputs else y
        return self._fit(X, y, sample_weight, groups, validation, gradients, outputs)

    def _keep(self, data: TrainingData, fit: FitResult) -> None:
        super()._keep(data, fit)
        self.intervals_, self.interval_proxies_ = fit.intervals, fit.proxies
        self.deviation_ = fit.deviation

    def _completed(self, table: Table, values: Array) -> tuple[Array, Array]:
        """From the function's values (n, K): what the noise depends on, and the predictions."""
        raw = values if self.offset_position_ is None else values + self._offsets(table)
        if self.link_ != "log":
            return values, raw
        if self.exposure_position_ is not None:
            with np.errstate(divide="ignore"):
                raw = raw + np.log(read_exposure(table, self.exposure_position_))[:, None]
        return raw, _POISSON.inverse_link(raw)

    def _values(self, rows: NumericColumns) -> Array:
        values = self.function_.evaluate_encoded(rows, self.n_jobs)
        return values if self.function_.output_names else values[:, None]

    def _variances(self, rows: NumericColumns) -> tuple[Array, Array, Array]:
        if self.deviation_ is None:
            raise ValueError(NO_DEVIATION)
        encoded = self.intervals_[0].log_spread.features
        return self.deviation_.variances(self.function_, encoded, rows, self.n_jobs)

    def _shaped(self, result: Array) -> Array:
        return result if self.function_.output_names else result[..., 0]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predicted mean (or quantile) for each row, times its exposure: (n,), or (n, K).

        With `return_std`, also the deviation of its error, noise apart.
        """
        if parameters.flag("return_std", return_std):
            return self._mean(X), self._deviation(X)
        return self._mean(X)

    @lazy_on_dask
    def _mean(self, X: Any) -> Any:
        table, rows = self._read(X)
        return self._shaped(self._completed(table, self._values(rows))[1])

    @lazy_on_dask
    def _deviation(self, X: Any) -> Any:
        table, rows = self._read(X)
        with np.errstate(over="ignore"):
            values, variance, _ = self._variances(rows)
            unit = self._completed(table, values)[1] if self.link_ == "log" else 1.0
            return self._shaped(np.sqrt(variance) * unit)

    @lazy_on_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Bounds that hold a new observation with probability `coverage`: (n, 2), or (n, 2, K)."""
        coverage = parameters.real("coverage", coverage, 0, 1, closed=False)
        (table, rows), lent = self._read(X), self.interval_proxies_
        with np.errstate(
            over="ignore", invalid="ignore"
        ):  # far extrapolation leaves a bound infinite
            parts = self._variances(rows) if self.deviation_ else (self._values(rows),)
            raw, prediction = self._completed(table, parts[0])
            raw = np.maximum(raw if lent is None else raw[:, lent.positions], -1e300)
            pairs = zip(self.intervals_, raw.T, strict=True)
            offsets = np.stack(
                [one.offsets(rows, own, coverage, self.n_jobs) for one, own in pairs], -1
            )
            offsets = offsets if lent is None else offsets[..., lent.lenders] * lent.ratios
            if self.deviation_ is None:  # from a file of format version 1
                bounds = prediction[:, None] + offsets
            else:
                floors = self.deviation_.floors
                bounds = widened(prediction, offsets, parts[-1], coverage, self.link_, floors)
        if self.link_ == "log":
            bounds = np.where(prediction[:, None] > 0, np.maximum(bounds, 0.0), 0.0)
        return self._shaped(bounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R-squared of `predict`."""
        prediction = self.predict(X)
        check_output_order(y, self.function_.output_names)
        return score_with(r2_score, y, prediction, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.get_params()["loss"] in (
            "poisson",
            "gamma",
            "tweedie",
        )
        return tags


_POISSON = regression_loss("poisson")
