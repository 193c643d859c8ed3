"""Fashion-MNIST from Debian's `dataset-fashion-mnist`, and the nets that the benchmarks share.

Everything here is plain PyTorch, so that it can serve as the ground truth.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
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


def wide_mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 10))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(*unit(inputs, outputs, 3, stride), nn.ReLU(True), *unit(outputs, outputs, 3, 1))
        self.skip = nn.Sequential(*unit(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.path(pictures) + self.skip(pictures))


def unit(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


def resnet(widths: list[int]) -> nn.Module:
    stem = [*unit(1, widths[0], 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(
        *stem, *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)
    )


def resnet18() -> nn.Module:
    return resnet([64, 64, 64, 128, 128, 256, 256, 512, 512])


def resnet8() -> nn.Module:
    """Small enough to train many times without a GPU."""
    return resnet([16, 16, 32, 64])


class EncoderLayer(nn.Module):
    """With plain linear layers, since the peers cannot read PyTorch's own attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm, self.mix = heads, nn.LayerNorm(width), nn.Linear(width, width)
        self.sides = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        normed = self.norm(tokens)
        sides = (side(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for side in self.sides)
        tokens = tokens + self.mix(nn.functional.scaled_dot_product_attention(*sides).transpose(1, 2).flatten(2))
        return tokens + self.dense(tokens)


class Transformer(nn.Module):
    """Of MiniLM's size. Each of a picture's 28 lines is a token."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(28, width), nn.Linear(width, 10)
        self.layers = nn.Sequential(*(EncoderLayer(width, 12) for _ in range(6)), nn.LayerNorm(width))
        self.register_buffer("places", torch.randn(28, width) / 4)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.last(self.layers(self.first(pictures[:, 0]) + self.places).mean(1))


def shaped(rows: tuple[np.ndarray, np.ndarray], build) -> tuple[np.ndarray, np.ndarray]:
    """As that net takes them."""
    return rows if build in (mlp, wide_mlp) else (rows[0].reshape(-1, 1, 28, 28), rows[1])


def fit(x, y, seed, build=mlp, epochs=20, device="cpu"):
    """SGD at 0.01 with momentum 0.9, in batches of 64. Returns the net and five checkpoints."""
    torch.manual_seed(seed)
    net, checkpoints = build().to(device), []
    x, y = torch.as_tensor(x, device=device), torch.as_tensor(y, device=device)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(len(y)).to(device).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
        if epoch % (epochs // 5) == 0:
            checkpoints.append({name: tensor.to("cpu", copy=True) for name, tensor in net.state_dict().items()})
    return net.cpu().eval(), checkpoints


def retrained_halves(train, test, build=mlp, halves=50, seeds=3, **training):
    """Masks of random halves, and the test losses of nets trained on them, averaged over seeds."""

    def losses_after(mask, seed):
        net = fit(train[0][mask], train[1][mask], seed, build, **training)[0]
        x, y = map(torch.tensor, test)
        return nn.functional.cross_entropy(net(x), y, reduction="none").detach().numpy()

    path = KEPT / f"halves-{build.__name__}-{len(train[1])}-{len(test[1])}-{halves}-{seeds}.npz"
    if not path.exists():
        random, count = np.random.default_rng(0), len(train[1])
        masks = np.array([random.permutation(count) < count // 2 for _ in range(halves)])
        runs = (delayed(losses_after)(masks[run // seeds], 1000 + run) for run in range(halves * seeds))
        KEPT.mkdir(exist_ok=True)
        np.savez(path, masks=masks, losses=np.reshape(Parallel(-1)(runs), (halves, seeds, -1)).mean(1))
    with np.load(path) as kept:
        return kept["masks"], kept["losses"]
