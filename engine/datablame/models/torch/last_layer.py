"""A network's last linear layer as a linear model on fixed features, and those features as an embedding."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from datablame.data.rows import Dataset, Rows
from datablame.models.linear_head import LinearHead
from datablame.models.torch.layout import Layer
from datablame.models.torch.network import LOCK, Batch, Network
from datablame.models.torch.tracing import recording
from datablame.numerics import losses
from datablame.numerics.arrays import Array, Matrix, as_matrix, with_ones
from datablame.numerics.closest_penalty import closest_penalty
from datablame.numerics.objective import MAX_PARAMETERS, Objective
from datablame.progress import track

_LOSSES: dict[str, losses.Loss] = {
    "squared": losses.SquaredError(),
    "logistic": losses.LOGISTIC,
    "softmax": losses.Softmax(),
}


@dataclass(frozen=True, eq=False)
class LastLayer:
    network: Network
    data: Dataset

    @cached_property
    def layer(self) -> Layer | None:
        """The linear layer whose outputs are the network's, up to the shift that a softmax ignores."""
        network = self.network
        layers = {layer.name: layer for layer in network.layout.layers if layer.outer}
        with LOCK, recording({name: network.module.get_submodule(name) for name in layers}) as calls:
            outputs = network.outputs(network.train[:4])
        for name, [(_, made)] in calls.items():
            if made.numel() == outputs.numel():
                gap = made.reshape(outputs.shape) - outputs
                if torch.allclose(gap, gap[:, :1] * (network.loss.kind == "softmax"), atol=1e-3):
                    return layers[name]
        return None

    def why_no_head(self) -> str | None:
        if self.layer is None:
            return "the network does not end in a trained linear layer"
        size = self.layer.shape[0] * self.layer.shape[1]
        return (
            None
            if size <= MAX_PARAMETERS
            else f"its last layer has {size:,} parameters, and the limit is {MAX_PARAMETERS:,}"
        )

    def embed(self, rows: Rows) -> Matrix:
        return self._train_features if rows is self.data.train else self._features(self.network.batch(rows))

    @cached_property
    def _train_features(self) -> Matrix:
        if self.layer is None:
            return self._features(self.network.train)
        return self.network.cache.remember("features", lambda: {"x": self._features(self.network.train)})["x"]

    def _features(self, batch: Batch) -> Matrix:
        network = self.network
        if self.layer is None:
            return as_matrix(network.tensor(batch.inputs[:]).flatten(1).cpu().numpy())
        found, name = [], self.layer.name
        for part in track(network.parts(len(batch)), "Embedding the rows", network.pass_seconds(len(batch)) / 3):
            with LOCK, recording({name: network.module.get_submodule(name)}) as calls:
                network.outputs(batch[part])
            found.append(calls[name][0][0].flatten(1).cpu().double().numpy())
        return np.concatenate(found)

    def head(self) -> LinearHead:
        """Training stops short of any optimum, so the layer is refitted under the penalty that moves it least."""
        network, layer, data = self.network, self.layer, self.data
        assert layer is not None
        theta: Array = (
            replace(network.layout, layers=(layer,)).join(network.state).reshape(layer.shape).T.cpu().double().numpy()
        )
        intercept = len(layer.parameters) == 2

        def design(rows: Rows) -> Matrix:
            return with_ones(self.embed(rows)) if intercept else self.embed(rows)

        loss, none = _LOSSES[network.loss.kind], np.zeros(len(theta))
        free = Objective(design(data.train), network.train.labels, network.train.weights, loss, none, none)
        strength = network.cache.remember("penalty", lambda: {"l2": closest_penalty(free, theta)})["l2"]
        names = [f"unit {position}" for position in range(len(theta) - intercept)] + ["intercept"] * intercept
        transform = network.label_transform
        return LinearHead(
            replace(free, l2=none + strength),
            theta,
            loss if transform is None else losses.Composed(lambda z, y: (transform.inverse(z[..., 0]) - y) ** 2),
            design,
            names if theta.shape[1] == 1 else [f"{name} [{label}]" for name in names for label in data.classes],
            data.train,
            network.cache.within("last layer"),
            stands_in="the network's last layer alone",
            terms=lambda rows: (rows.labels if transform is None else transform.forward(rows.labels), rows.weights),
        )
