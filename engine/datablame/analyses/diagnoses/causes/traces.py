"""Finding the groups of training rows to retrain without. Each kind of fault leaves its own trace:

- Their influence scores are harmful in sum.
- Their labels are off in one way, where the test rows' are not. A simple model shows that, having not learned it.
- The model errs in one way on the test rows of the group, having learned the fault.
- One of their features has values that the test rows do not have.
- With no test rows of their own, they are one source, and at odds with the others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from datablame.analyses.changes import linear_estimate
from datablame.analyses.diagnoses.causes import sources, unusual_values
from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.candidates import Candidate
from datablame.analyses.diagnoses.rules.columns import Columns
from datablame.analyses.diagnoses.rules.search import best_rules
from datablame.analyses.influence import ranking
from datablame.analyses.influence.smooth_forms import can_differentiate
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.estimators import registry
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import LINEAR_HEAD
from datablame.numerics.arrays import Array
from datablame.progress import track

_NOT_IN_TEST = 0.5
"""An oddity is the truth, and no fault, unless the test rows lack this much of it."""
_PLAIN_MERIT = 8.0
"""Odds of about 3,000 to 1 against chance, since an anomaly is reported even if retraining shows no harm."""
_PLAIN_ERRORS = 2.5
"""The standard errors by which its training and test rows must differ as well."""

HARM = "Their influence scores are harmful."
_ODD_LABELS = "Their labels are off in a way that the test rows' are not."
_LEARNED = "The model errs on the test rows that meet this rule."


def find(context: StudyContext, columns: Columns, metric: Sliced) -> list[Candidate]:
    """`metric` is on the selection targets, and no other target's label is looked at."""
    names = dict.fromkeys(["loss", differentiable(context, metric)])
    if context.model.has(LINEAR_HEAD):  # One solve serves all the targets, and a group's sum hardly feels leverage.
        followed = [Sliced(measures.find_metric(context, "loss"), metric.positions), metric][: len(names)]
        harms = [-linear_estimate.row_scores(context, one) for one in followed]
    else:
        harms = [harm_scores(context, metric.positions, name) for name in names]
    traces = [_by_training_labels(context, columns)]
    # A random draw of single rows differs from the training rows only by chance.
    roles = context.definition.roles
    if not context.targets_share_faults or roles.time is not None or roles.group is not None:
        traces.append(unusual_values.find(context, columns))
    if context.targets_share_faults:
        traces.append(sources.find(context, columns))
    found = [candidate for trace in track(traces, "Searching for rules") for candidate in trace]
    return by_targets(context, columns, harms, metric.positions) + [one for one in found if one.rows.any()]


def by_targets(context: StudyContext, columns: Columns, harms: list[Array], positions: Array) -> list[Candidate]:
    """The traces that take these targets' labels. `harms` has each training row's harm to them, by some measures."""
    found = [*_by_influence(columns, harms), *_by_test_errors(context, columns, positions)]
    return [replace(candidate, needs_targets=True) for candidate in found if candidate.rows.any()]


def differentiable(context: StudyContext, metric: Sliced) -> str:
    """The name of this metric if influence can follow it without retraining, and otherwise "loss"."""
    return metric.name if can_differentiate(context, metric) else "loss"


def harm_scores(context: StudyContext, positions: Array, measure: str = "loss") -> Array:
    """Each training row's harm to these targets, by the default estimator. Sums over groups need no refits."""
    estimator = registry.choose(None, context.model, len(context.raw_rows.train), self_influence=False)
    options = {option.name: 0 for option in estimator.declared_options() if option.name == "refits"}
    ids = context.raw_rows.targets.ids[positions]
    scores = ranking.influence(context, targets=ids, joint=True, measure=measure, options=options)
    return np.asarray(-scores.values[0])


def of_harm(found: search.Found, columns: Columns) -> Candidate:
    """Influence has long tails and is seldom 0 on clean rows, so its merit is worth far less than it seems."""
    return Candidate.of(replace(found, merit=min(found.merit, np.cbrt(found.merit))), columns, HARM)


def _by_influence(columns: Columns, harms: list[Array]) -> Iterator[Candidate]:
    for harm in harms:
        found = best_rules(columns.others, columns.train, harm, count=3)
        found += best_rules([*columns.others, columns.label], columns.train, harm, count=1)
        yield from (of_harm(one, columns) for one in found)


def _by_training_labels(context: StudyContext, columns: Columns) -> Iterator[Candidate]:
    proxy, selection = context.linear_proxy, context.selection_targets
    in_train = _error_signals(proxy.head.train, proxy.train_outputs())
    in_test = [signal[selection] for signal in _error_signals(proxy.targets, proxy.target_outputs())]
    for signal, test_signal in zip(in_train, in_test, strict=True):
        for found in best_rules(columns.others, columns.train, signal, count=3):
            of_train = signal[found.rule.mask(columns.train)]
            of_test = test_signal[found.rule.mask(columns.targets[selection])]
            if not len(of_test):
                yield Candidate.of(found, columns, _ODD_LABELS, is_anomaly=found.merit > _PLAIN_MERIT)
            elif (gap := of_train.mean() - of_test.mean()) > _NOT_IN_TEST * (of_train.mean() - signal.mean()):
                error = np.sqrt(of_train.var() / len(of_train) + max(signal.var(), of_test.var()) / len(of_test))
                is_anomaly = found.merit > _PLAIN_MERIT and gap > _PLAIN_ERRORS * error
                yield Candidate.of(found, columns, _ODD_LABELS, is_anomaly=is_anomaly)


def _by_test_errors(context: StudyContext, columns: Columns, positions: Array) -> Iterator[Candidate]:
    targets = context.model_inputs.targets
    outputs = context.predictions(targets).take(positions).outputs
    for signal in _error_signals(targets.take(positions), outputs):
        for found in best_rules(columns.in_targets, columns.targets[positions], signal, count=2):
            yield Candidate.of(found, columns, _LEARNED)


def _error_signals(rows: Rows, outputs: Array) -> list[Array]:
    """Ways in which labels can depart from predictions. Each is 0 on average wherever the predictions are right."""
    if not len(rows.target_type.classes):
        residuals = rows.labels - outputs
        return [residuals, -residuals, np.abs(residuals)]
    if outputs.ndim == 1:  # A model without probabilities has only its losses.
        return [outputs]
    residuals = np.eye(outputs.shape[1])[rows.labels] - outputs
    unexpected_mistakes = -residuals[np.arange(len(rows)), outputs.argmax(axis=1)]
    return [unexpected_mistakes, *(residuals.T if outputs.shape[1] == 2 else [])]
