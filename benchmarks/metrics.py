"""Do the scores for a metric predict retraining, and do they close a parity gap?

python -m benchmarks.metrics [PICTURE.html]

The LDS is against random halves and their complements, retrained by the model's own library. A sum of scores moves
by opposite amounts for the two, so the ceiling is how well half their real difference predicts each. For the gap, one
half of the test rows chooses the training rows to drop, and the other half judges.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.express
import statsmodels.datasets
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import datablame
from benchmarks.faithfulness_cases import SAMPLES

TRAINING_ROWS, TEST_ROWS = 2000, 3000
PAIRS = {"logistic": 1000, "LightGBM": 150}
SHARES = (0, 0.02, 0.05, 0.1)
MODELS = {
    "logistic": LogisticRegression,
    "LightGBM": lambda: LGBMClassifier(n_estimators=50, num_leaves=15, verbose=-1),
}


@dataclass
class Rows:
    x: np.ndarray
    y: np.ndarray
    is_protected: np.ndarray

    def take(self, positions: object) -> "Rows":
        return Rows(self.x[positions], self.y[positions], self.is_protected[positions])

    def auc(self, model: object) -> float:
        return roc_auc_score(self.y, model.predict_proba(self.x)[:, 1])

    def gap(self, model: object) -> float:
        predicted = model.predict(self.x)
        return predicted[self.is_protected].mean() - predicted[~self.is_protected].mean()

    def slices(self) -> dict[str, np.ndarray]:
        return {"targets": np.flatnonzero(self.is_protected), "against": np.flatnonzero(~self.is_protected)}


def prepared(features: pd.DataFrame, label: pd.Series, is_protected: pd.Series) -> tuple[Rows, Rows]:
    x = pd.get_dummies(features).to_numpy(float)
    rows = Rows((x - x.mean(axis=0)) / x.std(axis=0), label.to_numpy(int), is_protected.to_numpy())
    order = np.random.default_rng(0).permutation(len(x))
    return rows.take(order[:TRAINING_ROWS]), rows.take(order[TRAINING_ROWS : TRAINING_ROWS + TEST_ROWS])


def tables() -> dict[str, tuple[Rows, Rows]]:
    adult = pd.read_csv(SAMPLES / "adult_train.csv.gz").dropna()
    affairs, health = (getattr(statsmodels.datasets, name).load_pandas().data for name in ("fair", "randhie"))
    return {
        "adult, by sex": prepared(adult.drop(columns="income"), adult["income"] == ">50K", adult["sex"] == "Female"),
        "affairs, by age": prepared(affairs.drop(columns="affairs"), affairs["affairs"] > 0, affairs["age"] > 30),
        "visits, by disability": prepared(health.drop(columns="mdvis"), health["mdvis"] > 2, health["physlm"] > 0.5),
    }


def faithfulness(make: Callable, train: Rows, test: Rows, *, pairs: int) -> dict[str, float]:
    random = np.random.default_rng(1)
    halves = np.array([random.permutation(len(train.y)) % 2 == 0 for _ in range(pairs)])
    masks = np.stack([halves, ~halves], axis=1)
    refits = (make().fit(train.x[mask], train.y[mask]) for mask in masks.reshape(2 * pairs, -1))
    aucs, gaps = np.array([(test.auc(model), test.gap(model)) for model in refits]).T.reshape(2, pairs, 2)
    study = datablame.Study(make().fit(train.x, train.y), (train.x, train.y), (test.x, test.y))
    predicted_aucs = masks @ study.influence(joint=True, measure="auc").values[0]
    predicted_gaps = masks @ study.influence(measure="positive_rate", **test.slices()).values[0]

    def correlation(first: np.ndarray, second: np.ndarray) -> float:
        return spearmanr(first.ravel(), second.ravel())[0]

    resamples = random.integers(pairs, size=(200, pairs))
    return {
        "LDS, AUC": correlation(predicted_aucs, aucs),
        "its standard error": np.std([correlation(predicted_aucs[some], aucs[some]) for some in resamples]),
        "its ceiling": correlation(aucs - aucs[:, ::-1], aucs),
        "LDS, parity gap": correlation(predicted_gaps, gaps),
    }


def closing(make: Callable, train: Rows, test: Rows) -> list[dict[str, object]]:
    choosing, judging = test.take(slice(0, None, 2)), test.take(slice(1, None, 2))
    model = make().fit(train.x, train.y)
    study = datablame.Study(model, (train.x, train.y), (choosing.x, choosing.y))
    of_gap = study.influence(measure="positive_rate", **choosing.slices()).values[0]
    orders = {
        "the gap's scores": np.argsort(-np.sign(choosing.gap(model)) * of_gap),
        "the loss's scores": np.argsort(study.influence(joint=True).values[0]),
        "random": np.random.default_rng(2).permutation(len(train.y)),
    }
    points = []
    for name, order in orders.items():
        for share in SHARES:
            kept = order[round(share * len(order)) :]
            refit = make().fit(train.x[kept], train.y[kept])
            points.append({"by": name, "dropped": share, "gap": judging.gap(refit), "AUC": judging.auc(refit)})
    return points


def main() -> None:
    warnings.simplefilter("ignore")
    correlations, points = {}, []
    for table, (train, test) in tables().items():
        for model, make in MODELS.items():
            correlations[table, model] = faithfulness(make, train, test, pairs=PAIRS[model])
            points += [{"table": table, "model": model, **point} for point in closing(make, train, test)]
    curves = pd.DataFrame(points)
    print(pd.DataFrame(correlations).T.round(3).to_string(), "\ntargets: 0.7 for logistic, 0.4 for trees")
    print(curves.pivot_table(["gap", "AUC"], ["table", "model", "by"], "dropped").round(3).to_string())
    for path in sys.argv[1:]:
        long = curves.melt(["table", "model", "by", "dropped"], var_name="figure")
        layout = {"color": "by", "line_dash": "model", "facet_col": "table", "facet_row": "figure"}
        plotly.express.line(long, "dropped", "value", **layout).update_yaxes(matches=None).write_html(path)


if __name__ == "__main__":
    main()
