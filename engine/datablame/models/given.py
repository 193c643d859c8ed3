"""A model as the user gave it, or the lack of one, and how it becomes a `Model` on a study's rows."""

import copy
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datablame.data.rows import Dataset, Expectations
from datablame.errors import ModelError, OptionError, choices, first_line
from datablame.models import files
from datablame.models.capabilities import Model
from datablame.models.scikit import adapter, defaults, inputs
from datablame.models.scikit.judging import judge_for
from datablame.models.scikit.parts import Parts, take_apart
from datablame.models.scikit.refitting import fitted_afresh
from datablame.store.cache import Cache
from datablame.store.digest import digest

DEFAULT_MODELS = tuple(defaults.HEADS)


@dataclass(frozen=True)
class ModelSettings:
    default_model: str = "linear"
    label_transform: str | None = None
    refit: bool = False

    def __post_init__(self) -> None:
        if self.default_model not in DEFAULT_MODELS:
            raise OptionError(
                f"There is no default model {self.default_model!r}; {choices(self.default_model, DEFAULT_MODELS)}"
            )


@dataclass(frozen=True, eq=False)
class GivenModel:
    model: Any = None
    preprocessor: Any = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    notices: list[str] = field(default_factory=list)
    trained: Any = None
    """The default model as a saved study holds it. A later release might train another."""

    def __post_init__(self) -> None:
        if self.model is None and (self.preprocessor is not None or self.settings.label_transform is not None):
            raise OptionError("preprocessor and label_transform describe a fitted model; give that model too.")

    @cached_property
    def _parts(self) -> Parts:
        return take_apart(self.model, self.preprocessor, self.settings.label_transform)

    @property
    def expects(self) -> Expectations | None:
        return None if self.model is None else inputs.expectations(self._parts)

    @property
    def is_fitted_here(self) -> bool:
        return self.model is None or self.settings.refit

    def behind(self, preprocessor: Path | None, trust: bool) -> "GivenModel":
        return self if preprocessor is None else replace(self, preprocessor=files.load(preprocessor, trust).model)

    def check_takes(self, data: Dataset) -> None:
        """Fail now, and in plain words, if the model cannot take these rows."""
        if self.model is not None:
            inputs.bound_to(self._parts, data.train)

    def with_default(self, data: Dataset, seed: int, cache: Cache) -> "GivenModel":
        """With the default model trained, if there is to be one."""
        if self.model is not None or self.trained is not None:
            return self
        name = self.settings.default_model
        stored = cache.get(("default model", name))
        if stored is not None:
            return replace(self, trained=files.loads(stored["skops"].tobytes(), "The cached model", False).model)
        trained = defaults.train(name, data, seed)
        suffix, content = files.dumps(trained)
        if suffix == ".skops":
            cache.put(("default model", name), {"skops": np.frombuffer(content, np.uint8)})
        return replace(self, trained=trained)

    def fingerprint(self) -> str:
        return digest(self.model, self.preprocessor, self.settings, self.trained)

    def adapt(self, data: Dataset, seed: int, cache: Cache) -> Model:
        parts = take_apart(self.trained) if self.model is None else inputs.bound_to(self._parts, data.train)
        if self.model is not None and self.settings.refit:
            parts = fitted_afresh(parts, judge_for(parts), data.train, seed)
        return adapter.adapt(parts, data, seed, cache, self.is_fitted_here)

    def to_files(self) -> dict[str, bytes]:
        held = {"model": self.model, "preprocessor": self.preprocessor, "trained": self.trained}
        saved = {role: files.dumps(model) for role, model in held.items() if model is not None}
        return {role + suffix: content for role, (suffix, content) in saved.items()}


def from_files(stored: dict[str, bytes], settings: ModelSettings, trust: bool) -> GivenModel:
    loaded = {Path(name).stem: files.loads(content, "The study's model", trust) for name, content in stored.items()}
    notices = [notice for part in loaded.values() for notice in part.notices]
    return GivenModel(settings=settings, notices=notices, **{role: part.model for role, part in loaded.items()})


def from_arguments(model: Any, preprocessor: Any, settings: ModelSettings, trust: bool) -> GivenModel:
    loaded = [
        files.load(Path(part).expanduser(), trust)
        if isinstance(part, str | os.PathLike)
        else files.Loaded(_own_copy(part))
        for part in (model, preprocessor)
    ]
    return GivenModel(loaded[0].model, loaded[1].model, settings, [*loaded[0].notices, *loaded[1].notices])


def _own_copy(model: Any) -> Any:
    """If the caller fits their model again later, this study must not change under its cached results."""
    try:
        return copy.deepcopy(model)
    except Exception as error:
        raise ModelError(f"The model cannot be copied ({first_line(error)}); remove that part of it.") from error
