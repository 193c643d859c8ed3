"""Rows that were tokenised already, as texts that people can read and that give the very same ids again."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datablame.data.building import text_columns
from datablame.data.building.column_guesses import completion_column
from datablame.data.io.encodings import IDS, TOKEN_LABELS, TYPES, UNSCORED, marked_as_tokenised, without_padding
from datablame.data.io.source import Source
from datablame.errors import DataError, listing
from datablame.models.text_input import TextInput
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark

Texts = dict[Hashable, list[str]]
"""By column."""


class _Row(NamedTuple):
    ids: list[int]
    types: list[int] | None
    """None where the model takes none."""

    def is_given_by(self, encoding: Any) -> bool:
        return bool(encoding.ids == self.ids and self.types in (None, encoding.type_ids))


def as_texts(source: Source, text_input: TextInput, *, writes: bool) -> Source:
    """The ids decide what the model reads. The table's own texts are kept wherever they give those ids."""
    frame = source.frame
    if source.array is not None:
        if source.array.ndim != 2 or source.array.dtype.kind not in "iu":
            raise DataError("The model takes texts, and X holds neither those nor token ids; give the raw texts.")
        frame = frame.assign(**{IDS: _unpadded(source.array, text_input.padding_token)})
    if IDS not in frame:
        return source
    frame = without_padding(frame)
    if not writes and frame[IDS].map(len).nunique() == 1:  # They may be padded, with no mask to say so.
        frame[IDS] = _unpadded(np.array(frame[IDS].tolist()), text_input.padding_token)
    rest = frame.drop(columns=[IDS, TYPES, TOKEN_LABELS], errors="ignore")
    own = {name: rest[name].astype(TEXT).fillna("").tolist() for name in text_columns.readable(rest, writes=writes)}
    texts = _written_texts(frame, own, text_input) if writes else _classified_texts(frame, own, text_input)
    differs = [np.not_equal(np.array(own[name], object), texts[name]) for name in texts if name in own]
    notices = list(source.notices)
    if count := int(np.any(differs, axis=0).sum()):
        words = f"In {count:,} rows, {listing(texts)} is decoded from {IDS}, which the table's own text does not give."
        notices.append(Remark.notice("column", words))
    for name, cells in texts.items():
        rest[name] = pd.Series(cells, frame.index, TEXT)
    is_spaced = writes and len(texts) == 2 and any(text_columns.spaced(*two) != two[1] for two in _by_row(texts))
    if is_spaced or own.keys() - texts.keys():
        rest = marked_as_tokenised(rest, list(texts))
    return replace(source, frame=rest, array=None, notices=notices)


def _classified_texts(frame: pd.DataFrame, own: Texts, text_input: TextInput) -> Texts:
    types = frame[TYPES] if TYPES in frame else frame[IDS].map(np.zeros_like)
    rows = [
        _Row(list(ids), list(kinds[: len(ids)]) if text_input.has_token_types else None)
        for ids, kinds in zip(frame[IDS], types, strict=True)
    ]
    if text_input.has_token_types:
        is_pair = any(map(any, types))
    else:
        is_pair = len(own) > 1 and len(_segments(rows[0].ids, text_input, is_pair=True)) == 2
    return _matching(rows, own, text_input, ["text", "second text"] if is_pair else ["text"])


def _written_texts(frame: pd.DataFrame, own: Texts, text_input: TextInput) -> Texts:
    """The labels say which tokens count. Without labels, those of the table's own completion do, or else all."""
    rows = [_Row(list(ids), None) for ids in frame[IDS]]
    named = text_columns.prompt_and_completion(frame)
    if TOKEN_LABELS in frame and any(UNSCORED in labels[1:] for labels in frame[TOKEN_LABELS]):
        spans = list(map(_scored_span, frame[TOKEN_LABELS]))
        rows = [_Row(row.ids[:stop], None) for row, (_, stop) in zip(rows, spans, strict=True)]
        wholes = [_decoded(row, text_input, is_pair=False)[0] for row in rows]
        encodings = text_input.encode([whole] for whole in wholes)
        cuts = [
            max((end for _, end in encoding.offsets[:start]), default=0)
            for encoding, (start, _) in zip(encodings, spans, strict=True)
        ]
    elif TOKEN_LABELS in frame or named is None or not own.keys() >= set(named):
        return _matching(rows, own, text_input, [completion_column(frame[list(own)]) or "text"])
    else:
        pairs = [(one, text_columns.spaced(one, other)) for one, other in _by_row({name: own[name] for name in named})]
        [wholes] = _matching(rows, {"text": list(map("".join, pairs))}, text_input, ["text"]).values()
        cuts = [
            len(prompt)
            if whole == prompt + completion
            else len(whole[: max(whole.rfind(completion.strip()), 0)].rstrip(" "))
            for whole, (prompt, completion) in zip(wholes, pairs, strict=True)
        ]
    prompt_name, completion_name = named or ("prompt", "completion")
    return {
        prompt_name: [whole[:cut] for whole, cut in zip(wholes, cuts, strict=True)],
        completion_name: [whole[cut:] for whole, cut in zip(wholes, cuts, strict=True)],
    }


def _matching(rows: list[_Row], own: Texts, text_input: TextInput, default_names: Sequence[Hashable]) -> Texts:
    """The one or two columns that give most rows' ids, with the other rows decoded."""
    matches = {
        names: list(map(_Row.is_given_by, rows, text_input.encode(_by_row({name: own[name] for name in names}))))
        for names in combinations(own, len(default_names))
    } or {tuple(default_names): [False] * len(rows)}
    names = max(matches, key=lambda names: (sum(matches[names]), names == tuple(default_names)))
    by_row = [
        [own[name][number] for name in names] if is_given else _decoded(row, text_input, is_pair=len(names) == 2)
        for number, (row, is_given) in enumerate(zip(rows, matches[names], strict=True))
    ]
    return {name: [cells[place] for cells in by_row] for place, name in enumerate(names)}


def _decoded(row: _Row, text_input: TextInput, *, is_pair: bool) -> list[str]:
    """Without the marks that the tokenizer adds by itself, if that gives the ids."""
    if len(row.ids) > text_input.max_tokens:
        raise DataError(
            f"A row has {len(row.ids):,} token ids, and the model or its tokenizer takes {text_input.max_tokens:,}; "
            "truncate the rows, or give the tokenizer as it was when it made them."
        )
    for segments in (_segments(row.ids, text_input, is_pair=is_pair), [row.ids]):
        texts: list[str] = text_input.tokenizer.decode_batch(segments, skip_special_tokens=False)
        if len(texts) == 1 + is_pair and row.is_given_by(text_input.encode([texts])[0]):
            return texts
    raise DataError(
        f"The token ids of {texts[0][:40]!r} do not come back from their text; give the raw texts without {IDS}, and "
        "check that the tokenizer is the one that made them."
    )


def _segments(ids: list[int], text_input: TextInput, *, is_pair: bool) -> list[list[int]]:
    """What lies between the marks that the tokenizer puts around a text, or around the two of a pair."""
    template = text_input.tokenizer.encode("a", "a" if is_pair else None)
    words = [place for place, is_mark in enumerate(template.special_tokens_mask) if not is_mark]
    inner = ids[words[0] : len(ids) - (len(template) - 1 - words[-1])]
    middle = [template.ids[place] for place in range(words[0], words[-1]) if place not in words]
    cut = next((cut for cut in range(len(inner)) if middle and inner[cut : cut + len(middle)] == middle), None)
    return [inner] if cut is None else [inner[:cut], inner[cut + len(middle) :]]


def _by_row(texts: Texts) -> Iterator[tuple[str, ...]]:
    return zip(*texts.values(), strict=True)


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
            "The labels count several separate stretches of a row, as in a chat of several turns; give the chats in "
            f"a column named messages, without {IDS}."
        )
    return int(places[0]), int(places[-1]) + 1
