"""A new way to call a network is one `Task` and a function that proposes it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from datablame import ModelError, Recipe, Study
from datablame.models.torch import tasks
from tests import examples
from tests.oracles import nets

RECIPE = Recipe(lr=0.05, epochs=2, batch_size=8)


class TwoTowers(nn.Module):
    """Its norm's gradients go through `vmap`, and those of its linear layers through hooks."""

    def __init__(self, outputs):
        super().__init__()
        self.user = nn.Linear(2, 4)
        self.item = nn.Linear(3, 4)
        self.norm = nn.LayerNorm(4)
        self.head = nn.Linear(4, outputs)

    def forward(self, *, user, item):
        return self.head(self.norm(self.user(user) * self.item(item).tanh()))


class OnOneTensor(TwoTowers):
    def forward(self, rows):
        return super().forward(user=rows[:, :2], item=rows[:, 2:])


@dataclass(frozen=True)
class TwoTowerTask:
    input_dtype: torch.dtype

    def batch(self, rows):
        rows = rows.to(self.input_dtype)
        return {"user": rows[:, :2], "item": rows[:, 2:]}

    def outputs(self, net, batch):
        return net(**batch)


def two_tower_candidates(net, source, precision):
    return [TwoTowerTask(precision)] if type(net) is TwoTowers else []


@pytest.fixture(params=[(3, 3), ("numbers", 1)], ids=["classes", "numbers"])
def studies(request, monkeypatch):
    """The same weights called with a dict and with one tensor."""
    monkeypatch.setattr(tasks, "PROPOSERS", [two_tower_candidates, *tasks.PROPOSERS])
    kind, outputs = request.param
    train, test = examples.problem(kind, rows=24, width=5)
    on_tensor = nets.fit(OnOneTensor(outputs), *train, lr=0.02)[0]
    on_dict = TwoTowers(outputs)
    on_dict.load_state_dict(on_tensor.state_dict())
    return [Study(net, train, test, recipe=RECIPE) for net in (on_dict, on_tensor)]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("influence-function", {"solver": "ekfac"}),
        ("influence-function", {"solver": "cg"}),
        ("trak", {"refits": 2}),
        ("tracin", {}),
        ("hydra", {}),
        ("g-shapley", {"permutations": 2, "lr": 0.01}),
        ("representer", {}),
    ],
)
def test_a_task_with_dict_batches_scores_as_the_same_network_on_one_tensor(studies, method, options):
    on_dict, on_tensor = (study.influence(method, **options).values for study in studies)
    assert np.abs(on_tensor).max() > 0
    np.testing.assert_allclose(on_dict, on_tensor, atol=1e-8 * np.abs(on_tensor).max())


def test_without_its_task_the_network_is_refused():
    with pytest.raises(ModelError, match="one tensor of rows"):
        Study(TwoTowers(3), *examples.problem(3, width=5))
