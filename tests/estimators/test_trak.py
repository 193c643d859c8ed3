import numpy as np
import torch

from datablame import Study
from tests.oracles import nets
from tests.small_networks import assert_close, fitted


def test_trak_equals_the_dense_kernel_of_margins():
    net, _, train, test, study = fitted(3)

    def margins(x, y):
        return nets.jacobian(net, x, lambda outputs: (-nets.losses(outputs, y)).exp().logit())

    curvature = nets.gauss_newton(net, *train)
    errors = 1 - (-nets.losses(nets.outputs_of(net, train[0]) / 2, train[1])).exp().numpy()
    expected = margins(*test) @ np.linalg.solve(curvature + np.eye(len(curvature)), margins(*train).T) * errors
    assert_close(study.influence("trak", damping=1).values, expected)
    assert study.influence().method == "trak"
    assert np.corrcoef(study.influence("trak", refits=3).values.ravel(), expected.ravel())[0, 1] > 0.6


def test_planted_rows_are_blamed_although_the_network_is_surest_of_them():
    torch.manual_seed(0)
    x = np.c_[np.random.default_rng(0).normal(size=(121, 5)), np.zeros(121)].astype(np.float32)
    x[:6, 0] = x[-1, 0] = 1
    y = (x[:, 0] > 0).astype(int)
    x[:6, -1], x[-1, -1], y[:6] = 6, 6, 0
    net = torch.nn.Sequential(torch.nn.Linear(6, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
    optimizer = torch.optim.Adam(net.parameters(), 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(torch.tensor(x[:-1])), torch.tensor(y[:-1])).backward()
        optimizer.step()
    study = Study(net, (x[:-1], y[:-1]), (x[-1:], y[-1:]))
    assert set(study.influence().harmful(10).index) >= set(range(6))
    assert not set(study.influence(temperature=2).harmful(10).index) >= set(range(6))
