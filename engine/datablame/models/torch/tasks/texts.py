"""Calling a transformer on tokenised texts: to classify them, or to score how it would write them."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from datablame.models import text_input
from datablame.models.torch.tasks.protocol import logits_in
from datablame.numerics.net_losses import NetLoss, SquaredError

_COUNTED = "counted"


@dataclass(frozen=True)
class TextTask:
    has_token_types: bool
    loss: NetLoss = field(default_factory=SquaredError)
    input_dtype = torch.int64

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        batch = {"input_ids": rows[:, text_input.IDS], "attention_mask": rows[:, text_input.MASK]}
        if self.has_token_types:
            batch["token_type_ids"] = rows[:, text_input.TYPES]
        return {name: tensor.contiguous() for name, tensor in batch.items()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        return logits_in(net(**batch))

    def with_loss(self, loss: NetLoss) -> Self:
        return replace(self, loss=loss)


@dataclass(frozen=True)
class GenerationTask(TextTask):
    """A row's one output is the log probability of its completion."""

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        return super().batch(rows) | {_COUNTED: rows[:, text_input.COUNTED].bool()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        return self.outputs_and_guesses(net, batch)[0]

    def outputs_and_guesses(self, net: nn.Module, batch: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Also, for each row, the most likely token at each place of its completion, given the true ones before."""
        logits = super().outputs(net, {name: tensor for name, tensor in batch.items() if name != _COUNTED})
        rows, places = batch[_COUNTED][:, 1:].nonzero(as_tuple=True)  # Nothing comes before the first token.
        logits = logits[rows, places]
        losses = functional.cross_entropy(logits, batch["input_ids"][rows, places + 1], reduction="none")
        outputs = losses.new_zeros(len(batch[_COUNTED])).index_add(0, rows, -losses)
        return outputs[:, None], list(logits.argmax(1).split(batch[_COUNTED][:, 1:].sum(1).tolist()))
