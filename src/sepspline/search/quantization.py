"""Quantization of the coefficients, so that a model file is small and yet exact."""

from dataclasses import replace

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features.encoding.recode import Encodings, recoded, split_by_feature
from sepspline.function.digits import rounded_samples, to_multiples
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.solvers.problem import ScaledModel, compute_link_mse

_SAMPLE_SIZE = 400
_VARIANCE_TOL = 1e-4  # of the residuals' variance
_SAMPLE_VARIANCE_TOL = 1e-3  # of the random errors' variance on the training rows
_MAX_STEP = 2**-7  # of the change between neighbouring coefficients, so that slopes stay smooth


def _compute_rms(values: Array) -> Array:
    return np.sqrt(np.square(values).sum(axis=0) / max(len(values), 1))


def quantize_coefficients(
    shard: Shard,
    encodings: Encodings,
    model: ScaledModel,
    loss: Loss,
    residual_variance: float,
) -> ScaledModel:
    """Each factor on a grid of its own. Signs and flat factors stay; shapes may not.

    `encodings` are the bases of the rows, and of the model.
    `residual_variance` is that on held-out rows.
    """
    bases, real = encodings[1], shard.at_most(_SAMPLE_SIZE)
    n_real, offsets = len(real.folds), real.offsets(real.chosen(ALL_FOLDS))
    terms = model.terms(
        recoded(Shard.join(real, real.mixed(ALL_FOLDS, _SAMPLE_SIZE, 0)), *encodings), bases
    )
    raw = model.intercepts + terms[:n_real] @ model.weights.T + offsets
    allowed = (
        _VARIANCE_TOL * np.minimum(compute_link_mse(real, raw, loss), residual_variance) + 1e-200
    )
    # Rounding errors are independent, so they add up even where the terms cancel.
    sizes, samples = (np.abs(model.weights) / np.sqrt(allowed)[:, None]).max(axis=0), model.samples
    if samples is not None:  # the random errors use the same factors, and cancel more closely still
        spread = _SAMPLE_VARIANCE_TOL * np.square(terms[:n_real] @ samples.T).mean() + 1e-200
        sizes = np.maximum(sizes, _compute_rms(samples) / np.sqrt(spread))
        samples = rounded_samples(samples.T, terms[:n_real]).T
    sizes *= _compute_rms(terms)
    shares = np.sqrt(12 / (len(bases) * model.rank)) / (sizes + 1e-100)
    tables = [
        to_multiples(
            table,
            np.minimum(
                shares * _compute_rms(table), _MAX_STEP * _compute_rms(np.diff(table, axis=0))
            ),
        )
        for table in split_by_feature(model.coefficients, bases)
    ]
    return replace(model, coefficients=np.vstack(tables), samples=samples)
