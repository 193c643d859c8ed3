"""How well scores predict real retraining of a Fashion-MNIST net on random halves (LDS).

    python -m benchmarks.networks.nets [mlp | convolutional | resnet8 | resnet18]

ResNet-18 is trained on a GPU. Each error is the standard deviation over halves drawn again with replacement.
"""

import sys

import numpy as np
from scipy.stats import rankdata, zscore

from benchmarks import fashion
from datablame import Recipe, Study

NETS = {
    # Rows, seeds for each half, and how it is trained. Batch normalisation needs whole batches.
    "mlp": (5000, 3, {}),
    "convolutional": (2048, 1, {}),
    "resnet8": (2048, 1, {"epochs": 10}),
    "resnet18": (5120, 2, {"epochs": 10, "device": "cuda"}),
}


def lds(predicted: np.ndarray, losses: np.ndarray) -> float:
    """Both are (halves, targets)."""
    return float(np.mean(zscore(rankdata(predicted, axis=0)) * zscore(rankdata(losses, axis=0))))


def main(name: str = "mlp") -> None:
    build, (rows, seeds, training) = getattr(fashion, name), NETS[name]
    train, test = (fashion.shaped(fashion.load(*part), build) for part in (("train", rows), ("t10k", 500)))
    masks, losses = fashion.retrained_halves(train, test, build, seeds=seeds, **training)
    net, checkpoints = fashion.fit(*train, 0, build, **training)
    bare = Study(net, train, test)
    full = Study(net, train, test, recipe=Recipe(), checkpoints=checkpoints, learning_rates=0.01)
    questions = {
        "trak": lambda: bare.influence("trak"),
        "gradient-index": lambda: bare.influence("gradient-index"),
        "influence-function": lambda: bare.influence("influence-function"),
        "tracin": lambda: full.influence("tracin"),
    }
    if name == "mlp":
        questions["refits=10"] = lambda: full.influence(refits=10)
    draws = np.random.default_rng(0).integers(len(masks), size=(100, len(masks)))
    print(f"The default is {bare.influence(targets=[0]).method}.")
    for title, scores in questions.items():
        predicted = ~masks @ scores().values.T
        error = np.std([lds(predicted[drawn], losses[drawn]) for drawn in draws])
        print(f"{title:30}{lds(predicted, losses):.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
