"""Faster ways for torch to multiply and convolve on a CPU.

Products go through oneDNN, which on AMD processors with AVX-512 is up to twice as fast as the library behind `@`.
With AVX2 alone it is a tenth slower.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_ONEDNN_MULTIPLIES_FASTER = torch.backends.cpu.get_cpu_capability() != "AVX2"


def uses_onednn(tensor: Tensor) -> bool:
    return _HAS_ONEDNN and tensor.is_cpu and tensor.dtype == torch.float32


def products(left: Tensor, right: Tensor) -> Tensor:
    """left rightᵀ."""
    if _ONEDNN_MULTIPLIES_FASTER and uses_onednn(left) and min(*left.shape, len(right)) >= 32:
        rows = left.contiguous()
        weights = rows if right is left else right.contiguous()
        return torch.ops.mkldnn._linear_pointwise(rows, weights, None, "none", [], "")  # type: ignore[no-any-return]
    return left @ right.T


class FasterLinear(TorchFunctionMode):
    """While this is entered, a linear layer that autograd does not follow goes through `products`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3:
            rows, weight, bias = args
            is_followed = torch.is_grad_enabled() and any(
                tensor is not None and tensor.requires_grad for tensor in args
            )
            if rows.ndim >= weight.ndim == 2 and not (is_followed or rows.is_nested):
                outputs = products(rows.flatten(0, -2), weight).unflatten(0, rows.shape[:-1])
                return outputs if bias is None else outputs.add_(bias)
        return func(*args, **(kwargs or {}))


# Pictures kept with their channels innermost, on which a CPU convolves and pools several times as fast.


_VIEWS = (Tensor.view, torch.ops.aten.view.default)


class ChannelsLast(TorchFunctionMode):
    """While this is entered, convolutions take and give that order. Shapes and values stay as they were."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and args and args[0].ndim == 4 and args[0].stride(1) != 1:
            reordered = args[0].permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format)
            args = (reordered.permute(0, 3, 1, 2), *args[1:])
        if func in _VIEWS:
            with suppress(RuntimeError):  # A view that flattens the pictures needs them in their usual order.
                return func(*args, **(kwargs or {}))
            args = (args[0].contiguous(), *args[1:])
        return func(*args, **(kwargs or {}))
