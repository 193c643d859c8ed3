"""A `torch.export` program as an ordinary module, whose linear and convolution layers can be hooked."""

import io
import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, fx, nn

from datablame.errors import ModelError


@lru_cache(maxsize=4)
def _program(content: bytes) -> Any:
    return torch.export.load(io.BytesIO(content))


class Exported(nn.Module):
    """It holds the file itself, since a loaded program cannot be copied."""

    _has_fixed_batch_size = False
    """Whether the batch size that it was exported with has turned out to be built into a reshape."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        program = _program(content)
        signature = program.graph_signature
        if len(signature.user_inputs) != 1 or any(map(_is_active_dropout, program.graph.nodes)):
            raise ModelError(
                "The program takes several inputs or was exported in training mode; call model.eval(), and export "
                "it with one input."
            )
        # Saved studies pickle these attributes, so their names stay.
        self.content = content
        self.layers = nn.ModuleDict()
        self.others = nn.ParameterDict()
        self.homes: dict[str, str] = {}
        """For each input of the graph but the rows, the path of its tensor within this module."""

        parameters = {name: program.state_dict[target] for name, target in signature.inputs_to_parameters.items()}
        for node in program.graph.nodes:
            layer = _stock_layer(node, parameters)
            if layer is None:
                continue
            self.layers[node.name] = layer
            for kind, source in zip(("weight", "bias"), node.args[1:3], strict=False):
                if source is not None:
                    self.homes[source.name] = f"layers.{node.name}.{kind}"
        for name, parameter in parameters.items():
            if name not in self.homes:
                self.others[name] = nn.Parameter(parameter.clone())
                self.homes[name] = f"others.{name}"
        tensors = {**program.constants, **program.state_dict}
        for spec in signature.input_specs:
            if spec.target is not None and spec.arg.name not in parameters:
                self.register_buffer(spec.arg.name, tensors[spec.target].clone())
                self.homes[spec.arg.name] = spec.arg.name

    def forward(self, rows: Tensor) -> Tensor:
        if not self._has_fixed_batch_size:
            with suppress(RuntimeError):
                outputs = self._run(rows)
                if len(outputs) == len(rows):
                    return outputs
        program = _program(self.content)
        example = next(node for node in program.graph.nodes if node.name == program.graph_signature.user_inputs[0])
        size = int(example.meta["val"].shape[0])
        padded = rows[torch.arange(math.ceil(len(rows) / size) * size) % len(rows)]
        outputs = torch.cat([self._run(part) for part in padded.split(size)])[: len(rows)]
        self._has_fixed_batch_size = True
        return outputs

    def _run(self, rows: Tensor) -> Tensor:
        values: dict[fx.Node, Any] = {}
        arguments: Any
        keywords: Any

        def value_of(argument: Any) -> Any:
            """The graph names the device that it was exported on wherever it makes or moves a tensor."""
            if isinstance(argument, torch.device):
                return rows.device
            return values[argument] if isinstance(argument, fx.Node) else argument

        for node in _program(self.content).graph.nodes:
            arguments, keywords = fx.node.map_aggregate((node.args, node.kwargs), value_of)
            if node.op == "placeholder":
                path, _, name = self.homes.get(node.name, "").rpartition(".")
                values[node] = getattr(self.get_submodule(path), name) if name else rows
            elif node.name in self.layers:
                values[node] = self.layers[node.name](arguments[0])
            elif node.op == "call_function":
                values[node] = node.target(*arguments, **keywords)
        return arguments[0][0]  # type: ignore[no-any-return]


def _is_active_dropout(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.dropout.default and bool(node.args[2])


def _stock_layer(node: fx.Node, parameters: dict[str, Tensor]) -> nn.Module | None:
    """The layer for a linear map or a convolution whose parameters nothing else uses."""
    if node.target not in (torch.ops.aten.linear.default, torch.ops.aten.conv2d.default) or node.kwargs:
        return None
    sources: list[Any] = [source for source in node.args[1:3] if source is not None]
    if not all(source.name in parameters and len(source.users) == 1 for source in sources):
        return None
    tensors = {kind: parameters[source.name].clone() for kind, source in zip(("weight", "bias"), sources, strict=False)}
    weight, has_bias = tensors["weight"], "bias" in tensors
    layer: nn.Module
    if weight.ndim == 2:
        layer = nn.Linear(weight.shape[1], len(weight), has_bias, device="meta")
    else:
        settings = dict[str, Any](zip(("stride", "padding", "dilation", "groups"), node.args[3:], strict=False))
        layer = nn.Conv2d(
            in_channels=weight.shape[1] * settings.get("groups", 1),
            out_channels=len(weight),
            kernel_size=(weight.shape[2], weight.shape[3]),
            bias=has_bias,
            device="meta",
            **settings,
        )
    layer.load_state_dict(tensors, assign=True)
    return layer
