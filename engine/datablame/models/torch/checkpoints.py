"""A few sets of a network's weights, as the `Checkpoints` capability."""

from collections.abc import Sequence
from dataclasses import dataclass

from datablame.data.rows import Rows
from datablame.models.torch import gradient_dots
from datablame.models.torch.gradient_dots import Checkpoint
from datablame.models.torch.network import Network
from datablame.models.torch.parameter_layout import State
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class NetworkCheckpoints:
    checkpoints: Sequence[Checkpoint]
    notes: Sequence[str] = ()

    @classmethod
    def of_user(cls, network: Network, states: Sequence[tuple[State, float]]) -> "NetworkCheckpoints":
        """Weights with their learning rates. Without any, the network's own weights are the one checkpoint."""
        if not states:
            return cls(
                [Checkpoint(network, 1.0)], ["No checkpoints were given, so this reads the final weights alone."]
            )
        return cls(
            [
                Checkpoint(network.at(state, "user checkpoint", place), rate)
                for place, (state, rate) in enumerate(states)
            ]
        )

    def checkpoint_dots(self, targets: Rows, shares: Array | None, *, layers: str | None, normalise: bool) -> Array:
        encoded = self.checkpoints[0].network.encoded(targets)
        return gradient_dots.over_checkpoints(self._only(layers), encoded, shares, normalise=normalise)

    def checkpoint_self_dots(self, *, layers: str | None) -> Array:
        network = self.checkpoints[0].network
        seconds = len(self.checkpoints) * network.pass_seconds(len(network.train))
        return gradient_dots.self_over_checkpoints(self._only(layers), seconds)

    def _only(self, layers: str | None) -> list[Checkpoint]:
        return [Checkpoint(network.only(layers), rate) for network, rate in self.checkpoints]
