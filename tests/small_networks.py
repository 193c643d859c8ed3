"""Small fitted networks and their rows, for the tests of the gradient methods."""

import numpy as np
import torch
from torch import nn

from datablame import Study
from tests import examples
from tests.oracles import nets

KINDS = {"numbers": 1, 2: 1, 3: 3}


def fitted(kind, **options):
    train, test = examples.problem(kind, rows=30)
    net, checkpoints = nets.fit(nets.mlp(3, KINDS[kind]), *train)
    return net, checkpoints, train, test, Study(net, train, test, **options)


def assert_close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


def convolutional():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 3, 3, 2, 1), nn.Tanh(), nn.Flatten(), nn.LayerNorm(12), nn.Linear(12, 3))


def pictures():
    return [(x.reshape(-1, 1, 4, 4).astype(np.float32), y) for x, y in examples.problem(3, rows=40, width=16)]
