"""How few rows does this result rest on?"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from datablame.analyses.changes import what_if
from datablame.analyses.changes.change import Change
from datablame.analyses.checks import flip_search
from datablame.analyses.checks.flip_search import Flip
from datablame.analyses.influence import ranking
from datablame.context.row_ids import target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, choices
from datablame.estimators import registry
from datablame.models.capabilities import LINEAR_HEAD
from datablame.numerics.arrays import Array, dense


def find(context: StudyContext, target: Hashable | None, parameter: str | None) -> Flip:
    """It gives up at half of the rows."""
    if (target is None) == (parameter is None):
        raise OptionError("Give either a target, whose class is to flip, or a parameter, whose sign is.")
    most = len(context.model_inputs.train) // 2
    if parameter is not None:
        return replace(_of_sign(context, parameter, most), warnings=list(context.warnings))
    return replace(_of_class(context, target, most), warnings=context.warnings + what_if.reproduction(context))


def _of_sign(context: StudyContext, parameter: str, most: int) -> Flip:
    head = ranking.own_head(context)
    if parameter not in head.parameter_names:
        raise OptionError(f"There is no parameter {parameter!r}; {choices(parameter, head.parameter_names[:2000])}")
    position, theta = head.parameter_names.index(parameter), head.optimum.theta
    row, output = np.unravel_index(position, theta.shape)
    before = float(head.in_model_columns(theta).flat[position])
    direction = np.zeros_like(theta)
    direction[row, output] = np.sign(before)
    if head.centring is not None and row == head.centring.constant_column:
        direction[:, output] -= np.sign(before) * head.centring.offsets / head.centring.constant_value
    gone, theta = flip_search.greedy(head, direction, most)
    after = float(head.in_model_columns(theta).flat[position])
    return Flip(
        after * before < 0,
        head.train.ids[gone if after * before < 0 else []],
        f"the coefficient of {parameter!r}",
        before,
        after,
    )


def _of_class(context: StudyContext, target: Hashable, most: int) -> Flip:
    data = context.model_inputs
    if data.task == "regression":
        raise OptionError("A predicted number has no class to flip; give a parameter instead.")
    [position] = target_positions([target], data.targets)
    context.ranked_targets.record(np.array([position]))
    before = int(what_if.refitted(context, Change.none(data.train))["values"][0, position])

    def predicted(gone: Array) -> int:
        change = Change(~np.isin(np.arange(len(data.train)), gone), data.train.labels)
        try:
            return int(what_if.refitted(context, change, seeds=1)["values"][0, position])
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return before

    order, count = np.empty(0, np.intp), None
    if context.model.has(LINEAR_HEAD):
        head = context.model.get(LINEAR_HEAD)
        x = dense(head.design(data.targets.take(np.array([position]))))[0]
        outputs = x @ head.optimum.theta
        lead = (
            np.array([2.0 * before - 1])
            if len(outputs) == 1
            else np.subtract(*np.eye(len(outputs))[np.argsort(-outputs)[:2]])
        )
        order = flip_search.greedy(head, np.outer(x, lead), most)[0]
        count = len(order) if predicted(order) != before else None
    if count is None:
        estimator = registry.choose(None, context.model, len(data.train), own=False)
        support = ranking.of_prediction(context, estimator, estimator.options(), np.array([position]), False).values[0]
        order = np.argsort(-support, kind="stable")
        count = flip_search.shortest_prefix(lambda size: predicted(order[:size]) != before, most)
    gone, classes = order[: count or 0], data.classes.tolist()
    return Flip(
        count is not None,
        data.train.ids[gone],
        f"the prediction for row {target}",
        classes[before],
        classes[predicted(gone)],
    )
