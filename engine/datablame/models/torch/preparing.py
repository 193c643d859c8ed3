"""From a user's module to a private one that takes the study's rows and returns logits or numbers."""

import copy
import math
from contextlib import suppress

import torch
from torch import Tensor, nn

from datablame.errors import ModelError, OptionError, first_line
from datablame.models.torch import endings
from datablame.models.torch.tasks import Batch, Task, TensorTask, TokenTask, index_batch

DOUBLE_UP_TO = 20_000
"""Networks with no more parameters than this run in double precision, where it costs next to nothing."""

_SHIFTS = (3.0, -3.0, 30.0, -30.0)
"""How far the weights are moved to see whether outputs are probabilities by construction."""


class Prepared(nn.Module):
    """The user's module, under the name `net`, called as its task says and read as logits or numbers."""

    def __init__(self, net: nn.Module, task: Task) -> None:
        super().__init__()
        self.net = net
        self.task = task
        self.ending = endings.Ending()
        self._kept: list[tuple[nn.Module, str, Tensor]] = []

    @property
    def input_dtype(self) -> torch.dtype:
        return self.task.input_dtype

    def forward(self, batch: Batch) -> Tensor:
        if self.ending.squash is None:
            return self.ending.logits(self.outputs(batch), {})
        return self.ending.logits(*self.probe(batch))

    def probe(self, batch: Batch) -> endings.Probe:
        with endings.SquashInputs() as squashed:
            return self.outputs(batch), squashed.last

    def outputs(self, batch: Batch) -> Tensor:
        """What the user's module returns, as (rows, outputs)."""
        try:
            return self.task.outputs(self.net, batch)
        finally:
            for part, name, tensor in self._kept:
                vars(part)[name] = tensor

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


def choose_device(name: object) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device  # type: ignore[call-overload, no-any-return]
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(
            f"The device {name!r} is not available ({first_line(error)}); use 'cpu', or leave it out."
        ) from error


def prepare(net: nn.Module, sample: Tensor, padding_token: int | None) -> Prepared:
    """Try the precisions and shapes that the rows could be meant in, and keep the first that the net takes."""
    parameters = list(net.parameters())
    if not parameters:
        raise ModelError("The network has no parameters; give a trained one.")
    user_precision = torch.float64 if parameters[0].dtype == torch.float64 else torch.float32
    is_small = sum(tensor.numel() for tensor in parameters) <= DOUBLE_UP_TO and sample.device.type != "mps"
    failure = None
    for precision in dict.fromkeys([torch.float64 if is_small else user_precision, user_precision]):
        private = copy.deepcopy(net).to(sample.device, precision).eval()
        for task in _candidate_tasks(sample, precision, padding_token):
            prepared = Prepared(private, task).eval()
            try:
                with torch.no_grad():
                    if prepared(task.batch(sample)).shape[1] == prepared(task.batch(sample[:1])).shape[1]:
                        prepared.keep_attributes()
                        return prepared
            except ModelError:
                raise
            except Exception as error:  # The user's own code runs here.
                if failure is None and precision == user_precision:
                    failure = error
    reason = "its outputs are not one for each row" if failure is None else first_line(failure)
    raise ModelError(
        f"The network cannot take rows of shape {tuple(sample.shape[1:])} ({reason}); give the features that it was "
        "trained on, its preprocessor, or the size of its pictures. Its forward must take one tensor of rows."
    )


def _candidate_tasks(sample: Tensor, precision: torch.dtype, padding_token: int | None) -> list[Task]:
    if padding_token is not None:
        return [TokenTask(padding_token)]
    has_fractions = sample.is_floating_point() and (sample % 1 != 0).any()
    dtypes = [precision] if has_fractions else [precision, torch.int64]
    return [TensorTask(shape, dtype) for dtype in dtypes for shape in _candidate_shapes(tuple(sample.shape[1:]))]


def _candidate_shapes(row_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """A row as it is, flat, with one channel, and as a square picture if it is flat and has the size of one."""
    size = math.prod(row_shape)
    shapes = [row_shape, (size,), (1, *row_shape)]
    for channels in (1, 3):
        side = math.isqrt(size // channels)
        if len(row_shape) == 1 and channels * side**2 == size:
            shapes.append((channels, side, side))
    return list(dict.fromkeys(shapes))


def find_ending(prepared: Prepared, sample: Batch) -> endings.Ending:
    """The ending that explains the module's outputs at the user's weights, and at others far from those."""
    with torch.no_grad():
        probes = [prepared.probe(sample), prepared.probe(index_batch(sample, slice(1)))]
        if endings.find(probes).returns == "logits":
            return endings.Ending()
        moved = copy.deepcopy(prepared)
        random = torch.Generator().manual_seed(0)
        for shift in _SHIFTS:
            for tensor, original in zip(moved.parameters(), prepared.parameters(), strict=True):
                noise = torch.rand(original.shape, generator=random).to(original)
                tensor.copy_(original + shift * noise / math.prod(original.shape[1:]))
            with suppress(RuntimeError, ValueError):  # The module cannot run at such weights.
                probes.append(moved.probe(sample))
    return endings.find(probes)
