"""A function of lower rank, grown term by term until it is close enough."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from sepspline.execution.threads import single_blas_thread
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature, Marginal
from sepspline.function.approximation import (
    Approximation,
    Decomposition,
    RowApproximation,
    normalised,
)
from sepspline.function.pruning import Pruner, merged_lone_terms
from sepspline.function.quadrature import interval_rule
from sepspline.function.terms import Terms, marginal_of, sampled
from sepspline.kernels.layout import Array

DEFAULT_TOL = 0.01
FITTED_ROWS = 5000
_PADDING = 0.02
_DENSE_COORDINATES = 40
_LOST_DETAIL = 0.2
_GROWTH = 1.25
_PRUNED_ONE_IN = 16
_RESTARTED_RANK = 6
_OFFSETS = (0.0, -1.0, 1.0)  # of the intercept from the mean, in deviations
_ON_THE_WAY = 1e-16  # an aim out of reach, so that sweeps stop as soon as they slow down
_SWEEPS = 200
_LEAST_SWEEPS = 6
_LEAST_GAIN = 2e-4
# One more deviation in the terms' sizes must cut the error by this share. It keeps terms from
# growing to cancel each other, which nobody could read.
_SIZE_COST = 0.01


def compress(
    terms: Terms, rank: int | None, tol: float | None, X: NumericColumns | None, constrained: bool
) -> Terms:
    """See `SeparableSpline.compress`."""
    if rank is not None and (isinstance(rank, bool) or not isinstance(rank, Integral) or rank < 0):
        raise ValueError(f"rank must be a non-negative integer, not {rank!r}")
    if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < np.inf):
        raise ValueError(f"tol must be a non-negative number, not {tol!r}")
    tol = DEFAULT_TOL if rank is None and tol is None else tol
    if constrained and terms.features:
        tables, weights = merged_lone_terms(terms.tables, terms.weights)
        terms = replace(terms, tables=tuple(tables), weights=weights)
    limit = terms.rank if rank is None else min(rank, terms.rank)
    with single_blas_thread():
        search = _Search(terms, X, limit, tol or 0.0)
        if X is not None and not search.deviation.any() and search.moments.deviation().any():
            raise ValueError(
                "X has too few different rows to compress on: the function has one value on all "
                "of them. Pass rows like those of training, or leave X out"
            )
        if not search.deviation.any() or search.tol >= 1:
            return search.constant()
        if constrained and limit:
            found, error = search.own_terms()
        elif search.tol and (within := search.within_tol(min(limit, terms.rank - 1))):
            return within
        elif limit == terms.rank:
            return search.unchanged()
        else:
            found, error = search.best_of_rank(limit) if limit else (search.constant(), 1.0)
    if tol is not None and error > tol:
        message = f"At rank {limit} the error is {error:.3g}, more than tol ({tol:g})"
        warnings.warn(message, stacklevel=3)
    return found


class _Search:
    def __init__(self, terms: Terms, X: NumericColumns | None, limit: int, tol: float) -> None:
        self.terms, self.X, self.limit, self.tol = terms, X, limit, tol
        self.rows = None if X is None else sampled(X, FITTED_ROWS)
        self.values = None if X is None else terms.evaluator(X, None)
        self.marginals = terms.marginals
        if self.rows is not None:
            self.marginals = list(
                map(_padded_marginal, terms.features, self.rows.columns, strict=True)
            )
        self.moments = terms.moments(self.marginals)
        if self.values is None:
            self.mean, self.deviation = terms.total(self.moments.means), self.moments.deviation()
        else:
            self.mean, spread = self.values.mean(axis=0), self.values.std(axis=0)
            self.deviation = np.where(spread > 1e-14 * np.abs(self.mean), spread, 0.0)
        self.per_deviation = 1 / np.where(self.deviation > 0, self.deviation, np.inf)

    def constant(self) -> Terms:
        tables = tuple(table[:, :0] for table in self.terms.tables)
        return Terms(self.terms.features, tables, self.terms.weights[:0], self.mean)

    def unchanged(self) -> Terms:
        return self._ordered(self.terms)

    def own_terms(self) -> tuple[Terms, float]:
        """Some of the terms as they are, with weights of the same signs; and the error."""
        terms, scale = self.terms, np.where(self.deviation > 0, self.deviation, 1.0)
        means, covariance = self.moments.means.prod(axis=0), self.moments.covariance()
        if self.X is not None:
            products = terms.products(sampled(self.X, 4 * FITTED_ROWS))
            means, covariance = products.mean(axis=0), np.atleast_2d(np.cov(products.T, ddof=0))
        pruner = Pruner(covariance, terms.weights / scale, signed=True)
        chosen, weights = pruner.within(self.limit, self.tol**2)
        error = float(np.sqrt(pruner.weights(chosen)[1].max())) if len(chosen) else 1.0
        if self.limit == terms.rank and error > self.tol:
            return self.unchanged(), 0.0
        tables, weights = tuple(table[:, chosen] for table in terms.tables), weights * scale
        fewer = Terms(terms.features, tables, weights, self.mean - means[chosen] @ weights)
        return self._ordered(fewer), error

    def _ordered(self, terms: Terms) -> Terms:
        """Factors of RMS 1 and a positive mean, and the term that varies most first."""
        moments = terms.moments(self.marginals)
        spread = (
            moments.term_deviations() if self.rows is None else terms.products(self.rows).std(0)
        )
        order = np.argsort(-spread * np.linalg.norm(terms.weights * self.per_deviation, axis=1))
        tables, weights = [], terms.weights
        for table, mean, root in zip(terms.tables, moments.means, moments.roots, strict=True):
            size = np.sqrt(mean**2 + np.square(root).sum(axis=0))
            size = np.where(size > 0, np.copysign(size, mean), 1.0)
            tables.append((table / size)[:, order])
            weights = weights * size[:, None]
        return replace(terms, tables=tuple(tables), weights=weights[order])

    @cached_property
    def _approximation(self) -> tuple[Approximation, list[Array]]:
        """The problem, and each feature's coordinate functions as a table of coefficients."""
        terms, frames, target = self.terms, [], []
        for table, mean, root in zip(
            terms.tables, self.moments.means, self.moments.roots, strict=True
        ):
            # New factors are mixtures of the old ones, so they are no wilder between the rows.
            size = np.sqrt(mean**2 + np.square(root).sum(axis=0))
            size = np.where(size > 0, size, 1.0)
            left, lengths, right = np.linalg.svd(root / size, full_matrices=False)
            kept = lengths > 1e-11
            varying = (table - mean) / size @ (right[kept].T / lengths[kept])
            frames.append(np.column_stack([np.ones(len(table)), varying]))
            target.append(np.vstack([mean, left[:, kept].T @ root]))
        target = normalised([*target, (terms.weights * self.per_deviation).T])

        def coordinates(points: Sequence[Array], frames: list[Array]) -> list[Any]:
            return list(map(_coordinates, terms.features, points, frames, strict=True))

        nodes = [marginal.values for marginal in self.marginals]
        masses = [marginal.probabilities for marginal in self.marginals]
        independent = Approximation(target, coordinates(nodes, frames), masses)
        if self.rows is None:
            return independent, frames
        # Detail far below the error would only let the factors follow the rows' accidents.
        error = self.tol or independent.errors([*_growing(independent, self.limit)][-1])[0]
        main = independent.main_directions(_LOST_DETAIL * min(error, 1.0))
        frames = [frame @ axes for frame, axes in zip(frames, main, strict=True)]
        target = normalised(
            [*(axes.T @ own for axes, own in zip(main, target, strict=False)), target[-1]]
        )
        at_rows = coordinates(self.rows.columns, frames)
        return RowApproximation(target, coordinates(nodes, frames), masses, at_rows), frames

    def _as_terms(self, model: Decomposition) -> tuple[Terms, float]:
        """The model in the user's units, and its error. Rows that were not fitted count too."""
        (problem, frames), model = self._approximation, _separated(model)
        tables = tuple(frame @ factors for frame, factors in zip(frames, model, strict=False))
        weights = model[-1].T * self.deviation
        terms = Terms(self.terms.features, tables, weights, np.zeros_like(self.mean))
        if self.X is None:
            intercepts, error = self.mean - problem.means(model) @ weights, problem.errors(model)[0]
        else:
            rest = self.values - terms.evaluator(self.X, None)
            intercepts, error = rest.mean(axis=0), (rest.std(axis=0) * self.per_deviation).max()
        return replace(terms, intercepts=intercepts), error

    def _error(self, model: Decomposition) -> float:
        return self._as_terms(model)[1]

    def _best_from(self, start: Decomposition, aim: float) -> Decomposition:
        """Refine `start`, and at low ranks try other starts too.

        A free intercept can trap the search, with a large and nearly additive term set against it.
        Fits about a few fixed intercepts lie on either side of that trap.
        """
        problem, rank = self._approximation[0], _rank(start)
        if rank > _RESTARTED_RANK:
            return _refined(problem, start, aim)
        fits = [_refined(problem, start, 0.0)]
        for offset in _OFFSETS:
            if self._error(fits[-1]) <= aim:
                break
            *_, held = _growing(problem.with_intercept(offset), rank)
            fits.append(_refined(problem, problem.with_best_weights(held[1:], np.zeros(rank)), aim))
        return min(fits, key=self._error)

    def best_of_rank(self, rank: int) -> tuple[Terms, float]:
        *_, model = _growing(self._approximation[0], rank)
        terms, error = self._as_terms(self._best_from(model, 0.0))
        return self._ordered(terms), error

    def _aim(self, model: Decomposition) -> float:
        """`tol`, lowered by as much as the rows that are not fitted fare worse."""
        fitted = self._approximation[0].errors(model)[0]
        return self.tol * min((fitted + 1e-300) / (self._error(model) + 1e-300), 1.0)

    def within_tol(self, limit: int) -> Terms | None:
        """The fewest terms found, or None where `limit` of them are not enough."""
        problem = self._approximation[0]
        for model in _growing(problem, limit, self._aim):
            if self._error(model) <= self.tol:
                break
        else:
            if not 0 < limit <= _RESTARTED_RANK:
                return None
            model = self._best_from(model, self.tol)
        found = None
        while self._error(model) <= self.tol:
            found, rank = model, _rank(model)
            if rank == 1:
                break
            fewer = _pruned(problem, model, rank - max(rank // _PRUNED_ONE_IN, 1))
            model = self._best_from(fewer, self._aim(model))
        return None if found is None else self._ordered(self._as_terms(found)[0])


def _growing(
    problem: Approximation,
    limit: int,
    aim: Callable[[Decomposition], float] = lambda _: _ON_THE_WAY,
) -> Iterator[Decomposition]:
    """Fits of rising rank, up to `limit`."""
    model = empty = [part[:, :0] for part in problem.target]
    while (rank := _rank(model)) < limit:
        wanted = min(max(rank + 1, int(rank * _GROWTH)), limit)
        # Where terms repeat each other, a plain choice among them beats what was fitted.
        starts = [_grown(problem, start, wanted) for start in (model, empty)]
        start = min(starts, key=lambda start: problem.errors(start)[1])
        yield (model := _refined(problem, start, aim(start)))


def _coordinates(feature: Feature, values: Array, frame: Array) -> Any:
    """A feature's coordinate functions at these values: a matrix, or if wide, an operator."""
    design = feature.full_basis.design(values)
    if frame.shape[1] <= _DENSE_COORDINATES:
        return design @ frame
    return aslinearoperator(design) @ aslinearoperator(frame)


def _padded_marginal(feature: Feature, column: Array) -> Marginal:
    """The rows' distribution, and a little on every knot span, so that none is left to swing."""
    own, everywhere = marginal_of(column), interval_rule(feature.basis, *feature.basis.bounds)[0]
    padding = np.full(len(everywhere), _PADDING / len(everywhere))
    return Marginal(
        np.r_[own.values, everywhere], np.r_[own.probabilities * (1 - _PADDING), padding]
    )


def _separated(model: Decomposition) -> Decomposition:
    """Terms of two features can be mixed at no loss. Orthogonal ones are the easiest to read."""
    if len(model) != 3 or len(model[-1]) != 1:
        return model
    left, sizes, right = np.linalg.svd((model[0] * model[2]) @ model[1].T, full_matrices=False)
    rank = _rank(model)
    return [left[:, :rank], right[:rank].T, sizes[None, :rank]]


def _rank(model: Decomposition) -> int:
    return int(model[-1].shape[1])


def _pruned(problem: Approximation, model: Decomposition, rank: int) -> Decomposition:
    """Keep the terms that the others could least stand in for."""
    inverse = np.linalg.inv(problem.covariance(model, model) + 1e-12 * np.eye(_rank(model)))
    kept = np.argsort(-np.square(model[-1]).sum(axis=0) / inverse.diagonal())[:rank]
    return problem.with_best_weights([part[:, kept] for part in model], np.zeros(rank))


def _grown(problem: Approximation, model: Decomposition, rank: int) -> Decomposition:
    """Add, one by one, the target's terms that best explain what is left."""
    target, own = problem.target, problem.target_covariance
    known, cross = model[-1].shape[1], problem.covariance(model, target)
    ridge = 1e-12 * np.eye(known)
    left = own - cross.T @ np.linalg.solve(problem.covariance(model, model) + ridge, cross)
    chosen: list[int] = []
    for _ in range(rank - known):
        spread = np.maximum(left.diagonal(), 0) + 1e-10 * own.diagonal() + 1e-14
        gains = np.square(left @ target[-1].T).sum(axis=1) / spread
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left = left - np.outer(left[best], left[best] / spread[best])
    joined = [np.hstack([part, new[:, chosen]]) for part, new in zip(model, target, strict=True)]
    return problem.with_best_weights(joined, np.zeros(rank))


def _refined(problem: Approximation, model: Decomposition, aim: float) -> Decomposition:
    """Sweeps with momentum, without which alternating least squares crawls.

    They stop once the error meets `aim`, or is unlikely to; an aim of 0 lets them converge.
    """

    size_cost = _SIZE_COST / np.sqrt(len(model[-1]))

    def judged(candidate: Decomposition) -> tuple[float, float, float]:
        worst, whole = np.add(problem.errors(candidate), 1e-16)
        return worst, whole, np.log(whole) + size_cost * np.linalg.norm(candidate[-1], axis=0).sum()

    (_, whole, score), previous, streak, gain = judged(model), model, 0, 0.0
    for sweep in range(_SWEEPS):
        push = streak / (streak + 2)
        start = [now + push * (now - then) for now, then in zip(model, previous, strict=True)]
        candidate = problem.sweep(normalised(start), size_cost * whole**2)
        worst, new_whole, new_score = judged(candidate)
        if not new_score < score:
            if not streak:
                break
            streak = 0
            continue
        gain = 0.7 * gain + 0.3 * (score - new_score)
        previous, model, whole, score, streak = model, candidate, new_whole, new_score, streak + 1
        gap = np.log(worst / aim) if aim else np.inf
        hopeless = aim > 0 and gain * (_SWEEPS - sweep) / 4 < gap
        if sweep >= _LEAST_SWEEPS and (gap <= 0 or hopeless or gain < _LEAST_GAIN):
            break
    return model
