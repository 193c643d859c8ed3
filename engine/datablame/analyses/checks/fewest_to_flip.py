"""How few rows does this result rest on?"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from datablame.analyses.changes import refits
from datablame.analyses.changes.change import Drop
from datablame.analyses.checks import flip_search
from datablame.analyses.checks.flip_search import Flip
from datablame.analyses.influence.measures import Scorer
from datablame.analyses.influence.parameter_change import head_with_parameters
from datablame.context.row_ids import target_positions
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import ModelError, OptionError, choices
from datablame.estimators import registry
from datablame.models.capabilities import LINEAR_HEAD
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array, dense


def fewest_to_flip(context: StudyContext, target: Hashable | None = None, *, parameter: str | None = None) -> Flip:
    """It gives up at half of the rows."""
    refuse_texts(context.raw_rows.target_type, "Flipping a prediction")
    if (target is None) == (parameter is None):
        raise OptionError("Give either a target, whose class is to flip, or a parameter, whose sign is.")
    most = len(context.model_inputs.train) // 2
    if parameter is not None:
        return replace(_of_sign(head_with_parameters(context), parameter, most), warnings=list(context.warnings))
    flip = _of_class(context, target, most)
    return replace(flip, warnings=context.warnings + refits.reproduction_warnings(context))


def _of_sign(head: LinearHead, parameter: str, most: int) -> Flip:
    if parameter not in head.parameter_names:
        raise OptionError(f"There is no parameter {parameter!r}; {choices(parameter, head.parameter_names[:2000])}")
    theta = head.optimum.theta
    column, output = np.unravel_index(head.parameter_names.index(parameter), theta.shape)
    before = float(head.in_model_columns(theta)[column, output])
    direction = np.zeros_like(theta)
    direction[column, output] = np.sign(before)
    if head.centring is not None and column == head.centring.constant_column:
        direction[:, output] -= np.sign(before) * head.centring.offsets / head.centring.constant_value
    dropped, theta = flip_search.greedy(head, direction, most)
    after = float(head.in_model_columns(theta)[column, output])
    found = after * before < 0
    return Flip(
        found=found,
        rows=head.train.ids[dropped if found else []],
        subject=f"the coefficient of {parameter!r}",
        before=before,
        after=after,
    )


def _of_class(context: StudyContext, target: Hashable, most: int) -> Flip:
    data, model = context.model_inputs, context.model
    if not len(data.classes):
        raise OptionError("A predicted number has no class to flip; give a parameter instead.")
    positions = target_positions([target], data.targets)
    context.ranked_targets.record(positions)
    before = int(refits.refitted(context, seeds=1).first.values[positions[0]])

    def predicted_without(dropped: Array) -> int:
        change = Drop.in_training(data, np.asarray(dropped, np.intp))
        try:
            return int(refits.refitted(context, change, seeds=1).first.values[positions[0]])
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return before

    dropped = None
    if model.has(LINEAR_HEAD):
        dropped = _by_greedy_search(model.get(LINEAR_HEAD), data.targets.take(positions), before, most=most)
    if dropped is None or predicted_without(dropped) == before:
        estimator = registry.choose(None, model, len(data.train), self_influence=False)
        support = Scorer(context, estimator, estimator.options()).of_prediction(positions, joint=False)
        order = np.argsort(-support.values[0], kind="stable")
        count = flip_search.shortest_prefix(lambda size: predicted_without(order[:size]) != before, most)
        dropped = order[: count or 0]
    classes = data.classes.tolist()
    return Flip(
        found=len(dropped) > 0,
        rows=data.train.ids[dropped],
        subject=f"the prediction for row {target}",
        before=classes[before],
        after=classes[predicted_without(dropped)],
    )


def _by_greedy_search(head: LinearHead, target: Rows, predicted: int, *, most: int) -> Array:
    """The rows to drop until the predicted class loses its lead over the next."""
    features = dense(head.design(target))[0]
    outputs = features @ head.optimum.theta
    lead = np.zeros(len(outputs))
    if len(outputs) == 1:
        lead[0] = 1.0 if predicted else -1.0
    else:
        lead[np.argsort(-outputs)[:2]] = 1.0, -1.0
    return flip_search.greedy(head, np.outer(features, lead), most)[0]
