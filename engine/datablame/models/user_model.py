"""The user's model, or the lack of one, and how its family turns it into a `Model` on a study's rows."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from datablame.data.io.source import Source
from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError, OptionError, choices, first_line
from datablame.models import registry
from datablame.models.capabilities import REFIT, Predictor
from datablame.models.default_encoding import text_columns
from datablame.models.definition import ModelDefinition
from datablame.models.family import Adapter, find_adapter
from datablame.models.loading import library_versions
from datablame.models.model import MODEL_ON_OTHER_ROWS, Model
from datablame.store.cache import Cache
from datablame.store.digest import digest

DEFAULT_MODELS = tuple(registry.default_models())
_VERSION_FAULTS = (AttributeError, ImportError, TypeError)


@dataclass(frozen=True, eq=False)
class UserModel(ModelDefinition):
    def __post_init__(self) -> None:
        name = self.settings.default_model
        if name not in DEFAULT_MODELS:
            raise OptionError(f"There is no default model {name!r}; {choices(name, DEFAULT_MODELS)}")
        if self.model is None and (self.preprocessor is not None or self.settings.label_transform is not None):
            raise OptionError("preprocessor and label_transform describe a fitted model; give that model too.")

    @property
    def _adapter(self) -> Adapter:
        if self.settings.stored_predictions:
            return next(adapter for adapter in registry.adapters() if adapter.takes_stored_predictions)
        if self.model is None:
            return registry.default_models()[self.settings.default_model]
        adapter = find_adapter(self.model, registry.FAMILIES)
        if adapter is not None:
            return adapter
        if getattr(self.model, "refit", None) is False:
            raise ModelError("The search was run with refit=False, so it holds no model; give a fitted one.")
        raise ModelError(
            f"A {type(self.model).__name__} is not a model that predicts; give a fitted scikit-learn classifier, "
            "regressor or pipeline, or a PyTorch network."
        )

    @property
    def is_net(self) -> bool:
        return self._adapter.is_network

    @cached_property
    def expects(self) -> Expectations | None:
        """What the model records of its input and its label. None where a default model is to be trained."""
        with self._blaming_versions():
            return None if self.model is None else self._adapter.expectations(self)

    @property
    def trained_on(self) -> dict[str, bool]:
        """The columns that the saved default model takes, and for each whether as a number."""
        first_step = self.trained if self.encoder is None else self.encoder
        texts = set(text_columns(first_step[0] if isinstance(first_step, Pipeline) else first_step))
        return {name: name not in texts for name in getattr(first_step, "feature_names_in_", ())}

    def fitted(self, adapted: Callable[[], Model]) -> Any:
        """The model that is studied, as an object of its own library."""
        if self.model is None:
            return self.trained
        return self._adapter.refitted(self, adapted()) if self.settings.refit else self._adapter.unwrapped(self.model)

    def readable(self, source: Source) -> Source:
        return source if self.model is None else self._adapter.readable(self, source)

    def behind(self, preprocessor: Path | None, trust: bool) -> "UserModel":
        """The same model behind the preprocessor in that file."""
        if preprocessor is None:
            return self
        loaded = registry.load_file(preprocessor, trust)
        saved_by = library_versions.combined(self.saved_by, loaded.saved_by)
        notices = list(dict.fromkeys(self.notices + library_versions.notices(saved_by)))
        return replace(self, preprocessor=loaded.model, saved_by=saved_by, notices=notices)

    def tried_on(self, data: Dataset, task: TaskName | None) -> Expectations | None:
        """Fails now, and in plain words, if the model cannot take these rows. Returns what its outputs show."""
        with self._blaming_versions():
            return None if self.model is None else self._adapter.try_on(self, data, task)

    def weighted(self, data: Dataset) -> Dataset:
        return data if self.model is None else self._adapter.weighted(self, data)

    @contextmanager
    def _blaming_versions(self) -> Iterator[None]:
        """A model from another release of its library often loads, and then fails on an attribute that it lacks."""
        try:
            yield
        except Exception as error:
            cause = error.__cause__ or error
            fault = library_versions.failure("The model", self.saved_by, first_line(cause))
            if fault is not None and isinstance(cause, _VERSION_FAULTS):
                raise fault from cause
            raise

    def with_default(self, data: Dataset, seed: int, cache: Cache) -> "UserModel":
        """With the default model trained, if there is to be one."""
        if self.model is not None or self.trained is not None or self.settings.stored_predictions:
            return self
        return self._adapter.train_default(self, data, seed=seed, cache=cache)

    def adapt(self, data: Dataset, seed: int, cache: Cache) -> Model:
        """The model on these rows, under a name that says whether it is the user's own."""
        model = registry.extended(self._adapter.bind(self, data, seed=seed, cache=cache))
        model = model.with_offers({MODEL_ON_OTHER_ROWS: model.why_not(REFIT) or (lambda: self._fitted_on)})
        if self.model is None and self.is_fitted_here:
            return replace(model, name=f"default {model.name}")
        if self.is_fitted_here:
            return replace(model, name=f"refitted {model.name}")
        return model

    def to_fit_again(self) -> "UserModel":
        """For other rows or columns. Only its settings are of use, since what it learned belongs to the old ones."""
        settings = replace(self.settings, refit=self.model is not None)
        return replace(self, trained=None, encoder=None, checkpoints=(), settings=settings)

    def without_features(self, data: Dataset, positions: Collection[int], seed: int) -> "UserModel":
        """Fitted on the other features. It raises a `ModelError` if it cannot be."""
        return replace(self, model=self._adapter.fit_without(self, data, positions, seed), preprocessor=None)

    def _fitted_on(self, data: Dataset, seed: int, cache: Cache) -> Model:
        unfitted = replace(self, trained=None, encoder=None, settings=replace(self.settings, refit=True))
        return unfitted.with_default(data, seed, cache).adapt(data, seed, cache)

    def fitted_again(self, model: Model, data: Dataset, seed: int, other_seed: int | None, cache: Cache) -> Predictor:
        """What the user gets by fitting on `data.train`: preprocessing and class weights follow those rows.

        `model` is this one as adapted. `other_seed` also replaces any seed that the user has set.
        """
        if other_seed is not None:
            seed = other_seed
        return self._adapter.fit_again(self, model, data, seed=seed, reseed=other_seed is not None, cache=cache)

    def fingerprint(self) -> str:
        return digest(self.model, self.preprocessor, self.settings, self.trained, self.encoder, self.checkpoints)
