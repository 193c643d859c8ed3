"""The default ranking for 100 LightGBM trees: its cost on Adult, and its memory for a million rows.

python -m benchmarks.trees [million]
"""

import resource
import statistics
import sys
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import datablame
from benchmarks.timing import cold, once, seconds
from tests import examples


def adult() -> None:
    train, test = examples.adult()
    kinds = dict(train.drop(columns="income").select_dtypes("str").astype("category").dtypes)
    train, test = train.astype(kinds), test.astype(kinds)

    def fitted(rows: pd.DataFrame) -> LGBMClassifier:
        return LGBMClassifier(verbose=-1).fit(rows.drop(columns="income"), rows["income"])

    def loss_without(rows: object) -> float:
        return log_loss(test["income"], fitted(train.drop(index=rows)).predict_proba(test.drop(columns="income")))

    def new_study() -> datablame.Study:
        return datablame.Study(model, train, test, label="income")

    model, fit = fitted(train), seconds(lambda: fitted(train))
    print(f"one fit {fit:.3f} s")
    for method in ("leaf-kernel", "boostin"):
        first = seconds(lambda method=method: new_study().influence(method, targets=[0]))
        ask = partial(new_study().influence, method)
        later = statistics.median(once(partial(ask, targets=[row])) for row in range(11))
        print(f"{method}: first ranking {first / fit:.2f} fits (target: 3); another target {later:.3f} s (target: 0.3)")

    count, random = len(train) // 100, np.random.default_rng(0)
    helpful = loss_without(new_study().influence(joint=True).helpful(count).index)
    worst = max(loss_without(random.choice(len(train), count, replace=False)) for _ in range(20))
    print(
        f"test loss {loss_without([]):.4f}; without the most helpful 1% {helpful:.4f}; worst of 20 random {worst:.4f}"
    )


def million() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(1_001_000, 14))
    y = x[:, 0] * x[:, 1] + x[:, 2] + random.normal(size=len(x)) > 0
    train, test = (x[1000:], y[1000:]), (x[:1000], y[:1000])
    model = LGBMClassifier(verbose=-1)
    fit = once(lambda: model.fit(*train))

    def rank() -> None:
        study = datablame.Study(model, train, test)
        study.influence(targets=[0])
        study.self_influence()

    took = cold(rank)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"a ranking and self-influence: {took:.0f} s, {took / fit:.1f} fits; peak {peak:.1f} GB (target: 4)")


if __name__ == "__main__":
    if sys.argv[1:] == ["million"]:
        million()
    else:
        adult()
