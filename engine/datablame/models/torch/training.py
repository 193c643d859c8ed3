"""The training history behind a model: the user's own checkpoints, or a run that datablame makes.

Where the user has no run, a twin is trained: the same architecture on the same rows from a seeded start. Results
then describe the twin, and say how closely it follows the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from datablame import progress
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models import agreement
from datablame.models.recipe import Recipe, short_recipe
from datablame.models.torch import stacking
from datablame.models.torch.layout import State
from datablame.models.torch.network import Network
from datablame.models.torch.run import Run, fresh_state
from datablame.numerics.arrays import Array
from datablame.numerics.solvers import largest_eigenvalue

CHECKPOINTS = 5
STACK = 8
"""Networks trained together. It is fixed, so that results do not depend on the machine."""


@dataclass(frozen=True, eq=False)
class Training:
    network: Network
    stated: Recipe | None
    seed: int
    judged: Rows
    """The rows on which a twin is compared with the model."""
    given_checkpoints: Sequence[tuple[State, float]] = ()

    @cached_property
    def recipe(self) -> Recipe:
        """The user's, or about a thousand steps of SGD at a rate that the curvature at the start allows."""
        if self.stated is not None:
            return self.stated
        rate = self.network.cache.remember("learning rate", lambda: {"lr": self._safe_rate()})["lr"]
        return replace(self._schedule, lr=float(rate))

    @property
    def _schedule(self) -> Recipe:
        return self.stated or short_recipe(len(self.network.train))

    def _safe_rate(self) -> float:
        """Curvature is taken at the start and at the user's weights, since it usually grows on the way."""
        network = self.network
        rows = network.train[np.random.default_rng(self.seed).permutation(len(network.train))[:256]]
        start = network.tensor(np.random.default_rng(self.seed).normal(size=(1, network.layout.size)))
        ends = (replace(network, state=fresh_state(network, self.seed)), network)
        progress.expect("Choosing a learning rate", 100 * network.pass_seconds(len(rows)))
        top = max(largest_eigenvalue(lambda vector, end=end: end.gauss_newton(vector, rows), start, 10) for end in ends)  # type: ignore[misc]
        top = top / rows.weights.sum() + float(network.penalty.max()) / network.train.weights.sum()
        return float(f"{min(0.3 / (top or 1), 0.1):.1g}")

    @cached_property
    def run(self) -> Run:
        return Run(self.network, self.recipe, self.seed)

    def seconds(self, share: float = 1.0) -> float:
        """The rough cost of one run on this share of the rows."""
        schedule = self._schedule
        each = self.network.pass_seconds(schedule.batch_size) / 2 + 3e-9 * self.network.layout.size
        return share * schedule.steps(len(self.network.train)) * each

    @cached_property
    def _record(self) -> dict[str, Array]:
        return self.network.cache.remember(("run", self.recipe), self._train)

    def _train(self) -> dict[str, Any]:
        run, steps = self.run, len(self.run.batches)
        marks = sorted({max(1, round(steps * number / CHECKPOINTS)) for number in range(1, CHECKPOINTS + 1)})
        stretch = max(1, steps // min(self.recipe.epochs * 5, 100))
        losses: list[float] = []
        curve: list[float] = []
        states = []
        for _, after in progress.track(run.forwards(), "Training", self.seconds(), steps, curve):
            losses.append(after.loss)
            if not np.isfinite(after.loss):
                raise ModelError(
                    f"Training diverged at step {after.number:,} with {self.recipe}; give a recipe with a lower "
                    "rate, or scale the features."
                )
            if after.number % stretch == 0:
                curve.append(float(np.mean(losses[-stretch:])))
            states += [run.network_at(after).state] * (after.number in marks)
        return {"curve": curve, **_stacked(states)}

    @property
    def curve(self) -> Array:
        """The mean loss over equal stretches of the run."""
        return self._record["curve"]

    def checkpoints(self) -> list[tuple[Network, float]]:
        """Networks along the way, each with its learning rate."""
        if self.given_checkpoints:
            return [
                (self.network.at(state, "given", position), rate)
                for position, (state, rate) in enumerate(self.given_checkpoints)
            ]
        return [(network, self.recipe.lr) for network in self._networks(self._record, "run")]

    @cached_property
    def final(self) -> Network:
        return self._networks(self._record, "run")[-1]

    def twin_notes(self) -> list[str]:
        if torch.allclose(self.final.theta, self.network.theta, atol=1e-6):
            return []
        close = agreement.in_words(self.final.predict(self.judged).outputs, self.network.predict(self.judged).outputs)
        return [
            f"The model's own training run is not known, so this explains a twin trained with {self.recipe}: {close}."
        ]

    def ensemble(self, count: int, share: float) -> list[Network]:
        """Networks trained by the recipe, each on its own seeded share of the rows."""
        found, size = [], len(self.network.train)
        for start in range(0, count, STACK):
            key = ("ensemble", self.recipe, share, start)
            if (stored := self.network.cache.get(key)) is None:
                progress.report("Training an ensemble", start / count, self.seconds(share) * (count - start) / 2)
                seeds = range(self.seed + 1 + start, self.seed + 1 + start + STACK)
                masks = [np.random.default_rng([seed, 1]).permutation(size) < share * size for seed in seeds]
                runs = [Run(self.network, self.recipe, seed, mask) for seed, mask in zip(seeds, masks, strict=True)]
                stored = self.network.cache.put(key, _stacked(stacking.train(runs)))
            found += self._networks(stored, key)
        if not all(network.theta.isfinite().all() for network in found[:count]):
            raise ModelError(
                f"Training diverged with {self.recipe}; give a recipe with a lower rate, or scale the features."
            )
        return found[:count]

    def _networks(self, stored: dict[str, Array], name: object) -> list[Network]:
        tensors = {key: self.network.tensor(stored[f"state {key}"]) for key in self.network.state}
        count = len(next(iter(tensors.values())))
        return [
            self.network.at({key: stack[position] for key, stack in tensors.items()}, name, self.recipe, position)
            for position in range(count)
        ]


def _stacked(states: Sequence[State]) -> dict[str, Array]:
    return {f"state {name}": torch.stack([state[name] for state in states]).cpu().numpy() for name in states[0]}
