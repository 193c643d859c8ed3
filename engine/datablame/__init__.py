"""git blame for training data: find the rows behind a model's predictions.

Everything starts from a `Study`, which holds a model with its data. `help(datablame.Study)` lists its questions.

    study = datablame.Study(model, train, test, label="income")
    study.overview()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from datablame.errors import (
    DataError,
    Error,
    ModelError,
    OptionError,
    StorageError,
    TooLargeError,
    TrustError,
    UnavailableError,
)

if TYPE_CHECKING:
    from datablame.analyses.changes.gain import Gain
    from datablame.analyses.checks.comparison import Comparison
    from datablame.analyses.checks.datamodeling_score import Verification
    from datablame.analyses.checks.fewest_to_flip import Flip
    from datablame.analyses.influence.texts import Answer
    from datablame.analyses.overview.repair.result import Repair
    from datablame.analyses.versions.diff import Diff
    from datablame.models.image_input import ImageInput
    from datablame.models.recipe import Recipe
    from datablame.results import Influence, SelfInfluence
    from datablame.study import Study

__all__ = [
    "Answer",
    "Comparison",
    "DataError",
    "Diff",
    "Error",
    "Flip",
    "Gain",
    "ImageInput",
    "Influence",
    "ModelError",
    "OptionError",
    "Recipe",
    "Repair",
    "SelfInfluence",
    "StorageError",
    "Study",
    "TooLargeError",
    "TrustError",
    "UnavailableError",
    "Verification",
]

# Loaded on first use: pandas and scikit-learn take seconds, and `datablame --help` needs neither.
_HOMES = {
    "Answer": "analyses.influence.texts",
    "Comparison": "analyses.checks.comparison",
    "Diff": "analyses.versions.diff",
    "Flip": "analyses.checks.fewest_to_flip",
    "Verification": "analyses.checks.datamodeling_score",
    "ImageInput": "models.image_input",
    "Gain": "analyses.changes.gain",
    "Repair": "analyses.overview.repair.result",
    "Study": "study",
    "Recipe": "models.recipe",
    "Influence": "results",
    "SelfInfluence": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'datablame' has no attribute {name!r}")
    return getattr(import_module(f"datablame.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
