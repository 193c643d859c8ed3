"""What a GPU would refuse, tried on a stand-in for one."""

import numpy as np
import pytest
import torch
from torch import nn

from datablame import Recipe, Study
from tests import examples
from tests.oracles import nets
from tests.pretend_gpu import pretend_gpu

TRAIN, TEST = examples.problem(3, rows=12, width=4, tests=5, seed=1)
QUESTIONS = {
    "default": lambda study: study.influence().values,
    "ekfac": lambda study: study.influence("influence-function", solver="ekfac").values,
    "self-influence": lambda study: study.self_influence().values,
    "tracin": lambda study: study.influence("tracin").values,
    "index": lambda study: study.influence("gradient-index").values,
    "cook": lambda study: study.cooks_distance().select_dtypes("number").iloc[:, 0],
}
SLOW_QUESTIONS = {
    "cg": lambda study: study.influence("influence-function", solver="cg").values,
    "steps": lambda study: study.influence("tracin", form="steps").values,
    "hydra": lambda study: study.influence("hydra").values,
    "representer": lambda study: study.influence("representer").values,
    "downsampling": lambda study: study.influence("downsampling", models=8).values,
    "refits": lambda study: study.influence(refits=2).values,
    "g-shapley": lambda study: study.influence("g-shapley", permutations=2).values,
}


@pytest.mark.parametrize("questions", [QUESTIONS, pytest.param(SLOW_QUESTIONS, marks=pytest.mark.slow)])
def test_a_device_without_double_precision_gives_the_same_answers(questions, monkeypatch, tmp_path):
    monkeypatch.setattr("datablame.models.torch.probing.DOUBLE_UP_TO", 0)  # Seeded weights differ by precision.
    net, checkpoints = nets.fit(nets.mlp(4, 3), *TRAIN)

    def answers(device):
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / device))
        recipe = Recipe(lr=0.05, epochs=2, batch_size=6)
        study = Study(net, TRAIN, TEST, checkpoints=checkpoints, recipe=recipe, device=device)
        return {name: np.asarray(ask(study)) for name, ask in questions.items()}

    expected = answers("cpu")
    net.double()
    with pretend_gpu(monkeypatch) as device:
        found = answers(device)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-2 * np.abs(values).max(), err_msg=name)


class Shifted(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.arange(4, device=x.device))


def test_an_exported_program_runs_on_another_device_than_it_names(monkeypatch, tmp_path):
    net = Shifted(4, 3).eval()
    torch.export.save(torch.export.export(net, (torch.zeros(2, 4),)), tmp_path / "net.pt2")
    study = Study(tmp_path / "net.pt2", TRAIN, TEST, trust=True)
    exported = study.model.float()
    with pretend_gpu(monkeypatch) as device:
        found = exported.to(device)(torch.tensor(TEST[0]).float().to(device)).cpu()
    torch.testing.assert_close(found, net(torch.tensor(TEST[0]).float()))


class Recurrent(nn.Module):
    """As under cuDNN, its recurrent layer has no backward pass in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.first, self.lstm, self.last = nn.Linear(2, 2), nn.LSTM(2, 2, batch_first=True), nn.Linear(2, 3)

    def forward(self, x):
        hidden = self.lstm(self.first(x.reshape(-1, 2, 2)))[0]
        assert not (torch.backends.cudnn.enabled and hidden.requires_grad and not self.training)
        return self.last(hidden[:, -1])


def test_a_layer_before_a_recurrent_one_gets_its_gradient_without_cudnn():
    net = Recurrent()
    scores = Study(net, TRAIN, TEST, checkpoints=[net.state_dict()], learning_rates=1).influence("tracin").values
    assert torch.backends.cudnn.enabled
    with torch.backends.cudnn.flags(enabled=False):
        np.testing.assert_allclose(scores, nets.gradients(net, *TEST) @ nets.gradients(net, *TRAIN).T, atol=1e-8)
