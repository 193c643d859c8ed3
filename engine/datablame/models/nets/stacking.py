"""Training many networks, each on its own subset of the rows.

A stack of plain layers is trained all at once with batched matrix products. Anything else is trained one by one.
Either way, a subset and a seed give the run that `Run` would.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from datablame.models.nets.layout import State
from datablame.models.nets.network import Network
from datablame.models.nets.run import Run
from datablame.numerics.arrays import Array
from datablame.numerics.optimizers import Sgd
from datablame.numerics.row_gradients import split

_ELEMENTWISE = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.Softplus, nn.Identity)
_HELD_CELLS = 50_000_000


def train(runs: Sequence[Run]) -> list[State]:
    """The final states of runs that differ only in their rows and seeds."""
    layers = _plain_layers(runs[0].network)
    if layers is None:
        return [_alone(run) for run in runs]
    first = runs[0]
    thetas = torch.stack([run.start.theta for run in runs])
    matrices = [part.contiguous() for part in split(thetas, first.network.layout.shapes)]
    moments = [tuple(torch.zeros_like(matrix) for _ in range(first.optimizer.moments)) for matrix in matrices]
    decays = list(split(first.decay, first.network.layout.shapes)) if first.decay.any() else [None] * len(matrices)
    finished: dict[int, Tensor] = {}
    gather = _gatherer(first.network, layers[0])
    for number, (rows, shares) in enumerate(_padded_batches(runs)):
        values = gather(rows.ravel()).unflatten(0, rows.shape)
        for place, (wrt, factors) in enumerate(_backward(first.network, layers, matrices, values, rows, shares)):
            matrix, decay = matrices[place], decays[place]
            if isinstance(first.optimizer, Sgd):  # In place: the update's memory traffic costs as much as its sums.
                velocity = moments[place][0].baddbmm_(wrt.mT, factors, beta=first.optimizer.momentum)
                matrix.add_(velocity if decay is None else velocity.addcmul_(decay, matrix), alpha=-first.optimizer.lr)
            else:
                gradient = wrt.mT @ factors if decay is None else (wrt.mT @ factors).addcmul_(decay, matrix)
                change, moments[place] = first.optimizer.step(moments[place], gradient, number)
                matrix += change
        for place, run in enumerate(runs):
            if len(run.batches) == number + 1:
                finished[place] = torch.cat([matrix[place].flatten() for matrix in matrices])
    return [
        {**first.network.state, **first.network.layout.tensors(finished.get(place, thetas[place]))}
        for place in range(len(runs))
    ]


def is_stackable(network: Network) -> bool:
    return _plain_layers(network) is not None


def _alone(run: Run) -> State:
    point = run.start
    for _ in run.batches:
        point = run.advance(point)
    return run.network_at(point).state


def _plain_layers(network: Network) -> list[nn.Module] | None:
    net = network.module.net
    layers = [layer for layer in (net if type(net) is nn.Sequential else [net]) if type(layer) is not nn.Flatten]
    linear = [layer for layer in layers if type(layer) is nn.Linear]
    plain = all(type(layer) in (nn.Linear, *_ELEMENTWISE) for layer in layers) and network.module.ending == "logits"
    trained = [layer.outer for layer in network.layout.layers] == [True] * len(linear)
    return layers if plain and trained else None


def _padded_batches(runs: Sequence[Run]) -> Iterator[tuple[Array, Array]]:
    """Each step's rows as (runs, batch), with each row's share of its run's loss. Padding has no share."""
    for steps in zip_longest(*(run.batches for run in runs), fillvalue=np.empty(0, np.intp)):
        sizes = np.array([len(step) for step in steps])[:, None]
        is_real = np.arange(sizes.max()) < sizes
        rows = np.zeros(is_real.shape, np.intp)
        rows[is_real] = np.concatenate(steps)
        yield rows, runs[0].weights[rows] * is_real / np.maximum(sizes, 1)


def _gatherer(network: Network, first: nn.Module) -> Callable[[Array], Tensor]:
    """Rows as the first layer takes them. A small set is laid out once, on the device."""

    def laid_out(rows: Array | slice) -> Tensor:
        values = network.tensor(network.train.inputs[rows]).to(network.theta.dtype)
        return _with_ones(values.reshape(len(values), -1), first)

    if len(network.train) * network.layout.shapes[0][1] > _HELD_CELLS:
        return laid_out
    held = laid_out(slice(None))
    return lambda rows: held.index_select(0, torch.as_tensor(rows, device=held.device))


def _with_ones(values: Tensor, layer: nn.Module) -> Tensor:
    return values if getattr(layer, "bias", None) is None else nn.functional.pad(values, (0, 1), value=1.0)


def _backward(
    network: Network, layers: list[nn.Module], matrices: list[Tensor], values: Tensor, rows: Array, shares: Array
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each linear layer, the loss's gradient in its outputs and what it multiplied."""
    factors: list[Tensor] = []
    outputs: list[Tensor] = []
    with torch.enable_grad():
        for number, layer in enumerate(layers):
            if isinstance(layer, nn.Linear):
                values = values if number == 0 else _with_ones(values, layer)
                factors.append(values.detach())
                values = values @ matrices[len(outputs)].mT
                outputs.append(values if values.requires_grad else values.requires_grad_())
            else:
                values = layer(values.clone() if getattr(layer, "inplace", False) else values)
    slopes = network.loss.gradient(values.detach(), network.tensor(network.train.labels[rows]))
    return zip(torch.autograd.grad(values, outputs, slopes * network.tensor(shares)[..., None]), factors, strict=True)
