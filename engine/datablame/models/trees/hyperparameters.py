"""The hyperparameters of a fitted booster. Changing them changes retraining, and not its trees."""

import copy
from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from datablame.errors import OptionError, choices, first_line
from datablame.models.boosters.head import LibraryBooster
from datablame.models.boosters.registry import head_of


def usual(model: Any) -> dict[str, Any] | None:
    """The values of those that people usually tune, where they are set. None for a model of another kind."""
    booster = _booster(model)
    if booster is None:
        return None
    settings = booster.hyperparameters()
    return {name: _plain(settings[name]) for name in booster.usual_hyperparameters if settings.get(name) is not None}


def changed(model: Any, values: Mapping[str, Any]) -> Any:
    """A copy of the model that predicts the same, and is retrained with these values."""
    model = copy.deepcopy(model)
    booster = _booster(model)
    if booster is None:
        raise OptionError("Only a booster's hyperparameters can be changed; fit the model again with others.")
    settings, values = booster.hyperparameters(), {booster.own_name(name): value for name, value in values.items()}
    for name, value in values.items():
        if name not in settings:
            raise OptionError(f"There is no hyperparameter {name!r} to change; {choices(name, sorted(settings))}")
        if isinstance(settings[name], int | float) and not isinstance(value, int | float | None):
            raise OptionError(f"The hyperparameter {name} cannot be {value!r}; give a number.")
    try:
        booster.set_hyperparameters(values)
    except ValueError as error:
        raise OptionError(f"The hyperparameters were refused ({first_line(error)}); correct them.") from error
    return model


def _booster(model: Any) -> LibraryBooster | None:
    head = _booster(model[-1]) if isinstance(model, Pipeline) else head_of(model)
    return head if isinstance(head, LibraryBooster) else None


def _plain(value: Any) -> Any:
    """A library may keep single precision, so that 0.3 reads back as 0.300000012."""
    return float(f"{value:.7g}") if isinstance(value, float) else value
