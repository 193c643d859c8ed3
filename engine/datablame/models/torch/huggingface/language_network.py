"""A causal language model as a network: its labels are texts, and it can write one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError, OptionError
from datablame.models.pipeline.parts import quietly
from datablame.models.text_input import COUNTED, IDS, TextInput, TokenSource
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.huggingface import adapters
from datablame.models.torch.network import LOCK, Network
from datablame.models.torch.tasks.texts import GenerationTask
from datablame.numerics.arrays import Array
from datablame.numerics.matrix_products import FasterLinear
from datablame.progress import expect, track

_MOST_NEW_TOKENS = 40
_SENTENCE = re.compile(r"\s*\S.*?(?:(?<![A-Z])(?<![A-Z][a-z])(?<!Mrs)[.!?](?=[^\da-z.!?])|。|(?=\n))")
"""Up to the end of a sentence or a line. The stop in 3.5, example.com or Dr. Lee is none."""
_GREEDY = {"do_sample": False, "num_beams": 1, "use_cache": True}
_SECONDS_PER_WEIGHT = 5e-10
"""Writing a token reads every weight once."""


@dataclass(frozen=True, eq=False)
class LanguageNetwork(Network):
    @property
    def _text_input(self) -> TextInput:
        assert isinstance(self.train.inputs, TokenSource)
        return self.train.inputs.text_input

    def encoded(self, rows: Rows) -> EncodedRows:
        """The texts to write are among the inputs, so the labels are only placeholders."""
        return EncodedRows(self.encode(rows), np.zeros(len(rows)), rows.weights)

    def predict(self, rows: Rows) -> Predictions:
        """A prediction is the most likely token at each place of the text, given the true ones before it."""
        encoded, task = self.encoded(rows), self.module.task
        assert isinstance(task, GenerationTask)
        texts, losses = np.empty(len(rows), object), np.empty(len(rows))
        for part in track(self.batches(encoded), "Predicting", self.pass_seconds(len(rows)) / 3):
            batch: Any = self.batch(encoded, part)
            with LOCK, torch.no_grad(), FasterLinear():
                outputs, guesses = task.outputs_and_guesses(self.module.net, batch)
            losses[part] = -outputs[:, 0].cpu().numpy()
            texts[part] = [self._text_input.tokenizer.decode(tokens.tolist()) for tokens in guesses]
        if not np.isfinite(losses).all():
            raise ModelError(
                f"The loss of row {rows.ids[np.isfinite(losses).argmin()]} is not finite; check the weights."
            )
        return Predictions(texts.astype(str), losses)

    def losses_without_adapter(self, rows: Rows) -> Array | None:
        if not adapters.leaves_base_intact(self.module.net):
            return None
        encoded = self.encoded(rows)
        losses = np.empty(len(rows))
        for part in track(self.batches(encoded), "Predicting without the adapter", self.pass_seconds(len(rows)) / 3):
            with LOCK, torch.no_grad(), FasterLinear(), adapters.switched_off(self.module.net):
                losses[part] = -self.module(self.batch(encoded, part))[:, 0].cpu().numpy()
        return losses

    def scored_texts(self, rows: Rows) -> Iterator[str]:
        source = self.encode(rows)
        for position in range(len(rows)):
            [row] = source.read(slice(position, position + 1))
            yield self._text_input.tokenizer.decode(row[IDS, 1:][row[COUNTED, 1:] > 0].tolist())

    def is_truncated(self, rows: Rows) -> Array:
        source = self.encode(rows)
        assert isinstance(source, TokenSource)
        return source.census.is_truncated.astype(bool)

    def complete(self, prompt: str) -> str:
        return str(self.cache.remember(("completion", prompt), lambda: {"text": self._complete(prompt)})["text"])

    def _complete(self, prompt: str) -> str:
        text_input = self._text_input
        [encoding] = text_input.encode([[prompt]])
        words = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
        ids = encoding.ids[: words[-1] + 1] if words else encoding.ids  # Without an end mark that the tokenizer adds.
        room = min(_MOST_NEW_TOKENS, text_input.max_tokens - len(ids))
        if not ids or room < 1:
            raise OptionError(f"A prompt must have from 1 to {text_input.max_tokens - 1:,} tokens; change its length.")
        weight_count = sum(tensor.numel() for tensor in self.state.values())
        expect("Writing the answer", _SECONDS_PER_WEIGHT * weight_count * room / 4)

        def answer_in(sequences: Tensor) -> str:
            """Decoded with its prompt, since some tokenizers drop the space that starts a text."""
            decode = text_input.tokenizer.decode
            return str(decode(sequences[0].tolist())[len(decode(ids)) :])

        def has_ended(sequences: Tensor, scores: object, **_: object) -> Tensor:
            return sequences.new_tensor([_SENTENCE.match(answer_in(sequences)) is not None]).bool()

        net: Any = self.module.net
        with LOCK, quietly():
            sequences = net.generate(
                input_ids=self.tensor([ids]),
                attention_mask=self.tensor([[1] * len(ids)]),
                max_new_tokens=room,
                pad_token_id=text_input.padding_token,
                stopping_criteria=[has_ended],
                **_GREEDY,
            )
        answer = answer_in(sequences)
        return (match[0] if (match := _SENTENCE.match(answer)) else answer).rstrip()
