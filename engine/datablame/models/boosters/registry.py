"""Every boosting library, and the adapter of any estimator."""

from typing import Any

from sklearn import ensemble

from datablame.models.boosters.catboost import CatBoost
from datablame.models.boosters.head import Head, LibraryBooster
from datablame.models.boosters.lightgbm import LightGBM
from datablame.models.boosters.scikit_learn import GradientBoosting, HistogramBoosting
from datablame.models.boosters.xgboost import XGBoost

LIBRARIES: dict[str, type[LibraryBooster]] = {library.package: library for library in (XGBoost, LightGBM, CatBoost)}
FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)


def head_of(estimator: Any) -> Head:
    """A user's own subclass of a library's estimator may predict in any way, so it gets the plain adapter."""
    if isinstance(estimator, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor):
        return HistogramBoosting(estimator)
    if isinstance(estimator, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        return GradientBoosting(estimator)
    return LIBRARIES.get(type(estimator).__module__.partition(".")[0], Head)(estimator)


def heads_within(estimator: Any) -> dict[str, Head]:
    """An estimator and those among its settings, by the prefix that `set_params` takes for each."""
    inner = {f"{name}__": value for name, value in estimator.get_params().items()}
    return {
        prefix: head_of(value)
        for prefix, value in ({"": estimator} | inner).items()
        if hasattr(value, "get_params") and not isinstance(value, type)
    }
