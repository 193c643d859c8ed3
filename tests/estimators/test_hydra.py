import copy

import numpy as np
import pytest
import torch

from datablame import Recipe
from tests.oracles import nets
from tests.small_networks import assert_close, fitted


def replay(net, train, recipe):
    """The study's run in torch's own optimizers, as a function of the rows' weights."""
    random, start = np.random.default_rng(0), copy.deepcopy(net).double()
    orders = [random.permutation(30) for _ in range(recipe.epochs)]
    batches = [
        order[first : first + recipe.batch_size] for order in orders for first in range(0, 30, recipe.batch_size)
    ]
    torch.manual_seed(0)
    start[0].reset_parameters()
    start[2].reset_parameters()

    def optimizer(parameters):
        if recipe.optimizer == "adam":
            return torch.optim.Adam(parameters, recipe.lr, weight_decay=recipe.weight_decay)
        return torch.optim.SGD(parameters, recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay)

    return start, lambda weights: nets.trained_through(start, *train, weights, batches, optimizer)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("memory", [10**9, 1500])
def test_hydra_equals_finite_differences_through_the_run(optimizer, memory, monkeypatch):
    monkeypatch.setattr("datablame.models.torch.training.run.MEMORY_BYTES", memory)
    recipe = Recipe(optimizer, 0.05, 0.9, 3, 8, 0.01)
    net, _, train, test, study = fitted(3, recipe=recipe)
    run = replay(net, train, recipe)[1]

    def loss(weights):
        return nets.losses(nets.outputs_of(run(weights), test[0]), test[1]).numpy()

    expected = np.stack([(loss(1 - move) - loss(1 + move)) / 2e-5 for move in 1e-5 * np.eye(30)[:8]], axis=1)
    scores = study.influence("hydra")
    assert_close(scores.values[:, :8], expected, 1e-5)
    assert "twin" in " ".join(scores.warnings)


def test_small_steps_add_up_to_the_drop_in_loss_and_need_no_hessian():
    recipe = Recipe("sgd", 1e-4, 0, 2, 8)
    net, _, train, test, study = fitted(3, recipe=recipe)
    start, run = replay(net, train, recipe)
    before, after = (nets.losses(nets.outputs_of(end, test[0]), test[1]) for end in (start, run(np.ones(30))))
    assert_close(study.influence("tracin", form="steps").values.sum(axis=1), (before - after).numpy(), 1e-3)
    assert_close(study.influence("hydra", form="hessian-free").values, study.influence("hydra").values, 1e-2)


def test_dear_self_influence_falls_back_and_says_so(monkeypatch):
    monkeypatch.setattr("datablame.estimators.hydra.EXACT_SELF_INFLUENCE_SECONDS", 0)
    scores = fitted(3, recipe=Recipe(epochs=2))[-1].self_influence("hydra")
    assert (scores.unit, "Hessian-free" in " ".join(scores.warnings)) == ("ranking only", True)
