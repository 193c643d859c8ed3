"""What kernels add to any scikit-learn model: the leaf kernel if it is made of trees, else one of its own kind."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache as once
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from datablame.data.rows import Rows, take
from datablame.models.boosters.registry import head_of
from datablame.models.capabilities import LEAF_KERNEL, LEAVES, MODEL_KERNEL
from datablame.models.capabilities.kernel import SubsetFits
from datablame.models.family import Family
from datablame.models.kernels import ensembles, other_models, tree_models
from datablame.models.kernels.reader import FittedHead, KernelReader, Reading, with_prefix
from datablame.models.kernels.tree_models import TreeReader
from datablame.models.machine_scores import LabelColumns, MachineScores
from datablame.models.model import Gated, Model
from datablame.models.pipeline.bound import PIPELINE
from datablame.models.pipeline.parts import quietly, resamples
from datablame.models.pipeline.trainer import Labels, Trainer
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import Fits
from datablame.progress import expect


def _reader_for(head: FittedHead) -> KernelReader:
    return tree_models.reader_for(head) or ensembles.reader_for(head, _reader_for) or other_models.reader_for(head)


class HeadKernel:
    """A pipeline's head as a `Kernel`: reading it and its refits."""

    def __init__(self, model: Model) -> None:
        pipeline = model.get(PIPELINE)
        self._model, self._pipeline, self._parts, self._data = model, pipeline, pipeline.parts, pipeline.data
        self.cache = pipeline.cache
        with quietly():
            self._reader = _reader_for(self._head_on(self._data.train.take(np.arange(1))))
        self.name = self._reader.name
        self.tree_count = self._reader.tree_count
        self.gains_from_refits = self._reader.gains_from_refits
        self.has_leaves = isinstance(self._reader, TreeReader)

    def of_model(self) -> MachineScores:
        return self._of_model

    def subset_fits(self) -> SubsetFits:
        refit = self._pipeline.refit
        features = refit.after_frozen_steps(self._data.both)
        train = self._data.train
        # Among fewer rows, one may have no neighbour within a radius. It then gets the usual label.
        estimator = copy.deepcopy(refit.trainer.blueprint.estimator)
        unset = [name for name, value in estimator.get_params().items() if "outlier_label" in name and value is None]
        estimator.set_params(**dict.fromkeys(unset, "most_frequent"))
        trainer = replace(refit.trainer, blueprint=replace(refit.trainer.blueprint, estimator=estimator))
        return _SubsetReadings(trainer, self._reader, features, labels=refit.labels, weights=train.weights)

    def of_refits(self, blocks: Sequence[Mapping[str, Array]]) -> MachineScores:
        readings = [with_prefix(block, f"{fit} ") for block in blocks for fit in range(len(block["kept"]))]
        return self._scores(readings, kept=np.concatenate([block["kept"] for block in blocks]))

    def leaves_kept(self, target: Rows, row: Rows, variants: Rows) -> Array:
        with quietly():
            target_leaves = self._leaves(target)[0]
            is_shared = self._leaves(row)[0] == target_leaves
            leaf_sizes = (self._sample_leaves == target_leaves).sum(axis=0)
            return np.asarray((self._leaves(variants) == target_leaves) @ (is_shared / (leaf_sizes + 1)))

    @cached_property
    def _sample_leaves(self) -> Array:
        """Of enough training rows to tell large leaves from small ones."""
        train = self._data.train
        return self._leaves(train.take(np.arange(0, len(train), len(train) // 5000 + 1)))

    def _leaves(self, rows: Rows) -> Array:
        members = self._head_on(rows).unwrapped()
        return np.hstack([tree_models.leaves_of(member.estimator, member.features) for member in members])

    @cached_property
    def _of_model(self) -> MachineScores:
        def read() -> dict[str, Array]:
            expect("Reading the model", 1e-7 * len(self._data.train) * max(self.tree_count, 100))
            with self._parts.running():
                is_replayed = not self._pipeline.is_fitted_here and self._model.has(LEAVES)
                return self._from_replay() if is_replayed else self._reader.read(self._head)

        return self._scores([self.cache.remember("kernel reading", read)], kept=None)

    def _from_replay(self) -> dict[str, Array]:
        """The check of a user's booster has found the training rows' leaves, and their values give the outputs."""
        replay, data = self._model.get(LEAVES), self._data
        leaves = np.hstack([replay.train_leaves, *([replay.apply(data.targets)] if data.has_test else [])])
        return {
            "outputs": data.target_type.outputs_from_scores(replay.trees.outputs(leaves)).reshape(len(data.both), -1),
            "leaves": leaves.T.astype(np.min_scalar_type(leaves.max()), order="C"),
            "tree classes": tree_models.tree_classes(self._parts.head, len(leaves)),
        }

    @cached_property
    def _head(self) -> FittedHead:
        return self._head_on(self._data.both)

    def _head_on(self, rows: Rows) -> FittedHead:
        output_count = max(len(self._data.classes), 1)
        return FittedHead(
            estimator=self._parts.head,
            features=self._parts.transform(rows.features),
            fitted_on=np.ones(len(self._data.train), bool),
            class_positions=np.arange(output_count),
            output_count=output_count,
            transform_output=self._parts.transform_output,
        )

    def _scores(self, readings: Sequence[Reading], kept: Array | None) -> MachineScores:
        train = self._data.train
        targets = LabelColumns(len(self._data.classes), self._parts.label_transform)
        fits = Fits(targets.of(train.labels), self._weights, [reading["outputs"] for reading in readings], kept)
        # The leaves are all that a tree model's machine needs, so a cached reading spares the preprocessing.
        head = self._head_on(train.take(np.arange(1))) if self.has_leaves else self._head
        with quietly():
            machine = self._reader.machine(head, fits, readings)
        return MachineScores(machine, targets, train.labels, first_target=len(train) if self._data.has_test else 0)

    @cached_property
    def _weights(self) -> Array:
        """Sample weights times class weights. Resampling is taken to balance the classes, as it does by default."""
        train = self._data.train
        if not len(self._data.classes):
            return train.weights
        if any(map(resamples, self._parts.steps)):
            return np.asarray(train.weights * compute_sample_weight("balanced", train.labels))
        estimator = self._head_on(train.take(np.arange(1))).unwrapped()[0].estimator
        if len(getattr(estimator, "classes_", ())) != len(self._data.classes):
            return train.weights
        return np.asarray(train.weights * head_of(estimator).class_factors(train.labels, train.weights)[train.labels])


@dataclass(frozen=True, eq=False)
class _SubsetReadings:
    trainer: Trainer
    reader: KernelReader
    features: Any
    """Of all rows, after the steps that are not fitted again."""
    labels: Labels
    weights: Array

    def __call__(self, masks: Array, seeds: Sequence[int]) -> dict[str, Array]:
        return {
            f"{fit} {name}": array
            for fit, (mask, seed) in enumerate(zip(masks, seeds, strict=True))
            for name, array in self._read(mask, seed).items()
        }

    def _read(self, mask: Array, seed: int) -> dict[str, Array]:
        kept = np.flatnonzero(mask)
        trainer = replace(self.trainer, seed=seed, reseed=True)
        fitted = trainer.fit(take(self.features, kept), take(self.labels, kept), self.weights[kept])
        head = FittedHead(
            estimator=fitted.parts.head,
            features=fitted.parts.transform(self.features),
            fitted_on=mask,
            class_positions=np.arange(1) if fitted.seen_classes is None else fitted.seen_classes,
            output_count=1 if trainer.class_names is None else len(trainer.class_names),
            transform_output=fitted.parts.transform_output,
        )
        with fitted.parts.running():
            return self.reader.read(head)


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    kernel = once(lambda: HeadKernel(model))
    return model.with_offers(
        {
            LEAF_KERNEL: Gated(lambda: kernel() if kernel().has_leaves else f"{model.name} is not made of trees"),
            MODEL_KERNEL: Gated(lambda: f"{model.name} is made of trees" if kernel().has_leaves else kernel()),
        }
    )


KERNELS = Family(extend=_extend)
