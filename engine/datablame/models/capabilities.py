"""What a model can offer. Estimators ask for capabilities, and never see the adapter behind them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import UnavailableError
from datablame.models.gradients import Gradients, Training
from datablame.models.leaves import Leaves
from datablame.models.linear_head import LinearHead
from datablame.numerics.arrays import Array, Matrix
from datablame.store.cache import Cache

T = TypeVar("T")


class Predictor(Protocol):
    def predict(self, rows: Rows) -> Predictions: ...


class SubsetLosses(Protocol):
    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        """From masks over the training rows, (subsets, n), to each refit's losses on some fixed rows.

        A mask of counts repeats rows. Without `seeds`, every fit has the model's own. A fit that fails gives NaN.
        """


class Refit(Protocol):
    """Training again, with the penalty, the class weights and label-free preprocessing as they were."""

    @property
    def together(self) -> int:
        """How many subsets are best fitted in one call."""

    @property
    def is_noisy(self) -> bool:
        """Whether chance in training is likely to outweigh one row."""

    @property
    def uses_all_cores(self) -> bool: ...

    @property
    def name(self) -> str:
        """What a refit is, for a sentence."""

    def seconds(self) -> float:
        """Roughly what one fit costs."""

    def fit(self, train: Rows, seed: int | None = None) -> Predictor: ...

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> SubsetLosses:
        """A function that can be sent to another process. With `mistakes`, classes are judged by 0/1 loss."""


class Embedding(Protocol):
    """Rows as points, with distances that mean something to the model."""

    def embed(self, rows: Rows) -> Matrix: ...


@dataclass(frozen=True)
class Capability(Generic[T]):
    name: str


REFIT: Capability[Refit] = Capability("retraining")
EMBEDDING: Capability[Embedding] = Capability("an embedding")
LINEAR_HEAD: Capability[LinearHead] = Capability("a linear model with a known objective")
LAST_LAYER: Capability[LinearHead] = Capability("a network that ends in a linear layer")
LEAVES: Capability[Leaves] = Capability("boosted trees")
GRADIENTS: Capability[Gradients] = Capability("per-row gradients")
TRAINING: Capability[Training] = Capability("training by gradient descent")


class Gated:
    """An offer that takes work to tell: it gives the capability, or the reason why there is none."""

    def __init__(self, attempt: Callable[[], Any]) -> None:
        self._attempt = cache(attempt)

    def __call__(self) -> Any:
        return self._attempt()


@dataclass(frozen=True)
class Size:
    """Enough to state the cost of a gradient method without loading torch."""

    parameters: int = 0
    gradient_cells: int = 0
    """What one row's gradient takes as it is kept."""
    row_seconds: float = 0.0
    """What it takes to compute."""
    run_seconds: float = 0.0
    """What one training run takes."""


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model, bound to a study's training rows."""

    name: str
    loss_name: str
    predictor: Predictor
    check: Callable[[], list[str]]
    """Warnings that the model was not fitted on these rows as they are given."""
    offers: Mapping[Capability[Any], Callable[[], Any] | str]
    """For each capability, a way to get it or the reason why there is none. A `Gated` way may yet give a reason."""
    size: Size
    reseeded: "Callable[[int, Cache], Model]"
    """The same kind of model, trained again on the same rows under another seed."""
    is_boosted: bool = False

    @property
    def has_linear_head(self) -> bool:
        """Whether the model is linear, or ends in a linear layer."""
        return self.has(LINEAR_HEAD) or self.has(LAST_LAYER)

    def linear_head(self) -> LinearHead:
        """The model itself if it is linear, else its last layer."""
        return self.get(LAST_LAYER if self.has(LAST_LAYER) else LINEAR_HEAD)

    def has(self, capability: Capability[Any]) -> bool:
        return self.why_not(capability) is None

    def why_not(self, capability: Capability[Any]) -> str | None:
        offer = self.offers.get(capability, f"it needs {capability.name}, which {self.name} does not have")
        offer = offer() if isinstance(offer, Gated) else offer
        return offer if isinstance(offer, str) else None

    def get(self, capability: Capability[T]) -> T:
        offer = self.offers.get(capability)
        if not callable(offer) or not self.has(capability):
            raise UnavailableError(f"This is unavailable because {self.why_not(capability)}.")
        provided: T = offer()
        return provided
