"""Building the study's module from what the user gave: a module, or weights with or without their architecture."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from datablame.errors import ModelError, TrustError, first_line
from datablame.models.torch.loading import weights
from datablame.models.torch.loading.copying import copied
from datablame.remarks import Remedy

# This name cannot be imported, so a saved study carries the code itself.
_MODULE_NAME = "datablame_architecture"
_FACTORY_NAMES = ("build", "build_model", "get_model", "create_model")


def as_network(saved: Any, *, architecture: Any, activation: str | None, trust: bool) -> nn.Module:
    """A new module, which no later change by the caller reaches. `architecture` is a module or a model.py."""
    if architecture is None and isinstance(saved, nn.Module):
        return copied(saved)
    tensors = weights.tensors_in(saved)
    if architecture is None:
        return weights.mlp(tensors, activation)
    if isinstance(architecture, nn.Module):
        return weights.loaded_into(copied(architecture), tensors)
    path = Path(str(architecture)).expanduser()
    if not path.is_file():
        raise ModelError(f"There is no file at {path}; give the architecture as a module or as the path of a model.py.")
    if not trust:
        raise TrustError(f"{path.name} is code; if you know where it came from, ", Remedy("trust", True), ".")
    return copied(_network_defined_in(path, tensors))


def _network_defined_in(path: Path, tensors: dict[str, Tensor]) -> nn.Module:
    """The last thing in the file that is, or builds with no arguments, a module that the weights fit."""
    namespace: dict[str, Any] = {"__name__": _MODULE_NAME, "__file__": str(path)}
    try:
        exec(compile(path.read_bytes(), path.name, "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise ModelError(
            f"{path.name} failed to run ({first_line(error)}); keep only the network's definition in it."
        ) from error
    failure = ModelError(
        f"{path.name} defines no network that can be built without arguments; add a line such as model = Net(...)."
    )
    for name, value in reversed(namespace.items()):
        is_class_of_file = isinstance(value, type) and issubclass(value, nn.Module) and value.__module__ == _MODULE_NAME
        if not (isinstance(value, nn.Module) or is_class_of_file or name in _FACTORY_NAMES):
            continue
        try:
            return weights.loaded_into(value if isinstance(value, nn.Module) else value(), tensors)
        except ModelError as error:
            failure = error
        except Exception:  # It needs arguments, or is no network.
            continue
    raise failure
