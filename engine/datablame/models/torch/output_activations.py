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

_FUNCTION_NAMES = ("sigmoid", "expit", "special_expit", "log_sigmoid", "softmax", "log_softmax", "exp")
"""`exp` is what a sigmoid or softmax that is written out by hand calls."""

_TOLERANCE = 1.1e-3
"""Enough for probabilities that are clamped to keep 0.001 away from 0 and 1."""

_TO_LOGITS: dict[str, Callable[[Tensor], Tensor]] = {
    "as they are": lambda z: z,
    "negated": torch.neg,
    "against zero": lambda z: torch.cat([torch.zeros_like(z), z], 1),
    "second against first": lambda z: z[:, -1:] - z[:, :1],
}


class ActivationInputs(TorchFunctionMode):
    """While this is entered, `last` holds what each activation function was last called with."""

    def __init__(self) -> None:
        super().__init__()
        self.last: dict[str, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # An exported program calls `sigmoid.default`, and `sigmoid_` overwrites its input.
        name = getattr(func, "__name__", "").partition(".")[0].rstrip("_")
        if name in _FUNCTION_NAMES:
            self.last[name] = (args[0] if args else kwargs["input"]).clone()
        return func(*args, **(kwargs or {}))


@dataclass(frozen=True)
class OutputActivation:
    """What a network does to its logits before it returns them."""

    returns: Returns = "logits"
    function_name: str | None = None
    """The function whose input holds the logits. With none, probabilities are undone by a logarithm."""
    to_logits: str = "as they are"
    """How that input becomes the logits."""

    def logits(self, outputs: Tensor, activation_inputs: dict[str, Tensor]) -> Tensor:
        if self.function_name is not None:
            return _TO_LOGITS[self.to_logits](activation_inputs[self.function_name].reshape(len(outputs), -1))
        if self.returns == "logits":
            return outputs
        limits = torch.finfo(outputs.dtype)
        if outputs.shape[1] == 1:
            return outputs.logit(limits.eps)
        return outputs.clamp(min=limits.tiny).log()

    def implied_outputs(self, logits: Tensor) -> Tensor:
        """The outputs that these logits stand for, on the scale of `without_log`."""
        if self.returns == "logits":
            return logits
        is_sigmoid = logits.shape[1] == 1 or self.returns == "a sigmoid for each class"
        return logits.sigmoid() if is_sigmoid else logits.softmax(1)

    def without_log(self, outputs: Tensor) -> Tensor:
        """The network's outputs, with log probabilities as probabilities."""
        return outputs.exp() if self.returns == "log probabilities" else outputs


Probe = tuple[Tensor, dict[str, Tensor]]
"""A network's outputs on some rows, and the inputs of its activation functions."""


def find(probes: list[Probe]) -> OutputActivation:
    """The activation that explains every probe.

    The probes should be at several weights, since at the user's a network may stay between 0 and 1 by chance.
    """
    for activation in _candidates(probes):
        if all(_fits(activation, *probe) for probe in probes):
            return activation
    return OutputActivation()


def _candidates(probes: list[Probe]) -> Iterator[OutputActivation]:
    called = [name for name in _FUNCTION_NAMES if all(name in activation_inputs for _, activation_inputs in probes)]
    for name, to_logits in product(called, _TO_LOGITS):
        yield OutputActivation("probabilities", name, to_logits)
        yield OutputActivation("log probabilities", name, to_logits)
        yield OutputActivation("a sigmoid for each class", name, to_logits)
    yield OutputActivation("probabilities")


def _fits(activation: OutputActivation, outputs: Tensor, activation_inputs: dict[str, Tensor]) -> bool:
    if (
        activation.function_name is not None
        and activation_inputs[activation.function_name].shape[:1] != outputs.shape[:1]
    ):
        return False
    implied = activation.implied_outputs(activation.logits(outputs, activation_inputs))
    returned = activation.without_log(outputs)
    if implied.shape != returned.shape:
        return False
    return bool((torch.isclose(implied, returned, rtol=0, atol=_TOLERANCE) | returned.isnan()).all())
