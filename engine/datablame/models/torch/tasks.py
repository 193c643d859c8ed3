"""The ways to call a network. A new one is a `Task`, and a function in `PROPOSERS` that says when it suits."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from datablame.data.row_sources import RowSource, spread_sample
from datablame.errors import ModelError
from datablame.models import text_input
from datablame.numerics.arrays import Array

Batch = Tensor | dict[str, Tensor]

SAMPLE_ROWS = 7
"""That a network is tried on. No axis of a model is likely to have this length, so none is taken for the rows."""
_MASK, _COUNTED = "attention_mask", "counted"


def map_batch(function: Callable[[Tensor], Tensor], batch: Batch) -> Batch:
    """The batch with the function applied to each of its tensors."""
    if isinstance(batch, Tensor):
        return function(batch)
    return {name: function(tensor) for name, tensor in batch.items()}


def index_batch(batch: Batch, index: int | slice | None) -> Batch:
    """`batch[index]` on the axis of rows. None makes one row a batch of its own."""
    return map_batch(lambda tensor: tensor[index], batch)


def first_tensor(batch: Batch) -> Tensor:
    """The batch's main input, which tells its number of rows and its device."""
    return batch if isinstance(batch, Tensor) else next(iter(batch.values()))


def logits_in(returned: Any) -> Tensor:
    """The tensor of logits or numbers in whatever a network returned."""
    if isinstance(returned, Tensor):
        return returned
    if isinstance(returned, Mapping) and (len(returned) == 1 or "logits" in returned):
        return logits_in(returned.get("logits", next(iter(returned.values()))))
    if hasattr(returned, "logits"):
        return logits_in(returned.logits)
    if isinstance(returned, list | tuple):
        return logits_in(returned[0])
    raise ModelError(
        f"The network returns a {type(returned).__name__} without logits; give one with a head for the label, whose "
        "forward returns its logits or numbers."
    )


class Task(Protocol):
    @property
    def input_dtype(self) -> torch.dtype:
        """The type of the numbers that the network takes."""

    def batch(self, rows: Tensor) -> Batch:
        """Encoded rows as the network takes them."""

    def outputs(self, net: nn.Module, batch: Any) -> Tensor:
        """What the network returns for a batch of this task, as (rows, outputs)."""


@dataclass(frozen=True)
class TensorTask:
    """A network that takes one tensor."""

    row_shape: tuple[int, ...]
    input_dtype: torch.dtype

    def batch(self, rows: Tensor) -> Tensor:
        return rows.to(self.input_dtype).reshape(-1, *self.row_shape)

    def outputs(self, net: nn.Module, batch: Tensor) -> Tensor:
        return logits_in(net(batch)).reshape(batch.shape[0], -1)


def _tensor_tasks(net: nn.Module, source: RowSource, precision: torch.dtype) -> list[TensorTask]:
    """A task for each type and shape that the rows could be meant in. Whole numbers may be an embedding's indices."""
    dtypes = [precision]
    if not (spread_sample(source, SAMPLE_ROWS) % 1).any():
        dtypes.append(torch.int64)
    return [TensorTask(shape, dtype) for dtype in dtypes for shape in _candidate_shapes(tuple(source.shape[1:]))]


def _candidate_shapes(row_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """A row as it is, flat, with one channel, and as a square picture if it is flat and has the size of one."""
    size = math.prod(row_shape)
    shapes = [row_shape, (size,), (1, *row_shape)]
    for channels in (1, 3):
        side = math.isqrt(size // channels)
        if len(row_shape) == 1 and channels * side**2 == size:
            shapes.append((channels, side, side))
    return list(dict.fromkeys(shapes))


@dataclass(frozen=True)
class TokenTask:
    """A network that takes padded token ids, and an attention mask that leaves the padding out."""

    padding_token: int
    input_dtype = torch.int64

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        tokens = rows.to(self.input_dtype)
        return {"input_ids": tokens, _MASK: (tokens != self.padding_token).long()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        tokens = batch["input_ids"]
        return logits_in(net(tokens, attention_mask=batch[_MASK])).reshape(tokens.shape[0], -1)


def _token_tasks(net: nn.Module, source: RowSource, precision: torch.dtype) -> list[TokenTask]:
    """The one task for a network that is to get a mask, and none for any other."""
    token = _padding_token(net, source)
    return [] if token is None else [TokenTask(token)]


def _padding_token(net: nn.Module, source: RowSource) -> int | None:
    """The token to leave out of the network's `attention_mask`, or None if it is to get no mask."""
    masks = _mask_arguments(net)
    has_embedding = any(isinstance(part, nn.Embedding) for part in net.modules())
    if not masks or not has_embedding or (source.read(slice(1)) % 1).any():
        return None
    tokens = spread_sample(source, 10_000)
    if (tokens % 1).any():
        return None
    configured = _configured_token(net)
    seen = _padded_with(tokens.reshape(-1, source.shape[-1]))
    if seen is None:
        return configured if _MASK in masks else None
    if _MASK not in masks:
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


@dataclass(frozen=True)
class TextTask:
    """A transformer that takes the channels of a `TokenSource`."""

    has_token_types: bool
    input_dtype = torch.int64

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        batch = {"input_ids": rows[:, text_input.IDS], "attention_mask": rows[:, text_input.MASK]}
        if self.has_token_types:
            batch["token_type_ids"] = rows[:, text_input.TYPES]
        return {name: tensor.contiguous() for name, tensor in batch.items()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        return logits_in(net(**batch))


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


PROPOSERS: list[Callable[[nn.Module, RowSource, torch.dtype], Sequence[Task]]] = [_token_tasks, _tensor_tasks]
"""From a network, its training rows and its precision, to the tasks that could suit it. The most specific is first."""


def candidate_tasks(net: nn.Module, source: RowSource, precision: torch.dtype) -> Sequence[Task]:
    """The tasks of the first proposer that has any, in the order to try them."""
    return next(filter(None, (propose(net, source, precision) for propose in PROPOSERS)), [])
