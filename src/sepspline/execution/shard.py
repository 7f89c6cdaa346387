"""A shard of encoded rows, and what any set of shards can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sepspline.execution.placement import dealt_to
from sepspline.kernels.codes import rows_with
from sepspline.kernels.layout import Array, Rows
from sepspline.kernels.mixing import mix_rows

N_FOLDS = 32  # a power of two
Folds = frozenset[int]
ALL_FOLDS: Folds = frozenset(range(N_FOLDS))


@dataclass
class Shard:
    rows: Rows
    folds: Array  # (n,) uint8
    gradients: Array | None = None  # (n, D, K) of the targets on the solvers' scale; NaN if unknown
    _chosen: dict[Folds, Array] = field(default_factory=dict, repr=False)
    remember: bool = True

    def indices(self, folds: Folds) -> Array:
        """A new array of the indices of the rows in these folds."""
        wanted = np.zeros(N_FOLDS, bool)
        wanted[list(folds)] = True
        return rows_with(self.folds, wanted)

    def chosen(self, folds: Folds) -> Array:
        """`indices`, perhaps remembered, so callers must not change them."""
        if (indices := self._chosen.get(folds)) is None:
            indices = self.indices(folds)
            if self.remember:
                self._chosen[folds] = indices
        return indices

    def weights(self, chosen: Array) -> Array:
        return self.rows.weights[chosen] if len(self.rows.weights) else np.ones(len(chosen))

    def offsets(self, chosen: Array) -> Array:
        """(chosen, 1), to add to raw predictions."""
        offsets = self.rows.offsets[chosen] if len(self.rows.offsets) else np.zeros(len(chosen))
        return offsets[:, None]

    def mixed(self, folds: Folds, count: int, seed: int) -> Shard:
        """Random rows of these folds, each with a random share of its cells from other rows."""
        owners, donors = np.empty(count, np.int32), np.empty((count, self.n_features), np.int32)
        mix_rows(np.array([seed]), self.chosen(folds), owners, donors)
        mixed = self.take(owners)
        mixed.rows = mixed.rows._replace(
            pieces=np.take_along_axis(self.rows.pieces, donors, axis=0),
            positions=np.take_along_axis(self.rows.positions, donors, axis=0),
        )
        return mixed

    @property
    def n_features(self) -> int:
        return int(self.rows.pieces.shape[1])

    def take(self, chosen: Array) -> Shard:
        rows = Rows(*(a[chosen] if len(a) else a for a in self.rows))
        return Shard(
            rows, self.folds[chosen], None if self.gradients is None else self.gradients[chosen]
        )

    def replace_rows(self, **arrays: Array) -> Shard:
        """With other values for some fields of `rows`."""
        return replace(self, rows=self.rows._replace(**arrays))

    def in_order_of(self, splits: Sequence[Folds]) -> Shard:
        return self.take(np.concatenate([self.chosen(split) for split in splits]))

    def at_most(self, n_rows: int) -> Shard:
        """A fair sample of no more than this many rows."""
        return self.hand(ALL_FOLDS, 0, -(-len(self.folds) // n_rows))

    def hand(self, folds: Folds, which: int, ways: int) -> Shard:
        """One row in every `ways` of these folds."""
        return self.take(dealt_to(self.chosen(folds), which, ways))

    @classmethod
    def join(cls, *shards: Shard) -> Shard:
        rows = Rows(*map(np.concatenate, zip(*(shard.rows for shard in shards), strict=True)))
        return cls(rows, np.concatenate([shard.folds for shard in shards]))

    def __sizeof__(self) -> int:
        """Dask spills to disk by this."""
        return self.folds.nbytes + sum(array.nbytes for array in self.rows)


Task = tuple[int, Callable[..., Any], tuple[Any, ...]]  # a shard's index, and what to run on it


class Chain(Protocol):
    """Sequential work, whose next tasks depend on the results of its last.

    A task's first argument is the state that it goes on from, and its result is the new state.
    """

    n_replicas: int  # the most tasks at a time

    @property
    def done(self) -> bool: ...

    def tasks(self) -> list[Task]: ...

    def take(self, results: list[Any]) -> None: ...


def add_up(results: Iterable[Any]) -> Any:
    """The sum, in order, of numbers or arrays, or of tuples of them."""
    remaining = iter(results)
    total = next(remaining)
    for result in remaining:
        pairs = isinstance(total, tuple)
        total = (
            tuple(a + b for a, b in zip(total, result, strict=True)) if pairs else total + result
        )
    return total


class Shards(ABC):
    """Functions take a shard first. They must leave their arguments unchanged."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def breadth(self) -> int:
        """How many shards are worth advancing at once."""

    @abstractmethod
    def run(self, tasks: Sequence[Task]) -> Iterable[Any]:
        """The results of independent tasks, in order."""

    @abstractmethod
    def follow(self, chains: Sequence[Chain]) -> None:
        """Take independent chains to their ends."""

    @abstractmethod
    def sample(self, folds: Folds, stride: int) -> Shards:
        """One shard of one in `stride` of these folds' rows, for work that needs few."""

    @abstractmethod
    def transform(self, function: Callable[..., Shard], *arguments: Any) -> Shards:
        """New shards, each the result of `function` on one of these."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The result of a function on the first shard."""
        return next(iter(self.run([(0, function, arguments)])))

    def reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of a function over all shards."""
        return add_up(self.run([(index, function, arguments) for index in range(len(self))]))
