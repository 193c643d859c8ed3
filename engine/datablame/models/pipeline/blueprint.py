"""What it takes to fit an estimator again as it was fitted: its settings, its seeds, and the models frozen in it."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import TargetEncoder

from datablame.models.boosters.registry import head_of, heads_within

_SEED = re.compile(r"random_state|(\w+_)?seed")


@dataclass(frozen=True, eq=False)
class Blueprint:
    estimator: Any
    """An unfitted copy."""
    fit_arguments: dict[str, Any]
    frozen: dict[str, "Blueprint"]
    """The frozen models that the estimator is wrapped around, by the name of the parameter that holds each."""

    @classmethod
    def of(cls, fitted: Any) -> "Blueprint":
        """A frozen model ignores `fit`, so the copy holds an unfitted one in its place."""
        estimator, fit_arguments = head_of(fitted).unfitted()
        frozen = {}
        for name, model in frozen_models(estimator).items():
            inner = cls.of(model)
            estimator.set_params(**{name: inner.estimator})
            if "__" not in name:  # Deeper down, a pipeline may stand between the rows and the model.
                frozen[name] = inner
        return cls(estimator, fit_arguments, frozen)

    def build(self, fit: Callable[["Blueprint"], Any], seed: int, reseed: bool) -> Any:
        """A seeded copy, ready to be fitted, with each frozen model made by `fit` and frozen again."""
        estimator = seeded(copy.deepcopy(self.estimator), seed, reseed)  # `clone` refuses some boosters.
        for name, inner in self.frozen.items():
            estimator.set_params(**{name: FrozenEstimator(fit(inner))})
        return estimator


def frozen_models(estimator: Any) -> dict[str, Any]:
    """The fitted classifiers and regressors that are frozen within an estimator, by parameter name."""
    return {
        name: value.estimator
        for name, value in estimator.get_params().items()
        if isinstance(value, FrozenEstimator) and (is_classifier(value) or is_regressor(value))
    }


def seeded(estimator: Any, seed: int, reseed: bool) -> Any:
    """The estimator with every seed fixed that was left to chance. With `reseed`, all its seeds change."""
    settings, chosen = estimator.get_params(), []
    for name, value in settings.items():
        owner, _, own_name = name.rpartition("__")
        is_set = isinstance(value, Integral)
        holder = settings.get(owner, estimator)
        if isinstance(holder, TargetEncoder) and holder.shuffle is False:  # It refuses a seed.
            continue
        if own_name == "random_state":
            is_fixed = is_set or (value is None and head_of(holder).has_default_seed)
            if reseed or not is_fixed:
                chosen.append(name)
        elif reseed and is_set and _SEED.fullmatch(own_name):
            chosen.append(name)
    if reseed:
        chosen += [prefix + name for prefix, head in heads_within(estimator).items() for name in head.unlisted_seeds()]
    return estimator.set_params(**dict.fromkeys(chosen, seed))
