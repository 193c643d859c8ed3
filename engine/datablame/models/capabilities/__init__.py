"""What a model can offer. Estimators ask for capabilities, and never see the adapter behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.models.capabilities.gradients import Checkpoints, Gradients, Training
from datablame.models.capabilities.kernel import Kernel, LeafKernel
from datablame.models.capabilities.leaves import Leaves
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.capabilities.projections import Projector, Writer
from datablame.numerics.arrays import Array, Matrix

T = TypeVar("T")


class Predictor(Protocol):
    def predict(self, rows: Rows) -> Predictions: ...


class SubsetLosses(Protocol):
    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        """From masks over the training rows, (subsets, n), to each refit's losses on some fixed rows.

        A mask of counts repeats rows. Without `seeds`, every fit has the model's own. A fit that fails gives NaN.
        """


class Refitter(Protocol):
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
        """A function that can be sent to another process. With `mistakes`, classes are scored by 0/1 loss."""


class Embedding(Protocol):
    """Rows as points, with distances that mean something to the model. They come in either precision."""

    def embed(self, rows: Rows) -> Matrix: ...


@dataclass(frozen=True, eq=False)
class Capability(Generic[T]):
    name: str


REFIT: Capability[Refitter] = Capability("retraining")
EMBEDDING: Capability[Embedding] = Capability("an embedding")
LINEAR_HEAD: Capability[LinearHead] = Capability("a linear model with a known objective")
LAST_LAYER: Capability[LinearHead] = Capability("a network that ends in a linear layer")
LEAVES: Capability[Leaves] = Capability("boosted trees")
LEAF_KERNEL: Capability[LeafKernel] = Capability("trees")
MODEL_KERNEL: Capability[Kernel] = Capability("a scikit-learn model")
GRADIENTS: Capability[Gradients] = Capability("per-row gradients")
TRAINING: Capability[Training] = Capability("training by gradient descent")
CHECKPOINTS: Capability[Checkpoints] = Capability("a network's checkpoints")
PROJECTOR: Capability[Projector] = Capability("a PyTorch network's linear layers")
WRITER: Capability[Writer] = Capability("a language model")
