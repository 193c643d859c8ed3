"""How well scores predict real retraining of the Fashion-MNIST net on random halves (LDS).

python -m benchmarks.nets
"""

import numpy as np
from scipy.stats import spearmanr

import datablame
from benchmarks import fashion

train, test = fashion.load("train", 5000), fashion.load("t10k", 500)
masks, losses = fashion.retrained_halves(train, test)
net, checkpoints = fashion.fit(*train, seed=0)
bare = datablame.Study(net, train, test)
full = datablame.Study(net, train, test, recipe=datablame.Recipe(), checkpoints=checkpoints, learning_rates=0.01)
for title, scores in {
    "weights alone, no options (target: 0.38)": bare.influence,
    "influence-function": lambda: bare.influence("influence-function"),
    "tracin": lambda: full.influence("tracin"),
    "refits=10 (target: 0.48)": lambda: full.influence(refits=10),
}.items():
    predicted = ~masks @ scores().values.T
    print(f"{title:45}{np.mean([spearmanr(*pair)[0] for pair in zip(predicted.T, losses.T, strict=True)]):.3f}")
