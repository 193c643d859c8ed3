"""A fitted model on a study's rows, as estimators and analyses see it: a predictor and the capabilities on offer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from datablame.data.rows import Dataset
from datablame.errors import UnavailableError
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD, Capability, Predictor
from datablame.models.capabilities.linear_head import LinearHead
from datablame.remarks import Remark
from datablame.store.cache import Cache

T = TypeVar("T")

Offers = Mapping[Capability[Any], Callable[[], Any] | str]
"""For each capability, a function that returns it, or the reason why there is none."""


class Gated:
    """An offer that takes work to tell: it returns the capability, or the reason why there is none."""

    def __init__(self, attempt: Callable[[], Any]) -> None:
        self._attempt = cache(attempt)

    def __call__(self) -> Any:
        return self._attempt()


@dataclass(frozen=True)
class Size:
    """Enough to state the cost of a gradient method without loading torch."""

    parameters: int = 0
    row_seconds: float = 0.0
    """The time to compute one row's gradient."""
    run_seconds: float = 0.0
    """The time of one training run."""


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    loss_name: str
    predictor: Predictor
    check: Callable[[], list[Remark]]
    """Returns warnings that the model was not fitted on these rows as they are given."""
    offers: Offers
    size: Size
    reseeded: "Callable[[int, Cache], Model]"
    """Returns the same kind of model, trained again on the same rows under another seed."""
    weighs_classes: bool = False
    """Whether its training counts some classes more than others."""
    takes_token_ids: bool = False
    """Whether its features are only the numbers of tokens or categories, whose size and order mean nothing."""

    def has(self, capability: Capability[Any]) -> bool:
        return self.why_not(capability) is None

    def why_not(self, capability: Capability[Any]) -> str | None:
        offer = self.offers.get(capability, f"it needs {capability.name}, which {self.name} does not have")
        if isinstance(offer, Gated):
            offer = offer()
        return offer if isinstance(offer, str) else None

    def get(self, capability: Capability[T]) -> T:
        offer = self.offers.get(capability)
        if not callable(offer) or not self.has(capability):
            raise UnavailableError(f"This is unavailable because {self.why_not(capability)}.")
        provided: T = offer()
        return provided

    def with_offers(self, offers: Offers) -> "Model":
        """A copy with these offers added, in place of any for the same capabilities."""
        return replace(self, offers={**self.offers, **offers})

    @property
    def has_linear_head(self) -> bool:
        """Whether the model is linear, or ends in a linear layer."""
        return self.has(LINEAR_HEAD) or self.has(LAST_LAYER)

    def linear_head(self) -> LinearHead:
        """The model itself if it is linear, else its last layer."""
        return self.get(LAST_LAYER if self.has(LAST_LAYER) else LINEAR_HEAD)


MODEL_ON_OTHER_ROWS: Capability[Callable[[Dataset, int, Cache], Model]] = Capability("retraining")
"""The same kind of model, fitted on a dataset's training rows under a seed. It can be sent to another process."""
