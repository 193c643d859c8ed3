"""Real retraining of any scikit-learn estimator.

Preprocessing stays as it was fitted, up to the first step that uses the label. That step and all after it
are fitted again, since a frozen target encoder or selector would still know the removed rows' labels.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from datablame.data.rows import Rows, take
from datablame.errors import ModelError, first_line
from datablame.models.linear.objectives import class_weight_keys, class_weights
from datablame.models.pipeline import boosters
from datablame.models.pipeline.inputs import inside
from datablame.models.pipeline.parts import Parts, quietly, resamples
from datablame.models.pipeline.prediction import Fitted, Judge
from datablame.models.sklearn.blueprint import Blueprint, seeded
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.store.cache import Cache


def label_users(steps: Sequence[Any]) -> list[Any]:
    return [inner for step in steps for inner in inside(step) if _uses_label(inner)]


def _uses_label(step: Any) -> bool:
    if isinstance(step, ColumnTransformer | Pipeline | FeatureUnion | FrozenEstimator | VarianceThreshold):
        return False
    if resamples(step) or isinstance(step, SelectorMixin):
        return True
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    label = signature(step.fit).parameters.get("y") if hasattr(step, "fit") else None
    return label is not None and label.default is Parameter.empty


def _template(step: Any) -> Any:
    """An unfitted copy of a step, in which whatever never saw the label is frozen."""
    if step is None or isinstance(step, str):
        return step
    if not label_users([step]):
        return FrozenEstimator(step)
    if isinstance(step, ColumnTransformer):
        fitted = {name: child for name, child, _ in step.transformers_}
        children = [
            (name, child if isinstance(child, str) or not np.size(columns) else _template(fitted[name]), columns)
            for name, child, columns in step.transformers
        ]
        return clone(step).set_params(transformers=children)
    if isinstance(step, Pipeline):
        first = _first_label_user([child for _, child in step.steps])
        return Pipeline(
            [
                (name, _template(child) if position <= first else clone(child))
                for position, (name, child) in enumerate(step.steps)
            ]
        )
    return clone(step)


def _first_label_user(steps: Sequence[Any]) -> int:
    return next((position for position, step in enumerate(steps) if label_users([step])), len(steps))


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits the part of a model that comes after its frozen steps. It can be sent to another process."""

    template: Parts
    blueprint: Blueprint
    judge: Judge
    class_names: Array | None
    class_weights: Array | None
    seed: int
    reseed: bool = False

    def fit(self, features: Any, labels: Array, weights: Array) -> Fitted:
        head, present = self.template.head, None if self.class_names is None else np.unique(labels)
        with quietly():
            steps, features, spelled = self.fit_steps(features, self.spelled(labels, present))
            settings = {}
            if self.class_weights is not None and present is not None:
                keys = class_weight_keys(head, self.spelled(present, present))
                settings["class_weight"] = dict(zip(keys, self.class_weights[present], strict=True))
            weighting = {} if (weights == 1).all() else {"sample_weight": weights}

            def fit(blueprint: Blueprint, **changed: Any) -> Any:
                estimator = blueprint.build(fit, self.seed, self.reseed)
                if changed:
                    estimator.set_params(**changed)
                estimator.fit(features, spelled, **blueprint.fit_arguments, **weighting)
                return estimator

            head = fit(self.blueprint, **settings)
        return Fitted(Parts(steps, head, self.template.label_transform), self.judge, present)

    def fit_steps(self, features: Any, spelled: Array) -> tuple[tuple[Any, ...], Any, Array]:
        steps = tuple(seeded(clone(step), self.seed, self.reseed) for step in self.template.steps)
        for step in steps:
            if resamples(step):
                features, spelled = step.fit_resample(features, spelled)
            elif hasattr(step, "fit_transform"):
                features = step.fit_transform(features, spelled)
            else:
                features = step.fit(features, spelled).transform(features)
        return steps, features, spelled

    def spelled(self, labels: Array, present: Array | None) -> Array:
        if self.class_names is None or present is None:
            transform = self.template.label_transform
            return labels if transform is None else transform.forward(labels)
        if boosters.library(self.template.head) == "xgboost":  # It wants 0, 1, … with no gaps.
            return np.searchsorted(present, labels)
        names = np.asarray(self.class_names)
        return np.asarray(names.astype(object) if names.dtype.kind == "U" else names)[labels]


@dataclass(frozen=True, eq=False)
class _SubsetLosses:
    trainer: Trainer
    train: tuple[Any, Array, Array]
    judged: tuple[Any, Array]
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        trainers = (
            [self.trainer] * len(masks)
            if seeds is None
            else [replace(self.trainer, seed=seed, reseed=True) for seed in seeds]
        )
        return np.stack(
            [
                self._losses(trainer, np.repeat(np.arange(len(mask)), mask.astype(np.intp)))
                for trainer, mask in zip(trainers, masks, strict=True)
            ]
        )

    def _losses(self, trainer: Trainer, kept: Array) -> Array:
        features, labels = self.judged
        try:
            fitted = trainer.fit(*(take(part, kept) for part in self.train))
            features = fitted.parts.transform(features)
            return fitted.judge.subset_errors(fitted.parts.head, features, labels, fitted.present, self.mistakes)
        except MemoryError:
            raise
        except Exception:  # Too few rows or classes for this model. The caller counts and reports these.
            return np.full(len(labels), np.nan)


def _wrapped(estimator: Any) -> Iterator[Any]:
    """An estimator, and the fitted ones that a threshold, a calibration, a pipeline or a freeze is wrapped around."""
    yield estimator
    attributes = getattr(estimator, "__dict__", {})
    if isinstance(estimator, Pipeline):
        yield from _wrapped(estimator[-1])
    elif "calibrated_classifiers_" in attributes:
        yield from _wrapped(estimator.calibrated_classifiers_[0].estimator)
    elif (inner := attributes.get("estimator_", attributes.get("estimator"))) is not None:
        yield from _wrapped(inner)


class ScikitRefit:
    together = 4
    uses_all_cores = False
    name = "a refit on all rows"

    def __init__(self, parts: Parts, judge: Judge, train: Rows, seed: int, cache: Cache) -> None:
        first = _first_label_user(parts.steps)
        again = (*map(_template, parts.steps[first : first + 1]), *map(clone, parts.steps[first + 1 :]))
        self.frozen = replace(parts, steps=parts.steps[:first])
        blueprint = Blueprint.of(parts.head)
        self.trainer = Trainer(
            template=replace(parts, steps=again, head=blueprint.estimator),
            blueprint=blueprint,
            judge=judge,
            class_names=getattr(parts.head, "classes_", None),
            class_weights=None
            if any(map(resamples, again))
            else class_weights(parts.head, train.labels, train.weights),
            seed=seed,
        )
        self._train, self._cache = train, cache
        self.is_noisy = any(
            hasattr(part, "estimators_") or hasattr(part, "coefs_") or boosters.is_boosted(part)
            for part in _wrapped(parts.head)
        )

    @cached_property
    def _features(self) -> Any:
        return self.frozen.transform(self._train.features)

    def fit(self, train: Rows, seed: int | None = None) -> Fitted:
        trainer = self.trainer if seed is None else replace(self.trainer, seed=seed, reseed=True)
        features = self._features if train is self._train else self.frozen.transform(train.features)
        fitted = fit_or_explain(trainer, features, train)
        return replace(fitted, parts=replace(fitted.parts, steps=(*self.frozen.steps, *fitted.parts.steps)))

    def encoded(self) -> tuple[Parts, Any]:
        """All steps, with those that use the label fitted again; and the training features as they left them."""
        labels = self.trainer.spelled(self._train.labels, np.unique(self._train.labels))
        with quietly():
            steps, features, _ = self.trainer.fit_steps(self.frozen.transform(self._train.features), labels)
        return replace(self.frozen, steps=(*self.frozen.steps, *steps)), features

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        train = (self._features, self._train.labels, self._train.weights)
        return _SubsetLosses(self.trainer, train, (self.frozen.transform(rows.features), rows.labels), mistakes)

    def seconds(self) -> float:
        return float(self._cache.remember("seconds", lambda: {"seconds": self.timed_fit()[1]})["seconds"])

    def timed_fit(self) -> tuple[Fitted, float]:
        expect("Fitting the model once", rough_fit_seconds(self._train))
        start = time.perf_counter()
        fitted = self.fit(self._train)
        seconds = time.perf_counter() - start
        self._cache.put("seconds", {"seconds": seconds})
        return fitted, seconds


def fit_or_explain(trainer: Trainer, features: Any, train: Rows) -> Fitted:
    try:
        return trainer.fit(features, train.labels, train.weights)
    except Exception as error:  # The user's own code runs here.
        name = type(trainer.template.head).__name__
        raise ModelError(f"The {name} could not be fitted again ({first_line(error)}); check its settings.") from error


def fit_from_scratch(parts: Parts, judge: Judge, train: Rows, seed: int, reseed: bool = False) -> Fitted:
    """The same settings, with every step and any class weights fitted on these rows, as the user would fit them."""
    blueprint = Blueprint.of(parts.head)
    transform = parts.label_transform and parts.label_transform.fitted_on(train.labels)
    trainer = Trainer(
        template=Parts(parts.steps, blueprint.estimator, transform),
        blueprint=blueprint,
        judge=replace(judge, label_transform=transform),
        class_names=getattr(parts.head, "classes_", None),
        class_weights=None,
        seed=seed,
        reseed=reseed,
    )
    return fit_or_explain(trainer, train.features, train)


def fitted_afresh(parts: Parts, judge: Judge, train: Rows, seed: int) -> Parts:
    """A model to study in place of the given one, so it must know every class."""
    expect("Fitting the model on these rows", rough_fit_seconds(train))
    fitted = fit_from_scratch(parts, judge, train, seed)
    if fitted.present is not None and len(fitted.present) < judge.classes:
        raise ModelError("The training rows lack one of the model's classes, so it cannot be refitted; add some.")
    return fitted.parts


def rough_fit_seconds(train: Rows) -> float:
    """A guess for a model that has not been timed yet."""
    return 0.05 + min(len(train) * 2e-4, 10 + len(train) * 3e-5)


def why_no_refit(parts: Parts, train: Rows) -> str | None:
    name = type(parts.head).__name__
    if not hasattr(parts.head, "get_params"):
        return f"{name} has no get_params, so it cannot be copied for retraining"
    if (train.weights != 1).any() and (
        any(map(resamples, parts.steps)) or not has_fit_parameter(parts.head, "sample_weight")
    ):
        return f"this {name} cannot be fitted with the weight column"
    return None
