"""PyTorch's files. Without trust, only tensors, plain data and stock layers are loaded."""

import io
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from datablame.errors import HOW_TO_TRUST, Error, ModelError, TrustError, first_line, listing
from datablame.models.torch import weights
from datablame.models.torch.copying import copied
from datablame.models.torch.exported import Exported
from datablame.models.torch.network import LOCK

_STOCK = [
    getattr(nn, name)
    for name in """Sequential Linear Conv1d Conv2d Embedding Flatten Unflatten Identity Dropout Dropout2d BatchNorm1d
    BatchNorm2d LayerNorm GroupNorm MaxPool1d MaxPool2d AvgPool1d AvgPool2d AdaptiveAvgPool1d AdaptiveAvgPool2d
    AdaptiveMaxPool2d ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Mish Tanh Sigmoid Softplus Softmax
    LogSoftmax""".split()  # noqa: SIM905
]


class _Inert:
    """Stands for whatever a checkpoint holds beside its weights, such as a Namespace or a Path."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def loads(content: bytes, name: str, trust: bool) -> Any:
    """A module, or weights in some container."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        tensors = safetensors.torch.load(content)
        return {key: tensors[key] for key in sorted(tensors, key=weights.naturally)}
    members = {Path(member).name for member in zipfile.ZipFile(io.BytesIO(content)).namelist()}
    if "constants.pkl" in members:
        raise foreign(name, "TorchScript")
    if "data.pkl" not in members:
        if not trust:
            raise TrustError(
                f"{name} is an exported program, which runs code when it is opened; if you know where it came "
                f"from, {HOW_TO_TRUST}."
            )
        return Exported(content)
    stock = {f"{kind.__module__}.{kind.__name__}" for kind in _STOCK}
    strangers = sorted(set(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))) - stock)
    stubs: list[Any] = [(type("Inert", (_Inert,), {}), stranger) for stranger in strangers]
    with suppress(*((pickle.UnpicklingError, ModelError, TypeError) if strangers else ())):
        with LOCK, torch.serialization.safe_globals(_STOCK + stubs):
            saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        if not isinstance(saved, nn.Module):
            return weights.tensors_in(saved)
        if not strangers:
            return saved
    if not trust:
        raise TrustError(
            f"{name} holds {listing(strangers, 3)}, which could run code; save its state_dict or, if you know "
            f"where it came from, {HOW_TO_TRUST}."
        )
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)


def foreign(name: str, kind: str) -> ModelError:
    return ModelError(
        f"{name} is {kind}, which gives no per-row gradients; save the original network with "
        "torch.save(model.state_dict(), 'weights.pt') or torch.export.save(torch.export.export(model.eval(), "
        "(rows,)), 'model.pt2')."
    )


def dumps_if_safe(net: nn.Module) -> bytes | None:
    stream = io.BytesIO()
    try:
        torch.save(net, stream)
        loads(stream.getvalue(), "", trust=False)
    except Exception:
        return None
    return stream.getvalue()


def as_network(saved: Any, architecture: Any, activation: str | None, trust: bool) -> nn.Module:
    """A module of the study's own, which no later change by the caller reaches."""
    if architecture is None:
        return copied(saved) if isinstance(saved, nn.Module) else weights.mlp(weights.tensors_in(saved), activation)
    tensors = weights.tensors_in(saved)
    if isinstance(architecture, nn.Module):
        return weights.loaded_into(copied(architecture), tensors)
    path = Path(str(architecture)).expanduser()
    if not path.is_file():
        raise ModelError(f"There is no file at {path}; give the architecture as a module or as the path of a model.py.")
    if not trust:
        raise TrustError(f"{path.name} is code; if you know where it came from, {HOW_TO_TRUST}.")
    return copied(_defined_in(path, tensors))


def _defined_in(path: Path, tensors: dict[str, torch.Tensor]) -> nn.Module:
    """The last thing in the file that is, or builds with no arguments, a module that the weights fit."""
    # The name is not importable, so that a saved study carries the code itself.
    names: dict[str, Any] = {"__name__": "datablame_architecture", "__file__": str(path)}
    try:
        exec(compile(path.read_bytes(), path.name, "exec"), names)
    except (Exception, SystemExit) as error:
        raise ModelError(
            f"{path.name} failed to run ({first_line(error)}); keep only the network's definition in it."
        ) from error
    failure: Error = ModelError(
        f"{path.name} defines no network that can be built without arguments; add a line such as model = Net(...)."
    )
    for name, value in reversed(names.items()):
        own_class = isinstance(value, type) and issubclass(value, nn.Module) and value.__module__ == names["__name__"]
        if isinstance(value, nn.Module) or own_class or name in ("build", "build_model", "get_model", "create_model"):
            try:
                return weights.loaded_into(value if isinstance(value, nn.Module) else value(), tensors)
            except ModelError as error:
                failure = error
            except Exception:  # It needs arguments, or is no network.
                continue
    raise failure
