"""Standard test functions for surrogates, of 2 to 20 inputs. Each takes an array of columns."""

import numpy as np
from problems import SURROGATES, Problem, friedman1, unit_cube


def branin(x: np.ndarray) -> np.ndarray:
    valley = x[1] - 5.1 * x[0] ** 2 / (4 * np.pi**2) + 5 * x[0] / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def franke(x: np.ndarray) -> np.ndarray:
    a, b = 9 * x
    hills = 0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
    hills += 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
    hills += 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
    return hills - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)


def currin(x: np.ndarray) -> np.ndarray:
    ratio = np.polyval([2300, 1900, 2092, 60], x[0]) / np.polyval([100, 500, 4, 20], x[0])
    return -np.expm1(-0.5 / np.maximum(x[1], 1e-12)) * ratio


def hartmann(x: np.ndarray) -> np.ndarray:
    """In six inputs."""
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    squares = np.array(widths)[..., None] * (x - 1e-4 * np.array(centres)[..., None]) ** 2
    return -np.array([1, 1.2, 3, 3.2]) @ np.exp(-squares.sum(axis=1))


def robot_arm(x: np.ndarray) -> np.ndarray:
    """The distance of the end of four segments from the shoulder."""
    return np.abs((x[:4] * np.exp(1j * np.cumsum(x[4:], axis=0))).sum(axis=0))


def rosenbrock(x: np.ndarray) -> np.ndarray:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(axis=0)


def corner_peak(x: np.ndarray) -> np.ndarray:
    """Genz's, which is a ridge along a slant."""
    return (1 + np.linspace(0.1, 0.6, len(x)) @ x) ** -(len(x) + 1.0)


def welch(x: np.ndarray) -> np.ndarray:
    slopes = [
        0,
        0.05,
        0.08,
        0,
        1,
        -0.03,
        0.03,
        0,
        -0.09,
        -0.01,
        -0.07,
        0,
        0,
        -0.04,
        0.06,
        0,
        -0.01,
        -0.03,
        -5,
        0,
    ]
    curved = 5 * x[11] / (1 + x[0]) + 5 * (x[3] - x[19]) ** 2 + 40 * x[18] ** 3 + 0.25 * x[12] ** 2
    return curved + np.array(slopes) @ x


def narrow_peak(x: np.ndarray) -> np.ndarray:
    return x[0] + 0.5 * x[1] + 2 * np.exp(-((x[0] - 0.7) ** 2 + (x[1] - 0.3) ** 2) / 0.015)


def front(x: np.ndarray) -> np.ndarray:
    return np.tanh(25 * (x[0] + 0.25 * x[1] - 0.45)) + 0.5 * x[1]


def ripple(x: np.ndarray) -> np.ndarray:
    """Gramacy and Lee's, which is flat but for one corner."""
    return x[0] * np.exp(-(x[0] ** 2) - x[1] ** 2)


def oscillator(x: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A curve for each run: a damped spring's response to a step."""
    mass, damping, spring, force = x[..., None]
    decay = damping / (2 * mass)
    root = -decay + 1j * np.sqrt(spring / mass - decay**2)
    return force / spring * (1 - ((1 + 1j * root.real / root.imag) * np.exp(root * times)).real)


SIMULATORS = SURROGATES | {
    "branin": Problem(branin, [(-5, 10), (0, 15)]),
    "franke": Problem(franke, unit_cube(2)),
    "currin": Problem(currin, unit_cube(2)),
    "rosenbrock": Problem(rosenbrock, [(-2, 2)] * 4),
    "friedman": Problem(friedman1, unit_cube(5)),
    "corner_peak": Problem(corner_peak, unit_cube(5)),
    "hartmann": Problem(hartmann, unit_cube(6)),
    "robot_arm": Problem(robot_arm, unit_cube(4) + [(0, 2 * np.pi)] * 4),
    "welch": Problem(welch, [(-0.5, 0.5)] * 20),
}
LOCAL_FEATURES = {
    "narrow_peak": Problem(narrow_peak, unit_cube(2)),
    "front": Problem(front, unit_cube(2)),
    "ripple": Problem(ripple, [(-2, 6)] * 2),
}
OSCILLATOR_BOUNDS = [(0.8, 1.2), (0.2, 0.8), (3, 6), (0.8, 1.2)]
