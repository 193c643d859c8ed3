"""A handful of training rows that bend the model.

They are chosen by Cook's distance, which needs no test row, so that every test row can judge dropping them. A model
that is not linear is measured through its linear stand-in, and judged as itself.
"""

from dataclasses import replace

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Drop
from datablame.analyses.diagnoses.finding import Bar, Diagnosis, Finding, Link, Proposal
from datablame.analyses.influence import cooks_distance
from datablame.context.study_context import StudyContext
from datablame.errors import listing
from datablame.metrics.slices import Sliced
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.wording import figure

_MOST_ROWS = 10
"""More are a group, which is for the search for causes."""
_INFLUENTIAL = 0.5
"""The usual mark for a distance that is worth a look: the row alone moves the fit by most of its standard error."""
_DOMINANT = 1.0
"""The usual mark for a row that decides the fit. No test rows are needed to show that, and a few dozen cannot."""
_OUTLYING = 3.0
"""A studentised residual. A row that is only remote, and fits, is holding the model in the right place."""


def find(context: StudyContext, metric: Sliced) -> Finding:
    data, head = context.raw_rows, context.linear_proxy.head
    distances, positions = _suspects(head)
    positions = _one_by_one(head, positions)
    if not len(positions):
        return Finding(state="clear", summary="No single training row bends the model.")

    ids, is_one = data.train.ids[positions].tolist(), len(positions) == 1
    subject = f"Row {listing(ids)}" if is_one else f"The {len(ids)} rows {listing(ids, _MOST_ROWS)}"
    model = "the model" if context.model.has_linear_head else "a linear model of this data"
    fact = (
        f"{subject} {'lies' if is_one else 'lie'} far from the others and "
        f"{'bends' if is_one else 'bend'} {model}, "
        f"with a Cook's distance of {'' if is_one else 'up to '}{figure(distances[positions[0]], 2)}."
    )
    others = np.delete(distances, positions).max(initial=0)
    bars = [
        Bar(f"row {name}", distance, figure(distance, 2), True)
        for name, distance in zip(ids, distances[positions], strict=True)
    ]
    change, is_dominant = Drop.in_training(data, positions), bool(distances[positions[0]] > _DOMINANT)
    gain = judge.tried(context, change, metric)
    finding = Finding(
        state="observation",
        summary=fact if gain is None else f"{fact} Retraining without {'it' if is_one else 'them'}: {gain.outcome}.",
        lead=fact,
        subject=subject,
        is_notable=context.model.has_linear_head or is_dominant,
        rows=ids,
        bars=[*bars[:3], Bar("the next row", others, figure(others, 2))],
        links=[Link("See Cook's distance", "cooks")],
        proposals=[Proposal(change, fact, gain)],
    )
    if gain is None or not gain.is_real:
        is_plain = is_dominant and context.model.has_linear_head and (gain is None or gain.verdict != "worse")
        return replace(finding, state="fault") if is_plain else finding
    harm = gain.scale.harm(harmed=gain.before, unharmed=gain.after, plural=not is_one)
    lead = f"{subject} {harm}. Confirmed by retraining."
    return replace(
        finding.with_cost_of(gain),
        state="fault",
        lead=lead,
        summary=f"{lead} {fact.replace(subject, 'It' if is_one else 'They', 1)}",
        explains=frozenset({"causes", "labels"}),
        proposals=[Proposal(change, fact, gain, is_backed=True)],  # Their distances owe nothing to the targets.
    )


def _suspects(head: LinearHead) -> tuple[Array, Array]:
    """Each row's distance, and the positions of those that are influential and outlying, the furthest first."""
    table = cooks_distance.of_head(head)[0]
    distances = table["cooks_distance"].to_numpy()
    positions = np.flatnonzero((distances > _INFLUENTIAL) & (table["residual"].abs().to_numpy() > _OUTLYING))
    return distances, positions[np.argsort(-distances[positions])]


def _one_by_one(head: LinearHead, suspects: Array) -> Array:
    """The worst row, then the worst once it is gone, and so on.

    A wild row makes a sound neighbour look wild too, and hides a row that is wild in the same way.
    """
    kept: list[int] = []
    while len(suspects) and len(kept) < _MOST_ROWS:
        kept.append(int(suspects[0]))
        without = head.objective.without(np.array(kept))
        suspects = _suspects(replace(head, objective=without, cache=head.cache.within(("without", kept))))[1]
    return np.array(kept, np.intp)


DIAGNOSIS = Diagnosis("rows", "Single rows", "single rows that bend the model", find)
