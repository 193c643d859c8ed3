"""The training history behind a model: the user's own checkpoints, or a run that datablame makes.

Where the user has no run, a twin is trained: the same architecture on the same rows from a seeded start. Results
then describe the twin, and say how closely it follows the model.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from datablame import progress
from datablame.data.row_sources import spread_positions
from datablame.data.rows import Dataset, Rows
from datablame.errors import ModelError
from datablame.models import agreement
from datablame.models.capabilities import SubsetLosses
from datablame.models.capabilities.kernel import SubsetFits
from datablame.models.recipe import Recipe, short_recipe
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
from datablame.wording import figure

CHECKPOINTS = 5
"""Kept of a twin's run, evenly spaced. Each costs TracIn a pass over the rows."""
NETWORKS_PER_STACK = 8
"""Networks trained together. It is fixed, so that results do not depend on the machine."""
_ADAM_RATES = (3e-3, 3e-2)
"""Adam suits a network whose layers need unlike rates, such as a recurrent one. The second is for unscaled labels."""
_AS_MUCH, _NEXT_TO_NOTHING = 0.8, 0.2
"""Shares of the way from a constant's loss to the model's. Failed runs stay near 0, and sound ones pass 0.9."""
_COMPARED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Training:
    network: Network
    user_recipe: Recipe | None
    seed: int
    data: Dataset
    user_checkpoints: Sequence[tuple[State, float]] = ()

    @cached_property
    def recipe(self) -> Recipe:
        """The user's, or about a thousand steps: of SGD at a rate that the curvature allows, or else of Adam."""
        if self.user_recipe is not None:
            return self.user_recipe
        chosen = self.network.cache.remember("recipe", self._choose_recipe)
        return replace(self._schedule, optimizer=str(chosen["optimizer"]), lr=float(chosen["lr"]))

    def _choose_recipe(self) -> dict[str, Any]:
        """The first whose run learns about as much as the model has, or else the one that learns most."""
        constant, own = self._losses
        enough = constant - _AS_MUCH * (constant - own if self._has_learned else constant / 2)
        losses = {}
        for optimizer, rate in [("sgd", self._safe_rate()), *(("adam", rate) for rate in _ADAM_RATES)]:
            trial = replace(self, user_recipe=replace(self._schedule, optimizer=optimizer, lr=rate))
            losses[optimizer, rate] = math.inf
            with suppress(ModelError):  # It diverged. If all do, the chosen one says so again.
                losses[optimizer, rate] = self._loss_of(trial.final)
            if losses[optimizer, rate] <= enough:
                break
        return dict(zip(("optimizer", "lr"), min(losses, key=losses.__getitem__), strict=True))

    def _loss_of(self, network: Network) -> float:
        rows = self._compared_rows
        return float(rows.shares @ network.predict(rows).losses)

    @cached_property
    def _compared_rows(self) -> Rows:
        return self.data.train.take(spread_positions(len(self.data.train), _COMPARED_ROWS))

    @cached_property
    def _losses(self) -> tuple[float, float]:
        """Of the best constant and of the model, on the training rows."""
        rows = self._compared_rows
        constant = rows.target_type.baseline(rows.labels, rows.weights, rows.labels)
        return float(rows.shares @ constant.losses), self._loss_of(self.network)

    @property
    def _has_learned(self) -> bool:
        constant, own = self._losses
        return own < (1 - _NEXT_TO_NOTHING) * constant

    @cached_property
    def working(self) -> "Training":
        """For refits that stand in for the model, which would mislead if they learned next to nothing.

        A recipe for fine-tuning does that from fresh weights, and gives way to the default one.
        """
        constant, own = self._losses
        if not self._has_learned or constant - self._loss_of(self.final) >= _NEXT_TO_NOTHING * (constant - own):
            return self
        if self.user_recipe is not None:
            return replace(self, user_recipe=None).working
        raise ModelError(
            f"Trained afresh, the network learns next to nothing: its training loss is at best "
            f"{figure(self._loss_of(self.final))}, where yours has {figure(own)} and a constant {figure(constant)}. "
            "Give a recipe that trains it from the start, or freeze any pretrained layers."
        )

    @property
    def refits_described(self) -> str:
        why = ", since your recipe learns next to nothing from fresh weights" * (self.working is not self)
        return f"{self.working.recipe}{why}"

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
        largest = max(largest_eigenvalue(partial(end.rough_gauss_newton, rows=rows), start, 10) for end in ends)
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
        return self._schedule.optimizer == "sgd" and not self._schedule.momentum and not self.run.decay.any()

    @cached_property
    def final(self) -> Network:
        return self._networks(self._record, "run")[-1]

    def twin_warnings(self) -> list[Remark]:
        if torch.allclose(self.final.theta, self.network.theta, atol=1e-6):
            return []
        rows = self.data.targets.take(np.arange(min(_COMPARED_ROWS, len(self.data.targets))))
        closeness = agreement.in_words(self.final.predict(rows).outputs, self.network.predict(rows).outputs)
        return [
            Remark.warning(
                "fit",
                f"The model's own training run is not known, so this explains a twin trained with {self.recipe}: "
                f"{closeness}.",
            )
        ]

    def subset_fits(self) -> SubsetFits:
        return partial(_train_on_subsets, self.network, self.working.recipe)

    def networks_of(self, block: Mapping[str, Array]) -> list[NetworkGradients]:
        networks = self._networks(block, ("subsets", np.packbits(block["kept"]), self.seed))
        if not all(network.theta.isfinite().all() for network in networks):
            raise ModelError(
                f"Training diverged with {self.working.recipe}; give a recipe with a lower rate, or scale the features."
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
                yield Step(run.batches[before.step], run.row_gradients(before), run.network_at(before), rates)

        return gradient_dots.over_steps(self.network, steps(), targets, shares)

    def hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        rows = self.network.train if targets is None else self.network.encoded(targets)
        blocks = []
        for part, vectors in self.final.target_vectors(rows, shares, copies=32):
            block = as_array(exact_hypergradients(self.run, vectors))
            blocks.append(block[:, part].diagonal().copy() if targets is None else block)
        return np.concatenate(blocks)

    def hessian_free_hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        steps = hessian_free_steps(self.run, self.final)
        return gradient_dots.over_steps(self.network, steps, targets, shares)

    def hypergradient_seconds(self, target_count: int) -> float:
        step_seconds = 2 * self._schedule.batch_size * self.network.row_seconds + 5e-9 * self.network.layout.size
        return 4 * self.seconds() + target_count * self._schedule.steps(len(self.network.train)) * step_seconds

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


@dataclass(frozen=True, eq=False)
class NetworkRefitter:
    """Real retraining, by the recipe."""

    training: Training
    is_noisy = True

    @property
    def uses_all_cores(self) -> bool:
        return self.together > 1 or self.training.network.like.is_cuda

    @property
    def name(self) -> str:
        return f"a network trained on all rows with {self.training.refits_described}"

    @property
    def together(self) -> int:
        return NETWORKS_PER_STACK if stacked_training.is_stackable(self.training.network) else 1

    def seconds(self) -> float:
        return self.training.seconds() / (3 if self.together > 1 else 1)

    def fit(self, train: Rows, seed: int | None = None) -> Network:
        training, network = self.training, self.training.network
        on_rows = replace(network, train=network.encoded(train))
        run = Run(on_rows, training.working.recipe, training.seed if seed is None else seed)
        [state] = stacked_training.train([run])
        return replace(network, state=state)

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> SubsetLosses:
        network, recipe, seed = self.training.network, self.training.working.recipe, self.training.seed
        encoded, labels, target_type = network.encoded(rows), rows.labels, rows.target_type

        def losses_of(masks: Array, seeds: Sequence[int] | None = None) -> Array:
            losses, usable = np.full((len(masks), len(labels)), np.nan), np.flatnonzero(masks.any(axis=1)).tolist()
            runs = [Run(network, recipe, seed if seeds is None else seeds[place], masks[place]) for place in usable]
            for place, state in zip(usable, stacked_training.train(runs) if runs else [], strict=True):
                trained = replace(network, state=state)
                predictions = trained.as_predictions(trained.outputs(encoded), labels)
                if np.isfinite(predictions.losses).all():
                    losses[place] = target_type.errors(labels, predictions) if mistakes else predictions.losses
            return losses

        return losses_of
