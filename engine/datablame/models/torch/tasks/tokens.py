"""Calling a network that takes padded token ids, and an attention mask that leaves the padding out."""

import inspect
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from datablame.data.row_sources import RowSource, spread_sample
from datablame.errors import ModelError
from datablame.models.torch.tasks.protocol import logits_in
from datablame.numerics.arrays import Array
from datablame.numerics.net_losses import NetLoss, SquaredError

ATTENTION_MASK = "attention_mask"

_ROWS_TO_FIND_PADDING = 10_000


@dataclass(frozen=True)
class TokenTask:
    padding_token: int
    loss: NetLoss = field(default_factory=SquaredError)
    input_dtype = torch.int64

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        tokens = rows.to(self.input_dtype)
        return {"input_ids": tokens, ATTENTION_MASK: (tokens != self.padding_token).long()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        tokens = batch["input_ids"]
        return logits_in(net(tokens, attention_mask=batch[ATTENTION_MASK])).reshape(tokens.shape[0], -1)

    def with_loss(self, loss: NetLoss) -> "TokenTask":
        return replace(self, loss=loss)


def candidates(net: nn.Module, source: RowSource, precision: torch.dtype) -> list[TokenTask]:
    """The one task for a network that is to get a mask, and none for any other."""
    token = _padding_token(net, source)
    return [] if token is None else [TokenTask(token)]


def _padding_token(net: nn.Module, source: RowSource) -> int | None:
    """The token to leave out of the network's `attention_mask`, or None if it is to get no mask."""
    masks = _mask_arguments(net)
    has_embedding = any(isinstance(part, nn.Embedding) for part in net.modules())
    if not masks or not has_embedding or (source.read(slice(1)) % 1).any():
        return None
    tokens = spread_sample(source, _ROWS_TO_FIND_PADDING)
    if (tokens % 1).any():
        return None
    configured = _configured_token(net)
    seen = _padded_with(tokens.reshape(-1, source.shape[-1]))
    if seen is None:
        return configured if ATTENTION_MASK in masks else None
    if ATTENTION_MASK not in masks:
        raise ModelError(
            f"The rows are padded with token {seen}, and the network takes a {masks[0]!r} that they do not hold; "
            "wrap it in a module whose forward takes the tokens alone and makes that mask."
        )
    if seen != configured:
        named = "names no padding token" if configured is None else f"names {configured} as its padding token"
        raise ModelError(
            f"The rows are padded with token {seen}, but the network {named}, so its attention mask cannot be made; "
            f"set its config.pad_token_id to {seen}, or wrap it in a module whose forward makes the mask."
        )
    return configured


def _mask_arguments(net: nn.Module) -> list[str]:
    """The masks that `forward` names. One that takes any keyword is taken to pass it on to the modules inside."""
    arguments = inspect.signature(net.forward).parameters
    masks = [name for name in arguments if "mask" in name]
    if not masks and any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
        return [name for child in net.children() for name in _mask_arguments(child)]
    return masks


def _configured_token(net: nn.Module) -> int | None:
    """The padding token of a transformer's configuration, or failing that of an embedding."""
    in_config = [getattr(getattr(part, "config", None), "pad_token_id", None) for part in net.modules()]
    in_embedding = [part.padding_idx for part in net.modules() if isinstance(part, nn.Embedding)]
    return next((int(index) for index in in_config + in_embedding if index is not None), None)


def _padded_with(tokens: Array) -> int | None:
    """The token that fills one end of many rows, and is found nowhere inside a row."""
    if tokens.shape[1] < 3:
        return None
    for rows in (tokens, tokens[:, ::-1]):
        repeated = rows[rows[:, -1] == rows[:, -2], -1]
        if not len(repeated):
            continue
        values, counts = np.unique(repeated, return_counts=True)
        filler = values[counts.argmax()]
        is_filler = rows[:, 1:] == filler  # The first token may be a start mark with the same id.
        is_inside = (is_filler[:, :-1] & ~is_filler[:, 1:]).any()
        if not is_inside and is_filler[:, -1].sum() >= max(2, len(rows) / 20):
            return int(filler)
    return None
