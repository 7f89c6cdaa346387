"""What the regressor and the classifier share."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sepspline.estimators import parameters
from sepspline.estimators.auto_fit import fit_automatically
from sepspline.estimators.columns import check_same_columns, describe_difference
from sepspline.estimators.constraint_parameters import check_constraints, read_constraints
from sepspline.estimators.feature_parameters import read_schema
from sepspline.estimators.outputs import MOST_WEIGHTS, FittedOutputs
from sepspline.estimators.progress import monitored
from sepspline.estimators.report import FitReport, FitResult
from sepspline.estimators.single_fit import fit_once
from sepspline.estimators.warm_start import check_warm_start
from sepspline.execution.threads import single_blas_thread
from sepspline.features.encoding.blocks import NumericColumns, read_features
from sepspline.features.reading.table import Table, as_array, read_offset
from sepspline.features.training.data import TrainingData
from sepspline.features.training.given import ValidationRows
from sepspline.features.training.sources import open_source
from sepspline.function import Effect, SeparableSpline
from sepspline.function.naming import Key
from sepspline.kernels.layout import Array
from sepspline.losses import Loss, Tweedie
from sepspline.solvers.protocol import StopReason
from sepspline.uncertainty.confidence_bands import with_band

FROM_VERSION_1 = "This model is from a file of format version 1, which holds no {}; fit it again"


class SeparableSplineEstimator(BaseEstimator):
    function_: SeparableSpline
    report_: FitReport
    exposure_position_: int | None
    offset_position_: int | None = None
    information_: Array | None = None  # behind `effect_interval`
    link_: str
    n_jobs: int | None
    frame_library_: str | None = None  # that of the training frame, such as "pandas"
    column_labels_: Sequence[Any] = ()  # a frame's labels; integers are no names, but have an order

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _regression_loss(self) -> Loss | None:
        return None

    def _keep(self, data: TrainingData, fit: FitResult) -> None:
        """Store the fitted attributes. Nothing is stored until nothing can fail any more."""
        self.function_, self.report_ = fit.function, fit.report
        self.exposure_position_, self.offset_position_ = data.schema.exposure, data.schema.offset
        self.link_, self.information_ = data.target.loss.link, fit.information
        self.n_features_in_ = data.source.table.shape[1]
        self.frame_library_ = data.source.table.library
        self.column_labels_ = data.source.table.keys
        for stale in ("feature_names_in_", "metadata_"):  # `load` sets the second
            self.__dict__.pop(stale, None)
        if data.source.table.named:
            self.feature_names_in_ = np.array(data.source.table.names, object)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. X needs no scaling or encoding.

        Rescaling all weights changes nothing, and a zero weight drops its row. Rows of one group
        are never split between training and the validation behind the automatic choices.
        If `X_val` and `y_val` are given, they make those choices, and are not trained on.
        A Dask array or data frame is fitted on the active `dask.distributed` client.
        """
        return self._fit(
            X, y, sample_weight, groups, ValidationRows.of(X_val, y_val, sample_weight_val)
        )

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        validation: ValidationRows | None,
        gradients: Any = None,
        outputs: FittedOutputs | None = None,
    ) -> Self:
        """With `outputs`, y holds only those that are fitted."""
        given, loss = self.get_params(deep=False), self._regression_loss()
        settings = parameters.read_settings(given, gradients is not None)
        if validation is not None and settings.solver == "gauss_newton":
            raise ValueError(
                "X_val cannot be used with solver='gauss_newton', smoothing, tol or warm_start"
            )
        if outputs is not None:
            settings = replace(settings, max_terms=MOST_WEIGHTS // len(outputs.names))
        previous = self.function_ if given["warm_start"] and self.__sklearn_is_fitted__() else None
        rows = open_source(X, y, sample_weight, groups, parameters.jobs(self.n_jobs), gradients)
        with rows as source, single_blas_thread(), monitored(given["verbose"]) as monitor:
            if previous is not None:
                self._check_columns(source.table)
            if validation is not None:
                check_same_columns(source.table, Table(validation.X))
            schema = read_schema(given, source.table, "logit" if loss is None else loss.link)
            constraints, schema = read_constraints(given, schema, source.table.names)
            schema = replace(
                schema,
                is_cross_validated=settings.solver != "gauss_newton",
                has_counts=loss == Tweedie(1.0),
            )
            rest = given.get("class_weight"), settings.fit_intercept, validation
            data, settings = (
                TrainingData(source, schema, loss, *rest),
                replace(settings, constraints=constraints),
            )
            check_constraints(constraints, data)
            if previous is not None:
                check_warm_start(self, data, settings.rank)
            if settings.solver == "gauss_newton":
                fit = fit_once(data, settings, previous, monitor)
            else:
                fit = fit_automatically(data, settings, monitor)
            self._keep(data, outputs.expanded(fit) if outputs else fit)
        return self

    @property
    def n_iter_(self) -> int:
        """Gauss-Newton's iterations, or Adam's epochs."""
        return self.report_.n_iter

    @property
    def history_(self) -> tuple[float, ...]:
        """Gauss-Newton's objective, or Adam's training loss, as the fit went."""
        return self.report_.history

    @property
    def stop_reason_(self) -> StopReason:
        return self.report_.stop_reason

    @property
    def feature_positions_(self) -> list[int]:
        """The columns of X that are features: all but the exposure and the offset."""
        added = self.exposure_position_, self.offset_position_
        return [at for at in range(self.n_features_in_) if at not in added]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of `function_.importances()`, in which outputs count alike."""
        check_is_fitted(self)
        values, shares = (
            np.atleast_2d(self.function_.importances().values.T),
            np.zeros(self.n_features_in_),
        )
        if self.link_ != "softmax":
            values = values / np.maximum(values.sum(axis=1, keepdims=True), 1e-300)
        shares[self.feature_positions_] = values.sum(axis=0)
        return shares / (shares.sum() or 1.0)

    def features_of(self, X: Any) -> Any:
        """X as `function_` takes it. Named columns are found by name, so others may stay."""
        if X is None or len(self.feature_positions_) == self.n_features_in_:
            return X
        table = Table(X)
        numbered = table.keys and self.function_.features[0].column_label is not None
        if table.labelled or numbered or table.shape[1] != self.n_features_in_:
            return X
        return as_array(X)[:, self.feature_positions_]

    def effect_interval(self, feature: Key, X: Any = None, coverage: float = 0.9) -> Effect:
        """`function_.effect`, with a band from `lower` to `upper`.

        The band holds the true effect at about `coverage` of the points.
        """
        check_is_fitted(self)
        return self.with_band(self.function_.effect(feature, self.features_of(X)), coverage)

    def with_band(self, effect: Effect, coverage: float = 0.9) -> Effect:
        """One of `function_.effects`, with the band of `effect_interval`."""
        coverage = parameters.real("coverage", coverage, 0, 1, closed=False)
        if self.information_ is None:
            raise ValueError(FROM_VERSION_1.format("bands"))
        own = self.information_[self.function_.feature_names.index(effect.feature.name)]
        return with_band(effect, own, self.link_, coverage)

    def _offsets(self, table: Table) -> Array | float:
        """(n, 1), to add on the link scale."""
        if self.offset_position_ is None:
            return 0.0
        return read_offset(table, self.offset_position_, self.link_)[:, None]

    def _check_columns(self, table: Table) -> None:
        fitted = list(getattr(self, "feature_names_in_", ()))
        estimator = type(self).__name__
        if fitted and table.named and table.names != fitted:
            raise ValueError(describe_difference(fitted, table.names))
        if expected := table.contradicts(self.column_labels_):
            raise ValueError(describe_difference(expected, table.keys))
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {estimator} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if fitted and not table.named:
            warnings.warn(
                f"X does not have valid feature names, but {estimator} was fitted with feature "
                "names",
                stacklevel=4,
            )
        if table.named and not fitted:
            warnings.warn(
                f"X has feature names, but {estimator} was fitted without feature names",
                stacklevel=4,
            )

    def _read(self, X: Any) -> tuple[Table, NumericColumns]:
        if not self.__sklearn_is_fitted__():  # the check itself takes longer than predicting a row
            check_is_fitted(self)
        table = Table(X)
        self._check_columns(table)
        return table, read_features(table, self.function_.features, self.feature_positions_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "function_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
