"""Labels: from the user's spelling to class positions or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data import number_parsing
from datablame.data.text_cells import as_known, is_text, normalise, one_spelling
from datablame.errors import DataError, ModelError, TooLargeError, listing
from datablame.pandas_versions import TEXT

MAX_CLASSES = 1000


def unify_spellings(labels: pd.Series, model_classes: NDArray[Any] | None) -> tuple[pd.Series, list[str]]:
    """One spelling for each label, unless the model tells the spellings apart. Also notices."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object).infer_objects()
    if not is_text(labels):
        return labels, []
    if model_classes is not None:
        known = [name for name in model_classes if isinstance(name, str)]
        normalised = {normalise(name) for name in known}
        if len(normalised) < len(known) or normalised & number_parsing.MISSING_WORDS:
            return as_known(labels, known), []
    return one_spelling(labels)


def as_numbers(labels: pd.Series, data_name: str) -> NDArray[np.float64]:
    values = labels
    if labels.dtype.kind not in "iufb":
        values, is_unreadable = number_parsing.parse(labels.astype(TEXT))
        _refuse_first(
            labels, is_unreadable, data_name, fault="not a number; correct it, or set the task to classification"
        )
    values = values.astype(float)
    _refuse_first(labels, np.isinf(values), data_name, fault="not finite; correct it or remove the row")
    return np.asarray(values, dtype=np.float64)


def _refuse_first(labels: pd.Series, is_invalid: pd.Series, data_name: str, *, fault: str) -> None:
    if is_invalid.any():
        position = int(np.argmax(is_invalid))
        raise DataError(
            f"Row {labels.index[position]} of the {data_name} has {listing([labels.iloc[position]])} in the "
            f"label column {labels.name!r}, which is {fault}."
        )


def find_classes(labels: pd.Series, model_classes: NDArray[Any] | None) -> tuple[NDArray[Any], list[str]]:
    """The classes in the user's spelling and the model's order."""
    distinct = labels.drop_duplicates().tolist()
    if len(distinct) < 2:
        raise DataError(
            f"Every training row has the label {listing(distinct)} in {labels.name!r}; "
            "choose another label column, or add rows of a second class."
        )
    if len(distinct) > MAX_CLASSES or (len(distinct) == len(labels) > 20):
        raise TooLargeError(
            f"{labels.name!r} has {len(distinct):,} different values, too many to be classes; "
            "choose another label column, or set the task to regression."
        )
    distinct.sort(key=lambda value: (isinstance(value, str), value))
    if model_classes is None:
        return _array(distinct), []
    known = model_classes.tolist()
    positions = class_indices(pd.Series(distinct), model_classes)
    if (positions >= 0).all():
        spelled = dict(zip(positions.tolist(), distinct, strict=True))
        return _array([spelled.get(position, name) for position, name in enumerate(known)]), []
    if known == list(range(len(distinct))):
        pairs = ", ".join(f"{name!r} as {position}" for position, name in enumerate(distinct[:6]))
        return _array(distinct), [f"The model numbers its classes; took them in sorted order: {pairs}."]
    unknown = [name for name, position in zip(distinct, positions, strict=True) if position < 0]
    raise ModelError(
        f"The model predicts {listing(known)}, but {labels.name!r} holds {listing(unknown)}; "
        "choose the label column that the model was fitted on, or rename its values to the model's."
    )


def class_indices(labels: pd.Series, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Each label's index among the classes, or -1. `1`, `1.0`, `"1"` and `True` are one label."""
    exact = {name: position for position, name in enumerate(classes.tolist())}
    loose = {_comparison_key(name): position for name, position in exact.items()}
    codes, distinct = pd.factorize(labels)
    positions = [exact.get(name, loose.get(_comparison_key(name), -1)) for name in distinct.tolist()]
    return np.asarray(np.array(positions, dtype=np.intp)[codes])


def _comparison_key(name: object) -> object:
    text = {"true": "1", "false": "0"}.get(normalise(name), normalise(name))
    try:
        return float(text)
    except ValueError:
        return text


def _array(values: list[Any]) -> NDArray[Any]:
    return np.asarray(pd.Series(values).to_numpy())
