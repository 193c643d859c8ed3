"""PyTorch's files. Without trust, only tensors, plain data and stock layers are loaded."""

import io
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from datablame.errors import ModelError, TrustError, listing
from datablame.models.family import ModelFile
from datablame.models.torch.loading import weights
from datablame.models.torch.loading.exported import Exported
from datablame.models.torch.network import LOCK
from datablame.remarks import Remedy

_STOCK_LAYERS = [
    *(nn.Sequential, nn.Linear, nn.Conv1d, nn.Conv2d, nn.Embedding, nn.Flatten, nn.Unflatten, nn.Identity),
    *(nn.Dropout, nn.Dropout2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm),
    *(nn.MaxPool1d, nn.MaxPool2d, nn.AvgPool1d, nn.AvgPool2d),
    *(nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d),
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish),
    *(nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Softmax, nn.LogSoftmax),
]


class _Placeholder:
    """Stands for whatever a checkpoint holds beside its weights, such as a Namespace or a Path."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def load(file: ModelFile) -> Any:
    """A module, or weights in some container."""
    if file.name.lower().endswith(".onnx"):
        raise weights.no_gradients(file.name, "ONNX")
    if not file.members:
        tensors = safetensors.torch.load(file.content)
        return {name: tensors[name] for name in sorted(tensors, key=weights.natural_order)}
    members = {Path(member).name for member in file.members}
    if "constants.pkl" in members:
        raise weights.no_gradients(file.name, "TorchScript")
    if "data.pkl" in members:
        return _load_saved(file.content, file.name, file.trust)
    if not file.trust:
        raise TrustError(
            f"{file.name} is an exported program, which runs code when it is opened; if you know where it came from, ",
            Remedy("trust", True),
            ".",
        )
    return Exported(file.content)


def dumps_if_safe(net: nn.Module) -> tuple[str, bytes] | None:
    """The suffix and content of a file of the whole module, if that opens without trust."""
    stream = io.BytesIO()
    try:
        torch.save(net, stream)
        _load_saved(stream.getvalue(), "The network", trust=False)
    except Exception:
        return None
    return ".pt", stream.getvalue()


def _load_saved(content: bytes, name: str, trust: bool) -> Any:
    """What `torch.save` wrote. Weights load without trust even where other types lie beside them."""
    stock_names = {f"{layer.__module__}.{layer.__name__}" for layer in _STOCK_LAYERS}
    unknown = sorted(set(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))) - stock_names)
    placeholders: list[Any] = [(type("Placeholder", (_Placeholder,), {}), type_name) for type_name in unknown]
    try:
        with LOCK, torch.serialization.safe_globals([*_STOCK_LAYERS, *placeholders]):
            saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        if not isinstance(saved, nn.Module):
            return weights.tensors_in(saved)
        if not unknown:
            return saved
    except (pickle.UnpicklingError, ModelError, TypeError):
        if not unknown:
            raise
    if not trust:
        raise TrustError(
            f"{name} holds {listing(unknown, 3)}, which could run code; save its state_dict or, if you know "
            "where it came from, ",
            Remedy("trust", True),
            ".",
        )
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
