"""The training history behind a model: the user's own checkpoints, or a run that datablame makes.

Where the user has no run, a twin is trained: the same architecture on the same rows from a seeded start. Results
then describe the twin, and say how closely it follows the model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from datablame import progress
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models import agreement
from datablame.models.capabilities.kernel import SubsetFits
from datablame.models.recipe import Recipe, short_recipe
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.gradients import gradient_dots
from datablame.models.torch.gradients.gradient_dots import Checkpoint, NetworkCheckpoints, Step
from datablame.models.torch.initialization import fresh_state
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.network import Network, as_array
from datablame.models.torch.network_gradients import NetworkGradients
from datablame.models.torch.training import stacked_training
from datablame.models.torch.training.run import Run, exact_hypergradients, hessian_free_steps
from datablame.numerics.arrays import Array
from datablame.numerics.iterative_solvers import largest_eigenvalue
from datablame.remarks import Remark

CHECKPOINTS = 5
NETWORKS_PER_STACK = 8
"""Networks trained together. It is fixed, so that results do not depend on the machine."""


@dataclass(frozen=True, eq=False)
class Training:
    network: Network
    user_recipe: Recipe | None
    seed: int
    evaluation_rows: Rows
    """The rows on which a twin is compared with the model."""
    user_checkpoints: Sequence[tuple[State, float]] = ()

    @cached_property
    def recipe(self) -> Recipe:
        """The user's, or about a thousand steps of SGD at a rate that the curvature at the start allows."""
        if self.user_recipe is not None:
            return self.user_recipe
        rate = self.network.cache.remember("learning rate", lambda: {"lr": self._safe_rate()})["lr"]
        return replace(self._schedule, lr=float(rate))

    @property
    def _schedule(self) -> Recipe:
        return self.user_recipe or short_recipe(len(self.network.train))

    def _safe_rate(self) -> float:
        """Curvature is taken at the start and at the user's weights, since it usually grows on the way."""
        network = self.network
        rows = network.train[np.random.default_rng(self.seed).permutation(len(network.train))[:256]]
        start = network.tensor(np.random.default_rng(self.seed).normal(size=(1, network.layout.size)))
        ends = (replace(network, state=fresh_state(network, self.seed)), network)
        progress.expect("Choosing a learning rate", 100 * network.pass_seconds(len(rows)))
        largest = max(largest_eigenvalue(partial(end.gauss_newton, rows=rows), start, 10) for end in ends)
        sharpness = largest / rows.weights.sum() + float(network.penalty.max()) / network.train.weights.sum()
        return float(f"{min(0.3 / (sharpness or 1), 0.1):.1g}")

    @cached_property
    def run(self) -> Run:
        return Run(self.network, self.recipe, self.seed)

    def seconds(self) -> float:
        """The rough cost of one run."""
        schedule = self._schedule
        each = self.network.pass_seconds(schedule.batch_size) / 2 + 3e-9 * self.network.layout.size
        return schedule.steps(len(self.network.train)) * each

    @cached_property
    def _record(self) -> dict[str, Array]:
        return self.network.cache.remember(("run", self.recipe), self._train)

    def _train(self) -> dict[str, Any]:
        run = self.run
        steps = len(run.batches)
        checkpoint_steps = sorted({max(1, round(steps * number / CHECKPOINTS)) for number in range(1, CHECKPOINTS + 1)})
        stretch = max(1, steps // min(self.recipe.epochs * 5, 100))
        losses: list[float] = []
        curve: list[float] = []
        states = []
        for _, after in progress.track(run.forwards(), "Training", self.seconds(), total=steps, curve=curve):
            losses.append(after.loss)
            if not np.isfinite(after.loss):
                raise ModelError(
                    f"Training diverged at step {after.step:,} with {self.recipe}; give a recipe with a lower "
                    "rate, or scale the features."
                )
            if after.step % stretch == 0:
                curve.append(float(np.mean(losses[-stretch:])))
            if after.step in checkpoint_steps:
                states.append(run.network_at(after).state)
        return {"curve": curve, **_stacked(states)}

    @property
    def curve(self) -> Array:
        """The mean loss over equal stretches of the run."""
        return self._record["curve"]

    @property
    def has_user_checkpoints(self) -> bool:
        return bool(self.user_checkpoints)

    @property
    def is_plain_sgd(self) -> bool:
        return self.recipe.optimizer == "sgd" and not self.recipe.momentum and not self.run.decay.any()

    @cached_property
    def final(self) -> Network:
        return self._networks(self._record, "run")[-1]

    def twin_warnings(self) -> list[Remark]:
        if torch.allclose(self.final.theta, self.network.theta, atol=1e-6):
            return []
        rows = self.evaluation_rows
        closeness = agreement.in_words(self.final.predict(rows).outputs, self.network.predict(rows).outputs)
        return [
            Remark.warning(
                "fit",
                f"The model's own training run is not known, so this explains a twin trained with {self.recipe}: "
                f"{closeness}.",
            )
        ]

    def subset_fits(self) -> SubsetFits:
        return partial(_train_on_subsets, self.network, self.recipe)

    def networks_of(self, block: Mapping[str, Array]) -> list[NetworkGradients]:
        networks = self._networks(block, ("subsets", np.packbits(block["kept"]), self.seed))
        if not all(network.theta.isfinite().all() for network in networks):
            raise ModelError(
                f"Training diverged with {self.recipe}; give a recipe with a lower rate, or scale the features."
            )
        return [NetworkGradients(network) for network in networks]

    def checkpoints(self) -> NetworkCheckpoints:
        if self.user_checkpoints:
            return NetworkCheckpoints.of_user(self.network, self.user_checkpoints)
        networks = self._networks(self._record, "run")
        return NetworkCheckpoints([Checkpoint(network, self.recipe.lr) for network in networks])

    def step_dots(self, targets: Rows | None, shares: Array | None) -> Array:
        run = self.run
        rates = torch.full_like(self.network.theta, self.recipe.lr)

        def steps() -> Iterator[Step]:
            for before, _ in progress.track(run.forwards(), "Following the training run", total=len(run.batches)):
                yield Step(
                    positions=run.batches[before.step],
                    gradients=run.row_gradients(before),
                    target_network=run.network_at(before),
                    metric=rates,
                )

        return gradient_dots.over_steps(self.network, steps(), targets=self._encoded(targets), shares=shares)

    def hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        rows = self.network.train if targets is None else self.network.encoded(targets)
        blocks = []
        for part, vectors in self.final.target_vectors(rows, shares, copies=32):
            block = as_array(exact_hypergradients(self.run, vectors))
            blocks.append(block[:, part].diagonal().copy() if targets is None else block)
        return np.concatenate(blocks)

    def hessian_free_hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        steps = hessian_free_steps(self.run, self.final)
        return gradient_dots.over_steps(self.network, steps, targets=self._encoded(targets), shares=shares)

    def hypergradient_seconds(self, target_count: int) -> float:
        network = self.network
        batch_seconds = network.pass_seconds(self.recipe.batch_size) - network.pass_seconds(0)
        step_seconds = 2 * batch_seconds + 5e-9 * network.layout.size
        return 4 * self.seconds() + target_count * len(self.run.batches) * step_seconds

    def _encoded(self, targets: Rows | None) -> EncodedRows | None:
        return None if targets is None else self.network.encoded(targets)

    def _networks(self, stored: Mapping[str, Array], name: object) -> list[Network]:
        tensors = {key: self.network.tensor(stored[f"state {key}"]) for key in self.network.state}
        count = len(next(iter(tensors.values())))
        return [
            self.network.at({key: stack[position] for key, stack in tensors.items()}, name, self.recipe, position)
            for position in range(count)
        ]


def _train_on_subsets(network: Network, recipe: Recipe, masks: Array, seeds: Sequence[int]) -> dict[str, Array]:
    runs = [Run(network, recipe, seed, mask) for mask, seed in zip(masks, seeds, strict=True)]
    return _stacked(stacked_training.train(runs))


def _stacked(states: Sequence[State]) -> dict[str, Array]:
    return {f"state {name}": torch.stack([state[name] for state in states]).cpu().numpy() for name in states[0]}
