"""The study's own copy of a module, which can be saved and sent to a worker, and which of its parameters are frozen."""

import copy
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from datablame.errors import ModelError, OptionError, choices, first_line
from datablame.models import traversal
from datablame.models.torch import private_names


def copied(net: nn.Module) -> nn.Module:
    """A deep copy, without `torch.compile`'s wrapper, mixed precision or sparse gradients.

    `weight_norm`, pruning and a module that remembers an activation all leave a computed tensor in an attribute,
    which PyTorch refuses to copy. It is copied without its history.
    """
    net = private_names.without_compilation(net)
    computed = [part for part, _ in traversal.objects(net) if isinstance(part, Tensor) and not part.is_leaf]
    try:
        private: nn.Module = copy.deepcopy(net, {id(tensor): tensor.detach().clone() for tensor in computed})
    except Exception as error:  # The user's own code runs here.
        raise ModelError(f"The network cannot be copied ({first_line(error)}); remove that part of it.") from error
    for part in private.modules():
        private_names.remove_autocast(part)
        if isinstance(part, nn.Embedding | nn.EmbeddingBag):
            part.sparse = False  # The same gradients, in a form that can be joined with the others.
        if parametrize.is_parametrized(part):
            part.__class__ = _picklable_class(part)
    return private


def _picklable_class(part: Any) -> type:
    """Like the class that PyTorch makes for a parametrized layer, which refuses to be pickled."""
    properties = {name: property(partial(_parametrized, name)) for name in part.parametrizations}
    return type(type(part).__name__, type(part).__bases__, properties)


def _parametrized(name: str, part: Any) -> Any:
    return part.parametrizations[name]()


ALL = "all"


def named(net: nn.Module, wanted: str | Iterable[str]) -> list[str]:
    """The parameters that these names cover. A name is any run of parts of a parameter's own, and may hold `*`."""
    known = [name for name, _ in net.named_parameters()]
    patterns = wanted.split(",") if isinstance(wanted, str) else list(wanted)
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise OptionError(f"parameters takes the names of layers, or {ALL!r}; got {wanted!r:.80}.")
    chosen: set[str] = set()
    for pattern in map(str.strip, patterns):
        matches = [name for name in known if pattern == ALL or fnmatchcase(f".{name}.", f"*.{pattern}.*")]
        if not matches:
            layers = dict.fromkeys(name.rpartition(".")[0] or name for name in reversed(known))
            raise OptionError(f"The network has no layer {pattern!r} with parameters; {choices(pattern, layers)}")
        chosen.update(matches)
    return [name for name in known if name in chosen]


def freeze_others(net: nn.Module, trained: Collection[str]) -> None:
    for name, tensor in net.named_parameters():
        tensor.requires_grad_(name in trained)
