"""How few rows does this result rest on?"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from datablame.analyses import flips
from datablame.analyses.changes import Change
from datablame.analyses.flips import Flip
from datablame.errors import ModelError, OptionError, choices
from datablame.estimators import registry
from datablame.models.capabilities import LINEAR_HEAD
from datablame.numerics.arrays import Array, dense
from datablame.questions import influence, what_if
from datablame.workbench import Workbench, target_places


def find(bench: Workbench, target: Hashable | None, parameter: str | None) -> Flip:
    """It gives up at half of the rows."""
    if (target is None) == (parameter is None):
        raise OptionError("Give either a target, whose class is to flip, or a parameter, whose sign is.")
    most = len(bench.data.train) // 2
    if parameter is not None:
        return replace(_of_sign(bench, parameter, most), warnings=list(bench.warnings))
    return replace(_of_class(bench, target, most), warnings=bench.warnings + what_if.reproduction(bench))


def _of_sign(bench: Workbench, parameter: str, most: int) -> Flip:
    head = influence.own_head(bench)
    if parameter not in head.parameter_names:
        raise OptionError(f"There is no parameter {parameter!r}; {choices(parameter, head.parameter_names[:2000])}")
    place, theta = head.parameter_names.index(parameter), head.optimum.theta
    row, output = np.unravel_index(place, theta.shape)
    before = float(head.in_model_columns(theta).flat[place])
    direction = np.zeros_like(theta)
    direction[row, output] = np.sign(before)
    if head.centring is not None and row == head.centring.constant_column:
        direction[:, output] -= np.sign(before) * head.centring.offsets / head.centring.constant_value
    gone, theta = flips.greedy(head, direction, most)
    after = float(head.in_model_columns(theta).flat[place])
    return Flip(
        after * before < 0,
        head.train.ids[gone if after * before < 0 else []],
        f"the coefficient of {parameter!r}",
        before,
        after,
    )


def _of_class(bench: Workbench, target: Hashable, most: int) -> Flip:
    data = bench.data
    if data.task == "regression":
        raise OptionError("A predicted number has no class to flip; give a parameter instead.")
    [place] = target_places([target], data.targets)
    bench.ranked.record(np.array([place]))
    before = int(what_if.refitted(bench, Change.none(data.train))["values"][0, place])

    def predicted(gone: Array) -> int:
        change = Change(~np.isin(np.arange(len(data.train)), gone), data.train.labels)
        try:
            return int(what_if.refitted(bench, change, seeds=1)["values"][0, place])
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return before

    order, count = np.empty(0, np.intp), None
    if bench.model.has(LINEAR_HEAD):
        head = bench.model.get(LINEAR_HEAD)
        x = dense(head.design(data.targets.take(np.array([place]))))[0]
        outputs = x @ head.optimum.theta
        lead = (
            np.array([2.0 * before - 1])
            if len(outputs) == 1
            else np.subtract(*np.eye(len(outputs))[np.argsort(-outputs)[:2]])
        )
        order = flips.greedy(head, np.outer(x, lead), most)[0]
        count = len(order) if predicted(order) != before else None
    if count is None:
        estimator = registry.choose(None, bench.model, len(data.train), own=False)
        support = influence.of_prediction(bench, estimator, estimator.options(), np.array([place]), False).values[0]
        order = np.argsort(-support, kind="stable")
        count = flips.shortest_prefix(lambda size: predicted(order[:size]) != before, most)
    gone, classes = order[: count or 0], data.classes.tolist()
    return Flip(
        count is not None,
        data.train.ids[gone],
        f"the prediction for row {target}",
        classes[before],
        classes[predicted(gone)],
    )
