"""A private copy of a user's module, which takes the study's rows and returns logits or numbers."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from datablame.models.torch import output_activations
from datablame.models.torch.tasks import Batch, Task, first_tensor, map_batch
from datablame.numerics.matrix_products import ChannelsLast, FasterLinear


class Wrapper(nn.Module):
    """The user's module, under the name `net`, called as its task says and read as logits or numbers."""

    def __init__(self, net: nn.Module, task: Task) -> None:
        super().__init__()
        self.net = net
        self.task = task
        self.activation = output_activations.OutputActivation()
        self.vmap_fails = False
        self.takes_channels_last = False
        self.writes_to_input = False
        self.needs_two_rows = False
        self.takes_token_ids = False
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
        if self.needs_two_rows and len(first_tensor(batch)) == 1:
            return self.outputs(map_batch(lambda row: torch.cat([row, row]), batch))[:1]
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
