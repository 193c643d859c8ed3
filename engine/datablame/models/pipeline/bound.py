"""A scikit-learn model on a study's rows, as the families that add capabilities to it see it, and its retraining.

In a refit, preprocessing stays as it was fitted, up to the first step that uses the label.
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
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from datablame.data.rows import Dataset, Rows, take
from datablame.models.boosters.head import Booster, classes_of
from datablame.models.boosters.registry import head_of
from datablame.models.capabilities import Capability
from datablame.models.pipeline.inputs import nested_steps
from datablame.models.pipeline.parts import Parts, resamples
from datablame.models.pipeline.scorers import FittedPipeline, HeadScorer, scorer_for
from datablame.models.pipeline.trainer import Blueprint, Labels, Trainer, labels_for
from datablame.models.recipe import Recipe
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.store.cache import Cache


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundPipeline:
    parts: Parts
    data: Dataset
    seed: int
    cache: Cache
    is_fitted_here: bool
    """Whether datablame fitted the model on these very rows, so that this needs no check."""
    recipe: Recipe | None
    device: object

    @cached_property
    def scorer(self) -> HeadScorer:
        return scorer_for(self.parts)

    @property
    def fitted(self) -> FittedPipeline:
        return FittedPipeline(self.parts, self.scorer, transform=self.transform)

    def transform(self, features: Any) -> Any:
        """The training rows go through the steps only once."""
        return self._train_features if features is self.data.train.features else self.parts.transform(features)

    @cached_property
    def _train_features(self) -> Any:
        return self.parts.transform(self.data.train.features)

    @cached_property
    def why_no_refit(self) -> str | None:
        head, name = self.parts.head, type(self.parts.head).__name__
        if not hasattr(head, "get_params"):
            return f"{name} has no get_params, so it cannot be copied for retraining"
        if (self.data.train.weights == 1).all():
            return None
        if any(map(resamples, self.parts.steps)) or not has_fit_parameter(head, "sample_weight"):
            return f"this {name} cannot be fitted with the weight column"
        return None

    @cached_property
    def refit(self) -> "PipelineRefitter":
        """Retraining by the estimator's own `fit`."""
        return PipelineRefitter(self)


PIPELINE: Capability[BoundPipeline] = Capability("a scikit-learn estimator")
"""For families. Estimators and analyses do not ask for it."""


FIT_SECONDS = "seconds"
"""The cache's entry for how long a fit on all rows took."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _SubsetLosses:
    trainer: Trainer
    train_features: Any
    train_labels: Labels
    train_weights: Array
    features: Any
    labels: Array
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        losses = []
        for number, counts in enumerate(masks):
            trainer = self.trainer if seeds is None else replace(self.trainer, seed=seeds[number], reseed=True)
            positions = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
            losses.append(self._losses(trainer, positions))
        return np.stack(losses)

    def _losses(self, trainer: Trainer, positions: Array) -> Array:
        try:
            fitted = trainer.fit(
                take(self.train_features, positions), take(self.train_labels, positions), self.train_weights[positions]
            )
            return fitted.subset_errors(self.features, self.labels, self.mistakes)
        except Exception as error:  # Too few rows or classes for this model. The caller counts and reports these.
            if isinstance(error.__cause__ or error, MemoryError):
                raise
            return np.full(len(self.labels), np.nan)


class PipelineRefitter:
    together = 4
    uses_all_cores = False
    name = "a refit on all rows"

    def __init__(self, pipeline: BoundPipeline) -> None:
        parts, train = pipeline.parts, pipeline.data.train
        frozen_steps, unfitted_steps = _split_for_refit(parts.steps)
        blueprint = Blueprint.of(parts.head)
        is_resampled = any(map(resamples, unfitted_steps))
        self.trainer = Trainer(
            template=replace(parts, steps=unfitted_steps, head=blueprint.estimator),
            blueprint=blueprint,
            scorer=pipeline.scorer,
            class_names=classes_of(parts.head),
            class_weights=None if is_resampled else head_of(parts.head).class_weights(train.labels, train.weights),
            seed=pipeline.seed,
        )
        self.is_noisy = any(map(_is_randomised, [*_with_inner_estimators(parts.head), *supervised_steps(parts.steps)]))
        self._frozen = replace(parts, steps=frozen_steps)
        self._through_frozen = self._frozen.transform if unfitted_steps else pipeline.transform
        self._train, self._cache, self.labels = train, pipeline.cache, labels_for(self.trainer.template, train)
        self._own_fit = pipeline.fitted if pipeline.is_fitted_here else None

    @cached_property
    def _train_features(self) -> Any:
        """As they leave the frozen steps."""
        return self._through_frozen(self._train.features)

    def fit(self, train: Rows, seed: int | None = None) -> FittedPipeline:
        """The fit on all rows is made once, for the fit check, the timing and the test of reproduction."""
        if train is self._train and seed is None:
            return self._own_fit or self._timed_fit[0]
        return self._fit(self._frozen.transform(train.features), train, seed)

    def _fit(self, features: Any, train: Rows, seed: int | None) -> FittedPipeline:
        trainer = self.trainer if seed is None else replace(self.trainer, seed=seed, reseed=True)
        fitted = trainer.fit(features, labels_for(trainer.template, train), train.weights)
        return replace(fitted, parts=replace(fitted.parts, steps=(*self._frozen.steps, *fitted.parts.steps)))

    def after_frozen_steps(self, rows: Rows) -> Any:
        """These rows' features as the trainer takes them."""
        return self._frozen.transform(rows.features)

    def fit_steps(self) -> tuple[Parts, Any]:
        """The model with the steps that use the label fitted again, and the training features as those leave them."""
        steps, features, _ = self.trainer.fit_steps(self._train_features, self.labels)
        return replace(self._frozen, steps=(*self._frozen.steps, *steps)), features

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        return _SubsetLosses(
            trainer=self.trainer,
            train_features=self._train_features,
            train_labels=self.labels,
            train_weights=self._train.weights,
            features=self._frozen.transform(rows.features),
            labels=rows.labels,
            mistakes=mistakes,
        )

    def seconds(self) -> float:
        return float(self._cache.remember(FIT_SECONDS, lambda: {"seconds": self._timed_fit[1]})["seconds"])

    @cached_property
    def _timed_fit(self) -> tuple[FittedPipeline, float]:
        expect("Fitting the model once", rough_fit_seconds(self._train))
        features, start = self._train_features, time.perf_counter()
        fitted = self._fit(features, self._train, None)
        return fitted, float(self._cache.put(FIT_SECONDS, {"seconds": time.perf_counter() - start})["seconds"])


def fit_from_scratch(parts: Parts, train: Rows, *, seed: int, reseed: bool = False) -> FittedPipeline:
    """The same settings, with every step and any class weights fitted on these rows, as the user would fit them."""
    blueprint = Blueprint.of(parts.head)
    transform = None
    if parts.label_transform is not None:
        transform = parts.label_transform.fitted_on(train.labels)
    trainer = Trainer(
        template=replace(parts, head=blueprint.estimator, label_transform=transform),
        blueprint=blueprint,
        scorer=scorer_for(replace(parts, label_transform=transform)),
        class_names=classes_of(parts.head),
        class_weights=None,
        seed=seed,
        reseed=reseed,
    )
    return trainer.fit(train.features, labels_for(trainer.template, train), train.weights)


def rough_fit_seconds(train: Rows) -> float:
    """A guess for a model that has not been timed yet."""
    return 0.05 + min(len(train) * 2e-4, 10 + len(train) * 3e-5)


def _is_randomised(estimator: Any) -> bool:
    """Ensembles, MLPs, boosted trees and shuffled folds, where chance in training is likely to outweigh one row."""
    if isinstance(estimator, TargetEncoder):
        return bool(getattr(estimator.cv, "shuffle", estimator.shuffle))
    return hasattr(estimator, "estimators_") or hasattr(estimator, "coefs_") or isinstance(head_of(estimator), Booster)


def _with_inner_estimators(estimator: Any) -> Iterator[Any]:
    """An estimator, and the fitted ones that a threshold, a calibration, a pipeline or a freeze is wrapped around."""
    yield estimator
    attributes = getattr(estimator, "__dict__", {})
    if isinstance(estimator, Pipeline):
        inner = estimator[-1]
    elif "calibrated_classifiers_" in attributes:
        inner = estimator.calibrated_classifiers_[0].estimator
    else:
        inner = attributes.get("estimator_", attributes.get("estimator"))
    if inner is not None:
        yield from _with_inner_estimators(inner)


# Steps that use the label, such as target encoders, selectors and resamplers. Frozen, one would still know the labels
# of removed rows, so a refit fits it, and all after it, again.


def supervised_steps(steps: Sequence[Any]) -> list[Any]:
    """Those that use the label among these steps and the steps within them."""
    return [inner for step in steps for inner in nested_steps(step) if _uses_label(inner)]


def _split_for_refit(steps: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The fitted steps before the first that uses the label, and unfitted copies of the others."""
    for position, step in enumerate(steps):
        if supervised_steps([step]):
            later = [clone(other) if _is_estimator(other) else other for other in steps[position + 1 :]]
            return tuple(steps[:position]), (_partly_frozen(step), *later)
    return tuple(steps), ()


def _is_estimator(step: Any) -> bool:
    """A step may also be None, "passthrough" or "drop"."""
    return step is not None and not isinstance(step, str)


def _uses_label(step: Any) -> bool:
    if isinstance(step, ColumnTransformer | Pipeline | FeatureUnion | FrozenEstimator | VarianceThreshold):
        return False
    if resamples(step) or isinstance(step, SelectorMixin):
        return True
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    label = signature(step.fit).parameters.get("y") if hasattr(step, "fit") else None
    return label is not None and label.default is Parameter.empty


def _partly_frozen(step: Any) -> Any:
    """An unfitted copy of a step, in which whatever never saw the label is frozen."""
    if not _is_estimator(step):
        return step
    if not supervised_steps([step]):
        return FrozenEstimator(step)
    if isinstance(step, ColumnTransformer):
        fitted = {name: child for name, child, _ in step.transformers_}
        branches = []
        for name, child, columns in step.transformers:
            was_fitted = _is_estimator(child) and np.size(columns) > 0
            branches.append((name, _partly_frozen(fitted[name]) if was_fitted else child, columns))
        return clone(step).set_params(transformers=branches)
    if isinstance(step, Pipeline):
        names, children = zip(*step.steps, strict=True)
        frozen, unfitted = _split_for_refit(children)
        return Pipeline(list(zip(names, [*map(_partly_frozen, frozen), *unfitted], strict=True)))
    return clone(step)
