"""The competing learners. As a script, records their scores for `accuracy.py --peer-scores`."""

import argparse
from pathlib import Path

import pandas as pd
from report import print_table
from scoring import fit_and_score
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from tables import add_table_options, chosen_tables, splits
from threadpoolctl import threadpool_limits


def categorical_columns(X: object) -> list[str]:
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


def _fill_missing_levels(X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost takes neither missing nor fractional levels, so give it the codes."""
    return X.assign(**{name: X[name].cat.codes for name in categorical_columns(X)})


def lightgbm(X: object, classify: bool, threads: int) -> BaseEstimator:
    from lightgbm import LGBMClassifier, LGBMRegressor

    return (LGBMClassifier if classify else LGBMRegressor)(n_jobs=threads, verbose=-1)


def xgboost(X: object, classify: bool, threads: int) -> BaseEstimator:
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if classify else XGBRegressor)(n_jobs=threads, enable_categorical=True)


def catboost(X: object, classify: bool, threads: int) -> BaseEstimator:
    from catboost import CatBoostClassifier, CatBoostRegressor

    categorical = categorical_columns(X)
    model = (CatBoostClassifier if classify else CatBoostRegressor)(
        cat_features=categorical or None, thread_count=threads, verbose=0, allow_writing_files=False
    )
    return make_pipeline(FunctionTransformer(_fill_missing_levels), model) if categorical else model


def ebm(X: object, classify: bool, threads: int) -> BaseEstimator:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor
    return kind(outer_bags=2, n_jobs=threads)


def mlp(X: object, classify: bool, threads: int) -> BaseEstimator:
    encode = by_column(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    settings = {
        "hidden_layer_sizes": (128, 128),
        "early_stopping": True,
        "max_iter": 500,
        "random_state": 0,
    }
    if classify:
        return make_pipeline(encode, MLPClassifier(**settings))
    network = TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    return make_pipeline(encode, network)


# Each takes the training table, whether to classify, and a thread count.
PEERS = {"catboost": catboost, "ebm": ebm, "lightgbm": lightgbm, "mlp": mlp, "xgboost": xgboost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_options(parser)
    parser.add_argument("--peers", default="catboost,ebm,lightgbm,mlp")
    parser.add_argument("--out", type=Path, help="CSV file of scores and one-thread CPU seconds")
    options = parser.parse_args()

    rows = []
    with threadpool_limits(1):
        for table in chosen_tables(options):
            for peer in options.peers.split(","):
                runs = pd.DataFrame(
                    fit_and_score(PEERS[peer](table.X, table.is_classification, 1), split)
                    for split in splits(table)
                ).mean()
                rows.append([table.name, peer, runs["score"], runs["cpu_seconds"]])
    scores = pd.DataFrame(rows, columns=["table", "peer", "score", "cpu_seconds"])
    print_table(scores)
    if options.out:
        scores.to_csv(options.out, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
