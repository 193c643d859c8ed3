"""A scikit-learn model on a study's rows, as the families that add capabilities to it see it, and its retraining.

In a refit, preprocessing stays as it was fitted, up to the first step that uses the label.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from datablame.data.rows import Dataset, Rows, take
from datablame.models.boosters.head import Booster, classes_of
from datablame.models.boosters.registry import head_of
from datablame.models.capabilities import Capability
from datablame.models.pipeline.parts import Parts, quietly, resamples
from datablame.models.pipeline.scorers import FittedPipeline, HeadScorer, scorer_for
from datablame.models.pipeline.supervised_steps import split_for_refit
from datablame.models.pipeline.trainer import Blueprint, Trainer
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
        return FittedPipeline(self.parts, self.scorer)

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
    train_labels: Array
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
                take(self.train_features, positions), self.train_labels[positions], self.train_weights[positions]
            )
            return fitted.subset_errors(self.features, self.labels, self.mistakes)
        except MemoryError:
            raise
        except Exception:  # Too few rows or classes for this model. The caller counts and reports these.
            return np.full(len(self.labels), np.nan)


class PipelineRefitter:
    together = 4
    uses_all_cores = False
    name = "a refit on all rows"

    def __init__(self, pipeline: BoundPipeline) -> None:
        parts, train = pipeline.parts, pipeline.data.train
        frozen_steps, unfitted_steps = split_for_refit(parts.steps)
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
        self.is_noisy = any(map(_is_randomised, _with_inner_estimators(parts.head)))
        self._frozen = replace(parts, steps=frozen_steps)
        self._train, self._cache = train, pipeline.cache
        self._own_fit = pipeline.fitted if pipeline.is_fitted_here else None

    @cached_property
    def _train_features(self) -> Any:
        """As they leave the frozen steps."""
        return self._frozen.transform(self._train.features)

    def fit(self, train: Rows, seed: int | None = None) -> FittedPipeline:
        """The fit on all rows is made once, for the fit check, the timing and the test of reproduction."""
        if train is self._train and seed is None:
            return self._own_fit or self._timed_fit[0]
        return self._fit(self._frozen.transform(train.features), train, seed)

    def _fit(self, features: Any, train: Rows, seed: int | None) -> FittedPipeline:
        trainer = self.trainer if seed is None else replace(self.trainer, seed=seed, reseed=True)
        fitted = trainer.fit_or_explain(features, train)
        return replace(fitted, parts=replace(fitted.parts, steps=(*self._frozen.steps, *fitted.parts.steps)))

    def after_frozen_steps(self, rows: Rows) -> Any:
        """These rows' features as the trainer takes them."""
        return self._frozen.transform(rows.features)

    def fit_steps(self) -> tuple[Parts, Any]:
        """The model with the steps that use the label fitted again, and the training features as those leave them."""
        y = self.trainer.as_y(self._train.labels)
        with quietly():
            steps, features, _ = self.trainer.fit_steps(self._train_features, y)
        return replace(self._frozen, steps=(*self._frozen.steps, *steps)), features

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        return _SubsetLosses(
            trainer=self.trainer,
            train_features=self._train_features,
            train_labels=self._train.labels,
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
        template=Parts(parts.steps, blueprint.estimator, transform),
        blueprint=blueprint,
        scorer=scorer_for(replace(parts, label_transform=transform)),
        class_names=classes_of(parts.head),
        class_weights=None,
        seed=seed,
        reseed=reseed,
    )
    return trainer.fit_or_explain(train.features, train)


def rough_fit_seconds(train: Rows) -> float:
    """A guess for a model that has not been timed yet."""
    return 0.05 + min(len(train) * 2e-4, 10 + len(train) * 3e-5)


def _is_randomised(estimator: Any) -> bool:
    """Ensembles, MLPs and boosted trees, where chance in training is likely to outweigh one row."""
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
