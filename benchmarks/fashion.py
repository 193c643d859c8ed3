"""Fashion-MNIST from Debian's `dataset-fashion-mnist`, and the net that the benchmarks share.

Everything here is plain PyTorch, so that it can serve as the ground truth.
"""

import copy
import gzip
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

FOLDER = Path("/usr/share/datasets/fashion-mnist")
KEPT = Path(tempfile.gettempdir()) / "datablame-benchmarks"


def load(part: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """`part` is "train" or "t10k"."""
    with (
        gzip.open(FOLDER / f"{part}-images-idx3-ubyte.gz") as images,
        gzip.open(FOLDER / f"{part}-labels-idx1-ubyte.gz") as labels,
    ):
        pixels = np.frombuffer(images.read(16 + rows * 784), np.uint8, offset=16).reshape(rows, 784)
        return pixels.astype(np.float32) / 255, np.frombuffer(labels.read(8 + rows), np.uint8, offset=8).astype(
            np.int64
        )


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10))


def convolutional() -> nn.Module:
    blocks = [layer for sizes in ((1, 8), (8, 16)) for layer in (nn.Conv2d(*sizes, 3), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(400, 48), nn.ReLU(), nn.Linear(48, 10))


def fit(x, y, seed, build=mlp, epochs=20):
    """SGD at 0.01 with momentum 0.9, in batches of 64. Returns the net and five checkpoints."""
    torch.manual_seed(seed)
    net, checkpoints, x, y = build(), [], torch.as_tensor(x), torch.as_tensor(y)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(len(y)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
        if epoch % (epochs // 5) == 0:
            checkpoints.append(copy.deepcopy(net.state_dict()))
    return net, checkpoints


def retrained_halves(train, test, halves=50, seeds=3):
    """Masks of random halves, and the test losses of nets trained on them, averaged over seeds."""
    path = KEPT / f"halves-{len(train[1])}-{len(test[1])}-{halves}-{seeds}.npz"
    if not path.exists():
        random, count = np.random.default_rng(0), len(train[1])
        masks = np.array([random.permutation(count) < count // 2 for _ in range(halves)])
        losses = np.zeros((halves, len(test[1])))
        for number, mask in enumerate(masks):
            for seed in range(seeds):
                net = fit(train[0][mask], train[1][mask], 1000 + number * seeds + seed)[0]
                with torch.no_grad():
                    losses[number] += (
                        nn.functional.cross_entropy(
                            net(torch.as_tensor(test[0])), torch.as_tensor(test[1]), reduction="none"
                        ).numpy()
                        / seeds
                    )
        KEPT.mkdir(exist_ok=True)
        np.savez(path, masks=masks, losses=losses)
    with np.load(path) as kept:
        return kept["masks"], kept["losses"]
