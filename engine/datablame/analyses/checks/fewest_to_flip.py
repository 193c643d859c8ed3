"""How few rows does this result rest on?

Adding up single rows' effects misses rows that mask each other, so the search drops a few, converges again and ranks
anew (Broderick, Giordano and Meager, arXiv 2011.14999; Huang and others, arXiv 2408.09008). A flip that a refit
confirms shows that at most so many rows suffice. Finding none proves nothing.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import refits
from datablame.analyses.changes.change import Drop
from datablame.analyses.influence.measures import Ranker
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
from datablame.remarks import Remark

_ROUNDS = 60
"""Each costs a fit. At its largest step the search reaches half of the rows well within these."""


@dataclass(frozen=True, repr=False, eq=False)
class Flip:
    """The fewest rows found whose removal flips a result, from `Study.fewest_to_flip`. Print it for a sentence.

    Attributes:
        found: Whether such rows were found.
        rows: Their ids. It is empty if none were found.
        subject: What was to flip, in words.
        before: The predicted class or the coefficient, with all the rows.
        after: The same from a real refit without those rows.
        warnings: Reasons to doubt the result, as sentences.
    """

    found: bool
    rows: pd.Index
    subject: str
    before: object
    after: object
    warnings: list[Remark] = field(default_factory=list)

    def __repr__(self) -> str:
        before, after = (f"{one:.3g}" if isinstance(one, float) else repr(one) for one in (self.before, self.after))
        if not self.found:
            return f"No rows were found whose removal flips {self.subject}. That does not prove that there are none."
        rows = "1 row" if len(self.rows) == 1 else f"{len(self.rows):,} rows"
        return f"Without {rows}, {self.subject} flips from {before} to {after}, as a refit confirms."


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
    dropped, theta = _greedy(head, direction, most)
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
        support = Ranker(context, estimator, estimator.options()).of_prediction(positions, joint=False)
        order = np.argsort(-support.values[0], kind="stable")
        count = _shortest_prefix(lambda size: predicted_without(order[:size]) != before, most)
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
    return _greedy(head, np.outer(features, lead), most)[0]


def _greedy(head: LinearHead, direction: Array, most: int) -> tuple[Array, Array]:
    """Rows in the order dropped until direction · θ is negative or `most` are gone; and θ without them."""
    gone, current = np.empty(0, np.intp), head
    for _ in range(_ROUNDS):
        left = float(np.vdot(direction, current.optimum.theta))
        if left < 0 or len(gone) >= most:
            break
        falls = -(
            (head.objective.features @ current.optimum.inverse.solve(direction[None])[0])
            * current.steps.adjusted_residuals
        ).sum(axis=1)
        order = np.argsort(-falls, kind="stable")[: int((falls > 0).sum())]
        if not len(order):
            break
        needed = int(np.searchsorted(np.cumsum(falls[order]), left)) + 1
        step = max(1, min(needed // 4, max(len(gone), len(falls) // 50)))
        gone = np.r_[gone, order[:step]][:most]
        current = replace(
            head,
            objective=head.objective.without(gone),
            given_theta=current.optimum.theta,
            cache=head.cache.within("without", gone),
        )
    return gone, current.optimum.theta


def _shortest_prefix(flips: Callable[[int], bool], most: int) -> int | None:
    """By doubling and then halving."""
    low, high = 0, 1
    while not flips(min(high, most)):
        if high >= most:
            return None
        low, high = high, 2 * high
    high = min(high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if flips(middle) else (middle, high)
    return high
