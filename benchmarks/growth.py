"""How the time of each default question grows when one axis of the table is made three times as large.

python -m benchmarks.growth                               every model and question, by rows, features and classes
python -m benchmarks.growth boosted influence classes     any models, questions and axes; the rest are left out
python -m benchmarks.growth linear causes rows=20000      from another base table

Times are processor seconds on one core, from building the study to the answer, with an empty cache. The first column
has those of the base table, and the others how many times as long the larger table takes. A star marks a ratio above
one and a half times both the growth and that of the model's own fit.
"""

import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.timing import cold, on_one_core, once
from datablame import Study


@dataclass(frozen=True)
class Size:
    """Large enough that the work on the rows outweighs a question's fixed costs."""

    rows: int = 6000
    features: int = 10
    classes: int = 3
    categories: int = 10
    targets: int = 1000


GROWTH = 3
"""With more, a whole run would take well over five minutes."""
AXES, USUAL_AXES = list(vars(Size())), ["rows", "features", "classes"]
MODELS = {
    "linear": partial(LogisticRegression, max_iter=1000),
    "boosted": partial(LGBMClassifier, n_estimators=20, n_jobs=1, verbose=-1),
}
QUESTIONS = {
    "influence": Study.influence,
    "self_influence": Study.self_influence,
    "cooks_distance": Study.cooks_distance,
    "label_issues": Study.label_issues,
    "duplicates": partial(Study.duplicates, near=True),
    "map": Study.map,
    "what_if": partial(Study.what_if, drop=range(50)),
    "causes": Study.causes,
    "weak_slices": Study.weak_slices,
    "columns": Study.columns,
    "overview": Study.overview,
    "repair": Study.repair,
}


def tables(size):
    """Training and test rows. Half of the training labels are planted errors where the first column is high."""
    random, count = np.random.default_rng(0), size.rows + size.targets
    numbers, category = random.normal(size=(count, size.features)), random.integers(size.categories, size=count)
    logits = numbers @ random.normal(size=(size.features, size.classes)) * 3 / np.sqrt(size.features)
    logits += random.normal(size=(size.categories, size.classes))[category]
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    is_planted = (numbers[:, 0] > 1) & (random.random(count) < 0.5) & (np.arange(count) < size.rows)
    table = pd.DataFrame(numbers).add_prefix("x")
    table["category"] = [f"c{number}" for number in category]
    table["label"] = np.where(is_planted, (labels + 1) % size.classes, labels)
    return table[: size.rows], table[size.rows :]


def fit(model, train):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["category"]), remainder=StandardScaler()
    )
    return make_pipeline(encoder, MODELS[model]()).fit(train.drop(columns="label"), train["label"])


def seconds(question, fitted, train, test):
    return cold(lambda: QUESTIONS[question](Study(fitted, train, test, label="label")))


def line(title, times, limits):
    ratios = np.divide(times[1:], times[0])
    cells = [f"{ratio:10.1f}x{'*' if ratio > limit else ' '}" for ratio, limit in zip(ratios, limits, strict=True)]
    print(f"{title:16}{times[0]:7.2f} s {''.join(cells)}", flush=True)


def measure(model, questions, axes, base):
    cases = [tables(size) for size in (base, *(replace(base, **{axis: GROWTH * getattr(base, axis)}) for axis in axes))]
    small = tables(Size(rows=100, targets=100))
    warm_up = fit(model, small[0]), *small
    fitted = [fit(model, train) for train, _ in cases]
    fit_seconds = [once(partial(fit, model, train)) for train, _ in cases]
    limits = 1.5 * np.maximum(GROWTH, np.divide(fit_seconds[1:], fit_seconds[0]))
    print(f"\n{model:16}{'base':>9}{''.join(f'{axis:>12}' for axis in axes)}")
    line("its own fit", fit_seconds, limits)
    for question in questions:
        seconds(question, *warm_up)
        line(question, [seconds(question, one, *case) for one, case in zip(fitted, cases, strict=True)], limits)


def main(words):
    if unknown := {word.partition("=")[0] for word in words} - {*MODELS, *QUESTIONS, *AXES}:
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. Choose from {', '.join([*MODELS, *QUESTIONS, *AXES])}.")
    models, questions = ([name for name in kind if name in words] or kind for kind in (MODELS, QUESTIONS))
    axes = [name for name in AXES if name in words] or USUAL_AXES
    base = Size(**{axis: int(size) for axis, size in (word.split("=") for word in words if "=" in word)})
    print(base)
    with on_one_core():
        for model in models:
            measure(model, questions, axes, base)


if __name__ == "__main__":
    main(sys.argv[1:])
