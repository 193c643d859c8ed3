"""The groups of training rows that are worth retraining without. Each kind of fault leaves its own trace:

- Their influence scores are harmful in sum.
- Their labels are off in one way, where the test rows' are not. A simple model shows that, having not learned it.
- The model errs in one way on the test rows of the group, having learned the fault.
- One of their features has values that the test rows do not have, as in a wrong unit. Such rows hold a coefficient
  in place together, so that no single one has much influence.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from scipy import special

from datablame.analyses.causes import search
from datablame.analyses.causes.columns import Columns
from datablame.analyses.causes.rules import Column, Condition, Ranges, Rule
from datablame.analyses.influence import ranking
from datablame.analyses.influence.smooth_forms import can_differentiate
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.estimators import registry
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.progress import track

_SEARCHES = 8
_PER_SIGNAL = 3
_LEAST_MERIT = -1.5
_MOST_UNUSUAL_COLUMNS = 2
_NOT_IN_TEST = 0.5
"""An oddity is the truth, and no fault, unless the test rows lack this much of it."""
_PLAIN_MERIT = 8.0
_PLAIN_RARITY = 2.5
_PLAIN_ERRORS = 2.5

HARM = "Their influence scores are harmful."
ODD_LABELS = "Their labels are off in a way that the test rows' are not."
LEARNED = "The model errs on the test rows that meet this rule."


@dataclass(frozen=True, eq=False)
class Candidate:
    rule: str
    rows: Array
    """A mask of the training rows."""
    merit: float
    """The logarithm of the odds against chance, roughly."""
    evidence: str = ""
    length: int = 1
    names_label: bool = False
    """Rows that the model gets wrong always seem to harm it, so a rule that picks them by their label proves little."""
    is_anomaly: bool = False
    """Whether the rows are plainly unlike the test rows, whatever they do to the model."""
    phrase: str = ""
    """What follows their number in a sentence, if not "rows with" and the rule."""

    @classmethod
    def of(cls, found: search.Found, columns: Columns, evidence: str, *, is_anomaly: bool = False) -> "Candidate":
        """Influence has long tails and is seldom 0 on clean rows, so its merit is worth far less than it seems."""
        names_label = any(condition.column is columns.label for condition in found.rule.conditions)
        merit = min(found.merit, np.cbrt(found.merit)) if evidence == HARM else found.merit
        return cls(
            rule=str(found.rule),
            rows=found.rule.mask(columns.train),
            merit=0.0 if names_label else merit,
            evidence=evidence,
            length=len(found.rule),
            names_label=names_label,
            is_anomaly=is_anomaly,
        )


def find(context: StudyContext, columns: Columns, metric: Sliced) -> list[Candidate]:
    """`metric` is on the selection targets, and no other target's label is looked at."""
    tracers = [_by_influence, _by_training_labels, _by_test_errors, _by_unusual_values]
    seconds = _SEARCHES * search.rough_seconds(len(columns.train), len(columns.others))
    found = [
        one for tracer in track(tracers, "Searching for rules", seconds) for one in tracer(context, columns, metric)
    ]
    return [candidate for candidate in found if candidate.rows.any()]


def remembered(context: StudyContext, key: object, find_them: Callable[[], list[Candidate]]) -> list[Candidate]:
    """Through the cache. Rules may name any column, so the whole tables are part of the key."""
    names = [field.name for field in fields(Candidate)]

    def compute() -> dict[str, Array]:
        found = find_them()
        return {name: np.array([getattr(one, name) for one in found]) for name in names}

    data, roles = context.raw_rows, context.definition.roles
    tables = data.train.table, data.targets.table, roles.categories, data.target_type.positive, context.encoding_notes
    entry = context.cache.remember(("rules", key, tables), compute)
    lines = zip(*(entry[name] if name == "rows" else entry[name].tolist() for name in names), strict=True)
    return [Candidate(*line) for line in lines]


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


def best_rules(columns: list[Column], positions: Array, signal: Array, count: int = _PER_SIGNAL) -> list[search.Found]:
    return [one for one in search.best_rules(columns, positions, signal, count=count) if one.merit > _LEAST_MERIT]


def _by_influence(context: StudyContext, columns: Columns, metric: Sliced) -> Iterator[Candidate]:
    for measure in dict.fromkeys(["loss", differentiable(context, metric)]):
        harm = harm_scores(context, metric.positions, measure)
        found = best_rules(columns.others, columns.train, harm)
        found += best_rules([*columns.others, columns.label], columns.train, harm, count=1)
        yield from (Candidate.of(one, columns, HARM) for one in found)


def _by_training_labels(context: StudyContext, columns: Columns, metric: Sliced) -> Iterator[Candidate]:
    proxy, selection = context.linear_proxy, context.selection_targets
    in_train, in_test = (
        _error_signals(rows, proxy.outputs(rows)) for rows in (proxy.head.train, proxy.targets.take(selection))
    )
    for signal, test_signal in zip(in_train, in_test, strict=True):
        for found in best_rules(columns.others, columns.train, signal):
            of_train = signal[found.rule.mask(columns.train)]
            of_test = test_signal[found.rule.mask(columns.targets[selection])]
            if not len(of_test):
                yield Candidate.of(found, columns, ODD_LABELS, is_anomaly=found.merit > _PLAIN_MERIT)
            elif (gap := of_train.mean() - of_test.mean()) > _NOT_IN_TEST * (of_train.mean() - signal.mean()):
                error = np.sqrt(of_train.var() / len(of_train) + max(signal.var(), of_test.var()) / len(of_test))
                is_anomaly = found.merit > _PLAIN_MERIT and gap > _PLAIN_ERRORS * error
                yield Candidate.of(found, columns, ODD_LABELS, is_anomaly=is_anomaly)


def _by_test_errors(context: StudyContext, columns: Columns, metric: Sliced) -> Iterator[Candidate]:
    targets, positions = context.model_inputs.targets, metric.positions
    outputs = context.predictions(targets).take(positions).outputs
    for signal in _error_signals(targets.take(positions), outputs):
        for found in best_rules(columns.in_targets, columns.targets[positions], signal, count=2):
            yield Candidate.of(found, columns, LEARNED)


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


def _by_unusual_values(context: StudyContext, columns: Columns, metric: Sliced) -> Iterator[Candidate]:
    """The values themselves make a rule. One about the other columns may tell where they came from, and find more."""
    features = context.used_features(context.raw_rows.train)
    names = set(map(str, features)) if isinstance(features, pd.DataFrame) else None
    numbers = [
        column
        for column in columns.in_targets
        if isinstance(column, Ranges) and (names is None or str(column.name) in names)
    ]
    ranges = [_unusual_range(column, columns, len(numbers)) for column in numbers]
    for found in sorted(ranges, key=lambda found: -found.merit)[:_MOST_UNUSUAL_COLUMNS]:
        if found.merit <= 0:
            continue
        evidence = f"Many have {found.rule}, which is rare among the test rows."
        direct = Candidate.of(found, columns, evidence, is_anomaly=found.merit > _PLAIN_RARITY)
        yield direct
        others = [column for column in columns.others if column is not found.rule.conditions[0].column]
        for origin in best_rules(others, columns.train, direct.rows, count=1):
            rows = origin.rule.mask(columns.train)
            shared = np.count_nonzero(rows & direct.rows)
            if shared > 0.7 * direct.rows.sum() and shared > 0.25 * rows.sum():
                yield replace(direct, rule=str(origin.rule), rows=rows, merit=found.merit + 1, length=len(origin.rule))


def _unusual_range(column: Ranges, columns: Columns, column_count: int) -> search.Found:
    """The range that has the most training rows for its targets, by a binomial likelihood ratio."""
    positions = np.r_[columns.train, columns.targets]
    is_train = positions < len(columns.train)
    share, key, merit = is_train.mean(), None, -np.inf
    for _ in range(3):  # By bins, and then each end exactly.
        options = column.options(positions, np.array([is_train, ~is_train], float), near=key)
        in_train, in_test = options.totals
        size = in_train + in_test
        ratios = special.rel_entr(in_train, share * size) + special.rel_entr(in_test, (1 - share) * size)
        is_allowed = (in_test * share < in_train * (1 - share) / 3) & (in_train < len(columns.train) / 2)
        merits = np.where(is_allowed, ratios - options.costs / 2 - np.log(column_count) - 1, -np.inf)
        key, merit = tuple(options.keys[merits.argmax()].tolist()), merits.max()
    assert key is not None
    rule = Rule((Condition(column, key),))
    return search.Found(rule, merit + _remoteness(column, rule.select(columns.train), columns.targets))


def _remoteness(column: Ranges, rows: Array, targets: Array) -> float:
    """Ranks do not tell how far beyond all the targets these rows lie, which is telling where the rows are few."""
    inside, usual = (column.ranks[positions][column.ranks[positions] >= 0] for positions in (rows, targets))
    if not len(inside) or not len(usual) or usual.min() == usual.max():
        return 0.0
    middle, low, high = column.values[[int(np.median(inside)), usual.min(), usual.max()]]
    return len(inside) * float(np.log1p(max((middle - high) / (high - low), (low - middle) / (high - low), 0))) / 2
