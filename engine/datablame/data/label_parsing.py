"""Labels: from the user's spelling to class positions or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data import number_parsing
from datablame.data.text_cells import as_known, comparison_key, is_text, normalise, one_spelling
from datablame.errors import DataError, ModelError, OptionError, TooLargeError, listing
from datablame.pandas_versions import TEXT
from datablame.remarks import Part, Remark, Remedy

MAX_CLASSES = 1000
"""ImageNet's. A column with more values is far more often an id or a quantity."""


def unify_spellings(labels: pd.Series, model_classes: NDArray[Any] | None) -> tuple[pd.Series, list[Remark]]:
    """One spelling for each label, unless the model tells the spellings apart. Also notices."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object).infer_objects()
    if not is_text(labels):
        return labels, []
    if model_classes is not None:
        known = [name for name in model_classes if isinstance(name, str)]
        normalised = {normalise(name) for name in known}
        if len(normalised) < len(known) or normalised & number_parsing.MISSING_WORDS:
            return as_known(labels, known).astype(TEXT), []
    return one_spelling(labels)


def as_numbers(labels: pd.Series, data_name: str) -> NDArray[np.float64]:
    values = labels
    if labels.dtype.kind not in "iufb":
        values, is_unreadable = number_parsing.parse(labels.astype(TEXT))
        _refuse_first(
            labels, is_unreadable, data_name, "not a number; correct it, or ", Remedy("task", "classification")
        )
    values = values.astype(float)
    _refuse_first(labels, np.isinf(values), data_name, "not finite; correct it or remove the row")
    return np.asarray(values, dtype=np.float64)


def _refuse_first(labels: pd.Series, is_invalid: pd.Series, data_name: str, *fault: Part) -> None:
    if is_invalid.any():
        position = int(np.argmax(is_invalid))
        raise DataError(
            f"Row {labels.index[position]} of the {data_name} has {listing([labels.iloc[position]])} in the "
            f"label column {labels.name!r}, which is ",
            *fault,
            ".",
        )


def find_classes(labels: pd.Series, model_classes: NDArray[Any] | None) -> NDArray[Any]:
    """The classes in the user's spelling and the model's order, or sorted if the model does not name them."""
    distinct = labels.drop_duplicates().tolist()
    if len(distinct) < 2:
        raise DataError(
            f"Every training row has the label {listing(distinct)} in {labels.name!r}; "
            "choose another label column, or add rows of a second class."
        )
    if len(distinct) > MAX_CLASSES or (len(distinct) == len(labels) > 20):
        raise TooLargeError(
            f"{labels.name!r} has {len(distinct):,} different values, too many to be classes; "
            "choose another label column, or ",
            Remedy("task", "regression"),
            ".",
        )
    distinct.sort(key=lambda value: (isinstance(value, str), value))
    if model_classes is None:
        return _array(distinct)
    known = model_classes.tolist()
    positions = class_indices(pd.Series(distinct), model_classes)
    if (positions >= 0).all():
        spelled = dict(zip(positions.tolist(), distinct, strict=True))
        return _array([spelled.get(position, name) for position, name in enumerate(known)])
    if known == list(range(len(distinct))):
        return _array(distinct)
    unknown = [name for name, position in zip(distinct, positions, strict=True) if position < 0]
    raise ModelError(
        f"The model predicts {listing(known)}, but {labels.name!r} holds {listing(unknown)}; "
        "choose the label column that the model was fitted on, or ",
        Remedy("classes"),
        " to the labels in the model's order.",
    )


def in_given_order(labels: pd.Series, given: tuple[Any, ...], model_classes: NDArray[Any] | None) -> NDArray[Any]:
    """The user's list of the classes, once it is known to suit the labels and the model."""
    classes, distinct = np.array(given, object), labels.dropna().drop_duplicates()
    if len(set(given)) < len(given) or (model_classes is not None and len(given) != len(model_classes)):
        count = "each class" if model_classes is None else f"each of the model's {len(model_classes)} classes"
        raise OptionError(f"The classes are given as {listing(given)}; name {count} once.")
    if len(unnamed := distinct[class_indices(distinct, classes) < 0]):
        raise OptionError(f"{labels.name!r} holds {listing(unnamed)}, which the classes do not name; name them all.")
    if model_classes is not None and any(isinstance(name, str) for name in model_classes):
        positions = class_indices(pd.Series(classes), model_classes)
        if positions.min() >= 0 and positions.tolist() != sorted(positions):
            raise OptionError(f"The model names its classes itself, as {listing(model_classes)}; leave classes out.")
    return classes


def class_indices(labels: pd.Series, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Each label's index among the classes, or -1. `1`, `1.0`, `"1"` and `True` are one label."""
    exact = {name: position for position, name in enumerate(classes.tolist())}
    loose = {comparison_key(name): position for name, position in exact.items()}
    codes, distinct = pd.factorize(labels)
    positions = [exact.get(name, loose.get(comparison_key(name), -1)) for name in distinct.tolist()]
    return np.asarray(np.array(positions, dtype=np.intp)[codes])


def _array(values: list[Any]) -> NDArray[Any]:
    return np.asarray(pd.Series(values).to_numpy())
