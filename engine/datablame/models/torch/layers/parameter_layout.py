"""A network's parameters as layers, and as one vector."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from datablame.errors import OptionError, choices
from datablame.models.torch import private_names
from datablame.models.torch.layers import convolutions
from datablame.numerics.row_gradients import kept_cells, split

State = Mapping[str, Tensor]
Reading = Literal["batches", "positions"]

_LOCAL_TYPES = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm),
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Embedding, nn.Linear, nn.PReLU),
)


def state_of(module: nn.Module) -> dict[str, Tensor]:
    """The module's parameters and buffers by name."""
    return {name: tensor.detach() for name, tensor in (*module.named_parameters(), *module.named_buffers())}


@dataclass(frozen=True)
class Layer:
    """A linear or convolution layer as the matrix [weight | bias], or any other parameter as one row."""

    name: str
    parameters: Mapping[str, torch.Size]
    hooked: bool = False
    """Whether its per-row gradients can be read off its input and its output's gradient."""
    positions: int = 0
    """If so, at how many places in a row the layer is applied: pixels, tokens, or one."""
    local: bool = False
    """If not, whether they can still be worked out from those two by running the layer alone."""
    transposed: bool = False
    """Whether its weight is kept as (inputs, outputs)."""
    reading: Reading = "batches"
    """How its calls add up to the rows of a batch."""

    @property
    def shape(self) -> tuple[int, int]:
        size = sum(shape.numel() for shape in self.parameters.values())
        rows = next(iter(self.parameters.values()))[1 if self.transposed else 0] if self.hooked else 1
        return rows, size // rows

    @property
    def outer(self) -> bool:
        """Whether each row's gradient is one outer product."""
        return self.positions == 1

    @property
    def cells_per_row(self) -> int:
        return kept_cells(self.positions, *self.shape) if self.hooked else self.shape[1]

    @property
    def user_name(self) -> str:
        """Its name in the user's module, which sits inside a wrapper."""
        return self.name.partition(".")[2]

    def by_parameter(self, *, local: bool = False) -> list["Layer"]:
        """Each of its parameters as a layer that is not hooked."""
        return [Layer(self.name, {name: shape}, local=local) for name, shape in self.parameters.items()]


@dataclass(frozen=True)
class Layout:
    layers: tuple[Layer, ...]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [layer.shape for layer in self.layers]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def cells_per_row(self) -> int:
        """What one row's gradient takes as it is kept."""
        return sum(layer.cells_per_row for layer in self.layers)

    @property
    def names(self) -> list[str]:
        return [name for layer in self.layers for name in layer.parameters]

    def join(self, tensors: State, leading: int = 0) -> Tensor:
        """One vector, or a batch of them if each tensor has `leading` extra dimensions."""
        matrices = []
        for layer in self.layers:
            parts = [tensors[name] for name in layer.parameters]
            if layer.transposed:
                parts[0] = parts[0].mT
            columns = [part.reshape(*part.shape[:leading], layer.shape[0], -1) for part in parts]
            matrices.append(torch.cat(columns, -1).flatten(leading))
        return torch.cat(matrices, -1)

    def tensors(self, vector: Tensor) -> dict[str, Tensor]:
        """A parameter vector as the named tensors that `join` takes."""
        by_name = {}
        for layer, matrix in zip(self.layers, split(vector, self.shapes), strict=True):
            widths = [shape.numel() // layer.shape[0] for shape in layer.parameters.values()]
            for (name, shape), part in zip(layer.parameters.items(), matrix.split(widths, -1), strict=True):
                if layer.transposed and len(shape) == 2:
                    part = part.mT
                part = part if layer.hooked else part.clone()  # An embedding with `max_norm` writes to its weight.
                by_name[name] = part.reshape((*vector.shape[:-1], *shape))
        return by_name

    def stretched(self, measured: int, longest: int) -> "Layout":
        """With the layers that saw `measured` tokens, once or several times, sized for the `longest` text."""
        most = max(measured, longest)
        layers = (
            layer if layer.positions % measured else replace(layer, positions=layer.positions // measured * most)
            for layer in self.layers
        )
        return Layout(tuple(layers))

    def only(self, wanted: str) -> "Layout":
        """The layers named in a comma-separated list. A name covers all that is inside it, and `last` the last."""
        known = list(dict.fromkeys(layer.user_name for layer in self.layers))
        chosen: set[str] = set()
        for name in (name.strip() for name in wanted.split(",")):
            inside = [layer for layer in known if layer == name or layer.startswith(f"{name}.")]
            if not inside and name == "last":
                inside = [layer.user_name for layer in self.layers if layer.hooked or layer.local][-1:] or known[-1:]
            if not inside:
                raise OptionError(f"The network has no layer {name!r} with parameters; {choices(name, known)}")
            chosen.update(inside)
        return Layout(tuple(layer for layer in self.layers if layer.user_name in chosen))


def is_transposed(part: nn.Module) -> bool:
    """Whether it is GPT-2's `Conv1D`, which is a linear layer with its weight the other way round."""
    return type(part).__name__ == "Conv1D" and type(part).__module__.startswith("transformers.")


def is_linear(part: nn.Module) -> bool:
    return type(part) is nn.Linear or is_transposed(part)


def unverified_layout(module: nn.Module) -> Layout:
    """The trained parameters, with every stock layer marked as hooked or local until verified."""
    named = dict(module.named_parameters())
    trained = {name for name, tensor in named.items() if tensor.requires_grad} or set(named)
    layers: list[Layer] = []
    for prefix, part in module.named_modules():
        names = [f"{prefix}.{name}".lstrip(".") for name, _ in part.named_parameters(recurse=False)]
        layer = Layer(prefix, {name: named[name].shape for name in names if name in trained})
        is_plain_convolution = type(part) is nn.Conv2d and part.groups == 1 and part.padding_mode == "zeros"
        is_all_trained = len(layer.parameters) == len(names) and bool(names) and names[0].endswith("weight")
        if is_all_trained and (is_linear(part) or is_plain_convolution):
            layers.append(replace(layer, hooked=True, transposed=is_transposed(part)))
        else:
            computes_its_weight = private_names.has_pre_hooks(part)  # As under `weight_norm` and pruning.
            layers += layer.by_parameter(local=type(part) in _LOCAL_TYPES and not computes_its_weight)
    return Layout(tuple(layers))


def factors(part: nn.Module, inputs: Tensor) -> Tensor:
    """What a layer multiplies its matrix by, as (rows, positions, inputs), with a 1 for the bias."""
    if isinstance(part, nn.Conv2d):
        return convolutions.patches(part, inputs)
    inputs = inputs.reshape(len(inputs), -1, inputs.shape[-1])
    return inputs if part.bias is None else functional.pad(inputs, (0, 1), value=1.0)


def by_position(part: nn.Module, gradient: Tensor) -> Tensor:
    """A layer's output gradient as (rows, positions, outputs)."""
    if isinstance(part, nn.Conv2d):
        return gradient.flatten(2).transpose(1, 2)
    return gradient.reshape(len(gradient), -1, gradient.shape[-1])
