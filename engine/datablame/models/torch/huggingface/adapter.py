"""Putting a transformer's capabilities together."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from datablame.data.predictions import Predictions
from datablame.data.row_sources import RowSource
from datablame.data.rows import Dataset, Rows
from datablame.errors import Error, ModelError, OptionError, UnavailableError, first_line, listing
from datablame.models import capabilities
from datablame.models.definition import ModelDefinition
from datablame.models.devices import choose_device, moved
from datablame.models.model import Model, Size
from datablame.models.pipeline.parts import quietly
from datablame.models.text_input import CHAT_MARK, COUNTED, IDS, TextInput, TokenSource
from datablame.models.torch import building, fit_check
from datablame.models.torch.curvature.last_layer import LastLayer
from datablame.models.torch.gradients import projection
from datablame.models.torch.gradients.gradient_dots import NetworkCheckpoints
from datablame.models.torch.huggingface import adapters, chats, preparation
from datablame.models.torch.huggingface.transformer import Transformer, encode_rows
from datablame.models.torch.loading import weights
from datablame.models.torch.network import LOCK, EncodedRows, Network
from datablame.models.torch.network_gradients import NetworkGradients
from datablame.models.torch.tasks import GenerationTask, Task, TensorTask, TextTask
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics.arrays import Array
from datablame.numerics.matrix_products import FasterLinear
from datablame.progress import expect, track
from datablame.remarks import Remark, Remedy
from datablame.store.cache import Cache

_MOST_NEW_TOKENS = 40
"""A long sentence."""
_SENTENCE = re.compile(r"\s*\S.*?(?:(?<![A-Z])(?<![A-Z][a-z])(?<!Mrs)[.!?](?=[^\da-z.!?])|。|(?=\n))")
"""Up to the end of a sentence or a line. The stop in 3.5, example.com or Dr. Lee is none."""
_GREEDY = {"do_sample": False, "num_beams": 1, "use_cache": True}


@dataclass(frozen=True, eq=False)
class LanguageNetwork(Network):
    """A causal language model: its labels are texts, and it can write one."""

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

    def as_prompt(self, question: str) -> str:
        source, text_input = self.train.inputs, self._text_input
        assert isinstance(source, TokenSource)
        is_written_out = question.startswith((CHAT_MARK, *text_input.own_starts))
        return chats.as_prompt(question, text_input) if source.holds_chats and not is_written_out else question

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
        expect("Writing the answer", room * self.row_seconds / 4)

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


_NO_RETRAINING = "it would have to repeat the fine-tuning, and the weights that it started from are not known"


def adapt(definition: ModelDefinition, data: Dataset, cache: Cache) -> Model:
    transformer: Transformer = definition.model
    network = _network(transformer, data, cache=cache, device=choose_device(definition.device))
    states = [(weights.as_state(tensors, network), rate) for tensors, rate in definition.checkpoints]
    offers: dict[Any, Any] = {
        capabilities.REFIT: _NO_RETRAINING,
        capabilities.TRAINING: _NO_RETRAINING,
        capabilities.LINEAR_HEAD: "the model is a network",
        capabilities.GRADIENTS: lambda: NetworkGradients(network),
        capabilities.CHECKPOINTS: lambda: NetworkCheckpoints.of_user(network, states),
        capabilities.PROJECTOR: projection.offer(network),
    }
    if isinstance(network, LanguageNetwork):
        offers[capabilities.WRITER] = lambda: network
        offers |= dict.fromkeys((capabilities.EMBEDDING, capabilities.LAST_LAYER), "the model writes texts")
    else:
        last_layer = LastLayer(network, data)
        offers[capabilities.EMBEDDING] = last_layer.why_no_head() if last_layer.layer is None else lambda: last_layer
        offers[capabilities.LAST_LAYER] = last_layer.why_no_head() or once(last_layer.head)
    return Model(
        name=type(preparation.base_of(transformer.net)).__name__,
        loss_name="log loss of the text" if isinstance(network, LanguageNetwork) else data.target_type.loss_name,
        predictor=network,
        check=lambda: _fit_remarks(network, data) + _coverage_warnings(network),
        offers=offers,
        size=Size(parameters=network.layout.size, row_seconds=network.row_seconds),
        reseeded=_refuse_retraining,
    )


def _refuse_retraining(seed: int, cache: Cache) -> NoReturn:
    raise UnavailableError(f"This is unavailable because {_NO_RETRAINING}.")


def _network(transformer: Transformer, data: Dataset, *, cache: Cache, device: torch.device) -> Network:
    """It is tried on a few short rows only, since a pass through a transformer is dear."""
    encode = partial(encode_rows, transformer, data.label)
    source = encode(data.train)
    lengths = source.lengths if isinstance(source, TokenSource) else np.ones(len(data.train))
    by_length = np.argsort(lengths, kind="stable")
    short_rows = by_length[[0, len(lengths) // 8, len(lengths) // 4]]
    net = transformer.net if device.type == "cpu" else copy.deepcopy(transformer.net).to(device)
    module = Wrapper(net, _task(source)).eval()
    rows = moved(torch.as_tensor(source.read(short_rows)), device)
    sample = module.task.batch(rows)
    writes = transformer.kind == "language model"
    # The texts that a language model writes are among its inputs, so its labels are only placeholders.
    train = EncodedRows(source, np.zeros(len(lengths)) if writes else data.train.labels, data.train.weights)
    try:
        network = building.measured(module, sample, data.target_type.loss_name, encode=encode, train=train, cache=cache)
        if not isinstance(source, TokenSource):
            return network
        _require_no_effect_of_padding(network, source, by_length[0])
    except Error:
        raise
    except Exception as error:  # The model's own code runs here.
        raise ModelError(f"The model cannot take these rows ({first_line(error)}); check its tokenizer.") from error
    network = replace(
        network,
        layout=network.layout.stretched(rows.shape[-1], int(lengths.max())),
        activations=int(network.activations * lengths.max() / rows.shape[-1]),
        multiplications=int(network.multiplications * lengths.mean() / rows.shape[-1]),
    )
    return LanguageNetwork(**vars(network)) if writes else network


def _task(source: RowSource) -> Task:
    if not isinstance(source, TokenSource):
        return TensorTask(source.shape[1:], torch.float32)
    return GenerationTask(has_token_types=False) if source.writes else TextTask(source.text_input.has_token_types)


def _require_no_effect_of_padding(network: Network, source: TokenSource, position: int) -> None:
    row = source.read(np.array([position]))
    if row.shape[-1] >= source.text_input.max_tokens:
        return
    padding = np.zeros_like(row[..., :1])
    padding[:, 0] = source.text_input.padding_token
    batches = (network.module.task.batch(network.tensor(one)) for one in (row, np.dstack([row, padding])))
    with torch.no_grad():
        alone, padded = map(network.forward, batches)
    if not torch.allclose(alone, padded, rtol=1e-2, atol=2e-3):
        raise ModelError(
            "The model's outputs change when a text is padded, so a row's score would depend on its batch; give a "
            "model that follows its attention mask."
        )


def _fit_remarks(network: Network, data: Dataset) -> list[Remark]:
    if not isinstance(network, LanguageNetwork):
        return [fit_check.of_rows(network, data.target_type, has_processor=True)]
    parts = {"training": data.train, "test": data.targets} if data.has_test else {"training": data.train}
    sources = {name: network.encode(rows) for name, rows in parts.items()}
    words = (
        "rows have no token to score, because their completion is truncated or is their first token, so their loss "
        "and scores are 0; shorten their prompts, or leave them out."
    )
    return [fit_check.UNCHECKED] + [
        Remark.warning("label", f"{count:,} {name} {words}")
        for name, source in sources.items()
        if isinstance(source, TokenSource) and (count := int(source.census.is_unscored.sum()))
    ]


def _coverage_warnings(network: Network) -> list[Remark]:
    skipped = sorted((layer for layer in network.layout.layers if not layer.hooked), key=lambda layer: -layer.shape[1])
    covered = network.layout.size - sum(layer.shape[1] for layer in skipped)
    if covered >= network.layout.size / 2:
        return []
    words = (
        f"The gradient index reads only {covered:,} of the {network.layout.size:,} trained parameters, since "
        f"{listing(dict.fromkeys(layer.user_name for layer in skipped), 2)} are not plain linear layers on the rows; "
        "use the method tracin, or to choose other layers, "
    )
    return [Remark.warning("method", words, Remedy("parameters"), ".")]
