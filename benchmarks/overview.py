"""The overview with all its findings, beside cleanlab's `Datalab.find_issues` and the five boosted folds that it needs.

python -m benchmarks.overview [ROWS ...]

Both sides start from the same rows of Adult, a table of numbers and categories. The overview also trains its model, and
gets a quarter as many test rows. With PROCESSOR_TIME=1 the seconds are the processor's, for a machine that is busy.
Exits with 1 if a target is missed.
"""

import contextlib
import io
import statistics
import sys
import warnings
from functools import partial

import pandas as pd
from cleanlab import Datalab
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import datablame
from benchmarks.timing import cold
from tests import examples

AT_LEAST = {4500: 2, 26_000: 6}
TURNS = 3


def ours(train, test):
    datablame.Study(None, train, test, label="income").overview()


def theirs(train):
    features = examples.pipeline(train, "income", "passthrough")[0].transform(train)
    features, labels = features.toarray() if sparse.issparse(features) else features, pd.factorize(train["income"])[0]
    model = HistGradientBoostingClassifier(random_state=0)
    probabilities = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
    with contextlib.redirect_stdout(io.StringIO()):
        Datalab({"label": labels}, label_name="label").find_issues(features=features, pred_probs=probabilities)


def main(sizes):
    train, test = examples.adult()
    cold(partial(ours, train.head(500), test.head(125)))  # Each side warms the process.
    theirs(train.head(500))
    missed = []
    for rows in sizes:
        sides = partial(ours, train.head(rows), test.head(rows // 4)), partial(theirs, train.head(rows))
        turns = [list(map(cold, sides)) for _ in range(TURNS)]
        own, other = map(statistics.median, zip(*turns, strict=True))
        print(f"{rows:6,} rows: {own:.2f} s, and cleanlab {other:.2f} s: {other / own:.1f} times as fast", flush=True)
        if other / own < AT_LEAST.get(rows, 0):
            missed.append(f"{AT_LEAST[rows]} times on {rows:,} rows")
    return f"Missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(list(map(int, sys.argv[1:])) or list(AT_LEAST)))
