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

from datablame.models.torch.layout import State
from datablame.models.torch.network import Network
from datablame.models.torch.run import Run
from datablame.numerics.arrays import Array
from datablame.numerics.optimizers import Sgd
from datablame.numerics.row_gradients import split

_ELEMENTWISE = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Softplus, nn.Identity)
_HELD_CELLS = 50_000_000
_STEPS_AT_ONCE = 100

_Backward = Callable[[Tensor], Tensor]


def train(runs: Sequence[Run]) -> list[State]:
    """The final states of runs that differ only in their rows and seeds."""
    layers = _plain_layers(runs[0].network)
    if layers is None:
        return [_train_alone(run) for run in runs]
    first = runs[0]
    thetas = torch.stack([run.start.theta for run in runs])
    matrices = [part.contiguous() for part in split(thetas, first.network.layout.shapes)]
    moments = [tuple(torch.zeros_like(matrix) for _ in range(first.optimizer.moments)) for matrix in matrices]
    decays = list(split(first.decay, first.network.layout.shapes)) if first.decay.any() else [None] * len(matrices)
    finished: dict[int, Tensor] = {}
    gather = _gatherer(first.network, layers[0])
    for number, (rows, labels, shares) in enumerate(_padded_batches(runs)):
        outputs, inputs, backwards = _forward(layers, matrices, gather(rows.view(-1)).view(*rows.shape, -1))
        gradients = _backward(backwards, matrices, first.network.loss.gradient(outputs, labels) * shares)
        for position, (wrt_outputs, factors) in enumerate(zip(gradients, inputs, strict=True)):
            matrix, decay = matrices[position], decays[position]
            if isinstance(first.optimizer, Sgd):  # In place: the update's memory traffic costs as much as its sums.
                velocity = moments[position][0].baddbmm_(wrt_outputs.mT, factors, beta=first.optimizer.momentum)
                matrix.add_(velocity if decay is None else velocity.addcmul_(decay, matrix), alpha=-first.optimizer.lr)
            else:
                gradient = (
                    wrt_outputs.mT @ factors if decay is None else (wrt_outputs.mT @ factors).addcmul_(decay, matrix)
                )
                change, moments[position] = first.optimizer.step(moments[position], gradient, number)
                matrix += change
        for position, run in enumerate(runs):
            if len(run.batches) == number + 1:
                finished[position] = torch.cat([matrix[position].flatten() for matrix in matrices])
    return [
        {**first.network.state, **first.network.layout.tensors(finished.get(position, thetas[position]))}
        for position in range(len(runs))
    ]


def is_stackable(network: Network) -> bool:
    return _plain_layers(network) is not None


def _train_alone(run: Run) -> State:
    point = run.start
    for _ in run.batches:
        point = run.advance(point)
    return run.network_at(point).state


def _plain_layers(network: Network) -> list[nn.Module] | None:
    net = network.module.net
    layers = [layer for layer in (net if type(net) is nn.Sequential else [net]) if type(layer) is not nn.Flatten]
    ending = network.module.ending
    if ending.returns != "logits":
        if ending.squash is None or type(layers[-1]) not in (nn.Sigmoid, nn.Softmax, nn.LogSoftmax):
            return None
        layers.pop()
    linear = [layer for layer in layers if type(layer) is nn.Linear]
    is_plain = all(type(layer) in (nn.Linear, *_ELEMENTWISE) for layer in layers)
    if not is_plain or any(map(_has_hooks, net.modules())):
        return None
    trained = network.layout.layers
    is_all_trained = len(trained) == len(linear) and all(layer.outer for layer in trained)
    return layers if is_all_trained else None


def _has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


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


def _gatherer(network: Network, first: nn.Module) -> Callable[[Tensor], Tensor]:
    """Rows as the first layer takes them. A small set is laid out once, on the device."""

    def laid_out(rows: Array | slice) -> Tensor:
        values = network.tensor(network.train.inputs.read(rows)).to(network.theta.dtype)
        return _with_ones(values.reshape(len(values), -1), first).contiguous()

    if len(network.train) * network.layout.shapes[0][1] > _HELD_CELLS:
        return lambda rows: laid_out(rows.cpu().numpy())
    return partial(torch.index_select, laid_out(slice(None)), 0)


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
            gradients = gradients.bmm(matrices[-len(by_layer)])[..., : matrices[-len(by_layer) - 1].shape[1]]
        else:
            gradients = backward(gradients)
    return by_layer
