"""Bare weights, and the module that they go into: the MLP that their shapes imply, one that is given, or a model.py."""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from datablame.errors import ActivationError, ModelError, OptionError, TrustError, choices, first_line, listing
from datablame.models.family import ConversionRequest
from datablame.models.recipe import ACTIVATIONS
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.loading.copying import copied
from datablame.models.torch.network import Network
from datablame.numerics.arrays import Array, as_numpy
from datablame.remarks import Remedy

_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")


def tensors_in(saved: Any) -> dict[str, Tensor]:
    """The weights of a module, a state_dict, or a checkpoint that holds one beside other things."""
    if isinstance(saved, nn.Module):
        return dict(saved.state_dict())
    if isinstance(saved, Mapping):
        for name in _STATE_DICT_KEYS:
            if isinstance(saved.get(name), Mapping | nn.Module):
                return tensors_in(saved[name])
        if tensors := {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}:
            return tensors
    raise ModelError(
        f"A {type(saved).__name__} is not a model that predicts, and holds no weights; give a model or a state_dict."
    )


def mlp(tensors: Mapping[str, Tensor], activation: str | None) -> nn.Sequential:
    """Linear layers in the order that their shapes chain in, each with its normalisation and then the activation."""
    groups = _in_order(tensors)
    widths = [group["weight"].shape for group in groups if group["weight"].ndim == 2]
    if activation is None and len(widths) > 1:
        plan = " → ".join(map(str, [widths[0][1], *(shape[0] for shape in widths)]))
        raise ActivationError(
            f"These weights make a network of {plan}, but do not record its activation; ",
            Remedy("activation"),
            f" to one of {listing(ACTIVATIONS, 10)}.",
        )
    if activation is not None and activation not in ACTIVATIONS:
        raise OptionError(f"There is no activation {activation!r}; {choices(activation, ACTIVATIONS)}")
    layers: list[nn.Module] = []
    for group in groups:
        weight = group["weight"]
        if weight.ndim == 2:
            if layers:
                layers.append(getattr(nn, ACTIVATIONS[activation or "none"])())
            layers.append(nn.Linear(weight.shape[1], len(weight), "bias" in group, device="meta"))
        else:
            normalisation = nn.BatchNorm1d if "running_mean" in group else nn.LayerNorm
            layers.append(normalisation(len(weight)))
        layers[-1].load_state_dict({name: tensor.clone() for name, tensor in group.items()}, strict=False, assign=True)
    return nn.Sequential(*layers).requires_grad_()


def _in_order(tensors: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    """As saved if their shapes chain so. safetensors loses the order, and then the names' numbers decide."""
    groups: dict[str, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        layer, _, kind = name.rpartition(".")
        groups.setdefault(layer, {})[kind] = tensor
    plain = {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"}
    if all(group.keys() <= plain and "weight" in group and group["weight"].ndim in (1, 2) for group in groups.values()):
        for order in (list(groups), sorted(groups, key=natural_order)):
            shapes = [groups[name]["weight"].shape for name in order]
            if all(first[0] == second[-1] for first, second in pairwise(shapes)) and len(shapes[-1]) == 2:
                return [groups[name] for name in order]
    raise ModelError(
        "These weights are not a plain chain of linear layers; give the model.py that defines the network as the "
        "architecture."
    )


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key under which layer 10 follows layer 9."""
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.split(r"(\d+)", name)]


def loaded_into(module: nn.Module, tensors: Mapping[str, Tensor]) -> nn.Module:
    try:
        module.load_state_dict(_without_prefix(tensors, module.state_dict()))
    except RuntimeError as error:
        reason = first_line(RuntimeError(str(error).partition("\n")[2]))
        raise ModelError(
            f"The weights do not fit the architecture ({reason}); give the one that they were trained in."
        ) from error
    return module


def _without_prefix(tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Without the prefix that Lightning, DataParallel or torch.compile put before each name, or with the module's."""
    first = next(iter(expected))
    if (renamed := {f"module.{name}": tensor for name, tensor in tensors.items()}).keys() == expected.keys():
        return renamed
    for prefix in sorted((name.removesuffix(first) for name in tensors if name.endswith(first)), key=len):
        if all(prefix + name in tensors for name in expected):
            return {name: tensors[prefix + name] for name in expected}
    return tensors


def require_finite(tensors: Mapping[str, Any], parameters: Container[str], owner: str) -> None:
    """A buffer may be infinite, as a causal mask is, but nothing may be NaN."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor) or tensor.is_sparse:
            continue
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise ModelError(f"{owner} has no values for {name!r}; give one that is trained, or load its weights.")
        values = tensor.float() if tensor.element_size() == 1 else tensor  # Eight-bit floats have no arithmetic.
        if values.sum().isfinite():  # Many times as quick as a look at each number.
            continue
        if values.isnan().any() or (name in parameters and values.isinf().any()):
            raise ModelError(
                f"{owner} has NaN or infinite values in {name!r}, as after training that diverged; give the weights "
                "from before that, or train again with a lower rate."
            )


def saved_checkpoints(request: ConversionRequest) -> Iterator[Any]:
    """Those that came with the model, loaded one at a time."""
    sources = request.arguments.checkpoints or ()
    for source in [sources] if isinstance(sources, Mapping | str | PathLike) else sources:
        yield source if isinstance(source, Mapping) else request.load_other(source)


def as_checkpoint(saved: Any, net: nn.Module) -> dict[str, Array]:
    """A checkpoint under the network's own names."""
    expected = net.state_dict()
    tensors = _without_prefix(tensors_in(saved), expected)
    if tensors.keys() != expected.keys() and type(net) is nn.Sequential:
        tensors = mlp(tensors, "none").state_dict()
    if tensors.keys() != expected.keys() or any(tensors[name].shape != expected[name].shape for name in expected):
        raise ModelError("A checkpoint has other layers or shapes than the network; give checkpoints of this network.")
    require_finite(tensors, dict(net.named_parameters()), "A checkpoint")
    return {name: as_numpy(tensor) for name, tensor in tensors.items()}


def as_state(checkpoint: Mapping[str, Array], network: Network) -> State:
    arrays = {f"net.{name}": values for name, values in checkpoint.items()}
    return {
        name: torch.as_tensor(arrays[name]).to(expected) if name in arrays else expected
        for name, expected in network.state.items()
    }


# Building the study's module from what the user gave: a module, or weights with or without their architecture.


# This name cannot be imported, so a saved study carries the code itself.
_MODULE_NAME = "datablame_architecture"
_FACTORY_NAMES = ("build", "build_model", "get_model", "create_model")


def as_network(saved: Any, *, architecture: Any, activation: str | None, trust: bool) -> nn.Module:
    """A new module, which no later change by the caller reaches. `architecture` is a module or a model.py."""
    if architecture is None and isinstance(saved, nn.Module):
        return copied(saved)
    tensors = tensors_in(saved)
    if architecture is None:
        return mlp(tensors, activation)
    if isinstance(architecture, nn.Module):
        return loaded_into(copied(architecture), tensors)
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
            return loaded_into(value if isinstance(value, nn.Module) else value(), tensors)
        except ModelError as error:
            failure = error
        except Exception:  # It needs arguments, or is no network.
            continue
    raise failure


def no_gradients(name: str, kind: str) -> ModelError:
    return ModelError(
        f"{name} is {kind}, which gives no per-row gradients; save the original network with "
        "torch.save(model.state_dict(), 'weights.pt') or torch.export.save(torch.export.export(model.eval(), "
        "(rows,)), 'model.pt2')."
    )
