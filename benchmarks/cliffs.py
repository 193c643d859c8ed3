"""Cliffs: places where a smaller problem costs far more than a larger one, or a plain call more than it needs to.

python -m benchmarks.cliffs [CASE ...]

Each sweep crosses the sizes at which a question changes its method. Its figure is the worst ratio of a smaller
problem's time to a larger one's, and the target is 2. Times are processor seconds on one core, from building the study
to the answer, with an empty cache.
"""

import os
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from benchmarks.timing import cold, on_one_core, once
from datablame import Study

BOOSTED = partial(LGBMClassifier, n_jobs=1, verbose=-1)
FOREST = partial(RandomForestClassifier, 50, random_state=0)
LINEAR = partial(LogisticRegression, max_iter=1000)


def table(make, rows=2000, columns=20, classes=2, targets=200):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows + targets, columns))
    logits = x @ random.normal(size=(columns, classes)) * 2 / np.sqrt(columns)
    logits[:, 0] += x[:, 0] * x[:, 1]
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return make().fit(x[:rows], y[:rows]), (x[:rows], y[:rows]), (x[rows:], y[rows:])


def texts(make, rows=2000, words=5000, classes=2, targets=500):
    """Of 40 words each, which follow Zipf's law. Each class leans to some of them."""
    random, vocabulary = np.random.default_rng(0), np.array([f"w{number}" for number in range(20_000)])
    chances = np.exp(0.5 * random.normal(size=(classes, len(vocabulary)))) / (10 + np.arange(len(vocabulary)))
    y, drawn = random.integers(classes, size=rows + targets), np.empty((rows + targets, 40), int)
    for label, own in enumerate(chances):
        drawn[y == label] = random.choice(len(vocabulary), drawn[y == label].shape, p=own / own.sum())
    frame = pd.DataFrame({"text": [" ".join(one) for one in vocabulary[drawn]], "label": y})
    model = make_pipeline(TfidfVectorizer(max_features=words), make()).fit(frame["text"][:rows], y[:rows])
    return model, frame[:rows], frame[rows:], "label"


def harmful(study, **options):
    return study.influence(**options).harmful(5)


def verify(study):
    return study.verify(study.influence(joint=True))


WORDS = [500, 1500, 2500, 5000, 7000]
SWEEPS = {
    # The question, how to make its study's arguments, and the size that is swept.
    "words-audit": (Study.label_issues, partial(texts, LINEAR), "words", WORDS),
    "words-causes": (Study.causes, partial(texts, LINEAR), "words", WORDS),
    "words-influence": (harmful, partial(texts, LINEAR), "words", WORDS),
    "words-hinge": (harmful, partial(texts, partial(SGDClassifier, random_state=0)), "words", [390, 1500, 5000, 7000]),
    "words-classes": (Study.self_influence, partial(texts, LINEAR, classes=3), "words", [300, 600, 900, 1900, 2100]),
    "texts-cooks": (Study.cooks_distance, partial(texts, LINEAR), "rows", [2000, 2800, 3200, 4000]),
    "columns": (Study.self_influence, partial(table, LINEAR, rows=500), "columns", [1000, 1700, 2200, 4000, 6500]),
    "classes": (Study.self_influence, partial(table, LINEAR, columns=100), "classes", [9, 13, 15, 17, 19, 22, 30]),
    "boosted-influence": (harmful, partial(table, BOOSTED), "rows", [300, 1000, 5000, 6000, 15_000, 29_000, 30_000]),
    "boosted-self": (Study.self_influence, partial(table, BOOSTED), "rows", [1200, 1300, 4000, 8000]),
    "svm-cooks": (Study.cooks_distance, partial(table, SVC), "rows", [100, 200, 400, 1000, 3000]),
    "boosted-cooks": (Study.cooks_distance, partial(table, BOOSTED), "rows", [500, 1000, 6000, 18_000]),
    "hinge-influence": (harmful, partial(table, partial(LinearSVC, loss="hinge")), "rows", [300, 1000, 1100, 5000]),
    "linear-verify": (verify, partial(table, LINEAR), "rows", [1000, 5000, 5100, 20_000]),
    "columns-verify": (verify, partial(table, LINEAR), "columns", [30, 120, 200, 300, 500]),
    "classes-verify": (verify, partial(table, LINEAR, columns=40), "classes", [6, 8, 10, 15, 30]),
    "linear-compare": (Study.compare, partial(table, LINEAR), "rows", [500, 2000, 8000]),
    "linear-map": (Study.map, partial(table, LINEAR, rows=500), "columns", [190, 390, 410]),
}


def seconds(question, arguments):
    return cold(lambda: question(Study(*arguments)))


def sweep(name):
    question, make, axis, sizes = SWEEPS[name]
    seconds(question, make(**{axis: sizes[0] // 3}))  # This pays for the imports.
    found = np.array([seconds(question, make(**{axis: size})) for size in sizes])
    worst = (np.maximum.accumulate(found) / found).max()
    cells = ", ".join(f"{size:,}: {one:.2f}" for size, one in zip(sizes, found, strict=True))
    print(f"{name:18}{worst:5.1f}x (target: 2)   seconds by {axis}: {cells}", flush=True)


def mean_of_many_targets():
    """The README's call, beside asking for the mean alone."""
    for name, make in (("boosted", BOOSTED), ("linear", LINEAR)):
        arguments = table(make, rows=5000, targets=10_000)
        seconds(harmful, table(make, rows=100))
        plain, joint = (seconds(partial(harmful, joint=joint), arguments) for joint in (False, True))
        print(
            f"{'mean, ' + name:18}{plain / joint:5.1f}x (target: 2)   {plain:.2f} s, and {joint:.2f} s with joint=True"
        )


def in_fits():
    """The default ranking of 5,000 rows for 1,000 targets, in fits of the model."""
    for name, make in (("boosted", BOOSTED), ("forest", FOREST)):
        seconds(harmful, table(make, rows=100))
        model, train, _ = arguments = table(make, rows=5000, targets=1000)
        fit, whole = once(partial(model.fit, *train)), seconds(harmful, arguments)
        first = seconds(partial(harmful, targets=[0], refits=0), arguments)
        print(
            f"{'fits, ' + name:18}{whole / fit:5.1f} (aim: 20); the first, rough ranking {first / fit:.1f} (target: 3)"
        )


CASES = {"mean": mean_of_many_targets, "fits": in_fits} | {name: partial(sweep, name) for name in SWEEPS}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(CASES)}.")
    warnings.simplefilter("ignore")
    os.environ["DATABLAME_ENCODER"] = "none"  # A pretrained one would take nearly all of the time.
    with on_one_core():
        for case in sys.argv[1:] or CASES:
            CASES[case]()
