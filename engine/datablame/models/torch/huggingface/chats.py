"""Chats in a `messages` column, as the texts that the tokenizer's template makes of them.

A chat becomes a prompt, up to the assistant's first turn, and a completion with all the rest. In that, `CHAT_MARK`
stands before and after each stretch that is not the assistant's.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import pandas as pd

from datablame.data.io.encodings import CHAT_COMPLETION, CHAT_PROMPT, CHATS, IDS
from datablame.data.io.source import Source
from datablame.errors import DataError, ModelError, first_line
from datablame.models.text_input import CHAT_MARK, TextInput
from datablame.pandas_versions import TEXT

Chat = list[dict[str, Any]]

_MARKS_TURNS = re.compile(r"\{%-?\s*generation\s*-?%\}")


def as_texts(source: Source, text_input: TextInput) -> Source:
    """With the two texts beside the chats, which stay as they are for an export. Token ids go before chats."""
    frame = source.frame
    if CHATS not in frame or IDS in frame or not any(map(_is_like_chat, frame[CHATS])):
        return source
    pairs = [_split(_chat(cell, row), text_input) for row, cell in frame[CHATS].items()]
    texts = pd.DataFrame(pairs, frame.index, [CHAT_PROMPT, CHAT_COMPLETION], TEXT)
    return replace(source, frame=frame.assign(**texts))


def as_prompt(question: str, text_input: TextInput) -> str:
    """A user's turn, up to where the assistant's starts."""
    return CHAT_MARK + _rendered([{"role": "user", "content": question}], text_input, add_generation_prompt=True)[0]


def _is_like_chat(cell: Any) -> bool:
    return cell.startswith("[{") if isinstance(cell, str) else pd.api.types.is_list_like(cell)


def _chat(cell: Any, row: object) -> Chat:
    """From a list of turns, or its JSON. Arrow gives every turn the fields of all, so those that are empty go."""
    try:
        turns = list(json.loads(cell) if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        turns = []
    if not turns or not all(isinstance(turn, Mapping) and isinstance(turn.get("role"), str) for turn in turns):
        raise DataError(
            f"In row {row}, {CHATS!r} is {cell!r:.60}, and no chat; give a list of turns such as "
            '{"role": "user", "content": "Hello"}, or remove the row.'
        )
    return [{"content": ""} | {name: value for name, value in turn.items() if value is not None} for turn in turns]


def _split(chat: Chat, text_input: TextInput) -> tuple[str, str]:
    text, spans = _rendered(chat, text_input)
    turns = (number for number, turn in enumerate(chat) if turn["role"] == "assistant")
    spans = spans or [_span(chat, number, text, text_input) for number in turns]
    cuts = [cut for span in spans for cut in span] + [len(text)]
    completion = CHAT_MARK.join(text[start:stop] for start, stop in pairwise(cuts))
    return CHAT_MARK + text[: cuts[0]], completion.removesuffix(CHAT_MARK)


def _span(chat: Chat, number: int, text: str, text_input: TextInput) -> tuple[int, int]:
    """Where a turn lies in the chat's text: from the end of the prompt for it, to the end of what closes it."""
    before = _rendered(chat[:number], text_input, add_generation_prompt=True)[0] if number else ""
    through, content = _rendered(chat[: number + 1], text_input)[0], str(chat[number]["content"]).strip()
    start, stop = (_shared_length(part, text) for part in (before, through))
    if content and (place := text.find(content, start)) >= 0 and not (number and text.startswith(through)):
        # The template writes a last turn otherwise than an earlier one, so the turn is found by its content.
        end = place + len(content)
        return place, end + _shared_length(through.rpartition(content)[2], text[end:])
    return start, max(start, stop)


def _shared_length(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071


def _rendered(chat: Chat, text_input: TextInput, **options: bool) -> tuple[str, list[tuple[int, int]]]:
    """The text, and the assistant's stretches if the template marks them. It runs in Jinja's sandbox."""
    from transformers.utils.chat_template_utils import render_jinja_template

    template = text_input.chat_template
    if not template:
        raise ModelError(
            f"The rows are chats, and the tokenizer has no chat template to write {CHATS!r} out with; give the "
            "tokenizer that was used in fine-tuning, or set its chat_template."
        )
    options["return_assistant_tokens_mask"] = bool(_MARKS_TURNS.search(template))
    try:
        texts, spans = render_jinja_template([chat], chat_template=template, **options, **dict(text_input.named_tokens))
    except Exception as error:  # A template raises what it likes.
        raise DataError(
            f"The chat template cannot take the chat {chat!r:.80} ({first_line(error)}); mend or remove that row."
        ) from error
    return texts[0], spans[0] if spans else []
