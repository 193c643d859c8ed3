"""What trees add: the boosting libraries' own files and boosters, and the leaves of a boosted pipeline."""

from dataclasses import replace

from datablame.errors import OptionError
from datablame.models.capabilities import LEAVES
from datablame.models.family import ConversionRequest, Family, LoadedModel
from datablame.models.model import Gated, Model
from datablame.models.pipeline import boosters
from datablame.models.pipeline.bound import PIPELINE
from datablame.models.trees import booster_files, boosting, catboost_files


def _convert(request: ConversionRequest) -> LoadedModel:
    """A bare booster becomes the scikit-learn estimator that would have made it."""
    loaded, hyperparameters = request.loaded, request.arguments.hyperparameters
    if type(loaded.model).__name__ != "Booster":
        if hyperparameters:
            raise OptionError("hyperparameters are for XGBoost's and LightGBM's own files; leave them out.")
        is_bare_catboost = boosters.library(loaded.model) == "catboost" and type(loaded.model).__name__ == "CatBoost"
        return replace(loaded, model=catboost_files.as_estimator(loaded.model)) if is_bare_catboost else loaded
    estimator = booster_files.as_estimator(loaded.model, hyperparameters)
    notices = list(loaded.notices)
    if request.is_from_file and hyperparameters is None:
        notices.append(booster_files.LOST_SETTINGS[boosters.library(estimator)])
    return replace(loaded, model=estimator, notices=notices)


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    head = pipeline.parts.head
    if not boosters.is_boosted(head):
        return model.with_offers({LEAVES: f"{type(head).__name__} is not a model of boosted trees"})
    with_leaves = model.with_offers({LEAVES: Gated(lambda: boosting.replay(pipeline))})

    def check() -> list[str]:
        """Only the rows that a model was fitted on give its leaves back, so a replay spares the refits."""
        if pipeline.is_fitted_here or with_leaves.has(LEAVES):
            return []
        return model.check()

    return replace(with_leaves, check=check)


TREES = Family(
    file_formats=(booster_files.XGBOOST, booster_files.LIGHTGBM, catboost_files.CATBOOST),
    convert=_convert,
    extend=_extend,
)
