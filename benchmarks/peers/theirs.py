"""The peers' side of each row, run in their own environment: python -m benchmarks.peers.theirs ROW"""

import gc
import sys
import time
from functools import partial

import joblib
import numpy as np
import torch
from pydvl import valuation
from pydvl.influence.torch import DirectInfluence
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import fashion
from benchmarks.peers import work
from benchmarks.peers.their_networks import ekfac, tensors, tracin


def minus_log_loss(model, x, y):
    return float(np.log(np.maximum(model.predict_proba(x)[np.arange(len(y)), y], 1e-6)).mean())


def valued(method, train):
    """Its worker processes are started before the clock is."""
    joblib.Parallel(2)(joblib.delayed(valuation.Dataset)(*train) for _ in range(8))

    def run():
        with joblib.parallel_config(n_jobs=2):
            result = method.fit(valuation.Dataset(*train)).result
        return result.values[np.argsort(result.indices)][None]

    return run


def utility(train, test):
    constant = float(np.log(np.bincount(train[1]) / len(train[1]))[test[1]].mean())
    scorer = valuation.SupervisedScorer(minus_log_loss, valuation.Dataset(*test), default=constant)
    return valuation.ModelUtility(LogisticRegression(), scorer, show_warnings=False)


def tmc():
    train, test = work.components(200, 10, True)
    return valued(
        valuation.TMCShapleyValuation(utility(train, test), valuation.NoTruncation(), valuation.MinUpdates(20), seed=0),
        train,
    )


def loo():
    train, test = work.components(2000, 50, True)
    return valued(valuation.LOOValuation(utility(train, test)), train)


def knn():
    train, test = work.pixels(10_000)
    return valued(
        valuation.KNNShapleyValuation(KNeighborsClassifier(5), valuation.Dataset(*test), progress=False), train
    )


def exact():
    """In the single precision that its users run."""
    model, *rows = work.softmax()
    train, test = (tensors((x.astype(np.float32), y)) for x, y in rows)
    net = nn.Linear(101, 10, bias=False).eval()
    net.weight.data = torch.tensor(model.coef_).float()
    peer = DirectInfluence(net, nn.functional.cross_entropy, 1 / len(train[1]))
    return lambda: peer.fit(DataLoader(TensorDataset(*train), 1000)).influences(*test, *train) / len(train[1])


def downsampling():
    _, _, (x, y), test = work.DENSE.trained()

    def run():
        masks, losses = np.random.default_rng(0).permuted(np.tile(np.arange(5000) < 3500, (50, 1)), axis=1), []
        for seed, mask in enumerate(masks):
            logits = fashion.fit(x[mask], y[mask], seed)[0](tensors(test)[0]).detach()
            losses.append(nn.functional.cross_entropy(logits, tensors(test)[1], reduction="none").numpy())
        return np.transpose(losses) @ (~masks / (~masks).sum(0) - masks / masks.sum(0))

    return run


tracin_conv, ekfac_conv = partial(tracin, work.CONVOLUTIONAL), partial(ekfac, work.CONVOLUTIONAL)

if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for _ in sys.stdin:  # One run for each line, so that the two sides can take turns.
        timed = globals()[sys.argv[1]]()
        gc.freeze()  # Kronfluence collects garbage often, and should not pay for the other peers' modules.
        start = time.perf_counter()
        values = np.asarray(timed())
        seconds = time.perf_counter() - start
        np.save(fashion.KEPT / "values.npy", values)
        print(seconds, file=answers, flush=True)
