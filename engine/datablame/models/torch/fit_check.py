"""Remarks on a network that can be explained, but whose scores may mislead."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import optimize
from torch import Tensor, nn

from datablame.data.row_sources import ArraySource, spread_positions
from datablame.data.target_types.protocol import TargetType
from datablame.models.torch.network import EncodedRows, Network
from datablame.numerics.arrays import Array
from datablame.numerics.net_losses import NetLoss
from datablame.numerics.threads import one_thread
from datablame.remarks import Part, Remark, Remedy

_CHECKED_CELLS, _CHECKED_SECONDS = 20_000_000, 10.0
"""What the sample of rows may take in memory, and a forward pass over it by its estimated cost."""
_LEAST_ROWS, _MOST_ROWS = 64, 1000
"""Fewer show nothing, and more change no verdict."""
_SHRINKAGE = 0.8
"""Outputs fit better when multiplied by this if they are about a tenth too large, which SGD's noise does not make."""
_STANDARD_ERRORS = 3.0
"""About one network in a thousand that does fit its rows is then warned of."""

UNCHECKED = Remark.note(
    "fit",
    "It is unchecked whether the network was trained on these very rows: its weights keep no record of them, and rows "
    "that it never saw can fit it just as well.",
)


def activation_warnings(network: Network) -> list[Remark]:
    """A warning if the logits that are read from the network do not give all of its probabilities."""
    activation = network.module.activation
    if activation.returns == "a sigmoid for each class":
        words = (
            "The network ends in a sigmoid for each class. Its classes are kept, but its probabilities and loss are "
            "taken from a softmax of the same logits."
        )
        return [Remark.warning("model", words)]
    if activation.returns == "logits" or activation.function_name is not None:
        return []
    logits = network.outputs(network.train)
    losses = network.loss.value(logits, network.tensor(network.train.labels))
    limits = torch.finfo(logits.dtype)
    largest_loss = -np.log(limits.eps if logits.shape[1] == 1 else limits.tiny)
    saturated_count = int((losses > largest_loss - 1).sum())
    words = (
        f"The network gives the labels of {saturated_count:,} training rows a probability that rounds to 0, so these "
        "confident mistakes have no gradient and score 0; give a network that returns logits."
    )
    return [Remark.warning("model", words)] if saturated_count else []


def of_rows(network: Network, target_type: TargetType, *, has_processor: bool = False) -> Remark:
    """A warning if a sample shows that it was not trained on these rows. No sample can show that it was."""
    cells, seconds = math.prod(network.train.inputs.shape[1:]), network.row_seconds / 3
    affordable = min(_CHECKED_CELLS / cells, _CHECKED_SECONDS / seconds)
    rows = network.train[spread_positions(len(network.train), int(np.clip(affordable, _LEAST_ROWS, _MOST_ROWS)))]
    outputs, labels = network.outputs(rows).cpu().double(), torch.tensor(rows.labels)
    loss = float(network.loss.value(outputs, labels).mean())
    constant_loss = float(target_type.baseline(rows.labels, np.ones(len(rows)), rows.labels).losses.mean())
    if not has_processor and _loss_when_scaled(network, rows) < 0.8 * min(loss, constant_loss):
        words = "it seems to expect scaled features; scale them as in training or, if you have the fitted scaler, "
        return _misfit(words, Remedy("preprocessor"), ".")
    if loss >= constant_loss:
        inputs = "its tokenizer or processor" if has_processor else "the features' order and scale, the activation"
        return _misfit(f"it fits them no better than a constant does; check {inputs}, and the order of the classes.")
    if _is_overconfident(network.loss, outputs, labels, torch.tensor(rows.weights)):
        return _misfit("it is too sure of them, as it would be of new rows; give the rows and labels that it learned.")
    return UNCHECKED


def _misfit(*parts: Part) -> Remark:
    words = "The network does not look trained on these rows, so the scores may name the wrong ones: "
    return Remark.warning("fit", words, *parts)


def _loss_when_scaled(network: Network, rows: EncodedRows) -> float:
    """The lower of those with standardised features and with all divided by the largest. Infinite if they are small."""
    inputs = rows.inputs.read(slice(None)).astype(float)
    largest, spread = np.abs(inputs).max(), inputs.std(axis=0)
    has_codes = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in network.module.modules())
    if has_codes or not (network.module.task.input_dtype.is_floating_point and largest > 10):
        return math.inf
    versions = (inputs - inputs.mean(axis=0)) / np.where(spread > 0, spread, 1), inputs / largest
    by_version = (network.outputs(replace(rows, inputs=ArraySource(values))) for values in versions)
    try:
        return min(float(network.loss.value(outputs, network.tensor(rows.labels)).mean()) for outputs in by_version)
    except Exception:  # The user's own code runs here, on rows that it was not written for.
        return math.inf


def _is_overconfident(loss: NetLoss, outputs: Tensor, labels: Tensor, weights: Tensor) -> bool:
    """Whether smaller outputs fit significantly better. On its own rows, training would have made them smaller.

    Penalties, dropout and early stopping all err the other way. The intercepts are fitted again on both sides, since
    class weights shift them.
    """

    def losses_of(scaled: Tensor) -> Tensor:
        def objective(shift: Array) -> tuple[float, Array]:
            shifted = scaled + torch.tensor(shift)
            return float(weights @ loss.value(shifted, labels)), (weights @ loss.gradient(shifted, labels)).numpy()

        roughly = {"ftol": 1e-5}  # Far finer than the standard error.
        best = optimize.minimize(objective, np.zeros(scaled.shape[1]), jac=True, method="L-BFGS-B", options=roughly).x
        return weights * loss.value(scaled + torch.tensor(best), labels)

    with one_thread():
        gains = losses_of(outputs) - losses_of(_SHRINKAGE * outputs)
    return bool(gains.sum() > _STANDARD_ERRORS * gains.square().sum().sqrt())
