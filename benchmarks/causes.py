"""Does the first cause name a planted group, is none confirmed on clean tables, and how long does the search take?

python -m benchmarks.causes [planted] [clean] [speed]

The search was designed on other tables, and changed once after a run of this with other seeds.
benchmarks/planted_groups.py has the faults.
"""

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import datablame
from benchmarks.faithfulness_cases import TABLES
from benchmarks.planted_groups import LABEL, PROVENANCE, Planted, plant
from benchmarks.timing import cold
from tests import examples

NAMES = ("adult", "affairs", "tumours", "concrete", "diabetes", "visits")
PLANTED_SEEDS, CLEAN_SEEDS = range(3, 6), range(3)
_BOOSTING = {"n_estimators": 60, "num_leaves": 15, "verbose": -1}
MODELS = {
    "linear": lambda has_classes: LogisticRegression(max_iter=500) if has_classes else Ridge(),
    "boosted": lambda has_classes: (LGBMClassifier if has_classes else LGBMRegressor)(**_BOOSTING),
}


def trials(
    is_clean: bool, seeds: range, has_test: bool = True
) -> Iterator[tuple[dict[str, str], Planted, pd.DataFrame]]:
    for number, name in enumerate(NAMES):
        has_classes, load = TABLES[name]
        features, label = load()
        faults = ["none"] if is_clean else ["flipped" if has_classes else "shifted", "unit"]
        for seed in seeds:
            for place, fault in enumerate(faults):
                data = plant(features, label, fault, seed=100 * seed + 10 * number + place)
                for kind, make in MODELS.items():
                    model = examples.pipeline(data.train.drop(columns=PROVENANCE), LABEL, make(has_classes))
                    test = data.test if has_test else None
                    study = datablame.Study(model, data.train, test, LABEL, ignore=PROVENANCE, refit=not has_test)
                    yield {"table": name, "fault": fault, "model": kind}, data, study.causes()


def planted() -> None:
    lines = []
    for case, data, causes in trials(is_clean=False, seeds=PLANTED_SEEDS):
        first, group = set(causes["rows"].iloc[0]) if len(causes) else set(), set(data.group)
        jaccard = len(first & group) / len(first | group)
        is_confirmed = bool(causes["confirmed"].head(1).any())
        lines.append(
            case
            | {
                "Jaccard 0.6": jaccard >= 0.6,
                "Jaccard 0.9": jaccard >= 0.9,
                "and confirmed": jaccard >= 0.6 and is_confirmed,
                "another confirmed": jaccard < 0.6 and is_confirmed,
            }
        )
        if jaccard < 0.6:
            print(f"{jaccard:.2f} {'/'.join(case.values())}: {data.description}; found {list(causes['rule'].head(1))}")
    table = pd.DataFrame(lines)
    for by in (["fault", "model"], ["table"]):
        print(table.groupby(by).mean(numeric_only=True).round(2).to_string())
    print(f"all {len(table)} trials (target: 0.8 at a Jaccard index of 0.6)\n{table.mean(numeric_only=True).round(2)}")


def clean() -> None:
    for has_test, seeds in ((True, CLEAN_SEEDS), (False, CLEAN_SEEDS[:2])):
        found = [causes for _, _, causes in trials(is_clean=True, seeds=seeds, has_test=has_test)]
        confirmed = [causes["summary"].iloc[0] for causes in found if causes["confirmed"].any()]
        suspects = sum(len(causes) > 0 for causes in found) - len(confirmed)
        print(f"clean, {'with' if has_test else 'without'} test rows, {len(found)} runs (target: 1 in 20):")
        print(f"a cause in {len(confirmed)}, and only a suspect in {suspects}", *confirmed, sep="\n")


def speed() -> None:
    train, test = examples.adult()
    for share in (1, 0.25, 0.5, 1):  # The first run warms the process.
        rows, targets = (table.head(round(share * len(table))) for table in (train, test))
        model = examples.pipeline(rows, "income", LogisticRegression())
        arguments = model, rows, targets, "income"
        estimated = cold(lambda arguments=arguments: datablame.Study(*arguments).causes(retrain=False))
        print(f"Adult, {len(rows):6,} rows: estimated causes in {estimated:4.1f} s (target: 10)")
    print(f"with retraining: {cold(lambda: datablame.Study(*arguments).causes()):.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("datablame").setLevel(logging.ERROR)
    parts = {"planted": planted, "clean": clean, "speed": speed}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as os.environ["DATABLAME_HOME"]:
            parts[part]()
