"""What a model knows of one feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepspline.basis import Basis, CategoricalBasis, WithMissing
from sepspline.basis.base import frozen
from sepspline.basis.categorical import UNSEEN
from sepspline.features.reading.levels import LevelIndex
from sepspline.features.reading.table import Column
from sepspline.features.reading.values import EXACT_INTEGERS, KIND_WORDS, Label
from sepspline.kernels.layout import Array


@dataclass(frozen=True, eq=False)
class Marginal:
    """A distribution on a few encoded values; NaN stands for missing."""

    values: Array
    probabilities: Array

    def __post_init__(self) -> None:
        values, probabilities = frozen(self.values), frozen(self.probabilities)
        if values.ndim != 1 or values.shape != probabilities.shape or np.isinf(values).any():
            raise ValueError("a marginal needs one probability for each finite or missing value")
        if not ((probabilities >= 0).all() and abs(probabilities.sum() - 1) < 1e-9):
            raise ValueError("a marginal's probabilities must be non-negative and sum to 1")
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "probabilities", probabilities)


@dataclass(frozen=True, eq=False)
class Feature:
    """A named column with its basis and a summary of its training distribution.

    Dates are encoded as seconds since 1970 (UTC where zoned), durations as seconds, and
    categories as their place in `levels`. A categorical basis may have one more level than there
    are labels: the pooled levels that training saw once.
    """

    name: str
    basis: Basis
    marginal: Marginal
    value_kind: str = "number"  # a key of KIND_WORDS: what the column, or its labels, hold
    levels: tuple[Label, ...] | None = None
    has_missing: bool = False  # whether a last coefficient holds the learnt effect of NaN
    column_label: int | None = None  # that of a training frame with integer labels of its own

    def __post_init__(self) -> None:
        codes = set(self.levels or ())
        if self.value_kind not in KIND_WORDS:
            raise ValueError(f"Feature {self.name!r} has the unknown kind {self.value_kind!r}")
        if (self.levels is not None) != isinstance(self.basis, CategoricalBasis):
            raise ValueError(f"Feature {self.name!r} needs levels if and only if it is categorical")
        if self.levels is not None and not (
            len(codes) == len(self.levels) and self.basis.size - len(codes) in (0, 1)
        ):
            raise ValueError(f"Feature {self.name!r} needs one distinct label for each level")

    @property
    def kind(self) -> str:
        """One of "number", "category", "datetime", "zoned_datetime" and "duration"."""
        return self.value_kind if self.levels is None else "category"

    @property
    def has_long_levels(self) -> bool:
        """Whether it has identifiers that float64 would merge with their neighbours."""
        return any(isinstance(x, int) and abs(x) >= EXACT_INTEGERS for x in self.levels or ())

    @cached_property
    def full_basis(self) -> Basis:
        """The basis that the coefficients belong to."""
        return WithMissing(self.basis) if self.has_missing else self.basis

    @cached_property
    def training_average(self) -> Array:
        """`average_of_basis` over the training distribution."""
        return frozen(self.average_of_basis(self.marginal))

    def average_of_basis(self, marginal: Marginal) -> Array:
        """The expectation of each function of `full_basis`."""
        expectation = marginal.probabilities @ self.full_basis.design(marginal.values)
        if not expectation[-1]:
            return expectation[:-1]
        if marginal is self.marginal:
            raise ValueError(f"The marginal of {self.name!r} holds values outside its basis")
        return expectation[:-1] + expectation[-1] * self.training_average

    def encode(self, column: Column, unknown: float = UNSEEN) -> Array:
        """The column as the numbers that the basis takes. Read categoricals as labels."""
        if self.value_kind == "empty":
            return np.zeros(len(column.values), np.float32)
        if column.kind not in (self.value_kind, "empty"):
            if column.labels is None and np.isnan(column.values).all():
                return column.values
            raise ValueError(
                f"Column {self.name!r} holds {KIND_WORDS[column.kind]}, but it held "
                f"{KIND_WORDS[self.value_kind]} when the model was fitted"
            )
        if self.levels is None:
            return column.numbers()
        assert column.labels is not None
        codes = [self.level_index.code(label, unknown) for label in column.labels]
        return column.look_up(codes, np.float32)

    @cached_property
    def level_index(self) -> LevelIndex:
        return LevelIndex(self.name, self.value_kind, self.levels or ())
