"""What `Study.repair` gains on test rows that it never got, beside cleanlab's CleanLearning.

python -m benchmarks.repair mistakes FOLDER [MODEL [SEEDS [NAME...]]]
python -m benchmarks.repair faults FOLDER
python -m benchmarks.repair sound [MODEL]
python -m benchmarks.repair speed

For `mistakes`, FOLDER is as for `benchmarks.labels`, and the review is simulated from the reference labels. For
`faults`, it holds NAME.csv and NAME.test.csv with a column `label`. MODEL is logistic or boosted. Exits with 1 if a
target is missed.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.classification import CleanLearning
from scipy import sparse
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import datablame
from benchmarks.timing import once
from tests import examples

AT_LEAST = {"verified": 0.70, "answers": 0.80, "holds": 0.9}
MOST_CHANGED, MOST_TIMES_THE_OVERVIEW = 0.01, 3
NO_FEATURES = ["label", "worker", "date", "order"]


def unfitted(frame, kind, is_number=False):
    features = frame.drop(columns=NO_FEATURES, errors="ignore")
    numbers = features.select_dtypes("number").columns.tolist()
    words = TfidfVectorizer(sublinear_tf=True, min_df=2)
    if "text" in frame:
        parts = [(words if kind == "logistic" else make_pipeline(words, TruncatedSVD(100, random_state=0)), "text")]
    else:
        categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        parts = [
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
            (categories, features.columns.drop(numbers).tolist()),
        ]
    if kind == "logistic":
        head = Ridge() if is_number else LogisticRegression(max_iter=1000)
    else:
        head = (HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier)(random_state=0)
    return make_pipeline(make_column_transformer(*parts), head)


def fitted(frame, kind, is_number=False):
    return unfitted(frame, kind, is_number).fit(frame.drop(columns="label"), frame["label"])


def right(model, hidden):
    return model.predict(hidden) == hidden["label"].to_numpy()


def by_cleanlab(frame, hidden, kind):
    model = unfitted(frame, kind)
    features, (labels, classes) = model[0].fit_transform(frame), pd.factorize(frame["label"], sort=True)
    features = features.tocsr() if sparse.issparse(features) else features
    cleaner = CleanLearning(model[-1], seed=0, find_label_issues_kwargs={"n_jobs": 1}).fit(features, labels)
    return np.mean(classes[cleaner.predict(model[0].transform(hidden))] == hidden["label"])


def holds(gain, hidden_gain):
    """Whether the claimed interval of the accuracy's gain holds this one. NaN where nothing is claimed."""
    if gain is None or "accuracy" not in gain.metrics.index:
        return np.nan
    return float(gain.metrics.at["accuracy", "low"] <= hidden_gain <= gain.metrics.at["accuracy", "high"])


def one_run(frame, truth, test, kind, seed):
    """Accuracies on the hidden rows. Half of the test file is hidden. Without one, 30% of the rows serve as it."""
    if test is None:
        test = frame.assign(label=truth).sample(frac=0.3, random_state=seed)
        frame = frame.drop(test.index)
    verified = test.sample(frac=0.5, random_state=seed)
    hidden, model = test.drop(verified.index), fitted(frame, kind)
    joined = pd.concat([frame, verified], ignore_index=True)
    given = right(model, hidden).mean()
    found = {
        "given": given,
        "true": right(fitted(frame.assign(label=truth), kind), hidden).mean(),
        "added": right(fitted(joined, kind), hidden).mean(),
        "cleanlab": by_cleanlab(frame, hidden, kind),
        "cleanlab, added": by_cleanlab(joined, hidden, kind),
    }
    reviewed = datablame.Study(model, frame, label="label", seed=seed)
    for _ in range(10):
        reviewed.decide(truth[reviewed.to_review(20)])
    with_test = datablame.Study(model, frame, verified, label="label", verified="test", seed=seed)
    for name, study in {"verified": with_test, "answers": reviewed}.items():
        repair = study.repair()
        print(name, repair.summary, file=sys.stderr)
        found[name] = right(fitted(repair.data, kind), hidden).mean()
        found[f"holds, {name}"] = holds(repair.gain, found[name] - given)
    return found


def mistakes(folder, kind="logistic", seeds=3, *names):
    runs = {}
    for path in sorted(Path(folder).glob("*.truth.csv")):
        name = path.name.removesuffix(".truth.csv")
        train, test = (path.with_name(f"{name}{part}.csv") for part in ("", ".test"))
        if train.is_file() and name in (names or [name]):
            frame, truth = pd.read_csv(train), pd.read_csv(path).iloc[:, 0]
            for seed in range(int(seeds)):
                runs[name, seed] = one_run(frame, truth, pd.read_csv(test) if test.is_file() else None, kind, seed)
                print(name, seed, pd.Series(runs[name, seed]).round(3).to_dict(), file=sys.stderr, flush=True)
    table = pd.DataFrame(runs).T
    by_set, held = table.groupby(level=0).mean(), table.filter(like="holds")
    gains = by_set.drop(columns=held.columns).sub(by_set["given"], axis=0).sum()
    figures = gains.drop(["given", "true"]) / gains["true"]
    figures["holds"] = np.nanmean(held)
    print(by_set.round(3).to_string(), "The share of the gap closed, pooled:", figures.round(3).to_string(), sep="\n\n")
    return [name for name, target in AT_LEAST.items() if figures[name] < target]


def losses(model, hidden, is_number):
    if is_number:
        return (model.predict(hidden) - hidden["label"].to_numpy()) ** 2
    of_label = model.predict_proba(hidden)[hidden["label"].to_numpy()[:, None] == model.classes_]
    return -np.log(of_label.clip(1e-15))


def sound_tables():
    """Real tables with no known fault, and made-up ones with overlapping and rare classes."""
    for name in ("breast_cancer", "wine", "digits", "iris", "diabetes"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "label"})
    yield "penguins", examples.penguins().rename(columns={"species": "label"})
    adult = examples.adult()[0].rename(columns={"income": "label"})
    for size in (600, 3000):
        yield f"adult, {size}", adult.sample(size, random_state=size)
    for seed in range(12):
        rows, shares = (400, 1500)[seed % 2], ([0.5, 0.5], [0.9, 0.1], [0.5, 0.3, 0.2], None)[seed // 3]
        if shares is None:
            x, y = datasets.make_friedman1(rows, noise=1 + seed % 3, random_state=seed)
        else:
            options = {"n_classes": len(shares), "weights": shares, "class_sep": (0.5, 1, 2)[seed % 3], "flip_y": 0}
            x, y = datasets.make_classification(rows, 10, n_informative=5, random_state=seed, **options)
        yield f"made up, {seed}", pd.DataFrame(x).add_prefix("x").assign(label=y)


def sound(kind="logistic"):
    runs = {}
    for name, frame in sound_tables():
        frame, is_number = frame.sample(frac=1, random_state=0), frame["label"].nunique() > 20
        train, test, hidden = (frame[np.isin(np.arange(len(frame)) % 5, part)] for part in ([0, 1, 2], [3], [4]))
        model = fitted(train, kind, is_number)
        for verified in (None, "test"):
            data = datablame.Study(model, train, test, label="label", verified=verified).repair().data
            same = data.eq(train.loc[data.index]) | train.loc[data.index].isna()
            harm = losses(fitted(data, kind, is_number), hidden, is_number) - losses(model, hidden, is_number)
            is_worse = harm.mean() > 2 * harm.std() / np.sqrt(len(harm)) + 1e-9
            runs[name, str(verified)] = {"changed": 1 - same.all(axis=1).sum() / len(train), "worse": is_worse}
            print(name, verified, runs[name, str(verified)], file=sys.stderr, flush=True)
    table = pd.DataFrame(runs).T.astype(float)
    print(table.round(4).to_string(), table.groupby(level=1).agg(["mean", "max"]).round(4).to_string(), sep="\n\n")
    return ["changed"] * bool(table["changed"].mean() >= MOST_CHANGED) + ["worse"] * bool(table["worse"].any())


def faults(folder, *names):
    for test_path in sorted(Path(folder).glob("*.test.csv")):
        name = test_path.name.removesuffix(".test.csv")
        if name not in (names or [name]):
            continue
        train, test = pd.read_csv(test_path.with_name(f"{name}.csv")), pd.read_csv(test_path)
        is_number, hidden = train["label"].nunique() > 20, test.sample(frac=0.5, random_state=0)
        model = fitted(train, "logistic", is_number)
        repair = datablame.Study(model, train, test.drop(hidden.index), label="label").repair()
        figures = []
        for one, rows in ((model, hidden), (fitted(repair.data, "logistic", is_number), repair.apply(hidden))):
            if is_number:
                figures.append(np.sqrt(losses(one, rows, is_number).mean()))
            else:
                figures.append(log_loss(rows["label"], one.predict_proba(rows)))
        print(f"{name}: {'RMSE' if is_number else 'log loss'} on hidden rows from {figures[0]:.4g} to {figures[1]:.4g}")
        print(
            repair.summary,
            repair.steps[["action", "state", "gain", "verdict"]].to_string(),
            sep="\n",
            end="\n\n",
            flush=True,
        )
    return []


def speed():
    """On 50,000 rows with planted errors. Each of the two starts from an empty cache."""
    x, y = datasets.make_classification(55_000, 20, n_informative=10, flip_y=0, random_state=0)
    frame = pd.DataFrame(x).add_prefix("x").assign(label=y)
    train, test = frame[:50_000], frame[50_000:]
    train = train.assign(label=train["label"].where(train["x0"] < 1, 0))
    model, seconds = fitted(train, "logistic"), {}
    for method in ("overview", "repair"):
        with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
            seconds[method] = once(getattr(datablame.Study(model, train, test, label="label", verified="test"), method))
    ratio = seconds["repair"] / seconds["overview"]
    print(f"Overview {seconds['overview']:.1f} s, repair {seconds['repair']:.1f} s: {ratio:.2f} times as long")
    return ["speed"] * (ratio > MOST_TIMES_THE_OVERVIEW)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mistakes, faults, sound, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"], warnings.catch_warnings(action="ignore"):
        if missed := parts[sys.argv[1]](*sys.argv[2:]):
            sys.exit(f"Missed: {', '.join(missed)}")
