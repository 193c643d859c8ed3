"""Choosing the device that networks and pretrained encoders run on. Importing this loads torch."""

import torch

from datablame.errors import OptionError, first_line
from datablame.models.loading import openmp

_WITHOUT_DOUBLE_PRECISION = ("mps",)


def choose_device(name: object) -> torch.device:
    openmp.avoid_clash()
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device  # type: ignore[call-overload, no-any-return]
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(
            f"The device {name!r} is not available ({first_line(error)}); use 'cpu', or leave it out."
        ) from error


def has_double_precision(device: torch.device) -> bool:
    return device.type not in _WITHOUT_DOUBLE_PRECISION


def in_double(tensor: torch.Tensor) -> torch.Tensor:
    """On its own device if that can hold it, and otherwise on the CPU."""
    return (tensor if has_double_precision(tensor.device) else tensor.cpu()).double()


def moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """On that device, in single precision if it has no double."""
    if tensor.dtype == torch.float64 and not has_double_precision(device):
        tensor = tensor.float()
    return tensor.to(device)
