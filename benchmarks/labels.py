"""Finding wrong labels: datablame beside cleanlab, plain self-influence and kNN-Shapley.

python -m benchmarks.labels [FOLDER]

FOLDER may hold real mistakes, as NAME.csv with a column `label` and NAME.truth.csv with the reference labels.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

import datablame
from benchmarks.timing import once
from tests import examples


def tables():
    for name in ("breast_cancer", "wine", "digits"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "label"})
    yield "penguins", examples.penguins().rename(columns={"species": "label"})
    yield "adult (4,000)", examples.adult()[0].head(4000).rename(columns={"income": "label"})


def planted(labels, kind, random):
    """15% of the labels move to any other class; or 30% of every second class's move to the next."""
    classes = labels.max() + 1
    if kind == "uniform":
        return np.where(
            random.random(len(labels)) < 0.15, (labels + random.integers(1, classes, len(labels))) % classes, labels
        )
    return np.where((random.random(len(labels)) < 0.3) & (labels % 2 == 0), (labels + 1) % classes, labels)


def encoded(frame):
    return examples.pipeline(frame, "label", "passthrough")[0].transform(frame)


def by_cleanlab(frame, head):
    labels = frame["label"].to_numpy()
    chances = cross_val_predict(head, encoded(frame), labels, cv=5, method="predict_proba")
    return -get_label_quality_scores(labels, chances), find_label_issues(labels, chances, n_jobs=1)


def compare(frame, wrong):
    issues = datablame.Study(None, frame, label="label").label_issues()
    whole = datablame.Study(None, frame, frame, label="label")
    peers = [
        by_cleanlab(frame, head)
        for head in (LogisticRegression(max_iter=2000), RandomForestClassifier(random_state=0, n_jobs=-1))
    ]
    flagged = issues["flagged"].to_numpy()
    if not wrong.any():
        return {"flagged": flagged.mean(), "cleanlab flagged": min(flags.mean() for _, flags in peers)}
    return {
        "datablame": average_precision_score(wrong, issues["score"]),
        "cleanlab": max(average_precision_score(wrong, scores) for scores, _ in peers),
        "self-influence": average_precision_score(wrong, whole.self_influence().values),
        "kNN-Shapley": average_precision_score(wrong, -whole.influence("knn-shapley", joint=True).values[0]),
        "precision": wrong[flagged].mean() if flagged.any() else np.nan,
        "recall": flagged[wrong].mean(),
        "wrong": wrong.mean(),
        "estimated": issues["score"].mean(),
    }


def show(found):
    print(pd.DataFrame(found).T.round(3).to_string(), end="\n\n", flush=True)


with tempfile.TemporaryDirectory() as home:
    os.environ["DATABLAME_HOME"] = home
    real, noisy, clean = {}, {}, {}
    for path in sorted(Path(sys.argv[1]).glob("*.truth.csv")) if len(sys.argv) > 1 else ():
        frame = pd.read_csv(str(path).replace(".truth", ""))
        wrong = frame["label"].to_numpy() != pd.read_csv(path).iloc[:, 0].to_numpy()
        if "text" in frame:
            score = datablame.Study(None, frame, label="label").label_issues()["score"]
            real[path.name] = {
                "datablame": average_precision_score(wrong, score),
                "wrong": wrong.mean(),
                "estimated": score.mean(),
            }
        else:
            real[path.name] = compare(frame.assign(label=pd.factorize(frame["label"], sort=True)[0]), wrong)
    show(real)
    for name, frame in tables():
        truth = pd.factorize(frame["label"], sort=True)[0]
        clean[name] = compare(frame.assign(label=truth), np.zeros(len(truth), bool))
        for kind in ("uniform", "by class"):
            given = planted(truth, kind, np.random.default_rng(0))
            noisy[name, kind] = compare(frame.assign(label=given), given != truth)
    show(noisy)
    show(clean)
    adult = examples.adult()[0].rename(columns={"income": "label"})
    adult["label"] = pd.factorize(adult["label"])[0]
    ours = once(lambda: datablame.Study(None, adult, label="label").label_issues())
    theirs = once(lambda: by_cleanlab(adult, RandomForestClassifier(random_state=0, n_jobs=-1)))
    print(f"Adult: {ours:.1f} s, and cleanlab with a 5-fold forest {theirs:.1f} s: {ours / theirs:.2f} (target: 1)")
