"""The attention mask of a network that takes rows of padded tokens."""

import inspect

import numpy as np
from torch import nn

from datablame.data.row_sources import ArraySource, RowSource
from datablame.errors import ModelError
from datablame.models.torch.tasks import ATTENTION_MASK
from datablame.numerics.arrays import Array


def token(net: nn.Module, source: RowSource) -> int | None:
    """The token to leave out of the network's `attention_mask`, or None if it is to get no mask."""
    masks = _mask_arguments(net)
    takes_tokens = any(isinstance(part, nn.Embedding) for part in net.modules())
    if not (masks and takes_tokens and isinstance(source, ArraySource)) or (source.values % 1).any():
        return None
    stated = _configured_token(net)
    seen = _padded_with(source.values.reshape(-1, source.shape[-1]))
    if seen is None:
        return stated if ATTENTION_MASK in masks else None
    if ATTENTION_MASK not in masks:
        raise ModelError(
            f"The rows are padded with token {seen}, and the network takes a {masks[0]!r} that they do not hold; "
            "wrap it in a module whose forward takes the tokens alone and makes that mask."
        )
    if seen != stated:
        named = "names no padding token" if stated is None else f"names {stated} as its padding token"
        raise ModelError(
            f"The rows are padded with token {seen}, but the network {named}, so its attention mask cannot be made; "
            f"set its config.pad_token_id to {seen}, or wrap it in a module whose forward makes the mask."
        )
    return stated


def _mask_arguments(net: nn.Module) -> list[str]:
    """The masks that `forward` names. One that takes any keyword is taken to pass it on to the modules inside."""
    arguments = inspect.signature(net.forward).parameters
    masks = [name for name in arguments if "mask" in name]
    if not masks and any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
        return [name for child in net.children() for name in _mask_arguments(child)]
    return masks


def _configured_token(net: nn.Module) -> int | None:
    """The padding token of a transformer's configuration, or failing that of an embedding."""
    configured = [getattr(getattr(part, "config", None), "pad_token_id", None) for part in net.modules()]
    embedded = [part.padding_idx for part in net.modules() if isinstance(part, nn.Embedding)]
    return next((int(index) for index in configured + embedded if index is not None), None)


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
