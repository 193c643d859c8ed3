"""Every private name of PyTorch and Accelerate that datablame relies on. A test fails if one of them goes."""

from collections.abc import Callable
from typing import Any


def without_compilation(net: Any) -> Any:
    """The module inside `torch.compile`'s wrapper, or any other object as it is."""
    return getattr(net, "_orig_mod", net)


def remove_autocast(part: Any) -> None:
    """Accelerate, and so `Trainer(bf16=True)`, leaves a mixed-precision `forward` on the module itself."""
    if (original := vars(part).pop("_original_forward", None)) is None:
        return
    del part.forward
    if part.forward != original:
        part.forward = original


def has_pre_hooks(part: Any) -> bool:
    return bool(part._forward_pre_hooks)


def has_hooks(part: Any) -> bool:
    return bool(part._forward_hooks) or has_pre_hooks(part)


def write_count(tensor: Any) -> int:
    """How often it, or a view of it, has been changed in place."""
    return int(tensor._version)


def margins(convolution: Any) -> list[int]:
    """Its padding as `functional.pad` takes it, with "same" worked out."""
    return list(convolution._reversed_padding_repeated_twice)


def initialiser(part: Any) -> Callable[[], None] | None:
    """The method with which a layer draws its own weights. That of an attention layer is private."""
    return getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None))


def mps_generator() -> Any:
    import torch

    return torch.mps._get_default_mps_generator()
