"""The tables and models of the faithfulness benchmark. Every table comes from a package, and none was tuned on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.datasets
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from xgboost import XGBClassifier, XGBRegressor

SAMPLES = Path(__file__).parents[1] / "sample_data"


def _sample(name: str, label: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(SAMPLES / name).dropna()
    return table.drop(columns=label), table[label]


def _survey(name: str, label: str) -> tuple[pd.DataFrame, pd.Series]:
    table = getattr(statsmodels.datasets, name).load_pandas().data
    return table.drop(columns=label), table[label]


def _affairs() -> tuple[pd.DataFrame, pd.Series]:
    features, label = _survey("fair", "affairs")
    return features, label > 0


def _visits() -> tuple[pd.DataFrame, pd.Series]:
    features, label = _survey("randhie", "mdvis")
    return features, np.log1p(label)


TABLES: dict[str, tuple[bool, Callable[[], tuple[pd.DataFrame, pd.Series]]]] = {
    "adult": (True, lambda: _sample("adult_train.csv.gz", "income")),
    "affairs": (True, _affairs),
    "tumours": (True, lambda: datasets.load_breast_cancer(return_X_y=True, as_frame=True)),
    "penguins": (True, lambda: _sample("penguins.csv", "species")),
    "concrete": (False, lambda: _sample("concrete.csv", "compressive_strength")),
    "diabetes": (False, lambda: datasets.load_diabetes(return_X_y=True, as_frame=True)),
    "visits": (False, _visits),
}
"""Whether the label is a class, and how to load the features and the label."""

_QUIET_CATBOOST = {"iterations": 100, "depth": 4, "learning_rate": 0.1, "verbose": False, "allow_writing_files": False}


def tree_models(has_classes: bool) -> dict[str, Callable[[], object]]:
    def choose(classifier: type, regressor: type, **settings: object) -> Callable[[], object]:
        return lambda: (classifier if has_classes else regressor)(**settings)

    return {
        "XGBoost, subsampled": choose(
            XGBClassifier, XGBRegressor, max_depth=4, learning_rate=0.1, subsample=0.8, colsample_bytree=0.8
        ),
        "LightGBM": choose(LGBMClassifier, LGBMRegressor, verbose=-1),
        "CatBoost": choose(CatBoostClassifier, CatBoostRegressor, thread_count=1, **_QUIET_CATBOOST),
        "gradient boosting": choose(
            ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, n_estimators=50
        ),
        "forest": choose(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, n_estimators=50),
        "single tree": choose(
            tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, max_depth=5, min_samples_leaf=10
        ),
    }


def other_models(has_classes: bool) -> dict[str, Callable[[], object]]:
    if has_classes:

        def members() -> list[tuple[str, object]]:
            forest = ensemble.RandomForestClassifier(20, min_samples_leaf=3)
            return [
                ("linear", linear_model.LogisticRegression()),
                ("forest", forest),
                ("bayes", naive_bayes.GaussianNB()),
            ]

        return {
            "SVM": svm.SVC,
            "neighbours": lambda: neighbors.KNeighborsClassifier(15),
            "naive Bayes": naive_bayes.GaussianNB,
            "MLP": lambda: neural_network.MLPClassifier((32,), max_iter=60, learning_rate_init=0.003),
            "voting": lambda: ensemble.VotingClassifier(members(), voting="soft"),
            "stacking": lambda: ensemble.StackingClassifier(members(), cv=3),
        }

    def regressors() -> list[tuple[str, object]]:
        forest = ensemble.RandomForestRegressor(20, min_samples_leaf=3)
        return [("linear", linear_model.Ridge()), ("forest", forest), ("neighbours", neighbors.KNeighborsRegressor(10))]

    return {
        "SVM": svm.SVR,
        "neighbours": lambda: neighbors.KNeighborsRegressor(15),
        "MLP": lambda: neural_network.MLPRegressor(hidden_layer_sizes=(32,), max_iter=60, learning_rate_init=0.003),
        "voting": lambda: ensemble.VotingRegressor(regressors()),
        "stacking": lambda: ensemble.StackingRegressor(regressors(), cv=3),
    }


def linear_models(has_classes: bool) -> dict[str, Callable[[], object]]:
    return {"linear": linear_model.LogisticRegression if has_classes else linear_model.Ridge}


FAMILIES = {"trees": tree_models, "others": other_models, "linear": linear_models}
