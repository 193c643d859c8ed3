"""Matrix products through oneDNN, which on AMD processors is up to twice as fast as the library behind `@`."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def uses_onednn(tensor: Tensor) -> bool:
    return _HAS_ONEDNN and tensor.is_cpu and tensor.dtype == torch.float32


def products(left: Tensor, right: Tensor) -> Tensor:
    """left rightᵀ."""
    if uses_onednn(left) and min(*left.shape, len(right)) >= 32:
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
