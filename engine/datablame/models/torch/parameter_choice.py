"""Which of a network's parameters gradients are taken in."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from torch import nn

from datablame.errors import OptionError, choices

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
