"""The logits behind a classifier that returns probabilities or their logarithms.

A sigmoid rounds to 1 beyond a logit of 17 in single precision and 37 in double, and no logarithm brings the logit
back. The rows that a network gets most confidently wrong would then have no gradient. So the logits are read where
they enter the last sigmoid or softmax, whether that is a layer or a function.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Returns = Literal["logits", "probabilities", "log probabilities", "a sigmoid for each class"]

_SQUASHES = ("sigmoid", "expit", "special_expit", "log_sigmoid", "softmax", "log_softmax", "exp")
"""`exp` is what a sigmoid or softmax that is written out by hand calls."""

_TOLERANCE = 1.1e-3
"""Enough for probabilities that are clamped to keep 0.001 away from 0 and 1."""

_READINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "as they are": lambda z: z,
    "negated": torch.neg,
    "against zero": lambda z: torch.cat([torch.zeros_like(z), z], 1),
    "second against first": lambda z: z[:, -1:] - z[:, :1],
}


class SquashInputs(TorchFunctionMode):
    """While this is entered, `last` holds what each squashing function was last given."""

    def __init__(self) -> None:
        super().__init__()
        self.last: dict[str, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # An exported program calls `sigmoid.default`, and `sigmoid_` overwrites its input.
        name = getattr(func, "__name__", "").partition(".")[0].rstrip("_")
        if name in _SQUASHES:
            self.last[name] = (args[0] if args else kwargs["input"]).clone()
        return func(*args, **(kwargs or {}))


@dataclass(frozen=True)
class Ending:
    returns: Returns = "logits"
    squash: str | None = None
    """The function whose input holds the logits. With none, probabilities are undone by a logarithm."""
    reading: str = "as they are"

    def logits(self, outputs: Tensor, squashed: dict[str, Tensor]) -> Tensor:
        if self.squash is not None:
            return _READINGS[self.reading](squashed[self.squash].reshape(len(outputs), -1))
        if self.returns == "logits":
            return outputs
        limits = torch.finfo(outputs.dtype)
        return outputs.logit(limits.eps) if outputs.shape[1] == 1 else outputs.clamp(min=limits.tiny).log()

    def implied(self, logits: Tensor) -> Tensor:
        """The outputs that these logits stand for, on the scale of `returned`."""
        if self.returns == "logits":
            return logits
        is_sigmoid = logits.shape[1] == 1 or self.returns == "a sigmoid for each class"
        return logits.sigmoid() if is_sigmoid else logits.softmax(1)

    def returned(self, outputs: Tensor) -> Tensor:
        """The network's outputs, with log probabilities as probabilities."""
        return outputs.exp() if self.returns == "log probabilities" else outputs


Probe = tuple[Tensor, dict[str, Tensor]]
"""A network's outputs on some rows, and the inputs of its squashing functions."""


def find(probes: list[Probe]) -> Ending:
    """The ending that explains every probe.

    The probes should be at several weights, since at the user's a network may stay between 0 and 1 by chance.
    """
    return next((ending for ending in _candidates(probes) if all(_fits(ending, *probe) for probe in probes)), Ending())


def _candidates(probes: list[Probe]) -> Iterator[Ending]:
    squashes = [name for name in _SQUASHES if all(name in squashed for _, squashed in probes)]
    for squash, reading in product(squashes, _READINGS):
        yield Ending("probabilities", squash, reading)
        yield Ending("log probabilities", squash, reading)
        yield Ending("a sigmoid for each class", squash, reading)
    yield Ending("probabilities")


def _fits(ending: Ending, outputs: Tensor, squashed: dict[str, Tensor]) -> bool:
    if ending.squash is not None and squashed[ending.squash].shape[:1] != outputs.shape[:1]:
        return False
    implied, returned = ending.implied(ending.logits(outputs, squashed)), ending.returned(outputs)
    if implied.shape != returned.shape:
        return False
    return bool((torch.isclose(implied, returned, rtol=0, atol=_TOLERANCE) | returned.isnan()).all())
