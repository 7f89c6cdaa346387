"""From a design of runs to Sobol indices and an optimum, and cheap runs fused with dear ones.

The simulator is a heat sink: a row of fins in a stream of air. Its answer is the temperature rise.
"""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy import optimize, stats

import sepspline
from sepspline import SeparableSplineRegressor, plot

BOUNDS = {"gap": (2.0, 5.0), "thickness": (0.3, 2.0), "height": (20.0, 40.0), "fan": (5.0, 10.0)}


def rise(runs, crude=False):
    """Kelvin at 100 W, from sizes in mm and the fan's pressure in Pa. Crude fins are evenly hot."""
    gap, thickness, height = (np.asarray(runs[name]) / 1000 for name in list(BOUNDS)[:3])
    pressure, count = np.asarray(runs["fan"]), 0.06 / (gap + thickness)
    speed = 1 / np.hypot(2.2e-5 / (pressure * gap**2), np.sqrt(0.9 / pressure))
    transfer = 0.013 / gap * (7.5**3 + 1.9**3 * speed * gap**2 / 5e-7) ** (1 / 3)
    depth = height * np.sqrt(2 * transfer / (100 * thickness))
    area = 0.2 * count * height * (1 if crude else np.tanh(depth) / depth)
    flow = 1200 * speed * count * gap * height
    return 100 / (flow * -np.expm1(-transfer * area / flow))


def design(count, seed):
    points = stats.qmc.LatinHypercube(len(BOUNDS), seed=seed).random(count)
    return pl.DataFrame(stats.qmc.scale(points, *np.transpose([*BOUNDS.values()])), list(BOUNDS))


def error(predicted, simulated):
    return np.sqrt(np.mean((predicted - simulated) ** 2)) / simulated.std()


runs, unseen = design(40, 0), design(300, 1)
model = SeparableSplineRegressor(bounds=BOUNDS).fit(runs, rise(runs))
first_error = error(model.predict(unseen), rise(unseen))

runs = pl.concat([runs, sepspline.suggest(model, n=20)])
model.fit(runs, rise(runs))
mean, deviation = model.predict(unseen, return_std=True)
held = np.mean(np.abs(mean - rise(unseen)) < 2 * deviation)
print(f"Error from 40 runs {first_error:.2%}, and from 60 {error(mean, rise(unseen)):.2%}")
print(f"Two deviations hold {held:.0%} of the errors")

sobol = model.function_.sobol_indices("uniform")
f = model.function_.fix({"height": 30, "fan": 6})
best = optimize.minimize(f, [3.0, 1.0], jac=f.gradient, bounds=f.bounds)
found = {"gap": best.x[0], "thickness": best.x[1], "height": 30, "fan": 6}
print(f"Best gap {best.x[0]:.2f} and thickness {best.x[1]:.2f}:", end=" ")
print(f"{best.fun:.2f} K predicted, {rise(found):.2f} K simulated")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
line = pl.DataFrame(found | {"gap": np.linspace(2, 6, 200)})
along, spread = model.predict(line, return_std=True)
left.fill_between(line["gap"], along - 2 * spread, along + 2 * spread, alpha=0.2, linewidth=0)
left.plot(line["gap"], along, label="model, and two deviations")
left.plot(line["gap"], rise(line), "k--", label="simulator")
left.axvline(5, color="0.7", linewidth=0.8)
left.set(xlabel="gap", ylabel="rise (K)", title="Past the bound at 5, the deviation grows")
left.legend(frameon=False)
middle.barh(list(BOUNDS), sobol.total, color="lightsteelblue", label="with interactions")
middle.barh(list(BOUNDS), sobol.first_order, label="alone")
middle.set(xlabel="share of the variance", title="Sobol indices")
middle.legend(frameon=False)
plot.interaction(f, ["gap", "thickness"], ax=right).plot(*best.x, "w*", markersize=14)
right.set_title("The optimum at height 30 and fan 6")
figure.savefig("surrogate.png", dpi=100)

cheap, dear = design(80, 2), design(12, 3)
both = pl.concat([cheap.with_columns(dear=0), dear.with_columns(dear=1)])
fused = SeparableSplineRegressor(bounds=BOUNDS).fit(both, np.r_[rise(cheap, True), rise(dear)])
predictions = {
    "The crude simulator": rise(unseen, crude=True),
    "12 dear runs": SeparableSplineRegressor(bounds=BOUNDS).fit(dear, rise(dear)).predict(unseen),
    "12 dear and 80 crude runs": fused.function_.fix({"dear": 1})(unseen),
}
errors = {name: error(values, rise(unseen)) for name, values in predictions.items()}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), sharey=True, layout="constrained")
for ax, (name, values) in zip(axes, predictions.items(), strict=True):
    print(f"{name}: error {errors[name]:.1%}")
    ax.plot(rise(unseen), values, ".")
    ax.axline((values.mean(),) * 2, slope=1, color="k", linewidth=0.8)
    ax.set(xlabel="simulated rise (K)", title=f"{name}: error {errors[name]:.0%}")
axes[0].set_ylabel("predicted rise (K)")
figure.savefig("fidelity.png", dpi=100)
