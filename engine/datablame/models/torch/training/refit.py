"""Real retraining of a network, through its recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datablame.data.rows import Rows
from datablame.data.target_types.protocol import TargetType
from datablame.models.recipe import Recipe
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.network import Network
from datablame.models.torch.training import stacked_training
from datablame.models.torch.training.history import NETWORKS_PER_STACK, Training
from datablame.models.torch.training.run import Run
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class _SubsetLosses:
    network: Network
    recipe: Recipe
    seed: int
    rows: EncodedRows
    labels: Array
    """Those of `rows`, in the user's units."""
    target_type: TargetType
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        losses = np.full((len(masks), len(self.labels)), np.nan)
        usable = np.flatnonzero(masks.any(axis=1))
        if not len(usable):
            return losses
        runs = [
            Run(self.network, self.recipe, self.seed if seeds is None else seeds[int(position)], masks[position])
            for position in usable
        ]
        for position, state in zip(usable, stacked_training.train(runs), strict=True):
            trained = replace(self.network, state=state)
            predictions = trained.as_predictions(trained.outputs(self.rows), self.labels)
            if not np.isfinite(predictions.losses).all():
                continue
            losses[position] = (
                self.target_type.errors(self.labels, predictions) if self.mistakes else predictions.losses
            )
        return losses


@dataclass(frozen=True, eq=False)
class NetworkRefitter:
    training: Training
    is_noisy = True

    @property
    def uses_all_cores(self) -> bool:
        return self.together > 1 or self.training.network.theta.is_cuda

    @property
    def name(self) -> str:
        return f"a network trained on all rows with {self.training.recipe}"

    @property
    def together(self) -> int:
        return NETWORKS_PER_STACK if stacked_training.is_stackable(self.training.network) else 1

    def seconds(self) -> float:
        return self.training.seconds() / (3 if self.together > 1 else 1)

    def fit(self, train: Rows, seed: int | None = None) -> Network:
        network = self.training.network
        run = Run(
            replace(network, train=network.encoded(train)),
            self.training.recipe,
            self.training.seed if seed is None else seed,
        )
        return replace(network, state=stacked_training.train([run])[0])

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        training = self.training
        return _SubsetLosses(
            network=training.network,
            recipe=training.recipe,
            seed=training.seed,
            rows=training.network.encoded(rows),
            labels=rows.labels,
            target_type=rows.target_type,
            mistakes=mistakes,
        )
