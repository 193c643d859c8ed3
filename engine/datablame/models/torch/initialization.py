"""A network's weights drawn anew from a seed, without disturbing the user's random generator."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from datablame.models.torch import private_names
from datablame.models.torch.layers.parameter_layout import State, state_of
from datablame.models.torch.network import LOCK, Network


def fresh_state(network: Network, seed: int) -> State:
    """The trained parameters drawn anew, as each layer draws its own. Frozen layers stay."""
    trained = set(network.layout.names)
    with seeded(seed, torch.device("cpu")), torch.no_grad():
        module = copy.deepcopy(network.module).cpu()
        for prefix, part in module.named_modules():
            _redraw(part, [tensor for name, tensor in part.named_parameters(prefix, recurse=False) if name in trained])
    return {name: tensor.to(network.like.device) for name, tensor in state_of(module).items()}


def _redraw(part: nn.Module, trained: list[nn.Parameter]) -> None:
    """A matrix that the layer's own method misses, as it does those behind `weight_norm`, is drawn as a linear one."""
    if isinstance(part, parametrize.ParametrizationList):
        if trained and (weight := part()).ndim > 1:
            part.right_inverse(nn.init.kaiming_uniform_(torch.empty_like(weight), a=math.sqrt(5)))
        return
    matrices = [tensor.fill_(math.nan) for tensor in trained if tensor.ndim > 1]
    reset = private_names.initialiser(part)
    if reset is not None and (trained or not list(part.parameters())):
        reset()
    for matrix in matrices:
        if matrix.isnan().any():
            nn.init.kaiming_uniform_(matrix, a=math.sqrt(5))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generator, and hand it back to the user as it was."""
    generator = _default_generator(device)
    with LOCK:
        before = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(before)


def _default_generator(device: torch.device) -> Any:
    if device.type == "mps":
        return private_names.mps_generator()
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
