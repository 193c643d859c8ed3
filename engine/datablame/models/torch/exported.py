"""A `torch.export` program as an ordinary module, whose linear and convolution layers can be hooked."""

import io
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

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.content, self.layers, self.others = content, nn.ModuleDict(), nn.ParameterDict()
        self.homes: dict[str, str] = {}
        program = _program(content)
        if len(program.graph_signature.user_inputs) != 1 or any(
            node.target is torch.ops.aten.dropout.default and node.args[2] for node in program.graph.nodes
        ):
            raise ModelError(
                "The program takes several inputs or was exported in training mode; call model.eval(), and export "
                "it with one input."
            )
        names = program.graph_signature.inputs_to_parameters
        for node in program.graph.nodes:
            if (
                layer := _stock_layer(node, {position: program.state_dict[name] for position, name in names.items()})
            ) is not None:
                self.layers[node.name] = layer
                for kind, source in zip(("weight", "bias"), node.args[1:3], strict=False):
                    self.homes |= {} if source is None else {source.name: f"layers.{node.name}.{kind}"}
        for position in names:
            if position not in self.homes:
                self.others[position], self.homes[position] = (
                    nn.Parameter(program.state_dict[names[position]].clone()),
                    f"others.{position}",
                )
        for spec in program.graph_signature.input_specs:
            if spec.target is not None and spec.arg.name not in names:
                self.register_buffer(spec.arg.name, {**program.constants, **program.state_dict}[spec.target].clone())
                self.homes[spec.arg.name] = spec.arg.name

    def forward(self, rows: Tensor) -> Tensor:
        try:
            outputs = self._run(rows)
            if len(outputs) == len(rows):
                return outputs
        except RuntimeError:  # The batch size that it was exported with may be built into a reshape.
            pass
        program = _program(self.content)
        example = next(node for node in program.graph.nodes if node.name == program.graph_signature.user_inputs[0])
        size = int(example.meta["val"].shape[0])
        padded = rows[torch.arange(-(-len(rows) // size) * size) % len(rows)]
        return torch.cat([self._run(part) for part in padded.split(size)])[: len(rows)]

    def _run(self, rows: Tensor) -> Tensor:
        values: dict[fx.Node, Any] = {}
        for node in _program(self.content).graph.nodes:
            arguments, keywords = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "placeholder":
                path, _, name = self.homes.get(node.name, "").rpartition(".")
                values[node] = getattr(self.get_submodule(path), name) if name else rows
            elif node.name in self.layers:
                values[node] = self.layers[node.name](arguments[0])
            elif node.op == "call_function":
                values[node] = node.target(*arguments, **keywords)
        return arguments[0][0]  # type: ignore[no-any-return]


def _stock_layer(node: fx.Node, parameters: dict[str, Tensor]) -> nn.Module | None:
    if node.target not in (torch.ops.aten.linear.default, torch.ops.aten.conv2d.default) or node.kwargs:
        return None
    sources: list[Any] = [source for source in node.args[1:3] if source is not None]
    if not all(source.name in parameters and len(source.users) == 1 for source in sources):
        return None
    weight, settings = (
        parameters[sources[0].name],
        dict[str, Any](zip(("stride", "padding", "dilation", "groups"), node.args[3:], strict=False)),
    )
    layer: nn.Module = (
        nn.Linear(weight.shape[1], len(weight), len(sources) == 2, device="meta")
        if weight.ndim == 2
        else nn.Conv2d(
            weight.shape[1] * settings.get("groups", 1),
            len(weight),
            (weight.shape[2], weight.shape[3]),
            bias=len(sources) == 2,
            device="meta",
            **settings,
        )
    )
    layer.load_state_dict(
        {kind: parameters[source.name].clone() for kind, source in zip(("weight", "bias"), sources, strict=False)},
        assign=True,
    )
    return layer
