"""Tables with a source and a region, in which a fault can be planted."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from datablame import Study

FEATURES = ["a", "b", "c"]


def tables(classes=True, rows=900, tests=900, seed=0):
    random, count = np.random.default_rng(seed), rows + tests
    table = pd.DataFrame(random.normal(size=(count, 3)), columns=FEATURES)
    signal = table @ np.array([2.5, -1.5, 1.0])
    table["y"] = (signal + random.logistic(size=count) > 0) * 1 if classes else signal + random.normal(size=count)
    table["source"] = random.choice(list("ABC"), count)
    table["region"] = random.choice(["north", "south", "east", "west"], count)
    return table.iloc[:rows].copy(), table.iloc[rows:].copy()


def flipped(**options):
    """The training rows, the test rows, and the ids of the group whose labels are flipped."""
    train, test = tables(**options)
    group = train.index[(train["source"] == "C") & (train["region"] == "south")]
    train.loc[group, "y"] = 1 - train.loc[group, "y"]
    return train, test, group


def fit(train, model=None):
    if model is None:
        model = Ridge() if train["y"].dtype.kind == "f" else LogisticRegression(tol=1e-10)
    return model.fit(train[FEATURES], train["y"])


def study(train, test, model=None, **options):
    return Study(fit(train, model), train, test, label="y", **options)


def jaccard(first, second):
    return len(set(first) & set(second)) / len(set(first) | set(second))
