"""A model and its settings as the user gave them, before they meet any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from datablame.errors import OptionError
from datablame.models.image_input import ImageInput
from datablame.models.recipe import Recipe
from datablame.numerics.arrays import Array
from datablame.remarks import Remark


@dataclass(frozen=True)
class ModelSettings:
    """The plain values that a saved study keeps beside its model."""

    default_model: str = "linear"
    label_transform: str | None = None
    refit: bool = False
    recipe: Recipe | None = None
    encoder: str | None = None
    image_input: ImageInput | None = None
    stored_predictions: bool = False
    """Whether the rows come with a model's probabilities, in place of the model."""
    transform_output: str = "default"
    """scikit-learn's global setting when the model was given, which its steps may rely on."""

    def __post_init__(self) -> None:
        if not isinstance(self.image_input, ImageInput | None):
            raise OptionError(f"image_input is a {type(self.image_input).__name__}; give a datablame.ImageInput.")
        if not isinstance(self.recipe, Recipe | None):
            raise OptionError(f"recipe is a {type(self.recipe).__name__}; give a datablame.Recipe.")


@dataclass(frozen=True, eq=False)
class ModelArguments:
    """The arguments of `Study` that are used up in loading its model."""

    preprocessor: Any = None
    architecture: Any = None
    activation: str | None = None
    checkpoints: Sequence[Any] | None = None
    learning_rates: Sequence[float] | float | None = None
    device: object = None
    hyperparameters: Mapping[str, Any] | None = None
    tokenizer: Any = None
    """Or an image processor."""
    parameters: str | Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    model: Any = None
    """None where a default model is to be trained."""
    preprocessor: Any = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    notices: list[Remark] = field(default_factory=list)
    trained: Any = None
    """The default model once it is trained. A saved study holds it, since a later release might train another."""
    training_seconds: float | None = None
    """What that took, if it has just been trained, which spares a fit to time it."""
    encoder: Any = None
    """The preprocessing of a default network."""
    checkpoints: tuple[tuple[dict[str, Array], float], ...] = ()
    """A network's weights along its training, each with its learning rate."""
    device: object = None
    saved_by: Mapping[str, str] = field(default_factory=dict)
    """The version of each library that first saved the model or its preprocessor, where that is known."""
    is_reopened: bool = False
    """Whether it comes from a saved study, which must open even if an earlier release let in what is now refused."""

    @property
    def is_fitted_here(self) -> bool:
        return (self.model is None or self.settings.refit) and not self.settings.stored_predictions
