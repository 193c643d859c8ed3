import numpy as np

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
