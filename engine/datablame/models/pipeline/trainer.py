"""Fitting unfitted copies of a model's steps and head as it was fitted: with its settings, seeds and frozen models."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import TargetEncoder

from datablame.data.rows import Rows
from datablame.errors import ModelError, first_line
from datablame.models.boosters.registry import FORESTS, head_of, heads_within
from datablame.models.pipeline.inputs import is_opaque
from datablame.models.pipeline.parts import Parts, resamples, scratch_copy
from datablame.models.pipeline.scorers import FittedPipeline, HeadScorer
from datablame.numerics.arrays import Array
from datablame.numerics.threads import free_cores

T = TypeVar("T")
Labels: TypeAlias = Array | pd.Series

_SEED = re.compile(r"random_state|(\w+_)?seed")
_ROWS_WORTH_THREADS = 500
"""A tree on fewer rows spends most of its time in Python."""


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


def trees_in_parallel(head: Any, row_count: int) -> AbstractContextManager[object]:
    """Within this, a forest that was given no `n_jobs` grows its trees on all cores. They come out the same."""
    if not isinstance(head, FORESTS) or row_count < _ROWS_WORTH_THREADS:
        return nullcontext()
    on_all_cores: AbstractContextManager[object] = joblib.parallel_config("threading", n_jobs=free_cores())
    return on_all_cores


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


def labels_for(parts: Parts, rows: Rows) -> Labels:
    """Beside a table, the user's own code gets a Series. The libraries would only spend time on converting one."""
    if isinstance(rows.features, pd.DataFrame) and is_opaque(parts):
        return pd.Series(rows.labels, rows.features.index, name=rows.table.columns[0])
    return rows.labels


def _indexed_as(features: Any, y: Labels) -> Labels:
    """A step may give the table another index, by which pandas would then pair the labels with the wrong rows.

    Rows that were only sorted or left out still have theirs.
    """
    if not isinstance(y, pd.Series) or not isinstance(features, pd.DataFrame) or len(features) != len(y):
        return y
    is_new = features.index.equals(pd.RangeIndex(len(y))) or not features.index.isin(y.index).all()
    return y.set_axis(features.index) if is_new else y


def _as_series_or_array(fit: Callable[[Labels], T], labels: Labels) -> T:
    """A model does not record which of the two it was written for. If neither suits it, the Series' error stands."""
    try:
        return fit(labels)
    except ModelError:
        if isinstance(labels, pd.Series):
            with suppress(ModelError):
                return fit(labels.to_numpy())
        raise


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainer:
    """It holds no rows, and can be sent to another process."""

    template: Parts
    blueprint: Blueprint
    scorer: HeadScorer
    class_names: Array | None
    """The `classes_` of a classifier."""
    class_weights: Array | None
    """Weights that replace the head's `class_weight`, so that they do not follow the rows."""
    seed: int
    reseed: bool = False
    """Whether `seed` also replaces the seeds that the user has set."""

    def fit(self, features: Any, labels: Labels, weights: Array) -> FittedPipeline:
        return _as_series_or_array(lambda given: self._fit(features, given, weights), labels)

    def fit_steps(self, features: Any, labels: Labels) -> tuple[tuple[Any, ...], Any, Labels]:
        """The fitted steps, and the features and `y` as they leave the last one."""
        return _as_series_or_array(lambda given: self._fit_steps(features, given), labels)

    def _fit(self, features: Any, labels: Labels, weights: Array) -> FittedPipeline:
        seen_classes = None if self.class_names is None else np.unique(labels)
        fit_arguments = {} if (weights == 1).all() else {"sample_weight": weights}
        steps, features, y = self._fit_steps(features, labels)

        def fit_head(blueprint: Blueprint, **settings: Any) -> Any:
            head = blueprint.build(fit_head, self.seed, self.reseed)
            if settings:
                head.set_params(**settings)
            with trees_in_parallel(head, len(y)):
                head.fit(features, y, **blueprint.fit_arguments, **fit_arguments)
            return head

        with self._fitting(self.template.head):
            head = fit_head(self.blueprint, **self._class_settings(seen_classes))
        return FittedPipeline(replace(self.template, steps=steps, head=head), self.scorer, seen_classes)

    def _fit_steps(self, features: Any, labels: Labels) -> tuple[tuple[Any, ...], Any, Labels]:
        with self._fitting(self.template.head):
            y: Labels = self._as_y(np.asarray(labels))
        if isinstance(labels, pd.Series):
            y = pd.Series(y, labels.index, y.dtype, labels.name)
        y = _indexed_as(features, y)
        if self.template.steps or not getattr(self.template.head, "copy_X", True):
            features = scratch_copy(features)
        steps = []
        for template in self.template.steps:
            with self._fitting(template):
                steps.append(step := seeded(clone(template), self.seed, self.reseed))
                if resamples(step):
                    features, y = step.fit_resample(features, y)
                elif hasattr(step, "fit_transform"):
                    features = step.fit_transform(features, y)
                else:
                    features = step.fit(features, y).transform(features)
                y = _indexed_as(features, y)
        return tuple(steps), features, y

    @contextmanager
    def _fitting(self, part: Any) -> Iterator[None]:
        try:
            with self.template.running():
                yield
        except Exception as error:  # The user's own code runs here.
            raise ModelError(
                f"The {type(part).__name__} could not be fitted again ({first_line(error)}); check its settings."
            ) from error

    def _as_y(self, labels: Array) -> Array:
        """Encoded labels as the estimator takes them: by its names for the classes, or transformed."""
        if self.class_names is None:
            transform = self.template.label_transform
            return labels if transform is None else transform.forward(labels)
        return head_of(self.template.head).labels_to_fit(np.asarray(self.class_names), labels)

    def _class_settings(self, seen_classes: Array | None) -> dict[str, Any]:
        if seen_classes is None:
            return {}
        weights = None if self.class_weights is None else self.class_weights[seen_classes]
        return head_of(self.template.head).class_settings(self._as_y(seen_classes), weights)
