"""Training many networks, each on its own subset of the rows.

A stack of plain layers is trained all at once with batched matrix products. Anything else is trained one by one.
Either way, a subset and a seed give the run that `Run` would.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from datablame.models.torch import private_names
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.network import Network
from datablame.models.torch.tasks import TensorTask
from datablame.models.torch.training.run import Optimizer, Run, Sgd
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import split

_ELEMENTWISE = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Softplus, nn.Identity)
_HELD_CELLS = 50_000_000
"""Rows that take no more than 200 MB are read once, and held."""
_STEPS_AT_ONCE = 100
"""Batches are padded so many steps at a time, since one at a time costs as much as a small network's step."""

_Backward = Callable[[Tensor], Tensor]


def train(runs: Sequence[Run]) -> list[State]:
    """The final states of runs that differ only in their rows and seeds."""
    layers = _plain_layers(runs[0].network)
    if layers is None:
        return [_train_alone(run) for run in runs]
    return _train_together(runs, layers)


def is_stackable(network: Network) -> bool:
    return _plain_layers(network) is not None


def _train_alone(run: Run) -> State:
    state = run.start
    for _ in run.batches:
        state = run.advance(state)
    return run.network_at(state).state


def _train_together(runs: Sequence[Run], layers: list[nn.Module]) -> list[State]:
    network = runs[0].network
    shapes = network.layout.shapes
    starts = torch.stack([run.start.theta for run in runs])
    matrices = [matrix.contiguous() for matrix in split(starts, shapes)]
    optimizers = [
        _LayerOptimizer(runs[0].optimizer, matrix, decay)
        for matrix, decay in zip(matrices, split(runs[0].decay, shapes), strict=True)
    ]
    read_inputs = _input_reader(network, layers[0])
    finals = list(starts)
    for step, (rows, labels, shares) in enumerate(_padded_batches(runs)):
        outputs, inputs, backwards = _forward(layers, matrices, read_inputs(rows.view(-1)).view(*rows.shape, -1))
        gradients = _backward(backwards, matrices, network.loss.gradient(outputs, labels) * shares)
        for optimizer, output_gradients, layer_inputs in zip(optimizers, gradients, inputs, strict=True):
            optimizer.update(output_gradients, layer_inputs, step)
        for position, run in enumerate(runs):
            if len(run.batches) == step + 1:
                finals[position] = torch.cat([matrix[position].flatten() for matrix in matrices])
    return [{**network.state, **network.layout.tensors(theta)} for theta in finals]


class _LayerOptimizer:
    """Updates one layer's matrices (runs, outputs, inputs) in place."""

    def __init__(self, optimizer: Optimizer, matrices: Tensor, decay: Tensor) -> None:
        self._optimizer = optimizer
        self._matrices = matrices
        self._decay = decay if decay.any() else None
        self._moments = tuple(torch.zeros_like(matrices) for _ in range(optimizer.moment_count))

    def update(self, output_gradients: Tensor, inputs: Tensor, step: int) -> None:
        optimizer = self._optimizer
        if isinstance(optimizer, Sgd):  # Fused, since the update's memory traffic costs as much as its sums.
            velocity = self._moments[0].baddbmm_(output_gradients.mT, inputs, beta=optimizer.momentum)
            self._add_decay(velocity)
            self._matrices.add_(velocity, alpha=-optimizer.lr)
            return
        gradient = output_gradients.mT @ inputs
        self._add_decay(gradient)
        change, self._moments = optimizer.step(self._moments, gradient, step)
        self._matrices += change

    def _add_decay(self, gradient: Tensor) -> None:
        if self._decay is not None:
            gradient.addcmul_(self._decay, self._matrices)


def _plain_layers(network: Network) -> list[nn.Module] | None:
    """The network as a list of linear layers and activations, or None if it is anything else."""
    if not isinstance(network.module.task, TensorTask):
        return None
    net = network.module.net
    children = net if type(net) is nn.Sequential else [net]
    layers = [layer for layer in children if type(layer) is not nn.Flatten]
    activation = network.module.activation
    if activation.returns != "logits":
        if activation.function_name is None or type(layers[-1]) not in (nn.Sigmoid, nn.Softmax, nn.LogSoftmax):
            return None
        layers.pop()
    linear = [layer for layer in layers if type(layer) is nn.Linear]
    is_plain = all(type(layer) in (nn.Linear, *_ELEMENTWISE) for layer in layers)
    if not is_plain or any(map(private_names.has_hooks, net.modules())):
        return None
    trained = network.layout.layers
    is_all_trained = len(trained) == len(linear) and all(layer.outer for layer in trained)
    return layers if is_all_trained else None


def _padded_batches(runs: Sequence[Run]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each step's rows and labels as (runs, batch), with each row's share of its run's loss. Padding has no share."""
    network = runs[0].network
    steps = zip_longest(*(run.batches for run in runs), fillvalue=np.empty(0, np.intp))
    while batches := [batch for step in islice(steps, _STEPS_AT_ONCE) for batch in step]:
        sizes = np.array([len(batch) for batch in batches]).reshape(-1, len(runs), 1)
        is_real = np.arange(sizes.max()) < sizes
        rows = np.zeros(is_real.shape, np.intp)
        rows[is_real] = np.concatenate(batches)
        shares = runs[0].weights[rows] * is_real / np.maximum(sizes, 1)
        yield from zip(*map(network.tensor, (rows, network.train.labels[rows], shares[..., None])), strict=True)


def _input_reader(network: Network, first: nn.Module) -> Callable[[Tensor], Tensor]:
    """From positions to those rows as the first layer takes them. A small set is read once, onto the device."""

    def read(rows: Array | slice) -> Tensor:
        values = network.tensor(network.train.inputs.read(rows)).to(network.like.dtype)
        return _with_ones(values.reshape(len(values), -1), first).contiguous()

    if len(network.train) * network.layout.shapes[0][1] > _HELD_CELLS:
        return lambda rows: read(rows.cpu().numpy())
    return partial(torch.index_select, read(slice(None)), 0)


def _with_ones(values: Tensor, layer: nn.Module) -> Tensor:
    return values if getattr(layer, "bias", None) is None else nn.functional.pad(values, (0, 1), value=1.0)


def _forward(
    layers: list[nn.Module], matrices: list[Tensor], values: Tensor
) -> tuple[Tensor, list[Tensor], list[_Backward | None]]:
    """The outputs, what each matrix multiplied, and for each activation how a gradient passes back through it."""
    factors: list[Tensor] = []
    backwards: list[_Backward | None] = []
    for number, layer in enumerate(layers):
        backward = None
        if isinstance(layer, nn.Linear):
            factors.append(values if number == 0 else _with_ones(values, layer))
            values = factors[-1].bmm(matrices[len(factors) - 1].mT)
        else:
            values, backward = _activated(layer, values)
        backwards.append(backward)
    return values, factors, backwards


def _activated(layer: nn.Module, values: Tensor) -> tuple[Tensor, _Backward]:
    if type(layer) is nn.ReLU:  # By hand, since at these sizes autograd's bookkeeping costs more than its sums.
        activations = values.relu()
        return activations, lambda gradients: torch.ops.aten.threshold_backward.default(gradients, activations, 0)
    with torch.enable_grad():
        activations = layer(values.requires_grad_().clone())
    return activations.detach(), lambda gradients: torch.autograd.grad(activations, values, gradients)[0]


def _backward(backwards: list[_Backward | None], matrices: list[Tensor], gradients: Tensor) -> list[Tensor]:
    """The loss's gradient in each linear layer's outputs."""
    by_layer: list[Tensor] = []
    for backward in reversed(backwards):
        if backward is None:
            by_layer.insert(0, gradients)
            if len(by_layer) == len(matrices):
                break
            input_width = matrices[-len(by_layer) - 1].shape[1]  # Without the bias's column.
            gradients = gradients.bmm(matrices[-len(by_layer)])[..., :input_width]
        else:
            gradients = backward(gradients)
    return by_layer
