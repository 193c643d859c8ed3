"""Questions about a transformer's texts: which tokens carry a row's score, and which rows are behind a typed prompt."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from datablame import remarks
from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.data.building.text_columns import spaced
from datablame.data.rows import Rows
from datablame.errors import OptionError, UnavailableError, one_line
from datablame.estimators import gradient_index
from datablame.models.capabilities import PROJECTOR, WRITER
from datablame.models.model import Model
from datablame.numerics.arrays import Array
from datablame.progress_display import shown
from datablame.remarks import Remark
from datablame.results import Influence, documented
from datablame.row_display import summary_html


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """A language model's answer to a prompt, with the training rows behind it, from `Study.ask`.

    Attributes:
        prompt: The prompt.
        completion: The answer that the model wrote, or that was given.
        loss: Minus the log of the probability that the model gives the completion.
        influence: An `Influence` of each training row on that loss. Its `helpful()` rows taught the answer.
    """

    prompt: str
    completion: str
    loss: float
    influence: Influence
    _token_scores: Callable[[Hashable], pd.DataFrame] = field(repr=False)

    @shown("Scoring the tokens")
    def token_scores(self, row: Hashable) -> pd.DataFrame:
        """Split a training row's score for this answer over the row's tokens.

        Args:
            row: The training row's id.

        Returns:
            A DataFrame in the order of the text, with each `token`, the `column` that it is from, and its `score`.

        Raises:
            OptionError: The id is unknown.
        """
        return self._token_scores(row)

    def __repr__(self) -> str:
        text = f"Answer {self.completion!r} to {self.prompt!r}\n{self.influence.helpful(5)}"
        return "\n".join(map(one_line, text.split("\n")))

    def _repr_html_(self) -> str:
        tables = {"The rows behind it": self.influence.helpful(5)}
        return summary_html(self.prompt + self.completion, self.influence.warnings, tables, self.influence.notes)


def has_tokens(model: Model) -> bool:
    return model.has(PROJECTOR) and model.get(PROJECTOR).has_tokens


def token_scores(context: StudyContext, target: Hashable, row: Hashable, options: Mapping[str, Any]) -> pd.DataFrame:
    targets = context.raw_rows.targets
    return _token_scores(context, targets.take(positions_of([target], targets, "targets")), row, options)


def ask(context: StudyContext, prompt: str, completion: str | None, options: Mapping[str, Any]) -> Answer:
    """Without a completion, the model writes one."""
    writer, estimator, train = context.model.get(WRITER), gradient_index.ESTIMATOR, context.raw_rows.train
    if not isinstance(prompt, str) or not isinstance(completion, str | None):
        raise OptionError("prompt and completion are texts; give one of each, or the prompt alone.")
    parsed, prompt = estimator.parse(options), writer.as_prompt(prompt)
    if completion is None:
        prompt = prompt.rstrip(" ")  # A token holds the space before its word.
        completion = writer.complete(prompt)
    else:
        completion = spaced(prompt, completion)
    if not completion.strip():
        raise OptionError("The answer to this prompt is empty; reword the prompt, or give the answer to explain.")
    target = _as_target(context, prompt, completion)

    def compute() -> dict[str, Any]:
        loss = context.model.predictor.predict(target).losses[0]
        if not loss:
            raise OptionError("No token of the answer is left to score; give a prompt, and keep the two short.")
        scores = gradient_index.of_rows(context.problem(np.arange(1)), parsed, target)
        return {"values": scores.values, "notes": remarks.to_json(scores.notes), "loss": loss}

    entry = context.cache.remember(("answer", prompt, completion, parsed), compute)
    warnings = list(context.warnings)
    if writer.is_truncated(target)[0]:
        words = "The prompt and its answer have more tokens than the model takes, so only a part is explained."
        warnings.append(Remark.warning("method", words))
    influence = Influence(
        method=estimator.name,
        unit=estimator.unit,
        target_ids=target.ids,
        train_ids=train.ids,
        joint=False,
        measure="loss",
        warnings=warnings,
        notes=remarks.from_json(entry["notes"]) + context.fit_notes,
        _values=entry["values"],
        _mean=entry["values"][0],
        _rows=train.shown,
        _compute=lambda ids: entry["values"],
    )
    return Answer(
        prompt=prompt,
        completion=completion,
        loss=float(entry["loss"]),
        influence=influence,
        _token_scores=lambda row: _token_scores(context, target, row, options),
    )


def _as_target(context: StudyContext, prompt: str, completion: str) -> Rows:
    label, ids = context.raw_rows.label, pd.Index(["prompt"])
    features = pd.DataFrame({f"prompt of {label}": [prompt]}, ids)
    first = context.raw_rows.targets.take(np.arange(1))
    return replace(first, features=features, labels=np.array([completion], object), weights=np.ones(1), table=features)


def _token_scores(context: StudyContext, target: Rows, row: Hashable, options: Mapping[str, Any]) -> pd.DataFrame:
    """In the order of the text: each `token`, its `column`, and its `score`."""
    if not has_tokens(context.model):
        raise UnavailableError("Only a transformer's texts have tokens; for other models, ask why(target, row).")
    data, parsed = context.raw_rows, gradient_index.ESTIMATOR.parse(options)
    [position] = positions_of([row], data.train, "training rows").tolist()

    def compute() -> dict[str, Array]:
        tokens, parts = gradient_index.by_token(context.problem(np.arange(1)), parsed, target, position)
        cells = [-1 if token.cell is None else token.cell for token in tokens]
        return {"tokens": np.array([token.text for token in tokens], str), "cells": np.array(cells), "scores": parts}

    entry = context.cache.remember(("token scores", target.features, target.labels, position, parsed), compute)
    columns = [*data.train.features.columns, data.label]
    table = pd.DataFrame({"token": entry["tokens"], "score": entry["scores"]})
    table.insert(1, "column", pd.Series([None if cell < 0 else columns[cell] for cell in entry["cells"]], dtype=object))
    return documented(table, context.warnings)
