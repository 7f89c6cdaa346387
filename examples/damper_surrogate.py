"""An engineering surrogate: fit a simulator, rank its inputs, and optimise with gradients.

A tuned mass damper is a small mass on a spring that calms a swaying structure.
"""

import numpy as np
import polars as pl
from scipy import linalg, optimize, stats

from sepspline import SeparableSplineRegressor

BOUNDS = {
    "mass_ratio": (0.02, 0.10),
    "tuning": (0.80, 1.10),
    "damping": (0.04, 0.25),
    "structure_damping": (0.01, 0.04),
}


def sway(mass_ratio, tuning, damping, structure_damping):
    """The simulator: the structure's RMS displacement under a white-noise force."""
    link = mass_ratio * np.array([[1, -1], [-1, 1]])
    masses = np.array([[1], [mass_ratio]])
    springs = np.diag([1, 0]) + tuning**2 * link
    dashpots = 2 * (np.diag([structure_damping, 0]) + damping * tuning * link)
    system = np.block([[np.zeros((2, 2)), np.eye(2)], [-springs / masses, -dashpots / masses]])
    return np.sqrt(linalg.solve_continuous_lyapunov(system, -np.diag([0, 0, 1, 0]))[0, 0])


designs = stats.qmc.scale(stats.qmc.Sobol(4, seed=0).random(512), *np.array([*BOUNDS.values()]).T)
X = pl.DataFrame(designs, schema=list(BOUNDS), orient="row")
y = np.array([sway(*design) for design in designs])

model = SeparableSplineRegressor(bounds=BOUNDS).fit(X[:448], y[:448])
error = np.sqrt(np.mean((model.predict(X[448:]) - y[448:]) ** 2)) / y.std()
print(f"Error on 64 unseen designs: {error:.2%} of the output's deviation\n")

# The indices come from the formula: they need no samples, and no more runs of the simulator.
sobol = model.function_.sobol_indices(distribution="uniform")
print(f"{'Sobol index':<18} alone  total")
for name, alone, total in zip(BOUNDS, sobol.first_order, sobol.total, strict=True):
    print(f"{name:<18} {alone:.3f}  {total:.3f}")

# Fixing what is already decided leaves a function of the two settings that are free.
f = model.function_.fix({"mass_ratio": 0.05, "structure_damping": 0.02})
best = optimize.minimize(f, x0=[1.05, 0.2], jac=f.gradient, bounds=f.bounds)
print(f"\nBest tuning {best.x[0]:.3f} and damping {best.x[1]:.3f}")
print(f"Sway there: {best.fun:.4f} predicted, {sway(0.05, *best.x, 0.02):.4f} simulated")
