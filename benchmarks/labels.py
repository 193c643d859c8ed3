"""Finding wrong labels: datablame beside cleanlab, with no help, verified rows, a review and votes.

python -m benchmarks.labels [FOLDER [SEEDS]]

Without FOLDER, errors are planted in five tables. FOLDER holds real mistakes: NAME.csv with a column `label`,
NAME.truth.csv with the reference labels, and perhaps NAME.test.csv with reference labels and NAME.votes.csv. The review
is simulated from the reference labels, SEEDS times (20). Exits with 1 if a mean over the sets misses its target.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label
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
CLEANLAB_SCORES = [
    {"method": "confidence_weighted_entropy"},
    *(
        {"method": name, "adjust_pred_probs": is_adjusted}
        for name in ("self_confidence", "normalized_margin")
        for is_adjusted in (False, True)
    ),
]
AT_LEAST = {"F1": 0.33, "F1, verified": 0.60, "gone": 0.58, "holds": 0.90}
AT_MOST = {"width": 0.15, "wrong, votes": 0.045}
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


def f1(wrong, flagged):
    return 2 * (wrong & flagged).sum() / (wrong.sum() + flagged.sum())


def by_cleanlab(frame, wrong):
    """Its best setup in hindsight: any of the models or their mean, with any of its scores."""
    features, labels = encoded(frame), frame["label"].to_numpy()
    probabilities = {name: out_of_fold(model, features, labels) for name, model in CLEANLAB_MODELS.items()}
    probabilities["mean"] = np.mean(list(probabilities.values()), axis=0)
    flags = [find_label_issues(labels, one, n_jobs=1) for one in probabilities.values()]
    if not wrong.any():
        return {"cleanlab": min(one.mean() for one in flags)}
    precisions = [
        average_precision_score(wrong, -get_label_quality_scores(labels, one, **options))
        for one in probabilities.values()
        for options in CLEANLAB_SCORES
    ]
    return {"cleanlab AP": max(precisions), "cleanlab F1": max(f1(wrong, one) for one in flags)}


def compare(frame, wrong):
    """A row of figures, and each label's score beside whether it is wrong."""
    issues = datablame.Study(None, frame, label="label").label_issues()
    flagged, scored = issues["flagged"].to_numpy(), issues[["score"]].assign(wrong=wrong)
    theirs = by_cleanlab(frame.drop(columns="worker", errors="ignore"), wrong)
    if not wrong.any():
        return {"flagged": flagged.mean(), **theirs}, scored
    low, high = issues.attrs["estimated_range"]
    ours = {"AP": average_precision_score(wrong, issues["score"]), "F1": f1(wrong, flagged)}
    return {
        **ours,
        **theirs,
        "precision": wrong[flagged].sum() / max(flagged.sum(), 1),
        "wrong": wrong.sum(),
        "low": low,
        "high": high,
    }, scored


def with_verified_rows(frame, truth, test):
    """Half of the test file is verified or, without one, a seventh of the rows is held out for that."""
    if test is None:
        test = frame.assign(label=truth).sample(frac=1 / 7, random_state=0)
        frame = frame.drop(test.index)
    else:
        test = test.sample(frac=0.5, random_state=0)
    issues = datablame.Study(None, frame, test, label="label", verified="test").label_issues()
    wrong, (low, high) = issues["label"] != truth[issues.index], issues.attrs["estimated_range"]
    return {"F1, verified": f1(wrong, issues["flagged"]), "holds, verified": float(low <= wrong.sum() <= high)}


def reviewed(frame, truth, seed):
    """After 200 answers, twenty at a time."""
    study = datablame.Study(None, frame, label="label", seed=seed)
    for _ in range(10):
        study.decide(truth[study.to_review(20)])
    issues, count = study.label_issues(), (frame["label"] != truth).sum()
    low, high = issues.attrs["estimated_range"]
    gone = 1 - (issues["suggested"] != truth).sum() / count
    return {"gone": gone, "holds": float(low <= count <= high), "width": (high - low) / len(frame)}


def with_votes(frame, truth, path):
    votes = pd.read_csv(path).set_axis(["row", "annotator", "label"], axis=1)
    consensus = datablame.Study(None, frame, label="label", votes=votes).label_issues()["consensus"]
    table = votes.pivot_table("label", "row", "annotator", "first")
    majority = get_majority_vote_label(table)
    probabilities = out_of_fold(CLEANLAB_MODELS["forest"], encoded(frame.drop(columns="worker")), majority)
    theirs = get_label_quality_multiannotator(table, probabilities, verbose=False)["label_quality"]["consensus_label"]
    labels = {"votes": consensus, "majority": majority, "CROWDLAB": theirs}
    return {f"wrong, {name}": (np.asarray(one) != truth).mean() for name, one in labels.items()}


def calibration(parts):
    """For each band of scores: its rows, their mean score, and the share of them that is wrong."""
    scored = pd.concat(parts)
    bands = scored.groupby(pd.cut(scored["score"], SCORE_BINS, include_lowest=True), observed=True)
    return bands.agg(rows=("score", "size"), score=("score", "mean"), wrong=("wrong", "mean"))


def show(found):
    print(pd.DataFrame(found).T.infer_objects().round(3).to_string(), end="\n\n", flush=True)


def real_mistakes(folder, seeds):
    """Returns the names of the targets that are missed."""
    unaided, aided, clean, scores = {}, {}, {}, {}
    for path in sorted(folder.glob("*.truth.csv")):
        name = path.name.removesuffix(".truth.csv")
        train, test, votes = (folder / f"{name}{part}.csv" for part in ("", ".test", ".votes"))
        if not train.is_file():
            continue
        frame, truth = pd.read_csv(train), pd.read_csv(path).iloc[:, 0]
        numbered = frame.assign(label=pd.factorize(frame["label"], sort=True)[0])
        unaided[name], scores[name] = compare(numbered, (frame["label"] != truth).to_numpy())
        clean[name] = datablame.Study(None, frame.assign(label=truth), label="label").label_issues()["flagged"].mean()
        aided[name] = with_verified_rows(frame, truth, pd.read_csv(test) if test.is_file() else None)
        aided[name] |= pd.DataFrame([reviewed(frame, truth, seed) for seed in range(seeds)]).mean().to_dict()
        if votes.is_file():
            aided[name] |= with_votes(frame, truth, votes)
        print(name, pd.Series(unaided[name] | aided[name]).round(3).to_dict(), file=sys.stderr)
    table = pd.concat(
        [pd.DataFrame(unaided).T, pd.Series(clean, name="flagged if right"), pd.DataFrame(aided).T], axis=1
    )
    means = table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), calibration(scores.values()).round(3).to_string(), sep="\n\n")
    missed = [name for name, target in AT_LEAST.items() if means[name] < target]
    return missed + [name for name, target in AT_MOST.items() if means.get(name, 0) > target]


def planted_errors():
    noisy, clean, scores = {}, {}, {}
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
        if len(sys.argv) == 1:
            planted_errors()
        elif missed := real_mistakes(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 20):
            sys.exit(f"Missed: {', '.join(missed)}")
