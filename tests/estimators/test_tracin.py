import numpy as np
import pytest
import torch
from captum.influence import TracInCP
from torch import nn

from datablame import Study
from tests.oracles import nets
from tests.small_networks import assert_close, convolutional, fitted, pictures


@pytest.mark.filterwarnings("ignore")
def test_tracin_equals_captum():
    train, test = pictures()
    net, checkpoints = nets.fit(convolutional(), *train)
    rates = [0.1, 0.05, 0.02]
    ours = Study(net, train, test, checkpoints=checkpoints, learning_rates=rates).influence("tracin")

    def load(model, position):
        model.load_state_dict(checkpoints[position])
        return rates[position]

    rows = torch.utils.data.TensorDataset(*map(torch.as_tensor, train))
    theirs = TracInCP(net, rows, [0, 1, 2], load, loss_fn=nn.CrossEntropyLoss(reduction="none"), batch_size=16)
    assert_close(ours.values, theirs.influence(tuple(map(torch.as_tensor, test))).numpy(), 1e-4)
    assert not [warning for warning in ours.warnings if "twin" in warning]


def test_gas_sums_cosines():
    net, checkpoints, train, test, _ = fitted(3)
    study, expected = Study(net, train, test, checkpoints=checkpoints, learning_rates=0.1), 0
    for checkpoint in checkpoints:
        net.load_state_dict(checkpoint)
        rows, targets = (
            g / np.linalg.norm(g, axis=1)[:, None] for g in (nets.gradients(net, *train), nets.gradients(net, *test))
        )
        expected += 0.1 * targets @ rows.T
    assert_close(study.influence("tracin", normalise=True).values, expected)
