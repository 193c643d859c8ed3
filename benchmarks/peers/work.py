"""The work that both sides are given. This file runs in both environments, and its results are kept on disk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from torch import nn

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


def pixels(rows):
    return fashion.load("train", rows), fashion.load("t10k", TESTS)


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


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    device: str = "cpu"
    rows: int = 5000
    targets: int = TESTS
    epochs: int = 20
    checkpoints: int = 5
    captum_batch: int = 1000
    kronfluence_batch: int = 500

    def trained(self):
        """The net, its last checkpoints, and its rows. Normalisations are frozen, since the peers leave them out."""
        parts = fashion.load("train", self.rows), fashion.load("t10k", self.targets)
        train, test = (fashion.shaped(part, self.build) for part in parts)

        def make():
            return {"all": fashion.fit(*train, 0, self.build, self.epochs, self.device)[1]}

        checkpoints, net = kept(self.build.__name__, make)["all"][-self.checkpoints :], self.build()
        net.load_state_dict(checkpoints[-1])
        for part in net.modules():
            if isinstance(part, nn.BatchNorm2d | nn.LayerNorm):
                part.requires_grad_(False)
        return net.eval(), checkpoints, train, test


DENSE, CONVOLUTIONAL = Network(fashion.mlp), Network(fashion.convolutional)
# Captum holds every target's gradient at every checkpoint, and a batch's besides. These sizes let that fit in 80 GB.
_LARGE = {"rows": 5120, "targets": 256, "epochs": 5, "checkpoints": 3, "captum_batch": 512, "kronfluence_batch": 512}
ON_GPU = {
    "dense": Network(fashion.wide_mlp, "cuda", **_LARGE),
    "resnet": Network(fashion.resnet18, "cuda", **_LARGE),
    "transformer": Network(fashion.Transformer, "cuda", **_LARGE),
}


def softmax():
    """The intercept is a column of ones, so that both sides penalise it alike."""
    train, test = ((np.c_[x, np.ones(len(x))], y) for x, y in components(5000, 100, False))
    return LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-8).fit(*train), train, test
