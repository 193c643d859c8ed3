"""Does the default ranking predict real retraining? The linear datamodeling score (LDS) of every model family.

python -m benchmarks.faithfulness [trees] [others] [linear]

Each model is retrained on 80 random halves by its own library, each with another seed. The LDS is the mean over the
targets of the rank correlation between the removed rows' summed scores and the real loss. Two such runs under other
seeds correlate by r, and no scores can expect more than the square root of r, which is the ceiling.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import datablame
from benchmarks import faithfulness_cases as cases
from benchmarks.timing import cold

KEPT = Path(tempfile.gettempdir()) / "datablame-benchmarks"
HALVES, RESEEDED_HALVES, MOST_ROWS, TARGETS = 80, 12, 1000, 100


@dataclass
class Table:
    name: str
    has_classes: bool
    train: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]


def prepared(name: str, has_classes: bool, features: pd.DataFrame, label: pd.Series) -> Table:
    """Categories are one-hot, and numbers are standardised, a numeric label included."""
    order = np.random.default_rng(0).permutation(len(label))[: MOST_ROWS + TARGETS]
    x = pd.get_dummies(features.iloc[order]).to_numpy(float)
    x = (x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    y = label.to_numpy()[order]
    y = np.unique(y, return_inverse=True)[1] if has_classes else (y - y.mean()) / y.std()
    return Table(name, has_classes, train=(x[TARGETS:], y[TARGETS:]), test=(x[:TARGETS], y[:TARGETS]))


def fitted(make: Callable, x: np.ndarray, y: np.ndarray, seed: int) -> object:
    model = make()
    seeds = [name for name in model.get_params() if name.endswith("random_state")]
    if type(model).__name__.startswith("CatBoost"):
        seeds = ["random_seed"]
    return model.set_params(**dict.fromkeys(seeds, seed)).fit(x, y)


def losses(model: object, table: Table) -> np.ndarray:
    x, y = table.test
    if not table.has_classes:
        return (model.predict(x) - y) ** 2
    if hasattr(model, "predict_proba"):
        return -np.log(np.maximum(model.predict_proba(x)[np.arange(len(y)), y], 1e-15))
    margins = model.decision_function(x).reshape(len(y), -1)
    signs = 2 * (y[:, None] == (1 if margins.shape[1] == 1 else np.arange(margins.shape[1]))) - 1
    return np.maximum(1 - signs * margins, 0).sum(axis=1)


def retrained(table: Table, name: str, make: Callable) -> dict[str, np.ndarray]:
    path = KEPT / f"faithfulness-{table.name}-{name}.npz"
    if not path.exists():
        (x, y), random = table.train, np.random.default_rng(1)
        masks = np.array([random.permutation(len(y)) < len(y) // 2 for _ in range(HALVES)])

        def run(some_masks: np.ndarray, first_seed: int) -> np.ndarray:
            models = (fitted(make, x[mask], y[mask], seed) for seed, mask in enumerate(some_masks, first_seed))
            return np.array([losses(model, table) for model in models])

        KEPT.mkdir(exist_ok=True)
        np.savez(path, masks=masks, losses=run(masks, 100), reseeded=run(masks[:RESEEDED_HALVES], 1000))
    return dict(np.load(path))


def mean_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of (halves, targets) arrays, over the targets whose real loss, in `second`, varies at all."""
    varies = np.ptp(second, axis=0) > 0
    a, b = (rankdata(values[:, varies], axis=0) - (len(values) + 1) / 2 for values in (first, second))
    return float(np.mean((a * b).sum(axis=0) / np.sqrt(np.maximum((a * a).sum(axis=0) * (b * b).sum(axis=0), 1e-9))))


def lds(scores: np.ndarray, truth: dict[str, np.ndarray]) -> float:
    return mean_correlation(~truth["masks"] @ scores.T, truth["losses"])


def measure(table: Table, name: str, make: Callable) -> dict[str, object]:
    truth = retrained(table, name, make)
    start = time.perf_counter()
    model = fitted(make, *table.train, seed=0)
    fit_seconds = time.perf_counter() - start
    found: dict[str, object] = {"table": table.name, "model": name}

    def rank(column: str, **options: int) -> None:
        found[column] = lds(datablame.Study(model, table.train, table.test).influence(**options).values, truth)

    cold(lambda: rank("alone", refits=0))
    cold(lambda: rank("10 refits", refits=10))
    found["fits"] = cold(lambda: rank("default")) / fit_seconds
    agreement = mean_correlation(truth["reseeded"], truth["losses"][:RESEEDED_HALVES])
    return found | {"ceiling": np.sqrt(max(agreement, 0))}


def main(families: list[str]) -> None:
    warnings.simplefilter("ignore")
    tables = [prepared(name, has_classes, *load()) for name, (has_classes, load) in cases.TABLES.items()]
    for family in families:
        models = cases.FAMILIES[family]
        found = pd.DataFrame(
            measure(table, name, make) for table in tables for name, make in models(table.has_classes).items()
        )
        by_table = found.pivot_table("default", "model", "table", sort=False)
        summary = found.drop(columns="table").groupby("model", sort=False).mean()
        print(by_table.join(summary).round(2).to_string())
        print(f"{family}: mean LDS {found['default'].mean():.3f}, lowest {found['default'].min():.2f}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(cases.FAMILIES))
