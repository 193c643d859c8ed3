"""The work that both sides are given. This file runs in both environments, and its results are kept on disk."""

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from benchmarks import fashion

TESTS = 500
DAMPING = 5.0
"""Added to the summed curvature in EK-FAC."""


def kept(name, make):
    fashion.KEPT.mkdir(exist_ok=True)
    path = fashion.KEPT / f"{name}.pt"
    if not path.exists():
        torch.save(
            {
                part: torch.as_tensor(value) if isinstance(value, np.ndarray) else value
                for part, value in make().items()
            },
            path,
        )
    return torch.load(path)


def pixels(rows, shape=(784,)):
    return [(x.reshape(-1, *shape), y) for x, y in (fashion.load("train", rows), fashion.load("t10k", TESTS))]


def components(rows, width, shirts_only):
    def make():
        (x, y), (x_test, y_test) = fashion.load("train", 20_000), fashion.load("t10k", 5000)
        if shirts_only:
            (x, y), (x_test, y_test) = ((a[b % 6 == 0], b[b % 6 == 0] // 6) for a, b in ((x, y), (x_test, y_test)))
        reducer = PCA(width, random_state=0).fit(x[:rows].astype(float))
        return {
            "x": reducer.transform(x[:rows]),
            "y": y[:rows],
            "xt": reducer.transform(x_test[:TESTS]),
            "yt": y_test[:TESTS],
        }

    x, y, x_test, y_test = (part.numpy() for part in kept(f"components-{rows}-{width}", make).values())
    return (x, y), (x_test, y_test)


def network(convolutional):
    """A trained net, its checkpoints, and its rows."""
    build = fashion.convolutional if convolutional else fashion.mlp
    train, test = pixels(5000, (1, 28, 28) if convolutional else (784,))
    checkpoints, net = kept(build.__name__, lambda: {"all": fashion.fit(*train, 0, build)[1]})["all"], build()
    net.load_state_dict(checkpoints[-1])
    return net.eval(), checkpoints, train, test


def softmax():
    """The intercept is a column of ones, so that both sides penalise it alike."""
    train, test = ((np.c_[x, np.ones(len(x))], y) for x, y in components(5000, 100, False))
    return LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-8).fit(*train), train, test
