"""Getting a study's rows into the form that a fitted estimator was trained on.

A file does not say whether the model wants its dates parsed or its text as categories, and a model often takes the
wrong form without complaint. So each form is tried on some training rows, and the one that it fits best is kept.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from datablame.data.dates import as_dates
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.data.text_cells import is_text
from datablame.errors import DataError, ModelError
from datablame.models.boosters.head import classes_of
from datablame.models.boosters.registry import head_of
from datablame.models.pipeline import inputs
from datablame.models.pipeline.parts import Parts, quietly, scratch_copy
from datablame.models.pipeline.scorers import scorer_for
from datablame.numerics.arrays import dense
from datablame.pandas_versions import TEXT, as_usual_text

Conversion = Callable[[pd.Series], pd.Series]
Form = Callable[[Any], Any] | None

_SAMPLE_ROWS = 500
_UTC_OFFSET = r"(?<=:\d\d)(\.\d+)?\s*(Z|[+-]\d\d:?\d\d)$"


def with_input_form(parts: Parts, whole: Parts, train: Rows) -> Parts:
    """The model behind a first step that puts the study's features in its form.

    `parts` is the model taken apart and `whole` the model as it was given. The parts are returned only if they
    predict what the whole does, which they do not where a subclass of a wrapper has a `predict` of its own.
    """
    count = _SAMPLE_ROWS if isinstance(train.features, pd.DataFrame) else 50
    sample = train.take(np.unique(np.linspace(0, len(train) - 1, count).astype(np.intp)))
    best = _best_form(parts, train.features, sample)
    if whole.head is parts.head:
        return _with_form(best.form, parts)
    try:
        as_given = _evaluate(whole, best.form, sample, head=_OnCopies(whole.head))
    except Exception as error:  # The user's own code runs here.
        raise inputs.rejected(error) from error
    return _with_form(best.form, parts if _are_equal(as_given.predictions, best.predictions) else whole)


@dataclass(frozen=True, eq=False)
class _Candidate:
    form: Form
    predictions: Predictions

    @property
    def loss(self) -> float:
        return float(np.nan_to_num(self.predictions.losses.mean(), nan=np.inf))


def _best_form(parts: Parts, features: Any, sample: Rows) -> _Candidate:
    """The first form that the model takes, with each column of dates then read in the way that fits best."""
    readings = _date_readings(sample.features)
    failures = []
    for dates in ({}, {name: conversions[0] for name, conversions in readings.items()}):
        for table_form in _table_forms(parts, features):
            try:
                best = _evaluate(parts, _form(dates, table_form), sample)
            except Exception as error:  # The user's own code runs here.
                failures.append(error)
                continue
            return _with_best_dates(parts, sample, best, readings=readings, dates=dates, table_form=table_form)
    raise inputs.rejected(failures[0]) from failures[0]


def _with_best_dates(
    parts: Parts,
    sample: Rows,
    best: _Candidate,
    *,
    readings: Mapping[Hashable, list[Conversion]],
    dates: Mapping[Hashable, Conversion],
    table_form: Form,
) -> _Candidate:
    for name, conversions in readings.items():
        for conversion in (*conversions, _unchanged):
            with suppress(Exception):  # The model does not take the column that way.
                other = _evaluate(parts, _form({**dates, name: conversion}, table_form), sample)
                if other.loss < best.loss and not _are_equal(other.predictions, best.predictions):
                    best, dates = other, {**dates, name: conversion}
    return best


def _evaluate(parts: Parts, form: Form, sample: Rows, *, head: Any = None) -> _Candidate:
    """`head` stands in for that of the parts."""
    features = _with_form(form, parts).transform(sample.features)
    head = parts.head if head is None else head
    with quietly():
        if classes_of(parts.head) is None and np.size(head.predict(features)) != len(sample):
            raise ModelError("The model predicts several numbers for each row; give a model with one label.")
        return _Candidate(form, scorer_for(parts).predict(head, features, sample.labels))


@dataclass(frozen=True)
class _OnCopies:
    """A whole pipeline whose steps cannot write to the rows that it predicts."""

    model: Any

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.model, name)
        if name in ("predict", "predict_proba", "decision_function"):
            return lambda features, **options: member(scratch_copy(features), **options)
        return member


def _are_equal(one: Predictions, other: Predictions) -> bool:
    pairs = [(one.values, other.values)]
    if one.probabilities is not None and other.probabilities is not None:
        pairs.append((one.probabilities, other.probabilities))
    return all(np.allclose(first, second, rtol=1e-5, atol=1e-12, equal_nan=True) for first, second in pairs)


def _with_form(form: Form, parts: Parts) -> Parts:
    return parts if form is None else replace(parts, steps=(FunctionTransformer(form), *parts.steps))


def _form(dates: Mapping[Hashable, Conversion], table_form: Form) -> Form:
    if not dates:
        return table_form

    def convert(frame: pd.DataFrame) -> Any:
        frame = frame.copy()
        for name, conversion in dates.items():
            frame[name] = conversion(frame[name])
        return frame if table_form is None else table_form(frame)

    return convert


def _table_forms(parts: Parts, features: Any) -> list[Form]:
    """The ways to pass on a table once its dates are read, the likeliest first."""
    names = inputs.column_names(parts.first)
    if not isinstance(features, pd.DataFrame):
        return [None if names is None else lambda array: pd.DataFrame(dense(array), columns=names)]
    if inputs.takes_text(parts.first):
        return [lambda frame: frame.iloc[:, 0].fillna("")]
    forms: list[Form] = [None, _as_categories(features, [name for name in features if is_text(features[name])])]
    if (
        not parts.steps
        and head_of(parts.head).wants_category_dtype
        and (positions := head_of(parts.head).category_positions())
    ):
        forms.insert(0, _as_categories(features, features.columns[positions]))
    return forms if names is not None else [*forms, lambda frame: frame.to_numpy()]


def _as_categories(features: pd.DataFrame, names: Iterable[Hashable]) -> Callable[[Any], Any]:
    """Every subset of the rows gets the training rows' categories, so that their codes stay the same."""
    known = {name: features[name].astype("category").cat.categories for name in names}

    def convert(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy()
        for name, categories in known.items():
            if frame[name].dtype.kind != "M" or categories.dtype.kind == "M":
                frame[name] = frame[name].astype("category").cat.set_categories(categories)
        return frame

    return convert


def _date_readings(features: Any) -> dict[Hashable, list[Conversion]]:
    """For each column of dates, the other forms in which the model may have met it."""
    if not isinstance(features, pd.DataFrame):
        return {}
    return {name: conversions for name, column in features.items() if (conversions := list(_readings(column)))}


def _readings(column: pd.Series) -> Iterator[Conversion]:
    if column.dtype.kind == "M":
        yield as_usual_text
    if not is_text(column):
        return
    try:
        dates = as_dates(column)
    except DataError:  # The day cannot be told from the month, so the model's fit has to tell.
        yield from (partial(pd.to_datetime, dayfirst=dayfirst) for dayfirst in (False, True))
        return
    if dates is None:
        return
    example = column.iloc[[int(dates.dt.day.fillna(0).argmax())]]
    if example.str.contains(":").any() and example.str.replace(_UTC_OFFSET, "", regex=True).ne(example).any():
        yield pd.to_datetime
        yield lambda text: _parsed(*(part.str.replace(_UTC_OFFSET, r"\1", regex=True) for part in (text, example)))
    yield partial(_parsed, example=example)


def _parsed(text: pd.Series, example: pd.Series) -> pd.Series:
    """The dates in the text. `example` shows which number is the day, which a few rows on their own may not."""
    dates = as_dates(pd.concat([example, text.astype(TEXT)], ignore_index=True))
    if dates is None:
        raise DataError(f"Not every cell of {text.name!r} is a date; write the dates as YYYY-MM-DD.")
    return dates.iloc[1:].set_axis(text.index)


def _unchanged(column: pd.Series) -> pd.Series:
    return column
