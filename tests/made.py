"""Small seeded data sets, and the pipelines that people fit on real ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SAMPLES = Path(__file__).parents[1] / "sample_data"


def problem(kind, rows=50, width=3, tests=6, seed=0):
    """((X, y), (X_test, y_test)). `kind` is a number of classes, "numbers", "counts" or "positive"."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows + tests, width))
    if isinstance(kind, int):
        y = (x @ random.normal(size=(width, kind)) + random.gumbel(size=(len(x), kind))).argmax(axis=1)
    else:
        signal = x @ (random.normal(size=width) * (np.arange(width) < 4))
        y = {
            "numbers": signal + random.normal(size=len(x)),
            "counts": random.poisson(np.exp(0.5 + signal / 3)).astype(float),
            "positive": random.gamma(4, np.exp(2 + signal / 3) / 4),
        }[kind]
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


def frames(kind, **options):
    """The same as two DataFrames with the label in `y`."""
    return [pd.DataFrame(x).add_prefix("f").assign(y=y) for x, y in problem(kind, **options)]


def penguins():
    return pd.read_csv(SAMPLES / "penguins.csv")


def adult():
    return pd.read_csv(SAMPLES / "adult_train.csv.gz"), pd.read_csv(SAMPLES / "adult_test.csv.gz")


def pipeline(frame, label, head):
    """Imputing, scaling and one-hot encoding, fitted."""
    features = frame.drop(columns=label)
    numbers = list(features.select_dtypes("number"))
    text = [name for name in features if name not in numbers]
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")), text),
    )
    return make_pipeline(encode, head).fit(features, frame[label])
