"""From a user's module to a private one that takes the study's rows and returns logits or numbers."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import pairwise

import torch
from torch import Tensor, nn

from datablame.data.row_sources import RowSource
from datablame.errors import ModelError, first_line
from datablame.models.devices import has_double_precision
from datablame.models.torch import output_activations, private_names
from datablame.models.torch.tasks import Batch, Task, candidate_tasks, first_tensor, index_batch, map_batch
from datablame.numerics.matrix_products import ChannelsLast, FasterLinear

DOUBLE_UP_TO = 20_000
"""Networks with no more parameters than this run in double precision, where it costs next to nothing."""

_SHIFTS = (3.0, -3.0, 30.0, -30.0)
"""How far the weights are moved to see whether outputs are probabilities by construction."""


class Wrapper(nn.Module):
    """The user's module, under the name `net`, called as its task says and read as logits or numbers."""

    def __init__(self, net: nn.Module, task: Task) -> None:
        super().__init__()
        self.net = net
        self.task = task
        self.activation = output_activations.OutputActivation()
        self.vmap_fails = False
        self.takes_channels_last = False
        self.writes_to_input = True
        # By name, which finds them in scripted and exported modules too.
        self._is_recurrent = any("weight_hh" in name for name, _ in net.named_parameters())
        self._tensor_attributes: list[tuple[nn.Module, str, Tensor]] = []

    def forward(self, batch: Batch) -> Tensor:
        if self.activation.function_name is None:
            return self.activation.logits(self.outputs(batch), {})
        return self.activation.logits(*self.probe(batch))

    def probe(self, batch: Batch) -> output_activations.Probe:
        with output_activations.ActivationInputs() as activation_inputs:
            return self.outputs(batch), activation_inputs.last

    def outputs(self, batch: Batch) -> Tensor:
        """What the user's module returns, as (rows, outputs)."""
        if self.writes_to_input:
            batch = map_batch(torch.clone, batch)
        try:
            with _without_cudnn() if self._is_recurrent else nullcontext():
                return self.task.outputs(self.net, batch)
        finally:
            for part, name, tensor in self._tensor_attributes:
                vars(part)[name] = tensor

    @contextmanager
    def shortcuts(self) -> Iterator[None]:
        """Faster ways to the same outputs, for a pass outside `vmap`."""
        with FasterLinear(), ChannelsLast() if self.takes_channels_last else nullcontext():
            yield

    def preserve_tensor_attributes(self) -> None:
        """From now on, put the module's plain tensors back after each call.

        `weight_norm` and its kin store what they compute, and a tensor left from a pass under autograd or `vmap`
        can be neither copied nor pickled.
        """
        self._tensor_attributes = [
            (part, name, value)
            for part in self.net.modules()
            for name, value in vars(part).items()
            if isinstance(value, Tensor)
        ]


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's recurrent layers have no backward pass in evaluation mode, and no second derivative.

    `cudnn.flags` will not do: it reads the older TF32 switch, which raises once `fp32_precision` has been set.
    """
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def wrap(net: nn.Module, source: RowSource, sample: Tensor) -> Wrapper:
    """A private copy of the network, in the first precision and task under which it takes this sample of the rows."""
    parameters = list(net.parameters())
    if not parameters:
        raise ModelError("The network has no parameters; give a trained one.")
    has_double = has_double_precision(sample.device)
    user_precision = torch.float64 if parameters[0].dtype == torch.float64 and has_double else torch.float32
    is_small = sum(tensor.numel() for tensor in parameters) <= DOUBLE_UP_TO and has_double
    failure = None
    for precision in dict.fromkeys([torch.float64 if is_small else user_precision, user_precision]):
        private = copy.deepcopy(net).to(precision).to(sample.device).eval()
        for task in candidate_tasks(private, source, precision):
            wrapper = Wrapper(private, task).eval()
            try:
                with torch.no_grad():
                    if wrapper(task.batch(sample)).shape[1] == wrapper(task.batch(sample[:1])).shape[1]:
                        wrapper.preserve_tensor_attributes()
                        wrapper.writes_to_input = _writes_to_input(wrapper, task.batch(sample.clone()))
                        return wrapper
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


def _writes_to_input(wrapper: Wrapper, batch: Batch) -> bool:
    """As `x /= 255` does, whether or not these rows' values change."""
    wrapper.writes_to_input, before = False, private_names.write_count(first_tensor(batch))
    wrapper.outputs(batch)
    return private_names.write_count(first_tensor(batch)) != before


def can_take_channels_last(wrapper: Wrapper, sample: Batch) -> bool:
    """Whether that order is faster here, and the module's own code does not depend on the usual one."""
    weights = [part.weight for part in wrapper.modules() if type(part) is nn.Conv2d]
    if not weights or not weights[0].is_cpu or weights[0].dtype != torch.float32:
        return False
    with torch.no_grad(), suppress(RuntimeError):
        expected = wrapper.outputs(sample)
        with ChannelsLast():
            return bool((wrapper.outputs(sample) - expected).abs().max() <= 1e-4 * expected.abs().max())
    return False


def pool_before_relu(wrapper: Wrapper, sample: Batch) -> None:
    """The two commute, and the ReLU then has a fraction of the numbers. Undone if the module's own code can tell."""
    places = [
        (part, place)
        for part in wrapper.modules()
        if type(part) is nn.Sequential
        for place, pair in enumerate(pairwise(part))
        if tuple(map(type, pair)) == (nn.ReLU, nn.MaxPool2d)
    ]

    def swap() -> None:
        for part, place in places:
            part[place], part[place + 1] = part[place + 1], part[place]

    if not places:
        return
    with torch.no_grad():
        expected = wrapper.outputs(sample)
        swap()
        with suppress(Exception):  # The user's own code runs here.
            if torch.equal(wrapper.outputs(sample), expected):
                return
    swap()


def find_activation(wrapper: Wrapper, sample: Batch) -> output_activations.OutputActivation:
    """The activation that explains the module's outputs at the user's weights, and at others far from those."""
    with torch.no_grad():
        probes = [wrapper.probe(sample), wrapper.probe(index_batch(sample, slice(1)))]
        if output_activations.find(probes).returns == "logits":
            return output_activations.OutputActivation()
        moved = copy.deepcopy(wrapper)
        random = torch.Generator().manual_seed(0)
        for shift in _SHIFTS:
            for tensor, original in zip(moved.parameters(), wrapper.parameters(), strict=True):
                noise = torch.rand(original.shape, generator=random).to(original)
                tensor.copy_(original + shift * noise / math.prod(original.shape[1:]))
            with suppress(RuntimeError, ValueError):  # The module cannot run at such weights.
                probes.append(moved.probe(sample))
    return output_activations.find(probes)
