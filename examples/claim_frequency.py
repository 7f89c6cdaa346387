"""An insurance tariff: claim counts with exposure, constraints, and a workbook of relativities.

Writes claim-frequency.png, .sepspline and .xlsx to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from sklearn.metrics import d2_tweedie_score

import sepspline

REGIONS = {"city": 1.5, "suburb": 1.0, "country": 0.7}


def true_rate(policies):
    """Claims a year. Young drivers have more, above all in powerful cars."""
    youth = np.exp(-(policies["age"].to_numpy() - 18) / 8)
    region = policies["region"].replace_strict(REGIONS).to_numpy()
    return 0.1 * region * np.exp(youth * policies["power_kw"].to_numpy() / 100)


rng, n = np.random.default_rng(0), 40_000
policies = pl.DataFrame(
    {
        "age": rng.integers(18, 81, n),
        "power_kw": rng.uniform(40, 200, n),
        "region": rng.choice(list(REGIONS), n),
        "years_insured": rng.uniform(0.1, 3, n),
    }
)
claims = rng.poisson(true_rate(policies) * policies["years_insured"].to_numpy())
train, test = slice(30_000), slice(30_000, None)

model = sepspline.SeparableSplineRegressor(
    loss="poisson",
    exposure="years_insured",  # no feature: it multiplies the expected count
    monotonic_cst={"age": -1, "power_kw": 1},  # for every driver, seen or not
    interaction_cst="pairwise",  # so that tables of one or two features hold the whole model
    effort="fast",
)
model.fit(policies[train], claims[train])
expected = model.predict(policies[test])
explained = d2_tweedie_score(claims[test], expected, power=1)
print(f"Unseen policies: {claims[test].sum()} claims, {expected.sum():.0f} expected")
print(f"Poisson deviance explained: {explained:.1%}")

# `function_` is the logarithm of the yearly rate.
tariff = pl.DataFrame(
    {"age": [22, 22, 50, 50], "power_kw": [60.0, 160.0, 60.0, 160.0], "region": "suburb"}
)
tariff = tariff.with_columns(rate=np.exp(model.function_(tariff)), true_rate=true_rate(tariff))
print(tariff)

figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
sepspline.plot.effects(model, policies[train], features=["age", "region"], axes=axes[:2])
sepspline.plot.interaction(model, ["age", "power_kw"], policies[train], ax=axes[2])
figure.savefig("claim-frequency.png")

sepspline.save(model, "claim-frequency.sepspline", metadata={"portfolio": "generated"})
loaded = sepspline.load("claim-frequency.sepspline")
same = np.array_equal(loaded.predict(policies[test]), expected)
print(f"The loaded model predicts the same: {same}")

# Lookups are within 5% of the model for any policy, and as monotone as it is.
tables = sepspline.to_tables(model, tol=0.05)
print(tables, tables.tables["region"], sep="\n")
looked_up = tables.lookup(policies[test])
print(f"Largest difference on unseen policies: {np.abs(looked_up / expected - 1).max():.1%}")
tables.to_excel("claim-frequency.xlsx")
