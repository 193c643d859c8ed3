"""What a model can learn from, and probably should not: a leak of the label, row numbers, numbers read as text."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from datablame.data import label_formulas, number_parsing
from datablame.data.media import is_vector
from datablame.data.rows import Dataset
from datablame.data.text_cells import is_text
from datablame.errors import listing
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark

_SAMPLE_ROWS = 2000
"""Enough to tell a leak from a strong feature, in a fraction of a second."""
_MIN_ROWS = 30
"""In fewer, a column can follow the label by luck."""
_MAX_COLUMNS = 1000
"""It bounds the work. A wider table is pixels or counts of words, which nobody checks one by one."""
_MAX_WARNINGS = 5
"""More would bury the other notices."""
_FEW_VALUES = 10
"""A column of numbers with no more than this may be codes, and is no measurement."""
_CATEGORIES = 20
"""A column of text with no more values than this is taken for categories, whatever they look like."""
_NUMBER_WITH_UNIT = r"-?\d[\d.,]* ?[A-Za-zµ°/²³]{1,8}"


def find(data: Dataset, unused: frozenset[object]) -> list[Remark]:
    """A notice for each suspect feature, judged on a seeded sample of the rows, and for suspect labels."""
    features = data.labelled.features
    if not isinstance(features, pd.DataFrame) or len(features) < _MIN_ROWS:
        return []
    leaks, notices = leaking_sets(data, unused), {}
    for names in leaks:
        gives, them = ("alone gives", "it is") if len(names) == 1 else ("together give", "they are")
        words = f"{listing(names)} {gives} the label almost exactly, and may leak it; ignore "
        words += f"{'that column' if len(names) == 1 else 'those columns'} if {them} not known when you predict."
        notices[names[0]] = Remark.notice("leak", words)
    for name, sample in _sampled_columns(data, unused):
        if is_row_number(features[name], sample):
            words = f"{name!r} counts the rows, like an id; ignore it unless their order matters."
            notices[name] = Remark.notice("column", words)
        elif name not in notices and (example := text_among_numbers(sample)) is not None:
            notices[name] = Remark.notice(
                "column",
                f"{name!r} is mostly numbers, but cells such as {example[:40]!r} make it a column of categories; "
                "leave only the numbers if it is a quantity.",
            )
    of_labels = [Remark.notice("label", words) for words in data.target_type.label_warnings(data.labelled.labels)]
    return list(notices.values())[:_MAX_WARNINGS] + of_labels


def leaking_sets(data: Dataset, unused: frozenset[object]) -> list[list[Hashable]]:
    """The same features, in the sets that it takes. It costs a few fits of small models on a sample of the rows."""
    features = data.labelled.features
    if not isinstance(features, pd.DataFrame) or len(features) < _MIN_ROWS or features.shape[1] == 1:
        return []
    labels, are_classes = data.labelled.labels[_sample(len(features))], len(data.classes) > 0
    leaks, others, measurements = [], {}, 0
    for name, sample in _sampled_columns(data, unused):
        ranks = _value_ranks(sample)
        if data.target_type.is_determined_by(labels, ranks):
            leaks.append([name])
            measurements += sample.dtype.kind in "iuf" and ranks.max() >= _FEW_VALUES
        else:
            others[name] = _as_numbers(sample, ranks)
    # If several measurements each give the label and so do the rest, the classes lie far apart or all follow a trend.
    are_several = measurements == len(leaks) > 1 and bool(others)
    if are_several and label_formulas.is_easy(np.column_stack(list(others.values())), labels, are_classes=are_classes):
        return []
    while len(others) > 1 and len(leaks) < _MAX_WARNINGS and data.task != "generation":
        positions = label_formulas.columns_of(np.column_stack(list(others.values())), labels, are_classes=are_classes)
        if not positions:
            break
        leaks.append([list(others)[position] for position in positions])
        others = {name: column for name, column in others.items() if name not in leaks[-1]}
    return leaks


def _as_numbers(column: pd.Series, ranks: np.ndarray) -> np.ndarray:
    """A gap among numbers is their median, and any other cell is its rank."""
    if column.dtype.kind not in "iufb" or not column.count():
        return ranks.astype(float)
    numbers = column.to_numpy(float, na_value=np.nan)
    return np.asarray(np.nan_to_num(numbers, nan=np.nanmedian(numbers)))


def _sample(row_count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(row_count)[:_SAMPLE_ROWS]


def _sampled_columns(data: Dataset, unused: frozenset[object]) -> Iterator[tuple[Hashable, pd.Series]]:
    features = data.labelled.features
    positions = _sample(len(features))
    names = [name for name in features if name not in unused and name not in data.media and not is_vector(name)]
    for name in names[:_MAX_COLUMNS]:
        yield name, features[name].iloc[positions]


def is_row_number(column: pd.Series, sample: pd.Series) -> bool:
    """Whether it holds distinct whole numbers with few gaps. The sample rules out most columns cheaply."""
    if column.dtype.kind not in "iuf" or not sample.is_unique or sample.hasnans or (sample % 1).any():
        return False
    return bool(column.max() - column.min() < 1.05 * len(column) and column.is_unique)


def _value_ranks(column: pd.Series) -> np.ndarray:
    sortable = column if column.dtype.kind in "iufbmM" else column.astype(TEXT)
    return np.asarray(pd.factorize(sortable, sort=True)[0])


def text_among_numbers(column: pd.Series) -> str | None:
    """A cell that keeps a column of many different numbers from being read as numbers."""
    if not is_text(column) or len(counts := column.value_counts(sort=False)) <= _CATEGORIES:
        return None
    cells = pd.Series(counts.index)
    if cells.str.fullmatch(_NUMBER_WITH_UNIT).all():
        return str(cells[0])
    values, is_unreadable = number_parsing.parse(cells)
    times = counts.to_numpy()
    if 0 < times[is_unreadable].sum() < times[values.notna()].sum() and values.nunique() > _CATEGORIES:
        return str(cells[is_unreadable].iloc[0])
    return None
