"""Putting a transformer's capabilities together."""

import copy
from dataclasses import replace
from functools import cache as once
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch

from datablame.data.row_sources import RowSource
from datablame.data.rows import Dataset
from datablame.errors import Error, ModelError, UnavailableError, first_line, listing
from datablame.models import capabilities
from datablame.models.definition import ModelDefinition
from datablame.models.devices import choose_device, moved
from datablame.models.model import Model, Size
from datablame.models.text_input import TokenSource
from datablame.models.torch import building, fit_check
from datablame.models.torch.curvature.last_layer import LastLayer
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.gradients import projection
from datablame.models.torch.gradients.gradient_dots import NetworkCheckpoints
from datablame.models.torch.huggingface import inputs, preparation
from datablame.models.torch.huggingface.language_network import LanguageNetwork
from datablame.models.torch.huggingface.transformer import Transformer
from datablame.models.torch.layers import layout_check
from datablame.models.torch.layers.parameter_layout import state_of
from datablame.models.torch.loading import weights
from datablame.models.torch.network import LOCK, Network
from datablame.models.torch.network_gradients import NetworkGradients
from datablame.models.torch.tasks.protocol import Task, index_batch
from datablame.models.torch.tasks.tensors import TensorTask
from datablame.models.torch.tasks.texts import GenerationTask, TextTask
from datablame.models.torch.wrapper import Wrapper, can_take_channels_last
from datablame.numerics.net_losses import net_loss
from datablame.remarks import Remark, Remedy
from datablame.store.cache import Cache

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
        size=Size(
            parameters=network.layout.size,
            gradient_cells=network.layout.cells_per_row,
            row_seconds=network.pass_seconds(1e6) / 1e6,
        ),
        reseeded=_refuse_retraining,
    )


def _refuse_retraining(seed: int, cache: Cache) -> NoReturn:
    raise UnavailableError(f"This is unavailable because {_NO_RETRAINING}.")


def _network(transformer: Transformer, data: Dataset, *, cache: Cache, device: torch.device) -> Network:
    """It is tried on a few short rows only, since a pass through a transformer is dear."""
    encode = partial(inputs.encode, transformer, data.label)
    source = encode(data.train)
    lengths = source.lengths if isinstance(source, TokenSource) else np.ones(len(data.train))
    by_length = np.argsort(lengths, kind="stable")
    short_rows = by_length[[0, len(lengths) // 8, len(lengths) // 4]]
    net = transformer.net if device.type == "cpu" else copy.deepcopy(transformer.net).to(device)
    module = Wrapper(net, _task(source)).eval()
    rows = moved(torch.as_tensor(source.read(short_rows)), device)
    sample = module.task.batch(rows)
    try:
        with LOCK:
            state = state_of(module)
            layout = layout_check.verified_layout(module, state, sample)
            module.takes_channels_last = can_take_channels_last(module, sample)
            cost = building.forward_cost(module, index_batch(sample, slice(1)))
            if isinstance(source, TokenSource):
                _require_no_effect_of_padding(module, source, by_length[0], device)
    except Error:
        raise
    except Exception as error:  # The model's own code runs here.
        raise ModelError(f"The model cannot take these rows ({first_line(error)}); check its tokenizer.") from error
    module.task = module.task.with_loss(net_loss(data.target_type.loss_name, cost.outputs))
    measured_length = rows.shape[-1] if isinstance(source, TokenSource) else 1
    writes = transformer.kind == "language model"
    network = (LanguageNetwork if writes else Network)(
        module=module,
        layout=layout.stretched(measured_length, int(lengths.max())) if measured_length > 1 else layout,
        state=state,
        encode=encode,
        train=EncodedRows(source, data.train.labels, data.train.weights),
        cache=cache,
        activations=int(cost.activations * lengths.max() / measured_length),
        multiplications=int(cost.multiplications * lengths.mean() / measured_length),
    )
    return replace(network, train=replace(network.train, labels=np.zeros(len(lengths)))) if writes else network


def _task(source: RowSource) -> Task:
    if not isinstance(source, TokenSource):
        return TensorTask(source.shape[1:], torch.float32)
    return GenerationTask(has_token_types=False) if source.writes else TextTask(source.text_input.has_token_types)


def _require_no_effect_of_padding(module: Wrapper, source: TokenSource, position: int, device: torch.device) -> None:
    row = source.read(np.array([position]))
    if row.shape[-1] >= source.text_input.max_tokens:
        return
    padding = np.zeros_like(row[..., :1])
    padding[:, 0] = source.text_input.padding_token
    with torch.no_grad():
        alone, padded = (
            module(module.task.batch(torch.as_tensor(one, device=device))) for one in (row, np.dstack([row, padding]))
        )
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
