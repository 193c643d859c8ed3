"""Guessing the label column, the id column and the task, where the user names none."""

from collections.abc import Hashable, Iterable

import pandas as pd

from datablame.data import media
from datablame.data.column_roles import Roles, find_columns, is_like_id
from datablame.data.io import picture_folders
from datablame.data.io.encodings import CHAT_COMPLETION, tokenised_only
from datablame.data.io.source import Source
from datablame.data.rows import Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.row_display import picture_column

_LABEL_NAMES = ("label", "labels", "target", "class", "y", "outcome", "response")
COMPLETION_NAMES = ("completion", "response", "answer", "output")
_LIKELY_LABEL_NAMES = ("species", "survived", "churn", "diagnosis", "income", "price", "saleprice", "quality")


def evident_label(frame: pd.DataFrame, expects: Expectations | None) -> Hashable | None:
    """The label, where its name or the model leaves little doubt."""
    if expects is not None and expects.task == "generation":
        return completion_column(frame)
    candidates = _label_candidates(frame, expects)
    if len(candidates) == 1 and expects is not None and expects.columns is not None:
        return candidates[0]
    if len(candidates) == 1 and picture_column(frame) is not None:
        return candidates[0]
    return _first_named(_LABEL_NAMES, candidates)


def completion_column(frame: pd.DataFrame) -> Hashable | None:
    """What a language model was trained to write, where a name or the lack of other texts tells."""
    frame = tokenised_only(frame)
    texts = [name for name, column in frame.items() if media.is_free_text(column, is_only_feature=True)]
    named = _first_named((*COMPLETION_NAMES, CHAT_COMPLETION, "text"), list(frame.columns))
    return texts[0] if named is None and len(texts) == 1 else named


def likely_roles(train: Source, expects: Expectations | None) -> Roles:
    """Guesses to show to someone who can correct them."""
    frame = train.frame
    label = train.label or next(iter(train.questions), None) or _likely_label(frame, expects)
    row_id = next((name for name, cells in frame.items() if is_like_id(cells) and cells.nunique() == len(cells)), None)
    return Roles(
        label=label,
        task=likely_task(frame[label]) if train.questions else None,
        id=None if row_id == label else row_id,
        split=picture_folders.SPLIT if train.label and picture_folders.SPLIT in frame else None,
    )


def _likely_label(frame: pd.DataFrame, expects: Expectations | None) -> Hashable:
    candidates = _label_candidates(frame, expects) or list(frame.columns)
    guesses = (evident_label(frame, expects), _first_named(_LIKELY_LABEL_NAMES, candidates), candidates[-1])
    return next(guess for guess in guesses if guess is not None)


def _first_named(names: Iterable[str], columns: list[Hashable]) -> Hashable | None:
    return next((column for column in find_columns(names, columns) if column is not None), None)


def _label_candidates(frame: pd.DataFrame, expects: Expectations | None) -> list[Hashable]:
    """The columns that are not the model's features, texts, pictures or ids."""
    excluded = {picture_folders.name_column(frame), *media.of(frame)}
    if expects is not None and expects.columns is not None:
        excluded |= set(find_columns(expects.columns, frame.columns))
    return [name for name in frame.columns if name not in excluded and not is_like_id(frame[name])]


def likely_task(labels: pd.Series) -> TaskName:
    """Classification for text and for a few whole numbers, and regression otherwise."""
    labels = labels.dropna()
    if labels.dtype.kind not in "iuf":
        return "classification"
    distinct = labels.nunique()
    few = distinct <= 2 or distinct <= min(20, len(labels) / 2)
    return "classification" if few and (labels % 1 == 0).all() else "regression"
