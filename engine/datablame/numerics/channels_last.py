"""Pictures kept with their channels innermost, on which a CPU convolves and pools several times as fast."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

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
