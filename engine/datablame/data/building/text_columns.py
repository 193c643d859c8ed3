"""Which columns a transformer reads: a text or a pair of them, or a prompt and its completion."""

import re
from collections.abc import Hashable, Iterable

import pandas as pd

from datablame.data import media
from datablame.data.building import feature_columns
from datablame.data.building.column_guesses import COMPLETION_NAMES
from datablame.data.column_roles import Roles, find_columns
from datablame.data.io.encodings import CHAT_COMPLETION, CHAT_PROMPT, CHATS, TOKENISED, tokenised_only
from datablame.data.io.source import TRAIN
from datablame.data.text_cells import is_text
from datablame.errors import DataError, ModelError, listing
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark

_PROMPTS = ("prompt", "question", "instruction", "input")
_PAIR_NAME = re.compile(r"(?i)(text|sentence|question)[ _]?([12ab]|pair)?|premise|hypothesis|query|passage")
_SENTENCE_WORDS = 3.5
"""On average. Names and categories have up to three words."""
_RUN_TOGETHER = re.compile(rf"[\w.?!:,](?!.{media.SCRIPTS_WITHOUT_SPACES})\0\w")


def features(
    frames: dict[str, pd.DataFrame], roles: Roles, *, writes: bool
) -> tuple[dict[str, pd.DataFrame], list[Remark]]:
    """Each table's texts as they are, with an empty one for a missing cell; and notices."""
    train = tokenised_only(frames[TRAIN])
    if writes and roles.label not in train:
        raise DataError(f"The token ids are those of {listing(train)}, and not of {roles.label!r}; change the label.")
    candidates = train[[name for name in train if name not in (*roles.named().values(), *roles.ignore)]]
    names, notices = _prompt(candidates, roles.label) if writes else _text_or_pair(candidates)
    selected = {
        data_name: feature_columns.select(frame, names, optional=frozenset(), data_name=data_name)
        for data_name, frame in frames.items()
    }
    return {data_name: frame.astype(TEXT).fillna("") for data_name, frame in selected.items()}, notices


def _text_or_pair(frame: pd.DataFrame) -> tuple[list[Hashable], list[Remark]]:
    texts = [name for name, column in frame.items() if is_text(column)]
    free_texts = _free_texts(frame)
    names = [name for name in texts if name in free_texts or _PAIR_NAME.fullmatch(str(name))] or texts
    if not names:
        raise ModelError("The model takes texts, and the table has no column of them; give the raw texts.")
    if len(names) > 2:
        raise ModelError(f"The model takes a text or a pair, and the table has {listing(names)}; ignore the others.")
    if len(names) == 2:
        words = f"Gave the model {names[0]!r} and {names[1]!r} as a pair, in that order; ignore one if it is not."
        return names, [Remark.notice("column", words)]
    if others := [name for name in texts if name not in names]:
        words = f"Gave the model the texts in {names[0]!r}, and not {listing(others)}"
        return names, [Remark.notice("column", words, "; if it takes a pair, name the two columns text and text_pair.")]
    return names, []


def _prompt(frame: pd.DataFrame, label: Hashable) -> tuple[list[Hashable], list[Remark]]:
    """Without a prompt, the texts are their own feature."""
    if label == CHAT_COMPLETION:
        words = f"Wrote {CHATS!r} out with the tokenizer's chat template. Only the assistant's turns count."
        return [CHAT_PROMPT], [Remark.notice("column", words)]
    names = _named(_PROMPTS, frame) or _free_texts(frame)
    if len(names) > 1:
        raise DataError(f"Any of {listing(names)} could be the prompt; join them as in training, or ignore the others.")
    if not names:
        return [label], [
            Remark.notice("column", f"There is no prompt column, so the whole of each text in {label!r} counts.")
        ]
    return names, [Remark.notice("column", f"Took {names[0]!r} as the prompt, so only the tokens of {label!r} count.")]


def readable(frame: pd.DataFrame, *, writes: bool) -> list[Hashable]:
    """The columns that a model might be meant to read, before any has a role."""
    likely = _free_texts(frame) + (_named((*_PROMPTS, *COMPLETION_NAMES), frame) if writes else [])
    return [name for name in frame if is_text(frame[name]) and (name in likely or _PAIR_NAME.fullmatch(str(name)))]


def prompt_and_completion(frame: pd.DataFrame) -> tuple[Hashable, Hashable] | None:
    """Where their names tell."""
    prompts, completions = _named(_PROMPTS, frame), _named(COMPLETION_NAMES, frame)
    return (prompts[0], completions[0]) if prompts and completions else None


def _free_texts(frame: pd.DataFrame) -> list[Hashable]:
    """Texts of two words or more that mostly differ, and sentences even if they repeat, as a pair's questions do."""
    return [
        name
        for name, column in frame.items()
        if media.is_free_text(column, is_only_feature=True)
        or (is_text(column) and column.head(500).astype(TEXT).str.split().str.len().mean() >= _SENTENCE_WORDS)
    ]


def _named(names: Iterable[str], frame: pd.DataFrame) -> list[Hashable]:
    return [column for column in find_columns(names, frame.columns) if column is not None]


def spaced(prompt: str, completion: str) -> str:
    """The completion, after a space if its first word would otherwise run into the prompt."""
    return f" {completion}" if _RUN_TOGETHER.fullmatch(f"{prompt[-1:]}\0{completion[:1]}") else completion


def completions(table: pd.DataFrame, label: Hashable, prompts: pd.Series) -> tuple[pd.Series, list[Remark]]:
    """The texts as they follow their prompts, and notices. A blank one is missing."""
    texts = table[label].astype(TEXT)
    texts = texts.mask(texts.str.strip() == "")
    if label in (prompts.name, CHAT_COMPLETION) or TOKENISED.format(label) in table:
        return texts, []
    joined = [spaced(*pair) for pair in zip(prompts, texts.fillna(""), strict=True)]
    result = pd.Series(joined, texts.index, TEXT, texts.name).mask(texts.isna())
    if result.equals(texts):
        return texts, []
    words = "Put a space between a prompt and its completion where their words would have run together."
    return result, [Remark.notice("column", words)]
