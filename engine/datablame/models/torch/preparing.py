"""From a user's module to a private one that takes the study's rows and returns logits or numbers."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from datablame.errors import ModelError, OptionError, first_line
from datablame.models.torch import endings
from datablame.models.torch.padding import MASK

DOUBLE_UP_TO = 20_000
"""Networks with no more parameters than this run in double precision, where it costs next to nothing."""

_SHIFTS = (3.0, -3.0, 30.0, -30.0)
"""How far the weights are moved to see whether outputs are probabilities by construction."""


class Prepared(nn.Module):
    """The user's module, under the name `net`, between the reshaping of its input and of its output."""

    def __init__(self, net: nn.Module, shape: tuple[int, ...], dtype: torch.dtype, padding: int | None) -> None:
        super().__init__()
        self.net, self.shape, self.input_dtype, self.padding = net, shape, dtype, padding
        self.ending = endings.Ending()
        self._kept: list[tuple[nn.Module, str, Tensor]] = []

    def forward(self, rows: Tensor) -> Tensor:
        if self.ending.squash is None:
            return self.ending.logits(self.outputs(rows), {})
        return self.ending.logits(*self.trial(rows))

    def trial(self, rows: Tensor) -> endings.Trial:
        with endings.SquashInputs() as squashed:
            return self.outputs(rows), squashed.last

    def outputs(self, rows: Tensor) -> Tensor:
        """What the user's module returns, as (rows, outputs)."""
        inputs = rows.to(self.input_dtype).reshape(-1, *self.shape)
        mask = {} if self.padding is None else {MASK: (inputs != self.padding).long()}
        try:
            returned = self.net(inputs, **mask)
        finally:
            for part, name, tensor in self._kept:
                vars(part)[name] = tensor
        return _first_tensor(returned).reshape(rows.shape[0], -1)

    def keep_attributes(self) -> None:
        """From now on, put the module's plain tensors back after each call.

        `weight_norm` and its kin store what they compute, and a tensor left from a pass under autograd or `vmap`
        can be neither copied nor pickled.
        """
        self._kept = [
            (part, name, value)
            for part in self.net.modules()
            for name, value in vars(part).items()
            if isinstance(value, Tensor)
        ]


def _first_tensor(returned: Any) -> Tensor:
    if isinstance(returned, Tensor):
        return returned
    if isinstance(returned, Mapping) and (len(returned) == 1 or "logits" in returned):
        return _first_tensor(returned.get("logits", next(iter(returned.values()))))
    if hasattr(returned, "logits"):
        return _first_tensor(returned.logits)
    if isinstance(returned, list | tuple):
        return _first_tensor(returned[0])
    raise ModelError(
        f"The network returns a {type(returned).__name__} without logits; give one with a head for the label, whose "
        "forward returns its logits or numbers."
    )


def choose_device(name: object) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device  # type: ignore[call-overload, no-any-return]
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(
            f"The device {name!r} is not available ({first_line(error)}); use 'cpu', or leave it out."
        ) from error


def prepare(net: nn.Module, sample: Tensor, padding: int | None) -> Prepared:
    """Try the precisions and shapes that the rows could be meant in, and keep the first that the net takes."""
    parameters = list(net.parameters())
    if not parameters:
        raise ModelError("The network has no parameters; give a trained one.")
    own = torch.float64 if parameters[0].dtype == torch.float64 else torch.float32
    small = sum(tensor.numel() for tensor in parameters) <= DOUBLE_UP_TO and sample.device.type != "mps"
    given = tuple(sample.shape[1:])
    shapes = list(_shapes(given)) if padding is None else [given]
    failure = None
    for precision in dict.fromkeys([torch.float64 if small else own, own]):
        private = copy.deepcopy(net).to(sample.device, precision).eval()
        for dtype in _dtypes(sample, precision, padding):
            for shape in shapes:
                prepared = Prepared(private, shape, dtype, padding).eval()
                try:
                    with torch.no_grad():
                        if prepared(sample).shape[1] == prepared(sample[:1]).shape[1]:
                            prepared.keep_attributes()
                            return prepared
                except ModelError:
                    raise
                except Exception as error:  # The user's own code runs here.
                    failure = failure or (error if precision == own else None)
    reason = "its outputs are not one for each row" if failure is None else first_line(failure)
    raise ModelError(
        f"The network cannot take rows of shape {given} ({reason}); give the features that it was "
        "trained on, its preprocessor, or the size of its pictures. Its forward must take one tensor of rows."
    )


def _dtypes(sample: Tensor, precision: torch.dtype, padding: int | None) -> list[torch.dtype]:
    if padding is not None:
        return [torch.int64]
    if sample.is_floating_point() and (sample % 1 != 0).any():
        return [precision]
    return [precision, torch.int64]


def _shapes(given: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    size = math.prod(given)
    pictures = [
        (channels, side, side) for channels in (1, 3) if channels * (side := math.isqrt(size // channels)) ** 2 == size
    ]
    yield from dict.fromkeys([given, (size,), (1, *given), *(pictures if len(given) == 1 else [])])


def find_ending(prepared: Prepared, sample: Tensor) -> endings.Ending:
    """From the module's outputs at its own weights, and at others far from those."""
    with torch.no_grad():
        trials = [prepared.trial(sample), prepared.trial(sample[:1])]
        if endings.find(trials).returns == "logits":
            return endings.Ending()
        moved = copy.deepcopy(prepared)
        random = torch.Generator().manual_seed(0)
        for shift in _SHIFTS:
            for tensor, own in zip(moved.parameters(), prepared.parameters(), strict=True):
                tensor.copy_(own + shift * torch.rand(own.shape, generator=random).to(own) / math.prod(own.shape[1:]))
            with suppress(RuntimeError, ValueError):  # The module cannot run at such weights.
                trials.append(moved.trial(sample))
    return endings.find(trials)
