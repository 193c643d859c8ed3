"""From a user's module to a private one that takes the study's rows and returns logits or numbers."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from datablame.errors import ModelError, OptionError, first_line

DOUBLE_UP_TO = 20_000
"""Networks with no more parameters than this run in double precision, where it costs next to nothing."""

_SQUASHES = (nn.Softmax, nn.LogSoftmax, nn.Sigmoid)


class Prepared(nn.Module):
    """The user's module, under the name `net`, between the reshaping of its input and of its output."""

    def __init__(self, net: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self.net, self.shape, self.input_dtype, self.ending = net, shape, dtype, "logits"

    def forward(self, rows: Tensor) -> Tensor:
        outputs = self.net(rows.to(self.input_dtype).reshape(-1, *self.shape))
        if not isinstance(outputs, Tensor):
            outputs = outputs["logits"] if isinstance(outputs, dict) else outputs[0]
        outputs = outputs.reshape(rows.shape[0], -1)
        if self.ending == "softmax":
            outputs = outputs.clamp(min=torch.finfo(outputs.dtype).tiny).log()
        elif self.ending == "sigmoid":
            outputs = outputs.logit(torch.finfo(outputs.dtype).eps)
        return outputs  # type: ignore[no-any-return]


def choose_device(name: object) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device  # type: ignore[call-overload, no-any-return]
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(
            f"The device {name!r} is not available ({first_line(error)}); use 'cpu', or leave it out."
        ) from error


def prepare(net: nn.Module, sample: Tensor, device: torch.device) -> Prepared:
    """Try the precisions and shapes that the rows could be meant in, and keep the first that the net takes."""
    parameters = list(net.parameters())
    if not parameters:
        raise ModelError("The network has no parameters; give a trained one.")
    own = torch.float64 if parameters[0].dtype == torch.float64 else torch.float32
    small = sum(tensor.numel() for tensor in parameters) <= DOUBLE_UP_TO and device.type != "mps"
    failure = None
    for precision in dict.fromkeys([torch.float64 if small else own, own]):
        private = copy.deepcopy(net).to(device, precision).eval()
        whole_numbers = not sample.is_floating_point() or bool((sample % 1 == 0).all())
        for dtype in (precision, torch.int64)[: 1 + whole_numbers]:
            for shape in _shapes(tuple(sample.shape[1:])):
                prepared = Prepared(private, shape, dtype).eval()
                try:
                    with torch.no_grad():
                        if prepared(sample.to(device)).shape[1] == prepared(sample[:1].to(device)).shape[1]:
                            return prepared
                except Exception as error:  # The user's own code runs here.
                    failure = failure or (error if precision == own else None)
    reason = "its outputs are not one for each row" if failure is None else first_line(failure)
    raise ModelError(
        f"The network cannot take rows of shape {tuple(sample.shape[1:])} ({reason}); give the features that it was "
        "trained on, its preprocessor, or the size of its pictures."
    )


def _shapes(given: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    size = math.prod(given)
    pictures = [
        (channels, side, side) for channels in (1, 3) if channels * (side := math.isqrt(size // channels)) ** 2 == size
    ]
    yield from dict.fromkeys([given, (size,), (1, *given), *(pictures if len(given) == 1 else [])])


def expose_logits(prepared: Prepared, sample: Tensor) -> None:
    """Undo a final softmax or sigmoid: by removing its layer, which loses no precision, or else by a logarithm."""
    called: list[tuple[nn.Module, Any]] = []
    squashes = [part for part in prepared.modules() if type(part) in _SQUASHES]
    hooks = [part.register_forward_hook(lambda part, _, output: called.append((part, output))) for part in squashes]
    with torch.enable_grad():
        free = {name: value.detach().requires_grad_() for name, value in prepared.named_parameters()}
        outputs = torch.func.functional_call(prepared, free, (sample,))
    for hook in hooks:
        hook.remove()
    last, made = called[-1] if called else (None, None)
    if (
        made is not None
        and sum(part is last for part, _ in called) == 1
        and torch.equal(made.flatten(), outputs.flatten())
    ):
        last.__class__ = nn.Identity
        return
    if outputs.shape[1] > 1:
        if (outputs >= 0).all() and torch.allclose(outputs.sum(1), outputs.new_ones(1), atol=1e-4):
            prepared.ending = "softmax"
        return
    step = outputs.grad_fn
    while step is not None and step.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice")):
        step = step.next_functions[0][0]
    if step is not None and step.name().startswith("Sigmoid"):
        prepared.ending = "sigmoid"
