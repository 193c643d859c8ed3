"""Copies of a user's module that can themselves be copied, saved and sent to a worker."""

import copy
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from datablame.errors import ModelError, first_line
from datablame.models import traversal


def copied(net: nn.Module) -> nn.Module:
    """A deep copy, without `torch.compile`'s wrapper.

    `weight_norm`, pruning and a module that remembers an activation all leave a computed tensor in an attribute,
    which PyTorch refuses to copy. It is copied without its history.
    """
    net = getattr(net, "_orig_mod", net)
    computed = [part for part, _ in traversal.objects(net) if isinstance(part, Tensor) and not part.is_leaf]
    try:
        private = copy.deepcopy(net, {id(tensor): tensor.detach().clone() for tensor in computed})
    except Exception as error:  # The user's own code runs here.
        raise ModelError(f"The network cannot be copied ({first_line(error)}); remove that part of it.") from error
    for part in private.modules():
        if parametrize.is_parametrized(part):
            part.__class__ = _picklable_class(part)
    return private


def _picklable_class(part: Any) -> type:
    """Like the class that PyTorch makes for a parametrized layer, which refuses to be pickled."""
    properties = {name: property(partial(_parametrized, name)) for name in part.parametrizations}
    return type(type(part).__name__, type(part).__bases__, properties)


def _parametrized(name: str, part: Any) -> Any:
    return part.parametrizations[name]()
