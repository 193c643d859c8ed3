"""How the default questions grow with the number of classes, and how near the answers stay.

python -m benchmarks.classes [CLASSES ...]     seconds and peak memory, each in a process of its own
python -m benchmarks.classes agreement         against the dense Hessian, and against real retraining

With PROCESSOR_TIME=1 the seconds are the processor's, for a machine that is busy. The table has 3,000 rows, 20
numbers and a column of 100 categories. 600 of the rows are the targets.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.timing import cold, once
from datablame import Study
from datablame.numerics.objective import Objective

ROWS, TARGETS, NUMBERS, CATEGORIES = 3000, 600, 20, 100
CLASSES = (5, 10, 20, 30, 49, 50, 200, 1000)
TARGET_RATIO = 15
RETRAINED_ROWS = 30
KINDS = ("clusters", "linear", "ordered", "pairs")


def tables(class_count, kind="clusters"):
    """Classes are clusters, follow a noisy linear rule, are ranges of one number, or are clusters in close pairs."""
    random = np.random.default_rng(0)
    x, category = random.normal(size=(ROWS, NUMBERS)), random.integers(CATEGORIES, size=ROWS)
    y, centres = np.arange(ROWS) % class_count, random.normal(size=(class_count, NUMBERS))
    effects = random.normal(size=(CATEGORIES, class_count))[category]
    if kind == "clusters":
        x += 0.8 * centres[y]
    elif kind == "pairs":
        x += 2 * centres[y // 2] + 0.2 * random.normal(size=centres.shape)[y]
    elif kind == "linear":
        y = (0.6 * x @ centres.T + effects + random.gumbel(size=effects.shape)).argmax(axis=1)
    else:
        y = (x @ centres[0] + effects[:, 0] + random.normal(0, 0.5, ROWS)).argsort().argsort() * class_count // ROWS
    table = pd.DataFrame(x).add_prefix("x").assign(place=[f"place {c}" for c in category], y=[f"class {c}" for c in y])
    return table[:-TARGETS], table[-TARGETS:]


def pipeline(train):
    encoder = make_column_transformer((OneHotEncoder(), ["place"]), remainder=StandardScaler())
    return make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(train.drop(columns="y"), train["y"])


def questions(class_count, has_model):
    """Seconds for each question, and the process's peak in GB. The first two start from an empty cache."""
    train, test = tables(class_count)
    model = pipeline(train) if has_model else None
    cold(lambda: Study(None, train[:50].assign(y=np.arange(50) % 3), label="y").influence())  # Imports.
    seconds = {"influence": cold(lambda: Study(model, train, test, label="y").influence())}
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        study = Study(model, train, test, label="y")
        seconds["one target"] = once(lambda: study.influence(targets=test.index[:1]))
        seconds["another"] = once(lambda: study.influence(targets=test.index[1:2]))
        seconds["self"] = once(study.self_influence)
        seconds["Cook"] = once(study.cooks_distance)
        seconds["accuracy"] = once(lambda: study.influence(measure="accuracy", joint=True))
        seconds["audit"] = once(study.label_issues)
    return seconds | {"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def speed(class_counts):
    is_met = True
    for has_model in (False, True):
        figures = {}
        for count in class_counts:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures[count] = process.submit(questions, count, has_model).result()
        table = pd.DataFrame(figures).T
        table["ratio"] = table["influence"] / table["influence"].iloc[0]
        print("A logistic pipeline" if has_model else "No model given", table.round(2), sep="\n", flush=True)
        if 5 in figures and 50 in figures:
            is_met &= figures[50]["influence"] <= TARGET_RATIO * figures[5]["influence"]
    sys.exit(0 if is_met else f"50 classes took over {TARGET_RATIO} times as long as 5.")


def answers(model, train, test):
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
        study = Study(model, train, test, label="y")
        return study.influence().values, study.self_influence().values


def retrained(model, train, test, rows):
    """The change in each target's loss (targets, rows) and in the row's own (rows,), by scikit-learn's own fits."""
    both = pd.concat([train, test])
    x, y = model[0].transform(both), np.searchsorted(model.classes_, both["y"])
    head = clone(model[-1]).set_params(solver="newton-cg", tol=1e-9, warm_start=True)

    def losses(removed):
        head.fit(x[: len(train)], y[: len(train)], sample_weight=np.arange(len(train)) != removed)
        return -head.predict_log_proba(x)[np.arange(len(y)), y]

    changes = np.transpose([losses(row) for row in rows]) - losses(-1)[:, None]
    return changes[len(train) :], changes[rows, np.arange(len(rows))]


def agreement(class_count=30):
    def correlation(first, second):
        return np.corrcoef(first.ravel(), second.ravel())[0, 1]

    figures = {}
    for kind in KINDS:
        train, test = tables(class_count, kind)
        model = pipeline(train)
        scores, own = answers(model, train, test)
        with mock.patch.object(Objective, "is_wide", return_value=False):
            dense_scores, dense_own = answers(model, train, test)
        # Spread evenly from the least to the most self-influence.
        rows = np.argsort(dense_own)[np.linspace(0, len(train) - 1, RETRAINED_ROWS).astype(int)]
        true_scores, true_own = retrained(model, train, test, rows)
        tops, dense_tops = (np.argsort(-np.abs(values))[:, :10] for values in (scores, dense_scores))
        figures[kind] = {
            "scores with dense": correlation(scores, dense_scores),
            "share of the top ten": np.mean([np.isin(*pair) for pair in zip(tops, dense_tops, strict=True)]),
            "scores with retraining": correlation(scores[:, rows], true_scores),
            "(dense with retraining)": correlation(dense_scores[:, rows], true_scores),
            "self-influence with dense": correlation(own, dense_own),
            "its total over dense": own.sum() / dense_own.sum(),
            "self-influence with retraining": correlation(own[rows], true_own),
        }
    print(f"Correlations at {class_count} classes", pd.DataFrame(figures).round(3), sep="\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["agreement"]:
        agreement(*map(int, sys.argv[2:]))
    else:
        speed([int(count) for count in sys.argv[1:]] or CLASSES)
