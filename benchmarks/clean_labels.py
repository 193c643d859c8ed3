"""The audit's false alarms on clean labels, and its recall of planted errors, over a grid of made-up tables.

python -m benchmarks.clean_labels [SEEDS]

Exits with 1 unless the mean share of clean labels flagged is under 2%, and no run flags more than 10%.
"""

import os
import sys
import tempfile
from itertools import product

import numpy as np
import pandas as pd

import datablame

SIZES = (30, 100, 300, 1000)
BALANCES = {"50:50": (0.5, 0.5), "80:20": (0.8, 0.2), "95:5": (0.95, 0.05), "3 classes": (0.4, 0.3, 0.3), "numbers": ()}
SIGNALS = (0, 0.5, 1, 2, 3)
SHAPES, SHAPED_ROWS = ("uniform", "exponential", "lognormal"), 100
PLANTED_SIGNAL, PLANTED_SHARE = 5, 0.1


def table(rows, shares, signal, random, shape="normal"):
    """Four features of unit variance. `signal` is the distance between class means, or a slope over the noise."""
    x = getattr(random, shape)(size=(rows, 4))
    if shape != "normal":
        x = (x - x.mean(axis=0)) / x.std(axis=0)
    if not shares:
        return x, signal * x[:, 0] + random.normal(size=rows)
    y = random.permutation(np.repeat(np.arange(len(shares)), np.round(np.multiply(shares, rows)).astype(int)))
    return x[: len(y)] + signal / np.sqrt(2) * np.eye(4)[y], y


def flagged_share(clean_table):
    return datablame.Study(None, clean_table).label_issues()["flagged"].mean()


def recall(rows, shares, random):
    x, y = table(rows, shares, PLANTED_SIGNAL, random)
    wrong = random.permutation(len(y))[: round(PLANTED_SHARE * len(y))]
    y[wrong] = (y[wrong] + 1) % len(shares) if shares else y[wrong] + 2 * y.std() * random.choice([-1, 1], len(wrong))
    return datablame.Study(None, (x, y)).label_issues()["flagged"].iloc[wrong].mean()


with tempfile.TemporaryDirectory() as home:
    os.environ["DATABLAME_HOME"] = home
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    clean, planted = [], []
    for number, (seed, rows, balance) in enumerate(product(seeds, SIZES, BALANCES)):
        random, run = np.random.default_rng([seed, number]), {"rows": rows, "balance": balance}
        for signal in SIGNALS:
            flagged = flagged_share(table(rows, BALANCES[balance], signal, random))
            clean.append(run | {"shape": "normal", "signal": signal, "flagged": flagged})
        planted.append(run | {"recall": recall(rows, BALANCES[balance], random)})
    for number, (seed, shape, balance, signal) in enumerate(product(seeds, SHAPES, BALANCES, SIGNALS)):
        random = np.random.default_rng([seed, number, 1])
        flagged = flagged_share(table(SHAPED_ROWS, BALANCES[balance], signal, random, shape=shape))
        clean.append({"rows": SHAPED_ROWS, "balance": balance, "shape": shape, "signal": signal, "flagged": flagged})

clean, planted = pd.DataFrame(clean), pd.DataFrame(planted)
print("The largest share of clean labels flagged:")
print(clean.pivot_table("flagged", ["shape", "balance", "rows"], "signal", "max").round(3).to_string())
print("\nThe mean share of planted errors flagged:")
print(planted.pivot_table("recall", "balance", "rows").round(2).to_string())
mean, worst = clean["flagged"].mean(), clean["flagged"].max()
print(f"\n{len(clean)} clean runs: {mean:.2%} flagged on average (limit 2%), and {worst:.1%} at most (limit 10%)")
sys.exit(int(mean >= 0.02 or worst > 0.1))
