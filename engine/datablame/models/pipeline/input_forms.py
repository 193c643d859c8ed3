"""Getting a study's rows into the form that a fitted estimator was trained on.

A file does not say whether the model wants its dates parsed, its codes as text or its text as categories,
and a model often takes the wrong form without complaint. So each form is tried on some training rows, and the one that
it fits best is kept.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.preprocessing import FunctionTransformer

from datablame.data.column_warnings import text_among_numbers
from datablame.data.frames import Native
from datablame.data.predictions import Predictions
from datablame.data.row_sources import spread_positions
from datablame.data.rows import Dataset, Rows
from datablame.data.text_cells import is_text
from datablame.errors import ModelError, first_line
from datablame.models.boosters.head import LibraryBooster, classes_of
from datablame.models.boosters.registry import head_of
from datablame.models.pipeline import column_readings, inputs
from datablame.models.pipeline.column_readings import Conversion, Readings
from datablame.models.pipeline.parts import Parts, scratch_copy, taking_features
from datablame.models.pipeline.scorers import scorer_for
from datablame.numerics.arrays import Array, dense

Form = Callable[[Any], Any] | None
Conversions = Mapping[Hashable, Conversion]
TableForm = Callable[[Conversions], Form]
"""From how columns are read to the whole form."""

_SAMPLE_ROWS = 500
"""Enough for the loss to tell the form that a model was fitted on."""
_PROBED_ROWS = 4
"""Each costs two predictions. A statistic of the batch shows on almost any row."""
_BATCH_TOLERANCE = 0.02
"""Of the outputs' spread: above what padding or an iterative step leaves, and far below what centring does."""
_found: WeakKeyDictionary[Dataset, tuple[Parts, Parts]] = WeakKeyDictionary()
"""The last whole model and its result, since a study asks once to check the model and again to run it."""


class BatchError(ModelError):
    """The model's output for a row depends on the rows beside it."""


def with_input_form(parts: Parts, whole: Parts, data: Dataset) -> Parts:
    """The model behind a first step that puts the study's features in its form.

    `parts` is the model taken apart and `whole` the model as it was given. The parts are returned only if they
    predict what the whole does, which they do not where a subclass of a wrapper has a `predict` of its own.
    """
    if data not in _found or _found[data][0] != whole:
        _found[data] = whole, _search(parts, whole, data)
    return _found[data][1]


def _search(parts: Parts, whole: Parts, data: Dataset) -> Parts:
    features = data.train.features
    # An array has one form, so a few rows show whether the model takes it. Telling two models apart needs more.
    positions = spread_positions(len(data.train), _SAMPLE_ROWS if parts.steps or whole.head is not parts.head else 4)
    readings: Readings = {}
    if isinstance(features, pd.DataFrame):
        readings = column_readings.of(features, data.as_written, takes_text=_takes_text(parts))
        gaps = column_readings.rows_with_gaps(features[list(readings)])
        positions = np.union1d(spread_positions(len(features), _SAMPLE_ROWS), gaps)
    sample = data.train.take(positions)
    best = _in_its_library(parts, _table_forms(parts, features), readings, sample, data.native)
    if whole.head is parts.head:
        return _with_form(best.form, parts)
    with taking_features():
        as_given = _evaluate(whole, best.form, sample, head=_OnCopies(whole.head))
    return _with_form(best.form, parts if _are_equal(as_given.predictions, best.predictions) else whole)


@dataclass(frozen=True, eq=False)
class _Candidate:
    form: Form
    predictions: Predictions

    def loss(self, labels: Array) -> float:
        """Under the order of the classes that suits it best, since that order may not be settled yet."""
        losses, chances = self.predictions.losses, self.predictions.probabilities
        if chances is not None and np.isfinite(chances).all():
            totals = np.zeros((chances.shape[1],) * 2)
            np.add.at(totals, labels, -np.log(np.maximum(chances, np.finfo(chances.dtype).eps)))
            losses = totals[optimize.linear_sum_assignment(totals)]
        return float(np.nan_to_num(losses.sum(), nan=np.inf))


def _in_its_library(parts: Parts, forms: list[TableForm], readings: Readings, sample: Rows, own: Native) -> _Candidate:
    """It tries the library and the types that the table came in, then pandas' usual ones, and then Polars."""

    def restored(native: Native, form: TableForm, conversions: Conversions) -> Form:
        first = form(conversions) or (lambda frame: frame)
        return lambda frame: native.restored(first(frame))

    natives = [own, Native(), replace(own, is_polars=True)]
    if not parts.steps and isinstance(head_of(parts.head), LibraryBooster):  # LightGBM crashes on Polars' categories.
        natives = [replace(own, is_polars=False), Native()]
    failures = []
    for native in dict.fromkeys(natives):
        with_native: list[TableForm] = [partial(restored, native, form) for form in forms]
        try:
            return _best_form(parts, forms if native == Native() else with_native, readings, sample)
        except BatchError:
            raise
        except ModelError as error:
            failures.append(error)
    raise failures[0]


def _best_form(parts: Parts, table_forms: list[TableForm], readings: Readings, sample: Rows) -> _Candidate:
    """The first form that the model takes, with each doubtful column then read in the way that fits best."""
    chosen, table_form, best = _first_form(parts, table_forms, readings, sample)
    if _takes_text(parts):  # What it recognises is surer than its loss.
        evaluate = partial(_evaluate, parts, sample=sample)
        recognised = partial(_most_recognised, lambda one: evaluate(table_form(one)), chosen, sample=sample)
        readings = {name: recognised(name, conversions) for name, conversions in readings.items()}
        chosen = {name: conversions[0] for name, conversions in readings.items()}
        best = evaluate(table_form(chosen))
    for name, conversions in readings.items():
        for conversion in [one for one in conversions if one is not chosen[name]]:
            with suppress(Exception):  # The model does not take the column that way.
                other = _evaluate(parts, table_form({**chosen, name: conversion}), sample)
                is_better = other.loss(sample.labels) < best.loss(sample.labels)
                if is_better and not _are_equal(other.predictions, best.predictions):
                    best, chosen = other, {**chosen, name: conversion}
    return best


def _takes_text(parts: Parts) -> bool:
    return head_of(parts.head).takes_categories_as_text and not parts.steps


def _most_recognised(
    evaluate: Callable[[Conversions], _Candidate],
    chosen: Conversions,
    name: Hashable,
    conversions: list[Conversion],
    sample: Rows,
) -> list[Conversion]:
    """The readings of a column in which the model treats the most values otherwise than a made-up one."""
    counts = [0] * len(conversions)
    with suppress(Exception):  # A reading that the model refuses, which is a later one, counts none.
        unknown = evaluate({**chosen, name: lambda cells: pd.Series("⟨made up⟩", cells.index)}).predictions.outputs
        for position, conversion in enumerate(conversions):
            differs = evaluate({**chosen, name: conversion}).predictions.outputs != unknown
            counts[position] = conversion(sample.features[name])[differs.reshape(len(sample), -1).any(axis=1)].nunique()
    return [conversion for conversion, count in zip(conversions, counts, strict=True) if count == max(counts)]


def _first_form(
    parts: Parts, table_forms: list[TableForm], readings: Readings, sample: Rows
) -> tuple[Conversions, TableForm, _Candidate]:
    """It tries the likeliest reading of every column, then the next of every one, and then changes one at a time."""
    starts = [{name: conversions[rank] for name, conversions in readings.items()} for rank in range(1 + bool(readings))]
    starts += [start | {name: one} for start in starts for name in readings for one in readings[name]]
    failures, is_opaque, need_many_rows = [], inputs.is_opaque(parts), []
    for conversions in map(dict, dict.fromkeys(tuple(start.items()) for start in starts)):
        for table_form in table_forms:
            try:
                candidate = _evaluate(parts, table_form(conversions), sample)
                if not is_opaque or _takes_few_rows(parts, candidate, sample):
                    return conversions, table_form, candidate
                need_many_rows.append((conversions, table_form, candidate))
            except Exception as error:  # The user's own code runs here.
                failures.append(error)
    if refusals := [failure for failure in failures if isinstance(failure, BatchError)]:
        raise refusals[0]
    if need_many_rows:
        return need_many_rows[0]
    for name in sample.features if isinstance(sample.features, pd.DataFrame) else ():
        if (cell := text_among_numbers(sample.features[name])) is not None:
            cause = failures[0].__cause__ or failures[0]
            raise ModelError(
                f"The model cannot take these features, and {name!r} has text such as {cell[:40]!r} where it may "
                f"want numbers; leave only the numbers there. It says: {first_line(cause)}"
            ) from cause
    with taking_features():
        raise failures[0]


def _takes_few_rows(parts: Parts, candidate: _Candidate, sample: Rows) -> bool:
    """Whether small batches run in this form. It raises a `BatchError` if a row's output depends on its batch.

    A step may fail on a few rows for that very reason, as dividing by their spread does, so more rows are then tried.
    """
    runs = partial(_runs_between_neighbours, parts, candidate, sample)
    return len(sample) <= _PROBED_ROWS or next(filter(runs, (1, 10, len(sample) // 4)), None) == 1


def _runs_between_neighbours(parts: Parts, candidate: _Candidate, sample: Rows, reach: int) -> bool:
    """Rows are predicted in two batches, with `reach` rows on each side, and a `BatchError` says that they differ.

    Size and place stay, and so do rounding and seeded noise.
    """

    def outputs(positions: Array) -> Array:
        return _evaluate(parts, candidate.form, sample.take(positions % len(sample))).predictions.outputs

    def same(one: Array, other: Array, share: float = 1e-6) -> bool:
        return np.allclose(one, other, atol=share * np.nanstd(candidate.predictions.outputs), equal_nan=True)

    probed = spread_positions(len(sample), _PROBED_ROWS)
    if isinstance(sample.features, pd.DataFrame):  # Filling gaps shows only on a row that has one.
        probed = np.r_[probed, np.unique(sample.features.isna().to_numpy().argmax(axis=0))[-_PROBED_ROWS:]]
    for row in probed:
        batches = [row + step * np.arange(-reach, reach + 1) for step in (1, 2)]
        try:
            seen = [outputs(batch) for batch in batches]
        except Exception:  # The user's own code runs here.
            return False
        if same(seen[0][reach], seen[1][reach], _BATCH_TOLERANCE):
            continue
        again = map(outputs, [*batches, np.arange(len(sample))])
        if not all(map(same, again, [*seen, candidate.predictions.outputs])):
            return True  # It is random, which hides any such dependence.
        raise BatchError(
            "The model's output for a row depends on the other rows in its batch, so the row has no prediction of its "
            "own; replace any step such as X - X.mean() or X.fillna(X.median()) with a transformer that learns in fit, "
            "such as StandardScaler or SimpleImputer, or with center(x) in a formula."
        )
    return True


def _evaluate(parts: Parts, form: Form, sample: Rows, *, head: Any = None) -> _Candidate:
    """`head` stands in for that of the parts."""
    features = _with_form(form, parts).transform(sample.features)
    head = parts.head if head is None else head
    with parts.running():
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
    return parts if form is None else replace(parts, steps=(FunctionTransformer(form), *parts.steps), has_form=True)


def _table_forms(parts: Parts, features: Any) -> list[TableForm]:
    """The ways to pass on a table once its columns are read, the likeliest first."""
    names = inputs.column_names(parts.first)
    if not isinstance(features, pd.DataFrame):
        return [lambda _: None if names is None else lambda array: pd.DataFrame(dense(array), columns=names)]
    if inputs.takes_text(parts.first):
        return [lambda _: lambda frame: frame.iloc[:, 0].fillna("")]
    head = head_of(parts.head)
    known = inputs.head_categories(parts, list(features.columns)) if head.wants_category_dtype else {}
    texts: dict[Hashable, list[Any]] = {  # XGBoost would take the codes of misread numbers for the numbers.
        name: [] for name in features if is_text(features[name]) and text_among_numbers(features[name]) is None
    }
    categorical = [{}, known or texts] if parts.steps or not known else [known, {}]
    forms: list[TableForm] = [partial(_form, features=features, categories=one) for one in categorical]
    return forms if names is not None else [*forms, partial(_form, features=features, categories={}, as_array=True)]


def _form(
    conversions: Conversions,
    *,
    features: pd.DataFrame,
    categories: Mapping[Hashable, list[Any]],
    as_array: bool = False,
) -> Form:
    """Every subset of the rows gets the model's `categories` and then the training rows', so that codes stay put."""
    conversions = {name: one for name, one in conversions.items() if one is not column_readings.unchanged}
    types = {}
    for name, known in categories.items():
        seen = conversions.get(name, column_readings.unchanged)(features[name]).astype("category").cat.categories
        types[name] = pd.Index([*known, *seen[~seen.isin(known)]]) if known else seen

    def convert(frame: pd.DataFrame) -> Any:
        frame = frame.copy()
        for name, conversion in conversions.items():
            frame[name] = conversion(frame[name])
        for name, values in types.items():
            codes, cells = pd.factorize(frame[name], use_na_sentinel=False)
            known = values.astype(object).get_indexer(cells.astype(object))
            frame[name] = pd.Categorical.from_codes(known[codes], values)
        return frame.to_numpy() if as_array else frame

    return convert if conversions or types or as_array else None
