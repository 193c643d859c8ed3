"""A ResNet-18 on 5,000 Fashion-MNIST pictures: each method's time in epochs of its own training, and peak memory.

    python -m benchmarks.networks.resnet [METHOD ...]

TracIn is also set beside plain autograd, one row at a time, whose time is scaled up from 50 rows.
"""

import os
import resource
import sys
import tempfile

import numpy as np
import torch
from torch import nn

from benchmarks import fashion
from benchmarks.timing import once
from datablame import Study

ROWS, TARGETS, EPOCHS, LOOPED_ROWS = 5000, 50, 2, 50


def run_epoch(net: nn.Module, x: np.ndarray, y: np.ndarray) -> None:
    optimizer = torch.optim.SGD(net.train().parameters(), lr=0.01, momentum=0.9)
    for batch in torch.randperm(len(y)).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(torch.as_tensor(x)[batch]), torch.as_tensor(y)[batch]).backward()
        optimizer.step()


def trained(x: np.ndarray, y: np.ndarray) -> nn.Module:
    torch.manual_seed(0)
    net, path = fashion.resnet18(), fashion.KEPT / "resnet18.pt"
    if not path.exists():
        for _ in range(EPOCHS):
            run_epoch(net, x, y)
        fashion.KEPT.mkdir(exist_ok=True)
        torch.save(net.state_dict(), path)
    net.load_state_dict(torch.load(path))
    return net.eval()


def gradient(net: nn.Module, picture: np.ndarray, label: int) -> torch.Tensor:
    loss = nn.functional.cross_entropy(net(torch.as_tensor(picture[None])), torch.tensor([label]))
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(net.parameters()))])


def beside_autograd(net: nn.Module, train: tuple, test: tuple, scores: np.ndarray, seconds: float) -> None:
    targets, looped = torch.stack([gradient(net, *row) for row in zip(*test, strict=True)]), []
    rows = list(zip(*(part[:LOOPED_ROWS] for part in train), strict=True))
    looping = once(lambda: looped.extend(targets @ gradient(net, *row) for row in rows)) * ROWS / LOOPED_ROWS
    expected = torch.stack(looped, 1).numpy()
    error = np.abs(scores[:, :LOOPED_ROWS] - expected).max() / np.abs(expected).max()
    print(f"  {looping / seconds:.0f} times as fast as plain autograd, and within {error:.0e} of it")


def main(methods: list[str]) -> None:
    parts = fashion.load("train", ROWS), fashion.load("t10k", TARGETS)
    train, test = ((x.reshape(-1, 1, 28, 28), y) for x, y in parts)
    net = trained(*train)
    epoch = 5 * once(lambda: run_epoch(fashion.resnet18(), *(part[: ROWS // 5] for part in train)))
    print(f"An epoch takes {epoch:.1f} s")
    for method in methods:
        with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
            time_method(method, net, train, test, epoch)


def time_method(method: str, net: nn.Module, train: tuple, test: tuple, epoch: float) -> None:
    checkpoints = {"checkpoints": [net.state_dict()], "learning_rates": 1.0} if method == "tracin" else {}
    study, name, found = Study(net, train, test, **checkpoints), None if method == "default" else method, []
    seconds = once(lambda: found.append(study.influence(name).values))
    another = once(lambda: study.influence(name, targets=[0]).values)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{method}: {TARGETS} targets in {seconds:.0f} s, or {seconds / epoch:.1f} epochs; "
        f"another in {another:.1f} s; {peak:.1f} GB at most so far",
        flush=True,
    )
    if method == "tracin":
        beside_autograd(net, train, test, found[0], seconds)


if __name__ == "__main__":
    main(sys.argv[1:] or ["default", "trak", "tracin"])
