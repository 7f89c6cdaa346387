"""What is plotted: a function, and the words for its scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sepspline.function import Effect, SeparableSpline
from sepspline.function.naming import position_of
from sepspline.kernels.layout import Array
from sepspline.plot.canvas import label


@dataclass(frozen=True)
class Subject:
    function: SeparableSpline
    X: Any
    quantity: str
    model: Any = None  # the estimator, if one was given
    output: int | None = None  # the one that was chosen of several

    @classmethod
    def of(cls, model: Any, X: Any, output: Any) -> Subject:
        function, quantity, chosen = model, "function", None
        if not isinstance(model, SeparableSpline):
            check_is_fitted(model)
            if not hasattr(model, "function_"):
                raise TypeError("model must be a fitted sepspline estimator or a SeparableSpline")
            function, quantity, X = model.function_, _quantity(model), model.features_of(X)
        if output is not None:
            names = function.output_names
            function = function.output(output)
            if names:
                chosen = position_of(output, names, "output")
                quantity = f"{label(names[chosen])}: {quantity}"
        return cls(
            function, X, quantity, None if isinstance(model, SeparableSpline) else model, chosen
        )

    @property
    def relative(self) -> bool:
        """Whether heights are drawn as factors on a typical prediction, as under a log link."""
        return self.model is not None and self.model.link_ == "log"

    @cached_property
    def _centre(self) -> Any:
        return self.function.mean() if self.X is None else self.function(self.X).mean(axis=0)

    def heights(self, values: Any) -> Any:
        """What is drawn for these values on the link scale."""
        return np.exp(values - self._centre) if self.relative else values

    def effects(self, features: Any) -> list[Effect]:
        """With 90% bands, where an estimator knows them."""
        if self.model is None or self.model.information_ is None:
            return self.function.effects(self.X, features)
        curves = map(self.model.with_band, self.model.function_.effects(self.X, features))
        return [curve if self.output is None else curve.of_output(self.output) for curve in curves]

    def ranked_features(self) -> Array:
        """Positions, the most important first. Each output counts alike."""
        values = np.atleast_2d(self.function.importances(self.X).values.T)
        largest = values.max(axis=1, keepdims=True, initial=0.0)
        return np.argsort(-(values / np.where(largest > 0, largest, 1)).sum(axis=0), kind="stable")


def _quantity(model: Any) -> str:
    if not hasattr(model, "classes_"):
        return "relativity" if model.link_ == "log" else "prediction"
    return f"log odds of {label(model.classes_[1])}" if len(model.classes_) == 2 else "class score"
