"""Real retraining of a network, through its recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datablame.data.rows import Rows
from datablame.models.recipe import Recipe
from datablame.models.torch import stacking
from datablame.models.torch.network import Batch, Network
from datablame.models.torch.run import Run
from datablame.models.torch.training import STACK, Training
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class _SubsetLosses:
    network: Network
    recipe: Recipe
    seed: int
    judged: Batch
    labels: Array
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        losses, usable = np.full((len(masks), len(self.labels)), np.nan), np.flatnonzero(masks.any(axis=1))
        runs = [
            Run(self.network, self.recipe, self.seed if seeds is None else seeds[int(position)], masks[position])
            for position in usable
        ]
        for position, state in zip(usable, stacking.train(runs) if runs else (), strict=True):
            trained = replace(self.network, state=state)
            found = trained.judged(trained.outputs(self.judged), self.labels)
            losses[position] = found.errors(self.labels, self.mistakes) if np.isfinite(found.losses).all() else np.nan
        return losses


@dataclass(frozen=True, eq=False)
class NetRefit:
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
        return STACK if stacking.is_stackable(self.training.network) else 1

    def seconds(self) -> float:
        return self.training.seconds() / (3 if self.together > 1 else 1)

    def fit(self, train: Rows, seed: int | None = None) -> Network:
        network = self.training.network
        run = Run(
            replace(network, train=network.batch(train)),
            self.training.recipe,
            self.training.seed if seed is None else seed,
        )
        return replace(network, state=stacking.train([run])[0])

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        training = self.training
        return _SubsetLosses(
            training.network, training.recipe, training.seed, training.network.batch(rows), rows.labels, mistakes
        )
