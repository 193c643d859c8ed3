"""What a linear head expects of a change, without retraining."""

from dataclasses import replace
from typing import Any

from datablame.analyses.changes.change import Change
from datablame.context.study_context import StudyContext
from datablame.numerics import newton
from datablame.numerics.arrays import Array
from datablame.progress import expect


def loss_changes(context: StudyContext, change: Change) -> Array:
    """Each target's change in loss after one Newton step on the changed objective. For ridge that is exact."""

    def compute() -> dict[str, Any]:
        head, targets = context.linear_proxy.head, context.linear_proxy.targets
        expect("Estimating the change", head.solving_seconds() / 4)
        labels, weights = head.terms(replace(head.train, labels=change.labels))
        changed = replace(head.objective, labels=labels, weights=weights * change.kept)
        features, theta = head.design(targets), head.optimum.theta
        before = head.measure.value(features @ theta, targets.labels)
        after = head.measure.value(features @ newton.one_step(changed, theta), targets.labels)
        return {"changes": after - before}

    return context.cache.remember(("estimate", change), compute)["changes"]
