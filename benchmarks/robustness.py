"""Default sepspline on data that tempts a flexible model to fall apart."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from learner import EFFORTS, sepspline
from problems import NOISY, Problem, unit_cube
from report import Check, print_checks
from scoring import fit_and_score
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import RidgeCV
from tables import Split
from threadpoolctl import threadpool_limits

TEST_ROWS = 5000
FRIEDMAN = NOISY["friedman1"]

MakeModel = Callable[[bool], BaseEstimator]  # takes whether to classify


def score(model: BaseEstimator, split: Split) -> float:
    return fit_and_score(model, split)["score"]


def score_ratios(
    model: BaseEstimator, reference: BaseEstimator, problem: Problem, n_rows: int, n_seeds: int
) -> np.ndarray:
    draws = (problem.split(n_rows, TEST_ROWS, seed) for seed in range(n_seeds))
    return np.array([score(model, split) / score(reference, split) for split in draws])


def pure_noise(make_model: MakeModel) -> Iterator[Check]:
    values = Problem(lambda x: 0 * x[0], unit_cube(10), noise=1)
    labels = Problem(lambda x: 0 * x[:2].T, unit_cube(10), classify=True)
    for kind, problem, mean in [
        ("RMSE", values, DummyRegressor()),
        ("log loss", labels, DummyClassifier()),
    ]:
        for n_rows in (200, 2000, 20_000):
            ratios = score_ratios(make_model(problem.classify), mean, problem, n_rows, 3)
            figure = f"pure noise, {n_rows:,} rows: {kind} over the mean's, worst of 3"
            yield Check(figure, ratios.max(), 1.02)


def linear(make_model: MakeModel) -> Iterator[Check]:
    ridge = RidgeCV(alphas=np.logspace(-4, 3, 15))
    for n_features, noise in [(5, 0.1), (5, 0.5), (10, 0.5)]:
        slopes = np.random.default_rng(0).normal(size=n_features)
        problem = Problem(slopes.dot, unit_cube(n_features), noise)
        ratios = score_ratios(make_model(False), ridge, problem, 100, 5)
        figure = f"linear, 100 rows, {n_features} features, noise {noise}: RMSE over ridge's"
        yield Check(f"{figure}, mean of 5", ratios.mean(), 1.10)


def irrelevant_features(make_model: MakeModel) -> Iterator[Check]:
    wide = replace(FRIEDMAN, bounds=unit_cube(100)).split(5000, TEST_ROWS)
    narrow = replace(wide, X_train=wide.X_train[:, :10], X_test=wide.X_test[:, :10])
    ratio = score(make_model(False), wide) / score(make_model(False), narrow)
    yield Check("Friedman 1, 5,000 rows: RMSE with 90 more features over without", ratio, 1.10)


def extreme_shapes(make_model: MakeModel) -> Iterator[Check]:
    wide = replace(FRIEDMAN, bounds=unit_cube(500))
    ratios = score_ratios(make_model(False), RidgeCV(), wide, 2000, 1)
    yield Check("Friedman 1, 500 features, 2,000 rows: RMSE over ridge's", ratios.mean(), 1)
    ratios = score_ratios(make_model(False), DummyRegressor(), FRIEDMAN, 10, 5)
    yield Check("Friedman 1, 10 rows: RMSE over the mean's, mean of 5", ratios.mean(), 1.10)


def sorted_rows(make_model: MakeModel) -> Iterator[Check]:
    for n_rows in (2000, 30_000):
        by_class = NOISY["five_classes"].split(n_rows, TEST_ROWS)
        by_value = FRIEDMAN.split(n_rows, TEST_ROWS)
        for name, classify, split, key in [
            ("class", True, by_class, by_class.y_train),
            ("a trend feature", False, by_value, by_value.X_train[:, 3]),
        ]:
            order = np.argsort(key, kind="stable")
            ordered = replace(split, X_train=split.X_train[order], y_train=split.y_train[order])
            ratio = score(make_model(classify), ordered) / score(make_model(classify), split)
            yield Check(f"{n_rows:,} rows sorted by {name}: score over shuffled", ratio, 1.02)


def heavy_tails(make_model: MakeModel) -> Iterator[Check]:
    """A product of thirty factors with rare huge values, which invites steps that diverge."""
    problem = Problem(lambda x: np.prod(0.4 + 1.2 * x, axis=0), unit_cube(30), noise=0.1)
    for n_rows in (2000, 30_000):
        ratios = score_ratios(make_model(False), DummyRegressor(), problem, n_rows, 1)
        yield Check(f"heavy-tailed product, {n_rows:,} rows: RMSE over the mean's", ratios[0], 1)


def uneven_noise(make_model: MakeModel) -> Iterator[Check]:
    train, test = FRIEDMAN.sample(3000, seed=0), FRIEDMAN.sample(TEST_ROWS, seed=1)
    y = train.truth + (train.y - train.truth) * np.where(train.X[:, 9] > 0.5, 3, 1)
    width = np.diff(make_model(False).fit(train.X, y).predict_interval(test.X))
    noisy = test.X[:, 9] > 0.5
    ratio = width[noisy].mean() / width[~noisy].mean()
    yield Check("interval width where noise is tripled, over elsewhere", ratio, at_least=1.5)


CASES = {
    case.__name__: case
    for case in (
        pure_noise,
        linear,
        irrelevant_features,
        extreme_shapes,
        sorted_rows,
        heavy_tails,
        uneven_noise,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default=",".join(CASES), help="default: %(default)s")
    parser.add_argument("--effort", choices=EFFORTS, default="balanced")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    make_model = partial(sepspline, threads=options.threads, effort=options.effort)
    with threadpool_limits(options.threads):
        checks = [check for name in options.cases.split(",") for check in CASES[name](make_model)]
    print_checks(checks)


if __name__ == "__main__":
    main()
