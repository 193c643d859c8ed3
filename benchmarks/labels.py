"""Finding wrong labels: datablame beside cleanlab, plain self-influence and kNN-Shapley.

python -m benchmarks.labels [FOLDER]

FOLDER may hold real mistakes, as NAME.csv with a column `label` and NAME.truth.csv with the reference labels.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy import sparse
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import datablame
from benchmarks.timing import once
from datablame.models.encoders import pretrained
from tests import examples

CLEANLAB_MODELS = {
    "logistic": LogisticRegression(max_iter=2000),
    "tuned logistic": LogisticRegressionCV(Cs=np.logspace(-3, 2, 6), cv=3, scoring="neg_log_loss"),
    "10 neighbours": KNeighborsClassifier(10),
    "40 neighbours": KNeighborsClassifier(40),
    "forest": RandomForestClassifier(random_state=0, n_jobs=-1),
    "boosting": HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=8, max_bins=31, random_state=0),
}
CLEANLAB_SCORES = {
    "confidence": {"method": "self_confidence"},
    "margin": {"method": "normalized_margin"},
    "entropy": {"method": "confidence_weighted_entropy"},
    "adjusted confidence": {"method": "self_confidence", "adjust_pred_probs": True},
    "adjusted margin": {"method": "normalized_margin", "adjust_pred_probs": True},
}
SCORE_BINS = (0, 0.02, 0.1, 0.5, 0.9, 1)


def tables():
    for name in ("breast_cancer", "wine", "digits"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "label"})
    yield "penguins", examples.penguins().rename(columns={"species": "label"})
    yield "adult (4,000)", examples.adult()[0].head(4000).rename(columns={"income": "label"})


def planted(frame, kind, random):
    """The labels, with some of them moved to another class."""
    labels = frame["label"].to_numpy()
    classes, steps = labels.max() + 1, 1
    if kind == "uniform":
        is_moved = random.random(len(labels)) < 0.15
        steps = random.integers(1, classes, len(labels))
    elif kind == "by class":
        is_moved = (random.random(len(labels)) < 0.3) & (labels % 2 == 0)
    else:
        features = encoded(frame)
        along = features @ random.normal(size=features.shape[1])
        is_moved = (along > np.quantile(along, 0.6)) & (random.random(len(labels)) < 0.4)
    return np.where(is_moved, (labels + steps) % classes, labels)


def encoded(frame):
    """Standardised columns, or the same encoder's vectors that the audit gets."""
    if "text" in frame:
        return pretrained.Pretrained(pretrained.DEFAULTS["text"], "text", None).embed(list(frame["text"]))
    features = examples.pipeline(frame, "label", "passthrough")[0].transform(frame)
    return features.toarray() if sparse.issparse(features) else features


def out_of_fold(model, features, labels):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return cross_val_predict(model, features, labels, cv=folds, method="predict_proba")


def by_cleanlab(frame, wrong):
    """Its best setup in hindsight: any of the models or their mean, with any of its scores."""
    features, labels = encoded(frame), frame["label"].to_numpy()
    probabilities = {name: out_of_fold(model, features, labels) for name, model in CLEANLAB_MODELS.items()}
    probabilities["mean"] = np.mean(list(probabilities.values()), axis=0)
    if not wrong.any():
        return {"cleanlab": min(find_label_issues(labels, one, n_jobs=1).mean() for one in probabilities.values())}
    precisions = {
        f"{name}, {score}": average_precision_score(wrong, -get_label_quality_scores(labels, one, **options))
        for name, one in probabilities.items()
        for score, options in CLEANLAB_SCORES.items()
    }
    return {"cleanlab": max(precisions.values()), "its setup": max(precisions, key=precisions.get)}


def compare(frame, wrong):
    """A row of figures, and each label's score beside whether it is wrong."""
    issues = datablame.Study(None, frame, label="label").label_issues()
    flagged, scored = issues["flagged"].to_numpy(), issues[["score"]].assign(wrong=wrong)
    if not wrong.any():
        return {"flagged": flagged.mean(), **by_cleanlab(frame, wrong)}, scored
    whole = datablame.Study(None, frame, frame, label="label")
    low, high = issues.attrs["estimated_range"]
    figures = {
        "datablame": average_precision_score(wrong, issues["score"]),
        **by_cleanlab(frame, wrong),
        "self-influence": average_precision_score(wrong, whole.self_influence().values),
        "kNN-Shapley": average_precision_score(wrong, -whole.influence("knn-shapley", joint=True).values[0]),
        "precision": wrong[flagged].mean() if flagged.any() else np.nan,
        "recall": flagged[wrong].mean(),
        "wrong": wrong.sum(),
        "estimated": issues.attrs["estimated_wrong"],
        "low": low,
        "high": high,
    }
    return figures, scored


def calibration(parts):
    """For each band of scores: its rows, their mean score, and the share of them that is wrong."""
    scored = pd.concat(parts)
    bands = scored.groupby(pd.cut(scored["score"], SCORE_BINS, include_lowest=True), observed=True)
    return bands.agg(rows=("score", "size"), score=("score", "mean"), wrong=("wrong", "mean"))


def show(found):
    print(pd.DataFrame(found).T.infer_objects().round(3).to_string(), end="\n\n", flush=True)


def main():
    real, noisy, clean, scores = {}, {}, {}, {}
    for path in sorted(Path(sys.argv[1]).glob("*.truth.csv")) if len(sys.argv) > 1 else ():
        name, frame = path.name.removesuffix(".truth.csv"), pd.read_csv(str(path).replace(".truth", ""))
        wrong = frame["label"].to_numpy() != pd.read_csv(path).iloc[:, 0].to_numpy()
        real[name], scored = compare(frame.assign(label=pd.factorize(frame["label"], sort=True)[0]), wrong)
        scores[name] = [scored]
    show(real)
    for name, frame in tables():
        truth = pd.factorize(frame["label"], sort=True)[0]
        clean[name], _ = compare(frame.assign(label=truth), np.zeros(len(truth), bool))
        for kind in ("uniform", "by class", "by features"):
            given = planted(frame.assign(label=truth), kind, np.random.default_rng(0))
            noisy[name, kind], scored = compare(frame.assign(label=given), given != truth)
            scores.setdefault(kind, []).append(scored)
    show(noisy)
    show(clean)
    print(pd.concat({name: calibration(parts) for name, parts in scores.items()}).round(3).to_string(), end="\n\n")

    adult = examples.adult()[0].rename(columns={"income": "label"})
    adult["label"] = labels = pd.factorize(adult["label"])[0]
    ours = once(lambda: datablame.Study(None, adult, label="label").label_issues())
    theirs = once(
        lambda: find_label_issues(labels, out_of_fold(CLEANLAB_MODELS["forest"], encoded(adult), labels), n_jobs=1)
    )
    print(f"Adult: {ours:.1f} s, and cleanlab with a 5-fold forest {theirs:.1f} s: {ours / theirs:.2f} (target: 1)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["DATABLAME_HOME"] = home
        main()
