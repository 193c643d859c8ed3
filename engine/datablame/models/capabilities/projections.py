"""What an index of gradients asks of a model, and what a language model adds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from datablame.data.rows import Rows
from datablame.models.text_input import Token
from datablame.numerics.arrays import Array
from datablame.remarks import Remark


class Projected(NamedTuple):
    gradients: Array
    """Of each row's margin, (rows, size)."""
    errors: Array
    """Minus the slope of each row's loss in its margin, (rows, 1). If pooled, in each of the network's outputs."""
    labels: Array
    """The errors that outputs of 0 would have, which are the labels as numbers to fit."""


class Projection(Protocol):
    """Gradients in a few thousand dimensions, with their dot products roughly kept. It can be sent to a worker."""

    @property
    def size(self) -> int: ...

    @property
    def order(self) -> Array:
        """The training rows' positions, with rows that are quick to take together side by side."""

    @property
    def key(self) -> tuple[object, ...]:
        """Tells it from the model's other projections."""

    @property
    def is_pooled(self) -> bool:
        """Whether a gradient is only each layer's input, averaged over the positions by their gradients' sizes."""

    def prepare(self) -> None:
        """Do once what each worker would otherwise do for itself."""

    def notes(self) -> list[Remark]:
        """Which parameters it covers."""

    def of_train(self, positions: Array) -> Projected: ...

    def of_targets(self, targets: Rows) -> Projected: ...

    def times_gram(self, rows: Array, blocks: Iterable[Array]) -> Array:
        """rows ΦᵀΦ, for the Φ that these blocks of gradients make up. It is worked out on the model's device."""

    def by_token(self, position: int, vector: Array) -> tuple[Sequence[Token], Array]:
        """A training row's tokens, and the part of each in the dot product of its gradient with the vector."""


class Projector(Protocol):
    @property
    def has_tokens(self) -> bool: ...

    @property
    def writes(self) -> bool:
        """Whether it is a language model."""

    @property
    def has_positions(self) -> bool:
        """Whether a layer is applied at many pixels or tokens of a row."""

    def projection(self, dimensions: int | None, *, seed: int, precondition: bool) -> Projection:
        """Of at most so many dimensions. To `precondition`, a language model's is whitened, and any other's pooled."""


class Writer(Protocol):
    def as_prompt(self, question: str) -> str:
        """As a user's turn in the chat template if the rows are chats, and otherwise as it is."""

    def complete(self, prompt: str) -> str:
        """The most likely token, again and again, up to the end of a sentence or a line."""

    def losses_without_adapter(self, rows: Rows) -> Array | None:
        """The rows' losses before fine-tuning, or None if the model has no adapter to switch off."""

    def scored_texts(self, rows: Rows) -> Iterator[str]:
        """Of each row, what its loss is over: its completion, as far as that is not truncated."""

    def is_truncated(self, rows: Rows) -> Array:
        """Whether each row has more tokens than the model takes."""
