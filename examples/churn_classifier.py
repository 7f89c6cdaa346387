"""A classifier, explained with exact Shapley values and exported to ONNX.

Needs `pip install "sepspline[onnx]" onnxruntime`. Writes churn.png and churn.onnx to the current
folder.
"""

import matplotlib.pyplot as plt
import numpy as np
import onnx
import onnxruntime
import polars as pl
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import sepspline

rng, n = np.random.default_rng(0), 5000
months, fee = rng.uniform(1, 72, n), rng.uniform(20, 120, n)
contract, calls = rng.choice(["monthly", "yearly"], n), rng.poisson(1.5, n)
# A high fee drives away only those who are free to leave. Shoe size has no effect.
log_odds = 3 * np.exp(-months / 12) + (contract == "monthly") * (fee - 40) / 20 + 0.5 * calls - 3
y = np.where(rng.random(n) < expit(log_odds), "leaves", "stays")
X = pl.DataFrame(
    {
        "months": months,
        "fee": fee,
        "contract": contract,
        "support_calls": np.where(rng.random(n) < 0.1, np.nan, calls),
        "shoe_size": rng.integers(36, 47, n),
    }
)
train, test = X[:4000], X[4000:]

model = sepspline.SeparableSplineClassifier(effort="fast").fit(train, y[:4000])
probabilities = model.predict_proba(test)
area = roc_auc_score(y[4000:], probabilities[:, 1])
print(f"Area under the ROC curve on unseen customers: {area:.3f}\n")

# `function_` is the log odds of the second class, "stays". Shapley values share it out exactly.
shapley = model.function_.shap_values(test)
riskiest = int(probabilities[:, 0].argmax())
print(f"Log odds of staying, for a customer who leaves with p = {probabilities[riskiest, 0]:.2f}")
print(f"  {shapley.base_value:+.2f}  on average")
for (name, value), part in zip(
    test.row(riskiest, named=True).items(), shapley.values[riskiest], strict=True
):
    print(f"  {part:+.2f}  {name} = {value if isinstance(value, str) else f'{value:.0f}'}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
sepspline.plot.importances(model, train, ax=left)
sepspline.plot.interaction(model, ["fee", "contract"], train, ax=right)
figure.savefig("churn.png")

onnx.save(sepspline.to_onnx(model), "churn.onnx")
session = onnxruntime.InferenceSession("churn.onnx", providers=["CPUExecutionProvider"])
exported, labels = session.run(None, sepspline.onnx_feed(model, test))
print(f"\nONNX Runtime differs by at most {np.abs(exported - probabilities).max():.0e}")
