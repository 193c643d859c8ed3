"""A model as the user gave it, or the lack of one, and how it becomes a `Model` on a study's rows.

The modules under `nets` load torch, which takes seconds, so they are imported where a network needs them.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError, OptionError, choices
from datablame.models import files
from datablame.models.capabilities import REFIT, Model, Predictor
from datablame.models.image_input import ImageInput, PictureStep
from datablame.models.pipeline import input_forms, inputs
from datablame.models.pipeline.parts import Parts, quietly, take_apart
from datablame.models.pipeline.prediction import Fitted, judge_for
from datablame.models.recipe import Recipe
from datablame.models.sklearn import default_models
from datablame.models.sklearn import family as adapter
from datablame.models.sklearn.refit import fit_from_scratch, fitted_afresh
from datablame.numerics.arrays import Array
from datablame.store.cache import Cache
from datablame.store.digest import digest

DEFAULT_MODELS = (*default_models.HEADS, "mlp")


@dataclass(frozen=True)
class ModelSettings:
    default_model: str = "linear"
    label_transform: str | None = None
    refit: bool = False
    recipe: Recipe | None = None
    encoder: str | None = None
    image_input: ImageInput | None = None

    def __post_init__(self) -> None:
        if self.default_model not in DEFAULT_MODELS:
            raise OptionError(
                f"There is no default model {self.default_model!r}; {choices(self.default_model, DEFAULT_MODELS)}"
            )
        if not isinstance(self.image_input, ImageInput | None):
            raise OptionError(f"image_input is a {type(self.image_input).__name__}; give a datablame.ImageInput.")
        if not isinstance(self.recipe, Recipe | None):
            raise OptionError(f"recipe is a {type(self.recipe).__name__}; give a datablame.Recipe.")


@dataclass(frozen=True, eq=False)
class UserModel:
    model: Any = None
    preprocessor: Any = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    notices: list[str] = field(default_factory=list)
    trained: Any = None
    """The default model as a saved study holds it. A later release might train another."""
    encoder: Any = None
    """The preprocessing of a default network."""
    checkpoints: tuple[tuple[dict[str, Array], float], ...] = ()
    """A network's weights along its training, each with its learning rate."""
    device: object = None

    def __post_init__(self) -> None:
        if self.model is None and (self.preprocessor is not None or self.settings.label_transform is not None):
            raise OptionError("preprocessor and label_transform describe a fitted model; give that model too.")

    @cached_property
    def _parts(self) -> Parts:
        return take_apart(self.model, self.preprocessor, self.settings.label_transform)

    def _parts_for(self, data: Dataset) -> Parts:
        """Behind a step that decodes the pictures, if the rows are files of those."""
        features = data.train.features
        if not isinstance(features, pd.DataFrame) or "picture" not in data.media.values():
            return self._parts
        if not self.is_net:
            raise ModelError("Pictures go to a PyTorch network; give one, or no model to have one trained on them.")
        step = PictureStep.for_network(self.settings.image_input, self.model, features.iloc[:50, 0].tolist())
        return replace(self._parts, steps=(step, *self._parts.steps))

    def _bound(self, data: Dataset) -> Parts:
        """The parts of a model that is no network, ready to take the study's rows."""
        whole = take_apart(self.model, self.preprocessor, self.settings.label_transform, unwrap=False)
        return input_forms.bound_to(self._parts_for(data), whole, data.train)

    @property
    def is_net(self) -> bool:
        return files.is_net(self.model) if self.model is not None else self.settings.default_model == "mlp"

    @cached_property
    def expects(self) -> Expectations | None:
        if self.model is None:
            return None
        return inputs.of_features(self._parts) if self.is_net else inputs.expectations(self._parts)

    @property
    def trained_on(self) -> list[str]:
        """The columns that the saved default model takes."""
        return list(getattr(self.trained if self.encoder is None else self.encoder, "feature_names_in_", ()))

    @property
    def is_fitted_here(self) -> bool:
        return self.model is None or self.settings.refit

    def behind(self, preprocessor: Path | None, trust: bool) -> "UserModel":
        return self if preprocessor is None else replace(self, preprocessor=files.load(preprocessor, trust).model)

    def tried_on(self, data: Dataset, task: TaskName | None) -> Expectations | None:
        """Fail now, and in plain words, if the model cannot take these rows. Returns what that shows of a network."""
        if self.expects is None:
            return None
        if not self.is_net:
            self._bound(data)
            return None
        from datablame.models.torch import adapter as nets

        return nets.expectations(self._parts_for(data), self.expects, data, task, self.device)

    def with_default(self, data: Dataset, seed: int, cache: Cache) -> "UserModel":
        """With the default model trained, if there is to be one."""
        if self.model is not None or self.trained is not None:
            return self
        if self.is_net:
            from datablame.models.torch import default

            with quietly():
                encoder = default_models.encoder(data.train.features).fit(data.train.features)
            recipe = self.settings.recipe or default.recipe(data)
            net = default.train(encoder, data, recipe, seed, cache.within("default network"), self.device)
            return replace(self, trained=net, encoder=encoder, settings=replace(self.settings, recipe=recipe))
        name = self.settings.default_model
        stored = cache.get(("default model", name))
        if stored is not None:
            return replace(self, trained=files.loads(stored["skops"].tobytes(), "The cached model", False).model)
        trained = default_models.train(name, data, seed)
        suffix, content = files.dumps(trained)
        if suffix == ".skops":
            cache.put(("default model", name), {"skops": np.frombuffer(content, np.uint8)})
        return replace(self, trained=trained)

    def fitted_again(self, model: Model, data: Dataset, seed: int, other_seed: int | None, cache: Cache) -> Predictor:
        """What the user gets by fitting on `data.train`: preprocessing and class weights follow those rows.

        `model` is this one as adapted. `other_seed` also replaces any seed that the user has set.
        """
        seed = seed if other_seed is None else other_seed
        if self.model is not None and self.is_net:
            return model.get(REFIT).fit(data.train, other_seed)
        if self.model is not None:
            parts = self._bound(replace(data, train=data.labelled))
            return fit_from_scratch(parts, judge_for(parts), data.train, seed, reseed=other_seed is not None)
        if self.is_net:
            untrained = replace(self, trained=None, encoder=None)
            return untrained.with_default(data, seed, cache).adapt(data, seed, cache).predictor
        present = np.unique(data.train.labels) if data.task == "classification" else None
        trained = default_models.train(self.settings.default_model, data, seed)
        return Fitted(take_apart(trained), judge_for(take_apart(self.trained)), present)

    def fingerprint(self) -> str:
        return digest(self.model, self.preprocessor, self.settings, self.trained, self.encoder, self.checkpoints)

    def adapt(self, data: Dataset, seed: int, cache: Cache) -> Model:
        """The model on these rows, under a name that says whether it is the user's own."""
        model = self._adapted(data, seed, cache)
        if self.model is None:
            return replace(model, name=f"default {model.name}")
        return replace(model, name=f"refitted {model.name}") if self.settings.refit else model

    def _adapted(self, data: Dataset, seed: int, cache: Cache) -> Model:
        recipe, refit = self.settings.recipe, self.model is not None and self.settings.refit
        if self.is_net:
            from datablame.models.torch import adapter as nets
            from datablame.models.torch import default

            parts = default.parts(self.trained, self.encoder, data) if self.model is None else self._parts_for(data)
            return nets.adapt(
                nets.bind(parts, data, recipe, cache, self.device), data, recipe, self.checkpoints, seed, refit
            )
        parts = take_apart(self.trained) if self.model is None else self._bound(data)
        parts = fitted_afresh(parts, judge_for(parts), data.train, seed) if refit else parts
        return adapter.adapt(parts, data, seed, cache, self.is_fitted_here, recipe, self.device)
