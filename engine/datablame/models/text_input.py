"""How a transformer wants its texts: a tokenizer as plain data, and rows that are tokenised as they are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from datablame.data.row_sources import Selection
from datablame.errors import ModelError, first_line
from datablame.numerics.arrays import Array, blocks

IDS, MASK, TYPES, COUNTED = range(4)
"""The channels of a row. The last marks the tokens that a language model is scored on."""
CHAT_MARK = "\u2064\u2063"
"""Invisible, and never tokenised. It starts a chat's prompt, and in its completion switches the counting off and on."""


@dataclass(frozen=True)
class TextInput:
    definition: str
    """The tokenizer's JSON, which holds no code."""
    max_tokens: int
    padding_token: int
    end_token: int | None
    has_token_types: bool
    truncation_side: str
    truncation_strategy: str = "longest_first"
    own_starts: Sequence[str] = ()
    """A text that starts with one of these has its special tokens already, as it does from a chat template."""
    chat_template: str | None = None
    named_tokens: Sequence[tuple[str, str]] = ()
    """Pairs such as eos_token and its text, for the template."""

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.enable_truncation(self.max_tokens, strategy=self.truncation_strategy, direction=self.truncation_side)
        return tokenizer

    def encode(self, rows: Iterable[Sequence[str]]) -> list[Any]:
        """The tokenizer's `Encoding` of each row, which is one text or a pair."""
        starts, inputs = (CHAT_MARK, *self.own_starts), dict(enumerate(map(tuple, rows)))
        encodings: dict[int, Any] = {}
        for is_marked in (False, True):
            some = {number: texts for number, texts in inputs.items() if texts[0].startswith(starts) == is_marked}
            batch = [texts if len(texts) > 1 else _unmarked(texts[0]) for texts in some.values()]
            try:
                encoded = self.tokenizer.encode_batch(batch, add_special_tokens=not is_marked)
            except Exception as error:  # It raises no narrower kind.
                raise ModelError(f"The tokenizer cannot take these texts ({first_line(error)}); check it.") from error
            encodings.update(zip(some, encoded, strict=True))
        return [encodings[number] for number in inputs]


class Token(NamedTuple):
    text: str
    """With the spaces before it, so that a cell's tokens add up to the cell."""
    cell: int | None
    """Which of the row's texts it is from. None for a mark such as [CLS]."""


class Census(NamedTuple):
    """For each row."""

    lengths: Array
    is_truncated: Array
    largest_ids: Array
    is_unscored: Array
    """Whether a language model has no token of it to write."""


class TokenSource:
    """A `RowSource` of (rows, channels, tokens). What is read is padded on the right, to its own longest row."""

    def __init__(self, text_input: TextInput, cells: Array, *, writes: bool) -> None:
        """`cells` is (rows, 1 or 2). For a model that `writes`, they are a prompt and its completion."""
        self.text_input = text_input
        self.writes = writes
        self._cells = cells

    @cached_property
    def census(self) -> Census:
        lines = [
            (len(tokens), bool(tokens.overflowing), max(tokens.ids, default=0), self._is_unscored(tokens, cells))
            for part in blocks(len(self._cells), 2000)
            for tokens, cells in zip(self._encodings(part), self._cells[part], strict=True)
        ]
        return Census(*np.array(lines).T)

    @property
    def lengths(self) -> Array:
        return self.census.lengths

    @property
    def holds_chats(self) -> bool:
        return self.writes and self._cells[0, 0].startswith(CHAT_MARK)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._cells), 4, int(self.lengths.max())

    def read(self, positions: Selection) -> Array:
        encodings = self._encodings(positions)
        rows = np.zeros((len(encodings), 4, max(2, *map(len, encodings))), np.int64)
        rows[:, IDS] = self.text_input.padding_token
        for row, encoding, cells in zip(rows, encodings, self._cells[positions], strict=True):
            row[:COUNTED, : len(encoding)] = encoding.ids, encoding.attention_mask, encoding.type_ids
            if self.writes:
                row[COUNTED, : len(encoding)] = _is_counted(encoding, *cells)
        return rows

    def select(self, positions: Selection) -> "TokenSource":
        return TokenSource(self.text_input, self._cells[positions], writes=self.writes)

    def tokens(self, position: int) -> list[Token]:
        [encoding], cells = self._encodings(np.array([position])), self._cells[position]
        texts = [_unmarked("".join(cells))] if self.writes else cells
        cell_numbers = _stretches(encoding, *cells).clip(max=1).tolist() if self.writes else encoding.sequence_ids
        tokens = []
        read_up_to: dict[int, int] = {}
        for name, sequence, cell, (start, end) in zip(
            encoding.tokens, encoding.sequence_ids, cell_numbers, encoding.offsets, strict=True
        ):
            if sequence is None:
                tokens.append(Token(name, None))
                continue
            start = read_up_to.get(sequence, start if encoding.overflowing else 0)
            read_up_to[sequence] = max(start, end)
            tokens.append(Token(texts[sequence][start:end], cell))
        return tokens

    def _is_unscored(self, encoding: Any, cells: Array) -> bool:
        return self.writes and not _is_counted(encoding, *cells)[1:].any()

    def _encodings(self, positions: Selection) -> list[Any]:
        return self.text_input.encode(["".join(cells)] if self.writes else cells for cells in self._cells[positions])


def _unmarked(text: str) -> str:
    return text.replace(CHAT_MARK, "") if text.startswith(CHAT_MARK) else text


def _stretches(encoding: Any, prompt: str, completion: str) -> Array:
    """For each token, the stretch that it ends in: 0 for the prompt, 1 for the completion, and more after each mark."""
    stretches = (
        [_unmarked(prompt), *completion.split(CHAT_MARK)] if prompt.startswith(CHAT_MARK) else [prompt, completion]
    )
    ends = np.maximum.accumulate(np.array([end for _, end in encoding.offsets], int))
    return np.searchsorted(np.cumsum([len(stretch) for stretch in stretches[:-1]]), ends)


def _is_counted(encoding: Any, prompt: str, completion: str) -> Array:
    return np.asarray(_stretches(encoding, prompt, completion) % 2 == 1)
