"""Voting and stacking, through each member's own reader."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor

from datablame.models.kernels.reader import FittedHead, KernelReader, Reading, with_prefix
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import EnsembleMachine, Fits, Machine


class EnsembleReader(KernelReader):
    name = "a stand-in that adds up a kernel for each of the model's members"

    def __init__(self, members: Sequence[KernelReader]) -> None:
        self.members, self.tree_count = members, sum(member.tree_count for member in members)

    def read(self, head: FittedHead) -> dict[str, Array]:
        inner = head.unwrapped()[0]
        slopes = _slopes(inner.estimator, head.class_positions, head.output_count)
        reading = {"outputs": head.outputs(), "slopes": slopes}
        for number, (reader, member) in enumerate(zip(self.members, _members(inner), strict=True)):
            reading |= {f"{number}/{name}": array for name, array in reader.read(member).items()}
        return reading

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        inner = head.unwrapped()[0]
        machines = []
        for number, (reader, member) in enumerate(zip(self.members, _members(inner), strict=True)):
            of_member = [with_prefix(reading, f"{number}/") for reading in readings]
            member_fits = replace(fits, outputs=[reading["outputs"] for reading in of_member])
            machines.append(reader.machine(member, member_fits, of_member))
        slopes = np.mean([reading["slopes"] for reading in readings], axis=0)
        return EnsembleMachine(fits, machines, list(slopes), has_logits=isinstance(inner.estimator, StackingClassifier))


def reader_for(head: FittedHead, member_reader: Callable[[FittedHead], KernelReader]) -> EnsembleReader | None:
    inner = head.unwrapped()[0]
    if not isinstance(inner.estimator, VotingClassifier | VotingRegressor | StackingClassifier | StackingRegressor):
        return None
    return EnsembleReader(tuple(map(member_reader, _members(inner))))


def _members(ensemble: FittedHead) -> list[FittedHead]:
    return [ensemble.member(estimator) for estimator in ensemble.estimator.estimators_]


def _slopes(ensemble: Any, class_positions: Array, output_count: int) -> Array:
    """(members, outputs, outputs): a vote's weights, a linear top's coefficients, or else equal shares."""
    member_count, class_count = len(ensemble.estimators_), len(class_positions)
    stated = getattr(ensemble, "weights", None)
    is_kept = [not isinstance(member, str) for _, member in ensemble.estimators]  # One may be "drop".
    weights = np.ones(member_count) if stated is None else np.asarray(stated)[is_kept]
    slopes = np.multiply.outer(np.asarray(weights) / np.sum(weights), np.eye(class_count))
    coefficients = getattr(getattr(ensemble, "final_estimator_", None), "coef_", None)
    takes_bare_classes = class_count > 1 and "predict" in getattr(ensemble, "stack_method_", ())
    if coefficients is not None and not takes_bare_classes:
        slopes = _linear_slopes(coefficients, member_count, class_count)
    widened = np.zeros((member_count, output_count, output_count))
    widened[:, class_positions[:, None], class_positions] = slopes
    return widened


def _linear_slopes(coefficients: Array, member_count: int, class_count: int) -> Array:
    """With two classes, a stack keeps only the second one's column of each member."""
    width = 1 if class_count <= 2 else class_count
    by_member = np.atleast_2d(coefficients)[:, : member_count * width].reshape(width, member_count, width)
    slopes = np.zeros((member_count, class_count, class_count))
    slopes[:, -width:, -width:] = by_member.transpose(1, 0, 2)
    return slopes
