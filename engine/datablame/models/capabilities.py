"""What a model can offer. Estimators ask for capabilities, and never see the adapter behind them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from datablame.data.rows import Rows
from datablame.errors import UnavailableError
from datablame.models.linear_head import LinearHead
from datablame.numerics.arrays import Array, Matrix

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array
    """Class positions, or numbers in the label's units."""
    losses: Array
    probabilities: Array | None = None


class Predictor(Protocol):
    def predict(self, rows: Rows) -> Predictions: ...


SubsetLosses = Callable[[Array], Array]
"""From masks over the training rows, (subsets, n), to each refit's losses on some fixed rows. A fit that
fails gives a row of NaN."""


class Refit(Protocol):
    """Training again, with the penalty, the class weights and label-free preprocessing as they were."""

    def seconds(self) -> float:
        """Roughly what one fit costs."""

    def fit(self, train: Rows) -> Predictor: ...

    def subset_losses(self, rows: Rows) -> SubsetLosses:
        """A function that can be sent to another process."""


class Embedding(Protocol):
    """Rows as points, with distances that mean something to the model."""

    def embed(self, rows: Rows) -> Matrix: ...


@dataclass(frozen=True)
class Capability(Generic[T]):
    name: str


REFIT: Capability[Refit] = Capability("retraining")
EMBEDDING: Capability[Embedding] = Capability("an embedding")
LINEAR_HEAD: Capability[LinearHead] = Capability("a linear model with a known objective")


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model, bound to a study's training rows."""

    name: str
    loss_name: str
    predictor: Predictor
    check: Callable[[], list[str]]
    """Warnings that the model was not fitted on these rows as they are given."""
    offers: Mapping[Capability[Any], Callable[[], Any] | str]
    """For each capability, a way to get it or the reason why there is none."""

    def has(self, capability: Capability[Any]) -> bool:
        return self.why_not(capability) is None

    def why_not(self, capability: Capability[Any]) -> str | None:
        offer = self.offers.get(capability, f"it needs {capability.name}, which {self.name} does not have")
        return offer if isinstance(offer, str) else None

    def get(self, capability: Capability[T]) -> T:
        offer = self.offers.get(capability)
        if not callable(offer):
            raise UnavailableError(f"This is unavailable because {self.why_not(capability)}.")
        provided: T = offer()
        return provided
