"""Real tables in which the training rows of one random group have a planted fault. The test rows stay as they were."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

LABEL = "y"
PROVENANCE = ["source", "imported"]
"""Planted columns that are no features: one of five sources, and a day in one year."""
_MAX_ROWS = 6000
_TEST_SHARE = 1 / 3
_GROUP_SHARES = (0.03, 0.10)


@dataclass
class Planted:
    train: pd.DataFrame
    test: pd.DataFrame
    group: pd.Index
    description: str


def split(features: pd.DataFrame, label: pd.Series, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = features.assign(**{LABEL: label}).sample(frac=1, random_state=random).head(_MAX_ROWS).reset_index(drop=True)
    table["source"] = random.choice(list("ABCDE"), len(table), p=[0.35, 0.25, 0.2, 0.13, 0.07])
    table["imported"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(365, size=len(table)), "D")
    test_count = round(_TEST_SHARE * len(table))
    return table.iloc[test_count:].copy(), table.iloc[:test_count]


def plant(features: pd.DataFrame, label: pd.Series, fault: str, seed: int) -> Planted:
    """`fault` is "flipped", "shifted", "unit" or "none"."""
    random = np.random.default_rng(seed)
    train, test = split(features, label, random)
    if fault == "none":
        return Planted(train, test, train.index[:0], "nothing")
    spoiled = _strongest_number(train, features) if fault == "unit" else LABEL
    in_group, rule = _random_group(train.drop(columns=list({LABEL, spoiled})), random)
    if fault == "flipped":
        share, classes = random.choice([0.67, 1.0]), np.unique(label)
        flipped = in_group & (random.random(len(train)) < share)
        train.loc[flipped, LABEL] = classes[(np.searchsorted(classes, train.loc[flipped, LABEL]) + 1) % len(classes)]
        how = f"{share:.0%} flipped"
    elif fault == "shifted":
        shift = random.choice([-2, -1.5, 1.5, 2])
        train[LABEL] = train[LABEL] + in_group * shift * train[LABEL].std()
        how = f"shifted by {shift} SD"
    else:
        factor = random.choice([0.001, 2.54, 12, 1000])
        train[spoiled] = train[spoiled] * np.where(in_group, factor, 1)
        how = f"{spoiled} times {factor}"
    return Planted(train, test, train.index[in_group], f"{rule}: {how}")


def _strongest_number(train: pd.DataFrame, features: pd.DataFrame) -> str:
    numbers = [name for name in features.select_dtypes("number") if features[name].nunique() > 5]
    return train[numbers].corrwith(train[LABEL].rank()).abs().idxmax()


def _random_group(table: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, str]:
    """One or two conditions. Half the groups name a column that is no feature."""
    needs_provenance = random.random() < 0.5
    while True:
        names = random.choice(table.columns, random.choice([1, 2], p=[0.25, 0.75]), replace=False)
        conditions = [_random_condition(table[name], random) for name in names]
        in_group = np.logical_and.reduce([mask for mask, _ in conditions])
        is_each_needed = len(names) == 1 or all(mask.mean() > 1.5 * in_group.mean() for mask, _ in conditions)
        has_size = _GROUP_SHARES[0] <= in_group.mean() <= _GROUP_SHARES[1]
        if has_size and is_each_needed and needs_provenance == any(name in PROVENANCE for name in names):
            return in_group, " and ".join(text for _, text in conditions)


def _random_condition(column: pd.Series, random: np.random.Generator) -> tuple[np.ndarray, str]:
    if column.dtype.kind not in "iufM" or column.nunique() < 4:
        value = column.iloc[random.integers(len(column))]
        return (column == value).to_numpy(), f"{column.name} = {value}"
    width = random.uniform(0.03, 0.5)
    start = random.choice([0, 1 - width, random.uniform(0, 1 - width)])
    low, high = column.quantile([start, start + width], interpolation="nearest")
    return column.between(low, high).to_numpy(), f"{column.name} from {low} to {high}"
