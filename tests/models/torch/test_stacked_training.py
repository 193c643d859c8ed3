import numpy as np
import pytest
import torch
from torch import nn

from datablame import Recipe, Study
from datablame.models.capabilities import GRADIENTS
from datablame.models.torch.training import stacked_training
from datablame.models.torch.training.run import Run
from tests import examples

NETS = {
    "relu": lambda: [nn.Linear(3, 6), nn.ReLU(inplace=True), nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 3)],
    "no bias": lambda: [nn.Linear(3, 5, bias=False), nn.SiLU(inplace=True), nn.Linear(5, 3, bias=False)],
    "activations at both ends": lambda: [nn.Tanh(), nn.Linear(3, 5), nn.Linear(5, 3), nn.ELU()],
}


@pytest.mark.parametrize("held", [0, 10**6])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("layers", NETS.values(), ids=NETS)
def test_a_stack_ends_where_autograd_takes_each_run_alone(layers, optimizer, held, monkeypatch):
    monkeypatch.setattr(stacked_training, "_HELD_CELLS", held)
    monkeypatch.setattr(stacked_training, "_STEPS_AT_ONCE", 4)
    recipe = Recipe(optimizer, epochs=3, batch_size=16, weight_decay=0.01)
    network = Study(nn.Sequential(*layers()), *examples.problem(3), recipe=recipe)._context.model.get(GRADIENTS).network
    runs = [Run(network, recipe, seed, np.arange(50) % (seed + 2) > 0) for seed in range(3)]
    assert stacked_training.is_stackable(network)
    for run, state in zip(runs, stacked_training.train(runs), strict=True):
        torch.testing.assert_close(state, run.network_at(list(run.forwards())[-1][1]).state)
