"""Which groups of training rows make the model worse, as rules that someone can act on?"""

from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd

from datablame.analyses.causes import candidates, columns, confirmation, traces, wording
from datablame.analyses.causes.confirmation import Finalist, Trial
from datablame.analyses.causes.halves import Halves
from datablame.analyses.changes import refits, trusted_targets
from datablame.analyses.changes.change import Change
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import OptionError, UnavailableError
from datablame.metrics import registry
from datablame.metrics.protocol import Metric
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT

_CLASS_WEIGHTS = (
    "The model counts some classes more than others, which its loss on the test rows does not, so rules go by the "
    "ROC AUC."
)


def causes(
    context: StudyContext, k: int = 5, *, targets: Ids = None, measure: Measure = None, retrain: bool = True
) -> pd.DataFrame:
    """The rules, best first, with the finding as a sentence in `attrs["summary"]`."""
    refuse_texts(context.raw_rows.target_type, "Finding causes")
    check_count(k)
    train = context.model_inputs.train
    trial = trial_of(
        context, lambda rows: Change(~rows, train.labels), targets=targets, measure=measure, retrain=retrain
    )
    metric = Sliced(trial.metric, trial.halves.selection)
    key = ("causes", metric.name, metric.positions)
    found = candidates.remembered(context, key, lambda: traces.find(context, columns.of_study(context), metric))
    finalists = confirmation.finalists(trial, confirmation.promising(trial, found), k)
    table = as_table(trial, finalists, lambda rows: train.ids[rows].tolist())

    notes, warnings = table.attrs["notes"], list(context.warnings)
    notes += context.linear_proxy.notes("The estimates are")
    if trusted_targets.share_faults(context):
        warnings.append(trusted_targets.SHARED_FAULTS)
    if trial.retrain and len(table):
        warnings += refits.reproduction_warnings(context)
    if retrain and not trial.retrain:
        warnings.append(f"No rule can be confirmed, because {context.model.why_not(REFIT)}.")
    table.attrs["warnings"] = warnings
    return table


def check_count(k: object) -> None:
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise OptionError(f"k is a number of rules, so it must be a whole number from 1 up; got {k!r}.")


def trial_of(
    context: StudyContext, undo: Callable[[Array], Change], *, targets: Ids, measure: Measure, retrain: bool = True
) -> Trial:
    positions = target_positions(targets, context.raw_rows.targets)
    metric = judging_metric(context, measure)
    if context.raw_rows.has_test:
        positions = positions[trusted_targets.mask(context)[positions]]
    halves = Halves.of(context, positions)
    if not all(_applies(context, metric, half) for half in (halves.selection, halves.evaluation)):
        raise UnavailableError(
            f"The {metric.title} has no value on half of these targets; use more targets, or the measure 'loss'."
        )
    guard = _guard(context)
    if not all(_applies(context, guard, half) for half in (halves.selection, halves.evaluation)):
        guard = metric
    return Trial(context, halves, metric, guard=guard, undo=undo, retrain=retrain and context.model.has(REFIT))


def judging_metric(context: StudyContext, measure: Measure) -> Metric:
    """The user's metric, once it is known to say what is better."""
    metric = measures.sliced_metric(context, measure).metric
    if metric.greater_is_better is None and measure is not None:
        raise OptionError(f"The {metric.title} is neither good nor bad; give a measure such as 'loss' or 'accuracy'.")
    is_unspecific = metric.name == "loss" or metric.greater_is_better is None
    return _guard(context) if is_unspecific and measure is None else metric


def _guard(context: StudyContext) -> Metric:
    """How well the model fits, whatever its threshold."""
    auc = registry.METRICS["auc"]
    if context.model.weighs_classes and _applies(context, auc, np.arange(len(context.raw_rows.targets))):
        return auc
    return measures.find_metric(context, "loss")


def _applies(context: StudyContext, metric: Metric, positions: Array) -> bool:
    targets = context.model_inputs.targets
    return Sliced(metric, positions).applies_to(targets, context.predictions(targets))


def as_table(trial: Trial, finalists: list[Finalist], ids_of: Callable[[Array], list[object]]) -> pd.DataFrame:
    """Figures have the sign of a score: how much worse the metric is without the rows, so a cause's are negative."""
    context, metric, evaluation = trial.context, trial.metric, trial.halves.evaluation
    outcomes, ids = [one.outcome for one in finalists], [ids_of(one.candidate.rows) for one in finalists]
    sentences = [_sentence(one, len(rows), metric) for one, rows in zip(finalists, ids, strict=True)]
    table = pd.DataFrame(
        {
            "rule": pd.Series([one.candidate.rule for one in finalists], dtype=TEXT),
            "rows": pd.Series(ids, dtype=object),
            "estimated": -np.array([one.estimated_gain for one in finalists]),
            "retrained": np.array([np.nan if outcome is None else -outcome.gain for outcome in outcomes]),
            "low": np.array([np.nan if outcome is None else -outcome.high for outcome in outcomes]),
            "high": np.array([np.nan if outcome is None else -outcome.low for outcome in outcomes]),
            "confirmed": np.array([one.is_confirmed for one in finalists], bool),
            "summary": pd.Series(sentences, dtype=TEXT),
        }
    )
    targets = context.model_inputs.targets
    value = Sliced(metric, evaluation).value(targets, context.predictions(targets))
    notes = [trial.halves.note, *measures.notes(context, metric)]
    if context.model.weighs_classes and metric is trial.guard and metric.name == "auc":
        notes.append(_CLASS_WEIGHTS)
    has_anomaly = any(one.candidate.is_anomaly for one in finalists)
    table.attrs.update(
        summary=_summary(table, is_retrained=trial.retrain, has_anomaly=has_anomaly),
        has_anomaly=has_anomaly,
        metric=wording.title_of(metric),
        is_loss=metric.name == "loss",
        value=next((outcome.before for outcome in outcomes if outcome is not None), value),
        evaluation_targets=targets.ids[evaluation].tolist(),
        notes=notes,
    )
    return table


def _summary(table: pd.DataFrame, *, is_retrained: bool, has_anomaly: bool) -> str:
    if len(table) and (table["confirmed"].iloc[0] or has_anomaly or not is_retrained):
        return str(table["summary"].iloc[0])
    if len(table):
        suspects = "One rule is" if len(table) == 1 else f"{len(table)} rules are"
        return f"No cause was found. {suspects} suspect, but retraining did not confirm any harm."
    return "No cause was found: no group of training rows clearly makes the model worse."


def _sentence(finalist: Finalist, count: int, metric: Metric) -> str:
    candidate, outcome = finalist.candidate, finalist.outcome
    subject = f"The {count:,} {candidate.phrase or f'rows with {candidate.rule}'}"
    if outcome is None:
        return f"{subject} are suspect. {candidate.evidence} This was not checked by retraining."
    if not finalist.is_confirmed:
        return f"{subject} are suspect. {candidate.evidence} Retraining did not confirm that they do harm."
    return f"{subject} {wording.harm(metric, harmed=outcome.before, unharmed=outcome.after)}. Confirmed by retraining."
