"""Rows that were tokenised already, turned back into texts so that people can read them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import media
from datablame.data.io.encodings import IDS, TOKEN_LABELS, TYPES, UNSCORED
from datablame.data.io.source import Source
from datablame.errors import DataError
from datablame.models.text_input import TextInput


def as_texts(source: Source, text_input: TextInput, *, writes: bool) -> Source:
    """The source with texts in place of token ids. They are only used if they give the very same ids again."""
    frame = source.frame
    if source.array is not None:
        if source.array.ndim != 2 or source.array.dtype.kind not in "iu":
            raise DataError("The model takes texts, and X holds neither those nor token ids; give the raw texts.")
        frame = frame.assign(**{IDS: [row[row != text_input.padding_token].tolist() for row in source.array]})
    if IDS not in frame:
        return source
    encodings = [name for name in (IDS, TYPES, TOKEN_LABELS) if name in frame]
    rest = frame.drop(columns=encodings)
    if not any(media.is_free_text(column, is_only_feature=True) for _, column in rest.items()):
        texts = [_texts(row, text_input.tokenizer, writes=writes) for row in frame[encodings].to_dict("records")]
        rest = pd.concat([rest, pd.DataFrame(texts, frame.index)], axis=1)
    return replace(source, frame=rest, array=None)


def _texts(row: dict[str, Any], tokenizer: Any, *, writes: bool) -> dict[str, str]:
    ids = list(row[IDS])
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
    if TOKEN_LABELS not in row or not writes:
        return dict(zip(("text", "second text"), texts, strict=False))
    prompt_length = int(np.not_equal(row[TOKEN_LABELS], UNSCORED).argmax())
    cut = encoding.offsets[prompt_length - 1][1] if prompt_length else 0
    return {"prompt": texts[0][:cut], "completion": texts[0][cut:]}
