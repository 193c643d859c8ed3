"""A convolution as a matrix that multiplies patches of its input, and each row's gradient in that matrix."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from datablame.models.torch import private_names
from datablame.numerics.matrix_products import uses_onednn

_WIDE_PICTURE = _MANY_CHANNELS = 8
"""So many numbers in single precision fill a vector register."""


def patches(part: nn.Conv2d, pictures: Tensor) -> Tensor:
    """(rows, positions, inputs), with a 1 for the bias.

    They are copied once. Wide pictures are copied line by line, which leaves positions innermost.
    """
    pictures = _padded(part, pictures)
    is_wide = pictures.shape[3] >= _WIDE_PICTURE * part.stride[1]
    windows = pictures.contiguous() if is_wide else pictures
    for axis, size, stride, gap in zip((2, 3), part.kernel_size, part.stride, part.dilation, strict=True):
        windows = windows.unfold(axis, gap * (size - 1) + 1, stride)[..., ::gap]
    windows = windows.permute(0, 2, 3, 1, 4, 5)
    places, patch_size = windows.shape[:3], windows.shape[3:].numel()
    width = patch_size + (part.bias is not None)
    copied = pictures.new_empty((width, *places)).movedim(0, 3) if is_wide else pictures.new_empty((*places, width))
    copied[..., :patch_size].unflatten(3, windows.shape[3:]).copy_(windows)
    copied[..., patch_size:] = 1
    return copied.flatten(1, 2)


def is_faster_in_groups(part: nn.Conv2d, pictures: Tensor) -> bool:
    """Whether `row_gradients` beats a product with the patches. oneDNN needs enough channels to fill its registers."""
    return uses_onednn(pictures) and part.in_channels >= _MANY_CHANNELS and part.kernel_size != (1, 1)


def row_gradients(part: nn.Conv2d, pictures: Tensor, slopes: Tensor) -> Tensor:
    """(rows, outputs, inputs), from the gradients in the layer's output, with no patch copied.

    The batch is read as one picture, in which each row's channels are a group with weights of its own.
    """
    row_count = len(pictures)
    in_weights: Tensor = conv2d_weight(
        _padded(part, pictures).flatten(0, 1)[None],
        (row_count * part.out_channels, part.in_channels, *part.kernel_size),
        slopes.flatten(0, 1)[None],
        stride=part.stride,
        dilation=part.dilation,
        groups=row_count,
    ).reshape(row_count, part.out_channels, -1)
    return in_weights if part.bias is None else torch.cat([in_weights, slopes.sum((2, 3))[..., None]], 2)


def _padded(part: nn.Conv2d, pictures: Tensor) -> Tensor:
    margins = private_names.margins(part)
    return functional.pad(pictures, margins) if any(margins) else pictures
