"""Rows that were tokenised already, turned back into texts so that people can read them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import media
from datablame.data.io.encodings import IDS, TOKEN_LABELS, TYPES, UNSCORED
from datablame.data.io.source import Source
from datablame.errors import DataError, listing
from datablame.models.text_input import TextInput, TokenSource
from datablame.numerics.arrays import Array


def as_texts(source: Source, text_input: TextInput, *, writes: bool) -> Source:
    """The source with texts in place of token ids. They are only used if they give the very same ids again."""
    frame = source.frame
    if source.array is not None:
        if source.array.ndim != 2 or source.array.dtype.kind not in "iu":
            raise DataError("The model takes texts, and X holds neither those nor token ids; give the raw texts.")
        frame = frame.assign(**{IDS: _unpadded(source.array, text_input.padding_token)})
    if IDS not in frame:
        return source
    encodings = [name for name in (IDS, TYPES, TOKEN_LABELS) if name in frame]
    rest = frame.drop(columns=encodings)
    free_texts = [name for name, column in rest.items() if media.is_free_text(column, is_only_feature=True)]
    has_masks = writes and TOKEN_LABELS in frame and any(UNSCORED in labels[1:] for labels in frame[TOKEN_LABELS])
    if has_masks:  # Only the ids say which tokens counted in training.
        rest = rest.drop(columns=[*free_texts, "prompt", "completion"], errors="ignore")
    if has_masks or not free_texts:
        texts = [_texts(row, text_input.tokenizer, writes=writes) for row in frame[encodings].to_dict("records")]
        rest = pd.concat([rest, pd.DataFrame(texts, frame.index)], axis=1)
        return replace(source, frame=rest, array=None)
    notices = [] if writes else _length_notices(rest[free_texts], frame[IDS], text_input)
    return replace(source, frame=rest, array=None, notices=[*source.notices, *notices])


def _length_notices(texts: pd.DataFrame, ids: pd.Series, text_input: TextInput) -> list[str]:
    """The model was trained on the ids, and is given the texts."""
    if texts.shape[1] > 2:
        return []
    lengths = TokenSource(text_input, texts.fillna("").to_numpy(object), writes=False).lengths
    if not (count := int((lengths != ids.map(len)).sum())):
        return []
    return [
        f"In {count:,} rows, {listing(list(texts))} gives another number of tokens than {IDS} holds, and the texts are "
        "used; if they were truncated in training, set tokenizer.model_max_length to that length."
    ]


def _unpadded(matrix: Array, padding_token: int) -> list[list[int]]:
    """Cut at the one end that is padded, since the same token may mark the other."""
    is_padding = matrix == padding_token
    leading, trailing = (np.logical_and.accumulate(side, axis=1) for side in (is_padding, is_padding[:, ::-1]))
    is_cut = leading if leading.sum(axis=1).std() > trailing.sum(axis=1).std() else trailing[:, ::-1]
    return [row[~cut].tolist() for row, cut in zip(matrix, is_cut, strict=True)]


def _scored_span(labels: list[int]) -> tuple[int, int]:
    """Where the tokens that count start and stop. Later ones have no effect on them."""
    places = np.flatnonzero(np.not_equal(labels, UNSCORED))
    if not len(places):
        return len(labels), len(labels)
    if len(places) <= places[-1] - places[0]:
        raise DataError(
            "The labels count several separate stretches of a row, as in a chat of several turns; give a row for each "
            "turn, with all that came before it as its prompt."
        )
    return int(places[0]), int(places[-1]) + 1


def _texts(row: dict[str, Any], tokenizer: Any, *, writes: bool) -> dict[str, str]:
    has_labels = writes and TOKEN_LABELS in row
    prompt_length, length = _scored_span(row[TOKEN_LABELS]) if has_labels else (0, None)
    ids = list(row[IDS][:length])
    second_length = 0 if writes else int(np.sum(row.get(TYPES, 0)))
    template = tokenizer.encode("a", "a" if second_length else None)
    segments = [ids[: len(ids) - second_length], ids[len(ids) - second_length :]][: 2 if second_length else 1]
    texts = []
    for number, segment in enumerate(segments):
        is_mark = np.array(template.special_tokens_mask, bool)[np.equal(template.type_ids, number)]
        start, stop = is_mark.argmin(), len(segment) - is_mark[::-1].argmin()
        texts.append(tokenizer.decode(segment[start:stop], skip_special_tokens=False))
    encoding = tokenizer.encode(*texts)
    if encoding.ids != ids:
        raise DataError(
            f"The token ids of {texts[0][:40]!r} do not come back from their text; give the raw texts, and check "
            "that the tokenizer is the one that made them."
        )
    if not has_labels:
        return dict(zip(("text", "second text"), texts, strict=False))
    cut = encoding.offsets[prompt_length - 1][1] if prompt_length else 0
    return {"prompt": texts[0][:cut], "completion": texts[0][cut:]}
