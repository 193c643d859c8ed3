"""BoostIn for a 100-tree LightGBM model on Adult: its cost in fits, and whether its ranking survives retraining.

python -m benchmarks.trees
"""

import statistics

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import datablame
from benchmarks.timing import once, seconds
from tests import examples

train, test = examples.adult()
kinds = dict(train.drop(columns="income").select_dtypes("str").astype("category").dtypes)
train, test = train.astype(kinds), test.astype(kinds)


def fitted(rows):
    return LGBMClassifier(verbose=-1).fit(rows.drop(columns="income"), rows["income"])


def loss_without(rows):
    return log_loss(test["income"], fitted(train.drop(index=rows)).predict_proba(test.drop(columns="income")))


model, fit = fitted(train), seconds(lambda: fitted(train))
first = seconds(lambda: datablame.Study(model, train, test, label="income").influence("boostin", targets=[0]))
study = datablame.Study(model, train, test, label="income")
later = statistics.median(once(lambda row=row: study.influence("boostin", targets=[row])) for row in range(11))
print(
    f"one fit {fit:.3f} s; first prediction {first / fit:.2f} fits (target: 3); later {later / fit:.2f} (target: 0.5)"
)

count, random = len(train) // 100, np.random.default_rng(0)
helpful = loss_without(study.influence("boostin", joint=True).helpful(count).index)
drops = [loss_without(random.choice(len(train), count, replace=False)) for _ in range(20)]
print(
    f"test loss {loss_without([]):.4f}; without the most helpful 1% {helpful:.4f}; worst of 20 random {max(drops):.4f}"
)
