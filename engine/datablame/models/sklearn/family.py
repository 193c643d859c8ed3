"""The adapter of scikit-learn's estimators. It offers retraining, an embedding, and the pipeline to other families."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache as once
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from datablame.data.rows import Dataset, Expectations, Rows
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models import private_names, traversal
from datablame.models.boosters.registry import FORESTS, LIBRARIES, head_of, heads_within
from datablame.models.capabilities import EMBEDDING, REFIT, Predictor
from datablame.models.default_encoding import encodable, is_finite, make_encoder, text_columns
from datablame.models.definition import ModelDefinition
from datablame.models.family import Adapter, Definition, Family
from datablame.models.loading import files, library_versions, skops_files
from datablame.models.model import Model, Size
from datablame.models.pipeline import fewer_columns, input_forms, inputs, recorded_weights
from datablame.models.pipeline.bound import FIT_SECONDS, PIPELINE, BoundPipeline, fit_from_scratch, rough_fit_seconds
from datablame.models.pipeline.parts import LabelTransform, Parts, quietly, resamples, take_apart
from datablame.models.pipeline.scorers import FittedPipeline, scorer_for
from datablame.models.sklearn import default_models, fit_check
from datablame.numerics.arrays import Matrix, as_floats
from datablame.numerics.kernels.leaves import by_leaf
from datablame.progress import expect
from datablame.store.cache import Cache

_WORTH_CACHING_SECONDS = 1.0
"""A quicker fit is made again sooner than the library that reads it back is loaded."""


class SklearnAdapter(Adapter):
    default_models = default_models.NAMES

    def recognises(self, model: Any) -> bool:
        return hasattr(model, "fit") and hasattr(model, "predict")

    def expectations(self, definition: ModelDefinition) -> Expectations:
        parts = _take_apart(definition)
        expects = inputs.expectations(parts)
        head_of(parts.head).refuse_unsupported()
        return expects

    def refitted(self, definition: ModelDefinition, model: Model) -> Any:
        parts = model.get(PIPELINE).parts
        steps = tuple(step for step in parts.steps[parts.has_form :] if not resamples(step))
        return fewer_columns.put_together(replace(parts, steps=steps), definition.model)

    def try_on(self, definition: ModelDefinition, data: Dataset, task: TaskName | None) -> None:
        try:
            _parts_for(definition, data)
        except input_forms.BatchError:
            if not definition.is_reopened:  # Then it is refused only once it is used.
                raise
        if library_versions.mismatches(definition.saved_by):  # Another release may have given it other parameters.
            for part, _ in traversal.objects(_take_apart(definition)):
                private_names.check_settings(part)

    def weighted(self, definition: ModelDefinition, data: Dataset) -> Dataset:
        if not recorded_weights.are_in(_take_apart(definition).head):
            return data
        return recorded_weights.applied(_parts_for(definition, data), data)

    def bind(self, definition: ModelDefinition, data: Dataset, *, seed: int, cache: Cache) -> Model:
        if definition.model is None:
            parts, took = take_apart(definition.trained), definition.training_seconds
        elif definition.settings.refit:
            parts, took = _fitted_on(_parts_for(definition, data), data, seed, cache)
        else:
            parts, took = _parts_for(definition, data), None
        if took is not None:
            cache.put(FIT_SECONDS, {"seconds": took})
        pipeline = BoundPipeline(
            parts=parts,
            data=data,
            seed=seed,
            cache=cache,
            is_fitted_here=definition.is_fitted_here,
            recipe=definition.settings.recipe,
            device=definition.device,
        )
        return _as_model(pipeline)

    def fit_again(
        self, definition: ModelDefinition, model: Model, data: Dataset, *, seed: int, reseed: bool, cache: Cache
    ) -> Predictor:
        if definition.model is not None:
            own = model.get(PIPELINE).data  # The form of these rows is known already.
            parts = _parts_for(definition, own if own.train is data.labelled else replace(data, train=data.labelled))
            return fit_from_scratch(parts, data.train, seed=seed, reseed=reseed)
        trained = default_models.train(definition.settings.default_model, data, seed)
        scorer = scorer_for(take_apart(definition.trained))
        return FittedPipeline(take_apart(trained), scorer, data.target_type.seen_classes(data.train.labels))

    def fit_without(self, definition: ModelDefinition, data: Dataset, positions: Collection[int], seed: int) -> Any:
        parts, train = _parts_for(definition, data), data.train
        if parts.has_form:
            train = replace(train, features=parts.steps[0].transform(train.features))
            parts = replace(parts, steps=parts.steps[1:], has_form=False)
        return fewer_columns.fitted_without(definition.model, parts, train, positions, seed)

    def train_default(self, definition: Definition, data: Dataset, *, seed: int, cache: Cache) -> Definition:
        name = definition.settings.default_model
        key, fit = ("default model", name), lambda: [default_models.train(name, data, seed)]
        # Boosting records its number of threads, so another process's fit would not find this one's results.
        [trained], took = _remembered(cache, key, fit, always=name == "boosting")
        return replace(definition, trained=trained, training_seconds=took)

    def dumps(self, model: Any) -> tuple[str, bytes] | None:
        return skops_files.dumps_if_safe(model)


def _take_apart(definition: ModelDefinition, unwrap: bool = True) -> Parts:
    return take_apart(definition.model, definition.preprocessor, definition.settings, unwrap=unwrap)


def _parts_for(definition: ModelDefinition, data: Dataset) -> Parts:
    """The user's model, ready to take the study's rows."""
    if isinstance(data.train.features, pd.DataFrame) and "picture" in data.media.values():
        raise ModelError("Pictures go to a PyTorch network; give one, or no model to have one trained on them.")
    return input_forms.with_input_form(_take_apart(definition), _take_apart(definition, unwrap=False), data)


def _weighs_classes(parts: Parts) -> bool:
    """Whether training counts some classes more than others, by weights or by resampling."""
    heads = heads_within(parts.head).values() if hasattr(parts.head, "get_params") else ()
    return any(head.weighs_classes for head in heads) or any(map(resamples, parts.steps))


def _remembered(
    cache: Cache, key: object, fit: Callable[[], list[Any]], *, always: bool = False
) -> tuple[list[Any], float | None]:
    """The parts that `fit` gives, and its seconds. They are cached if that took long and no part holds code."""
    families = [Family(file_formats=tuple(library.file_format for library in LIBRARIES.values()))]
    if (cached := cache.get(key)) is not None:
        contents = (cached[str(number)].tobytes() for number in range(len(cached)))
        return [files.loads(content, "The cached model", False, families).model for content in contents], None
    start = time.perf_counter()
    parts = fit()
    if (seconds := time.perf_counter() - start) >= _WORTH_CACHING_SECONDS or always:
        saved = [files.dumps_if_safe(part, families) for part in parts]
        if all(saved):
            cache.put(key, {str(number): np.frombuffer(file[1], np.uint8) for number, file in enumerate(saved) if file})
    return parts, seconds


def _fitted_on(parts: Parts, data: Dataset, seed: int, cache: Cache) -> tuple[Parts, float | None]:
    """A model to study in place of the user's, so it must know every class; and the seconds of its fit."""

    def fit() -> list[Any]:
        expect("Fitting the model on these rows", rough_fit_seconds(data.train))
        fitted = fit_from_scratch(parts, data.train, seed=seed)
        if fitted.seen_classes is not None and len(fitted.seen_classes) < len(parts.head.classes_):
            raise ModelError("The training rows lack one of the model's classes, so it cannot be refitted; add some.")
        # A function learns nothing, and as code it could not be cached.
        steps = [None if type(step) is FunctionTransformer else step for step in fitted.parts.steps]
        return [*steps, fitted.parts.head, getattr(fitted.parts.label_transform, "transformer", None)]

    (*steps, head, transformer), seconds = _remembered(cache, ("refitted model", seed), fit)
    transform = parts.label_transform
    if transform is not None and transformer is not None:
        transform = LabelTransform.of(transform.name, transformer)
    all_steps = tuple(old if new is None else new for old, new in zip(parts.steps, steps, strict=True))
    return replace(parts, steps=all_steps, head=head, label_transform=transform), seconds


def _as_model(pipeline: BoundPipeline) -> Model:
    train = pipeline.data.train

    def reseeded(seed: int, cache: Cache) -> Model:
        parts = pipeline.refit.fit(train, seed).parts
        return _as_model(replace(pipeline, parts=parts, seed=seed, cache=cache, is_fitted_here=True))

    return Model(
        name=type(pipeline.parts.head).__name__,
        loss_name=pipeline.scorer.loss_name,
        predictor=pipeline.fitted,
        check=lambda: fit_check.check(pipeline),
        offers={
            PIPELINE: lambda: pipeline,
            REFIT: pipeline.why_no_refit or (lambda: pipeline.refit),
            EMBEDDING: once(lambda: PipelineEmbedding(pipeline.parts, train)),
        },
        size=Size(),
        reseeded=reseeded,
        weighs_classes=bool(len(pipeline.data.classes)) and _weighs_classes(pipeline.parts),
    )


# Rows as the head of a scikit-learn model sees them.


_TREE_MODULES = ("sklearn.tree", "sklearn.ensemble", *LIBRARIES)


class PipelineEmbedding:
    """In a forest, rows are as near as the number of leaves that they share.

    Other trees ignore scale and take text and gaps, so their features get the default encoding as well.
    """

    def __init__(self, parts: Parts, train: Rows) -> None:
        self._parts = parts
        self._encoder = None
        if isinstance(parts.head, FORESTS):
            return
        features = parts.transform(train.features)
        if type(parts.head).__module__.startswith(_TREE_MODULES) or not is_finite(features):
            with quietly():
                table = encodable(features)
                self._encoder = make_encoder(table).fit(table)

    def embed(self, rows: Rows) -> Matrix:
        features = self._parts.transform(rows.features)
        with quietly():
            if isinstance(self._parts.head, FORESTS):
                starts = np.cumsum([0, *(tree.tree_.node_count for tree in self._parts.head.estimators_)])
                return sparse.csr_matrix(by_leaf(self._parts.head.apply(features), starts), dtype=float)
            if self._encoder is not None:
                features = self._encoder.transform(encodable(features, text_columns(self._encoder)))
            return as_floats(features)


SKLEARN = Family(adapter=SklearnAdapter())
