"""What a model family declares. Families never import each other: one builds on another's capabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from datablame.data.io.source import Source
from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models.capabilities import REFIT, Predictor
from datablame.models.definition import ModelArguments, ModelDefinition
from datablame.models.model import Model
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.store.cache import Cache

Definition = TypeVar("Definition", bound=ModelDefinition)


@dataclass(frozen=True, eq=False)
class ModelFile:
    name: str
    """What messages call the file."""
    content: bytes
    members: list[str]
    """The names within it if it is a zip archive, else empty."""
    trust: bool
    """Whether the file may run code."""


@dataclass(frozen=True)
class FileFormat:
    suffixes: tuple[str, ...]
    """For the upload dialogs. A file is told by `matches`, whatever its name."""
    matches: Callable[[ModelFile], bool]
    load: Callable[[ModelFile], Any]
    """Raises a `TrustError` where that would run code from a file that is not trusted."""
    dump: Callable[[Any], bytes | None] | None = None
    """How a saved study holds a model of this format's own library. It returns None for any other."""


@dataclass(frozen=True, eq=False)
class LoadedModel:
    model: Any
    notices: list[Remark] = field(default_factory=list)
    checkpoints: list[dict[str, Array]] = field(default_factory=list)
    saved_by: dict[str, str] = field(default_factory=dict)
    """The version of each library that saved its file, where that is known."""
    label_transform: str | None = None
    """The function of the label that it predicts, if it says so itself."""


@dataclass(frozen=True, eq=False)
class ConversionRequest:
    loaded: LoadedModel
    is_from_file: bool
    arguments: ModelArguments
    trust: bool
    load_other: Callable[[Any], Any]
    """Loads another path or object that came with the model, such as a checkpoint."""


class Adapter(ABC):
    """Runs one kind of model object on a study's rows."""

    default_models: tuple[str, ...] = ()
    """The names of the models that it trains when the user gives none."""
    is_network = False
    takes_stored_predictions = False

    @abstractmethod
    def recognises(self, model: Any) -> bool:
        """Whether the object is of this kind. It is asked of every model, so it imports no heavy library."""

    @abstractmethod
    def expectations(self, definition: ModelDefinition) -> Expectations:
        """What the model itself records of its columns, task and classes."""

    @abstractmethod
    def bind(self, definition: ModelDefinition, data: Dataset, *, seed: int, cache: Cache) -> Model:
        """The model on these rows, with its capabilities. With `settings.refit`, it is first fitted on them."""

    def readable(self, definition: ModelDefinition, source: Source) -> Source:
        """The user's rows as people read them, if only the model can tell what they say."""
        return source

    def unwrapped(self, model: Any) -> Any:
        """The model as an object of its own library."""
        return model

    def refitted(self, definition: ModelDefinition, model: Model) -> Any:
        """The same, for a `model` that was bound with `refit`. Only an adapter that takes that setting needs this."""
        raise NotImplementedError

    def try_on(self, definition: ModelDefinition, data: Dataset, task: TaskName | None) -> Expectations | None:
        """Raises a `ModelError` if the model cannot take these rows. Returns new expectations, if its outputs tell."""
        return None

    def weighted(self, definition: ModelDefinition, data: Dataset) -> Dataset:
        """The rows with the sample weights that the model was fitted with, if it records them."""
        return data

    def fit_again(
        self, definition: ModelDefinition, model: Model, data: Dataset, *, seed: int, reseed: bool, cache: Cache
    ) -> Predictor:
        """What the user gets by fitting on `data.train`. With `reseed`, `seed` also replaces the model's own."""
        return model.get(REFIT).fit(data.train, seed if reseed else None)

    def fit_without(self, definition: ModelDefinition, data: Dataset, positions: Collection[int], seed: int) -> Any:
        """The same kind of model, with its preprocessor, fitted without the features at these positions."""
        raise ModelError("The model is built for a fixed number of features.")

    def train_default(self, definition: Definition, data: Dataset, *, seed: int, cache: Cache) -> Definition:
        """The definition with `trained` filled in. Only an adapter with `default_models` needs this."""
        raise NotImplementedError

    def dumps(self, model: Any) -> tuple[str, bytes] | None:
        """The suffix and content of a file that opens without trust. With None, a saved study pickles the model."""
        return None


@dataclass(frozen=True, kw_only=True)
class Family:
    """A family declares only the parts that it has."""

    file_formats: tuple[FileFormat, ...] = ()
    load_folder: Callable[[Path, bool], Any] | None = None
    """From a folder and whether it is trusted to the model in it, or to None if it is not this family's."""
    convert: Callable[[ConversionRequest], LoadedModel] | None = None
    """Turns what no adapter runs, such as a bare booster or a state_dict, into what one does. It sees every model."""
    copies: Callable[[Any], bool] | None = None
    """Whether `convert` takes what it needs of this object, so that it is spared `deepcopy`."""
    adapter: Adapter | None = None
    extend: Callable[[Model], Model] | None = None
    """Adds capabilities to a model of any family, or returns it as it is. It sees every model, so it does no work."""


def file_formats(families: Sequence[Family]) -> list[FileFormat]:
    return [file_format for family in families for file_format in family.file_formats]


def find_adapter(model: Any, families: Sequence[Family]) -> Adapter | None:
    """A later family goes first."""
    adapters = (family.adapter for family in reversed(families) if family.adapter is not None)
    return next((adapter for adapter in adapters if adapter.recognises(model)), None)
