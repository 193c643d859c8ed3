"""A causal language model as a network: its labels are texts, and it can write one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError, OptionError
from datablame.models.pipeline.parts import quietly
from datablame.models.text_input import IDS, MASK, TextInput, TokenSource
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.network import LOCK, Network
from datablame.models.torch.tasks.texts import GenerationTask
from datablame.numerics.matrix_products import FasterLinear
from datablame.progress import expect, track

_MOST_NEW_TOKENS = 40
_SENTENCE_ENDS = (".", "!", "?", "。")
_GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "use_cache": True}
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

    def complete(self, prompt: str) -> str:
        return str(self.cache.remember(("completion", prompt), lambda: {"text": self._complete(prompt)})["text"])

    def _complete(self, prompt: str) -> str:
        text_input = self._text_input
        [row] = TokenSource(text_input, np.array([[prompt, ""]], object), writes=True).read(slice(1))
        ids = row[IDS, row[MASK] > 0].tolist()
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
            answer = answer_in(sequences)
            return sequences.new_tensor([answer.endswith(_SENTENCE_ENDS) or "\n" in answer.lstrip()]).bool()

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
        return answer_in(sequences).rstrip()
