"""A network's last linear layer as a linear model on fixed features, and those features as an embedding."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from datablame.data.rows import Dataset, Rows
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.torch.layers.parameter_layout import Layer, Layout, factors
from datablame.models.torch.layers.per_row_gradients import inputs_of, of_rows, recording
from datablame.models.torch.network import LOCK, EncodedRows, Network, in_order
from datablame.numerics import losses
from datablame.numerics.arrays import Array, Matrix, as_matrix, with_ones
from datablame.numerics.linear.closest_penalty import closest_penalty
from datablame.numerics.objective import MAX_PARAMETERS, Objective
from datablame.progress import track


@dataclass(frozen=True, eq=False)
class LastLayer:
    network: Network
    data: Dataset

    @cached_property
    def layer(self) -> Layer | None:
        """The linear layer whose outputs are the network's, up to the shift that a softmax ignores."""
        network = self.network
        layers = {layer.name: layer for layer in network.layout.layers if layer.outer}
        with LOCK, recording({name: network.module.get_submodule(name) for name in layers}) as calls, torch.no_grad():
            outputs = network.forward(network.batch(network.train, slice(4)))
        for name, layer_calls in calls.items():
            inputs = of_rows(layer_calls.inputs, len(outputs), layers[name].reading)
            layer_outputs = factors(network.module.get_submodule(name), inputs) @ self._matrix(layers[name])
            if layer_outputs.numel() == outputs.numel():
                gap = layer_outputs.reshape(outputs.shape) - outputs
                shift = gap[:, :1] if network.loss.ignores_shift else torch.zeros_like(gap)
                if torch.allclose(gap, shift, atol=1e-3):
                    return layers[name]
        return None

    def _matrix(self, layer: Layer) -> Tensor:
        """(inputs and a bias, outputs)"""
        return Layout((layer,)).join(self.network.state).reshape(layer.shape).T

    def why_no_head(self) -> str | None:
        if self.layer is None:
            return "the network does not end in a trained linear layer"
        size = self.layer.shape[0] * self.layer.shape[1]
        if size > MAX_PARAMETERS:
            return f"its last layer has {size:,} parameters, and the limit is {MAX_PARAMETERS:,}"
        return None

    def embed(self, rows: Rows) -> Matrix:
        return self._train_features if rows is self.data.train else self._features(self.network.encoded(rows))

    @cached_property
    def _train_features(self) -> Matrix:
        if self.layer is None:
            return self._features(self.network.train)
        return self.network.cache.remember("features", lambda: {"x": self._features(self.network.train)})["x"]

    def _features(self, rows: EncodedRows) -> Matrix:
        network = self.network
        if self.layer is None:
            return as_matrix(network.tensor(rows.inputs.read(slice(None))).flatten(1).cpu().numpy())
        name, module = self.layer.name, network.module
        blocks, batches = [], network.batches(rows)
        for part in track(batches, "Embedding the rows", network.pass_seconds(len(rows)) / 3):
            with LOCK, recording({name: module.get_submodule(name)}) as calls, torch.no_grad(), module.shortcuts():
                network.forward(batch := network.batch(rows, part))
            blocks.append(inputs_of(calls[name], self.layer, batch).flatten(1).cpu().double())
        return in_order(blocks, batches).numpy()

    def head(self) -> LinearHead:
        """Training stops short of any optimum, so the layer is refitted under the penalty that moves it least."""
        network, loss = self.network, self.network.loss.on_arrays
        assert self.layer is not None and loss is not None
        theta: Array = self._matrix(self.layer).cpu().double().numpy()
        has_intercept = len(self.layer.parameters) == 2
        transform = network.label_transform

        def design(rows: Rows) -> Matrix:
            return with_ones(self.embed(rows)) if has_intercept else self.embed(rows)

        def terms(rows: Rows) -> tuple[Array, Array]:
            labels = rows.labels if transform is None else transform.forward(rows.labels)
            return labels, rows.weights

        zeros = np.zeros(len(theta))
        unpenalised = Objective(
            features=design(self.data.train),
            labels=network.train.labels,
            weights=network.train.weights,
            loss=loss,
            l2=zeros,
            l1=zeros,
        )
        strength = network.cache.remember("penalty", lambda: {"l2": closest_penalty(unpenalised, theta)})["l2"]
        target_loss = (
            loss if transform is None else losses.Composed(lambda z, y: (transform.inverse(z[..., 0]) - y) ** 2)
        )
        return LinearHead(
            replace(unpenalised, l2=zeros + strength),
            theta,
            target_loss=target_loss,
            design=design,
            parameter_names=self._parameter_names(theta, has_intercept),
            train=self.data.train,
            cache=network.cache.within("last layer"),
            stands_in="the network's last layer alone",
            terms=terms,
        )

    def _parameter_names(self, theta: Array, has_intercept: bool) -> list[str]:
        names = [f"unit {position}" for position in range(len(theta))]
        if has_intercept:
            names[-1] = "intercept"
        if theta.shape[1] == 1:
            return names
        return [f"{name} [{label}]" for name in names for label in self.data.classes]
