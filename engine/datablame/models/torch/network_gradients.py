"""A network as the `Gradients` capability."""

from dataclasses import dataclass

import numpy as np

from datablame.models.torch import one_pass
from datablame.models.torch.curvature.inverse_curvature import InverseCurvature
from datablame.models.torch.network import Network
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class NetworkGradients:
    network: Network

    @property
    def is_convex(self) -> bool:
        return self.network.is_convex

    @property
    def has_squared_loss(self) -> bool:
        return self.network.has_squared_loss

    def only(self, layers: str | None) -> "NetworkGradients":
        return NetworkGradients(self.network.only(layers))

    def inverse_curvature(
        self, *, seed: int, damping: float | None = None, solver: str | None = None, iterations: int = 0
    ) -> InverseCurvature:
        return InverseCurvature(self.network, seed, user_solver=solver, user_damping=damping, iterations=iterations)

    def margin_errors(self, temperature: float) -> Array:
        network = self.network
        labels = network.tensor(network.train.labels)
        errors = network.loss.margin_error(network.outputs(network.train), labels, temperature)
        return np.asarray(errors.cpu().numpy() * network.train.weights)

    def sgd_pass(self, rate: float, *, centred: bool = False) -> one_pass.SgdPass:
        return one_pass.SgdPass(self.network, rate, centred)

    def whitened_pass(self) -> one_pass.WhitenedPass:
        return one_pass.WhitenedPass(self.network)

    def best_pass_rate(self, seed: int) -> float:
        return one_pass.best_rate(self.network, seed)
