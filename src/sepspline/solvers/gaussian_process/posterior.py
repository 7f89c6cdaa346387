"""The process's mean and random errors, as sums of terms on centres that are no training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.stats import qmc

from sepspline.execution.shard import Folds
from sepspline.features import Feature
from sepspline.kernels.layout import Array
from sepspline.solvers.gaussian_process.covariance import Factor
from sepspline.solvers.gaussian_process.marginal_likelihood import (
    CONSTANT_SIZE,
    LEAST_NUGGET,
    Kernel,
)
from sepspline.solvers.gaussian_process.observations import Observations, product_kernel
from sepspline.solvers.problem import N_SAMPLES, ScaledModel

_BELOW_NOISE = 0.01  # a centre that adds less variance than this share of the noise is not needed
_UNEXPRESSED = 0.1
_OVERHANG = 1.1  # centres just past the bounds are moved onto them, where errors are largest
_CALIBRATED_SHARE, _ITS_NORMAL_QUANTILE = 0.9, 1.645
_MODE_SHARE = 0.5  # of an average of parts, that the first has besides its equal share
_OPTIMISM = 1.0  # of held-out errors, for each parameter a row that was fitted to them too


def spread_centres(features: Sequence[Feature], count: int, seed: int) -> Array:
    """Halton points over the bounds, the levels and the missing values."""
    points = qmc.Halton(len(features), seed=seed).random(count)
    for column, feature in zip(points.T, features, strict=True):
        (low, high), share = (
            feature.basis.bounds,
            feature.training_average[-1] * feature.has_missing,
        )
        place = column / (1 - min(share, 0.5))
        if feature.levels is None:
            column[:] = low + (high - low) * np.clip((place - 0.5) * _OVERHANG + 0.5, 0, 1)
        else:
            column[:] = np.minimum(np.floor(place * (high + 1)), high)
        column[place > 1] = np.nan
    return points


@dataclass(frozen=True)
class Posterior:
    by_split: list[ScaledModel]
    whole: ScaledModel  # with samples
    noise: float  # its variance, on the solvers' scale

    @classmethod
    def average(cls, parts: Sequence[Posterior]) -> Posterior:
        """Each random error is one part's own, and that part's departure from the average."""
        shares = np.full(len(parts), (1 - _MODE_SHARE) / len(parts))
        shares[0] += _MODE_SHARE
        turns = np.arange(N_SAMPLES)[:, None] % len(parts)
        whole = ScaledModel.from_weighted_sum([part.whole for part in parts], shares)
        assert whole.samples is not None
        owners = np.repeat(np.arange(len(parts)), [part.whole.rank for part in parts])
        outputs = whole.weights[np.arange(N_SAMPLES) % len(whole.weights)]
        samples = (turns == owners) / shares[owners] * (whole.samples + outputs) - outputs
        by_split = zip(*(part.by_split for part in parts), strict=True)
        return cls(
            [ScaledModel.from_weighted_sum(models, shares) for models in by_split],
            replace(whole, samples=samples),
            float(np.median([part.noise for part in parts])),
        )


class _Process:
    """The process whose kernel is projected on some centres, as normal weights on features."""

    def __init__(self, features: Array, noise: Array, targets: Array, seed: int) -> None:
        """`features` is (centres, observations)."""
        self._features, self.noise, self._gramian = features, noise, features.T @ features
        random = np.random.default_rng(seed)
        self._draws = random.standard_normal((len(features), N_SAMPLES))
        drawn = features.T @ self._draws
        drawn += np.sqrt(noise)[:, None] * random.standard_normal(drawn.shape)
        self._aims, self._n_outputs = np.hstack([targets, drawn]), targets.shape[1]

    def given(self, known: Array) -> tuple[Array, Array, Array]:
        """The mean's weights, those of random errors, and the others' errors in units of theirs."""
        system, extra = self._gramian[np.ix_(known, known)], 0.0
        while True:
            try:
                root = linalg.cho_factor(
                    system + np.diag(self.noise[known] + extra), check_finite=False
                )
                break
            except linalg.LinAlgError:  # rounding outweighed the nugget
                extra = 10 * extra + LEAST_NUGGET * system.diagonal().mean()
        solved = np.zeros(self._aims.shape)
        solved[known] = linalg.cho_solve(root, self._aims[known], check_finite=False)
        weights = self._features @ solved
        left = self._aims[~known] - self._features[:, ~known].T @ weights
        mean, errors = np.hsplit(weights, [self._n_outputs])
        actual, expected = (
            np.square(part).mean(axis=1) for part in np.hsplit(left, [self._n_outputs])
        )
        return mean, self._draws - errors, np.sqrt(actual / (expected + 1e-300))

    def amplitude(self, mean: Array) -> float:
        left = self._aims[:, : self._n_outputs] - self._features.T @ mean
        return float(
            np.sqrt((np.vdot(mean, mean) + np.vdot(left, left / self.noise[:, None])) / left.size)
        )


def posterior(
    factors: Sequence[Factor],
    kernel: Kernel,
    seen: Observations,
    pool: Observations,
    most_centres: int,
    splits: Sequence[Folds],
    seed: int,
) -> Posterior:
    """Pivoting takes from the `pool` the centres that add most, for as long as any adds enough."""
    offered, designs = pool.designs(factors), seen.designs(factors)
    among = product_kernel(kernel.matrices, offered, offered)
    own = np.prod(
        [(d * (d @ m)).sum(axis=1) for d, m in zip(designs, kernel.matrices, strict=True)], 0
    )
    noise = seen.noise(kernel.nuggets) * own.mean()
    tolerance = max(
        _BELOW_NOISE * kernel.nuggets[0] * own.mean(), LEAST_NUGGET / 10 * among.diagonal().max()
    )
    root, order, rank, _ = lapack.dpstrf(among.T, tolerance, lower=True, overwrite_a=True)
    rank = max(min(rank, most_centres - 1), 1)
    root, centres = root[:rank, :rank], [design[order[:rank] - 1] for design in offered]
    across = product_kernel(kernel.matrices, centres, designs)
    features = linalg.solve_triangular(root, across, lower=True, check_finite=False)
    # What the centres cannot express acts as noise.
    unexpressed = np.maximum(own - np.einsum("mn,mn->n", features, features), 0.0)
    constant = CONSTANT_SIZE * np.sqrt(own.mean())
    features = np.vstack([features, constant * (seen.along < 0)])
    process = _Process(features, noise + _UNEXPRESSED * unexpressed, seen.targets, seed)
    tables = zip(factors, kernel.matrices, centres, strict=True)
    coefficients = np.vstack([one.to_coefficients @ (at @ matrix).T for one, matrix, at in tables])
    coefficients = np.pad(coefficients, [(0, 0), (0, 1)], constant_values=1.0)

    def on_terms(weights: Array) -> Array:
        own = linalg.solve_triangular(root, weights[:-1], "T", lower=True, check_finite=False)
        return np.vstack([own, constant * weights[-1]]).T

    by_split, surprises, level = [], [np.zeros(0)], np.zeros(seen.targets.shape[1])
    for split in splits:
        known = ~np.isin(seen.folds, list(split))
        mean, _, surprise = process.given(known)
        by_split.append(ScaledModel(coefficients, on_terms(mean), level))
        surprises.append(surprise[seen.along[~known] < 0])
    mean, errors, _ = process.given(np.ones(len(seen), bool))
    amplitude = size = process.amplitude(mean)
    if len(surprise := np.concatenate(surprises)):
        size = np.quantile(surprise, _CALIBRATED_SHARE) / _ITS_NORMAL_QUANTILE
    size *= 1 + _OPTIMISM * kernel.n_parameters / len(seen)
    whole = ScaledModel(coefficients, on_terms(mean), level, size * on_terms(errors))
    return Posterior(by_split, whole, float(amplitude**2 * kernel.nuggets[0] * own.mean()))
