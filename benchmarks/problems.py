"""Synthetic problems with a known answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from tables import Split

BLOCK_ROWS = 100_000


@dataclass(frozen=True)
class Sample:
    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    truth: np.ndarray  # noise-free values, or class probabilities


@dataclass(frozen=True)
class Problem:
    """A function of uniform inputs. It takes an array of columns and returns values or logits."""

    function: Callable[[np.ndarray], np.ndarray]
    bounds: list[tuple[float, float]]
    noise: float = 0.0  # standard deviation
    classify: bool = False
    observe: Callable[[np.ndarray, np.random.Generator], pd.DataFrame] | None = None
    held_out: bool = False  # for final scores only: tune nothing on it

    def sample(self, n_rows: int, seed: int) -> Sample:
        rng = np.random.default_rng(seed)
        lower, upper = np.transpose(self.bounds)
        X = rng.uniform(lower, upper, (n_rows, len(lower)))
        blocks = np.split(X, range(BLOCK_ROWS, n_rows, BLOCK_ROWS))
        truth = np.concatenate([self.function(block.T) for block in blocks])
        if self.classify:
            y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
            truth = softmax(truth, axis=1)
        else:
            y = truth + self.noise * rng.normal(size=n_rows)
        return Sample(self.observe(X, rng) if self.observe else X, y, truth)

    def split(self, training_rows: int, test_rows: int, seed: int = 0) -> Split:
        train, test = self.sample(training_rows, 2 * seed), self.sample(test_rows, 2 * seed + 1)
        return Split(train.X, test.X, train.y, test.y)


def friedman1(x: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def borehole(x: np.ndarray) -> np.ndarray:
    """Water flow through a borehole between an upper and a lower aquifer."""
    radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = x
    log_ratio = np.log(reach / radius)
    friction = 2 * length * upper_flow / (log_ratio * radius**2 * conductivity)
    resistance = log_ratio * (1 + friction + upper_flow / lower_flow)
    return 2 * np.pi * upper_flow * (upper_head - lower_head) / resistance


def piston(x: np.ndarray) -> np.ndarray:
    """Cycle time of a piston."""
    mass, area, start_volume, spring, pressure, ambient, filling = x
    force = pressure * area + 19.62 * mass - spring * start_volume / area
    gas = pressure * start_volume * ambient / filling
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / volume**2))


def otl_circuit(x: np.ndarray) -> np.ndarray:
    """Midpoint voltage of an output-transformerless push-pull circuit."""
    base1, base2, feedback, collector1, collector2, gain = x
    base_voltage = 12 * base2 / (base1 + base2)
    load = gain * (collector2 + 9)
    weighted = (base_voltage + 0.74 + 0.74 * feedback / collector1) * load + 11.35 * feedback
    return weighted / (load + feedback)


def wing_weight(x: np.ndarray) -> np.ndarray:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    loading = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loading + area * paint


def ishigami(x: np.ndarray) -> np.ndarray:
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def sobol_g(x: np.ndarray) -> np.ndarray:
    """Sobol's g with a = 0, 1/2, 1, ..., so that each feature matters less than the last."""
    a = np.arange(len(x))[:, None] / 2
    return np.prod((np.abs(4 * x - 2) + a) / (1 + a), axis=0)


def _case_study_smooth_part(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * x[0]) * np.cos(2 * np.pi * x[1]) + x[0] ** 2 * x[1]


def case_study_1(x: np.ndarray) -> np.ndarray:
    """The paper's equation 19: rank 3, with kinks along the axes."""
    return np.abs(x[0] * x[1]) + _case_study_smooth_part(x)


def case_study_2(x: np.ndarray) -> np.ndarray:
    """The paper's equation 20: the kinks turned by 45 degrees."""
    return np.abs(x[0] ** 2 - x[1] ** 2) / 2 + _case_study_smooth_part(x)


def fifty_features(x: np.ndarray) -> np.ndarray:
    """Thirty waves of falling size, five pairs and a triple; the last ten features are idle."""
    index = np.arange(30)[:, None]
    waves = np.sin((2 + index % 5) * x[:30] + index) / np.sqrt(1 + index)
    pairs = np.sin(np.pi * x[30:35] * x[35:40])
    return waves.sum(axis=0) + pairs.sum(axis=0) + 4 * x[0] * x[10] * x[20]


def five_classes(x: np.ndarray) -> np.ndarray:
    """Logits: Friedman 1 on a different five of the ten features for each class."""
    return np.column_stack([friedman1(np.roll(x, 2 * k, axis=0)) / 3 for k in range(5)])


_LEVEL_COUNTS = (4, 12, 50)


def _level_codes(x: np.ndarray) -> list[np.ndarray]:
    # Squaring makes some levels common and others rare.
    return [(u**2 * count).astype(np.int8) for u, count in zip(x[7:], _LEVEL_COUNTS, strict=True)]


def mixed_table(x: np.ndarray) -> np.ndarray:
    """Friedman 1, scaled and shifted by the levels of three unordered categories."""
    effects = np.random.default_rng(1).normal(size=(3, max(_LEVEL_COUNTS)))
    scale, slope, shift = (row[codes] for row, codes in zip(effects, _level_codes(x), strict=True))
    return friedman1(x) * (1 + 0.2 * scale) + 4 * slope * x[5] + 2 * shift


def _observe_mixed_table(X: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Seven numbers and three categories; a tenth of three columns is missing at random."""
    frame = pd.DataFrame(X[:, :7]).add_prefix("x")
    for count, codes in zip(_LEVEL_COUNTS, _level_codes(X.T), strict=True):
        levels = [f"level {code}" for code in range(count)]
        frame[f"one_of_{count}"] = pd.Categorical.from_codes(codes, levels)
    for name in ("x2", "x4", "one_of_12"):
        frame[name] = frame[name].mask(rng.random(len(X)) < 0.1)
    return frame


def quiet_twelve(x: np.ndarray) -> np.ndarray:
    waves = np.sin(3 * x[0] + x[1]) * np.exp(x[2]) + np.cos(2 * x[3] * x[4] + x[5])
    return waves + x[6] * x[7] / (1 + x[8]) + np.hypot(x[9], x[10] + 0.5) + x[11] ** 2


def bumps(x: np.ndarray) -> np.ndarray:
    """Twelve Gaussian bumps along the axes: exactly rank 12."""
    rng = np.random.default_rng(2)
    centres = rng.random((12, len(x), 1))
    sharpness = rng.uniform(0.2, 6, centres.shape)
    return rng.normal(0, 5, 12) @ np.exp(-(sharpness * (x - centres) ** 2).sum(axis=1))


def oblique_ridges(x: np.ndarray) -> np.ndarray:
    """Kinks and steps across random directions that mix every feature: not of low rank."""
    projected = np.random.default_rng(3).normal(size=(8, len(x))) @ (x - 0.5)
    kinks = np.abs(projected[:4]).sum(axis=0)
    return kinks + np.tanh(3 * projected[4:]).sum(axis=0)


def unit_cube(n_features: int) -> list[tuple[float, float]]:
    return [(0, 1)] * n_features


def _box(lower: list[float], upper: list[float]) -> list[tuple[float, float]]:
    return list(zip(lower, upper, strict=True))


SURROGATES = {
    "borehole": Problem(
        borehole,
        _box(
            [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855],
            [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045],
        ),
    ),
    "piston": Problem(
        piston,
        _box([30, 0.005, 0.002, 1000, 90_000, 290, 340], [60, 0.02, 0.01, 5000, 110_000, 296, 360]),
    ),
    "otl_circuit": Problem(
        otl_circuit, _box([50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300])
    ),
    "wing_weight": Problem(
        wing_weight,
        _box(
            [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
            [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
        ),
    ),
    "ishigami": Problem(ishigami, [(-np.pi, np.pi)] * 3),
    "sobol_g": Problem(sobol_g, unit_cube(20)),
}

CASE_STUDIES = {
    "case_study_1": Problem(case_study_1, [(-1, 1)] * 2),
    "case_study_2": Problem(case_study_2, [(-1, 1)] * 2),
}

NOISY = {
    "friedman1": Problem(friedman1, unit_cube(10), noise=1),
    "borehole": replace(SURROGATES["borehole"], noise=5),
    "fifty_features": Problem(fifty_features, unit_cube(50), noise=0.5),
    "five_classes": Problem(five_classes, unit_cube(10), classify=True),
    "mixed_table": Problem(mixed_table, unit_cube(10), noise=1, observe=_observe_mixed_table),
    "quiet_twelve": Problem(quiet_twelve, unit_cube(12), noise=0.05, held_out=True),
    "bumps": Problem(bumps, unit_cube(8), noise=0.3, held_out=True),
    "oblique_ridges": Problem(oblique_ridges, unit_cube(10), noise=0.5, held_out=True),
}
