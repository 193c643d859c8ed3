"""Which groups of training rows make the model worse, as rules that someone can act on?"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import linear_estimate, refits
from datablame.analyses.changes.change import Drop
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.causes import confirmation, traces
from datablame.analyses.diagnoses.causes.confirmation import Cause, GroupTrial
from datablame.analyses.diagnoses.finding import Diagnosis, Finding, Link, Proposal
from datablame.analyses.diagnoses.labels import label_issues
from datablame.analyses.diagnoses.rules import candidates, columns
from datablame.analyses.diagnoses.rules.candidates import Candidate, Halves
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids
from datablame.context.study_context import StudyContext
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import UnavailableError
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark
from datablame.store.digest import digest
from datablame.wording import Scale, counted

SHARED_FAULTS = Remark.warning(
    "judge",
    "There is no trusted test set: the targets come from the training data and share its faults, so a faulty source "
    "can seem to help. The targets that the label audit flags are left out, but checked test rows would be safer.",
)
_CLASS_WEIGHTS = Remark.note(
    "metric",
    "The model counts some classes more than others, which its loss on the test rows does not, so rules go by the "
    "ROC AUC.",
)
_RULES_PAGE = {"cause.number": None}


@dataclass(frozen=True, eq=False)
class Causes:
    listed: list[Cause]
    """The confirmed ones first."""
    summary: str
    scale: Scale
    value: float
    """The metric with every row kept."""
    remarks: tuple[Remark, ...]

    @property
    def confirmed(self) -> list[Cause]:
        return [one for one in self.listed if one.is_confirmed]

    def to_frame(self) -> pd.DataFrame:
        """Figures have the sign of a score: how much worse the metric is without the rows."""
        gains = [(one.gain.size, one.gain.high, one.gain.low) if one.gain else [np.nan] * 3 for one in self.listed]
        retrained, low, high = -np.array(gains, float).reshape(-1, 3).T
        return pd.DataFrame(
            {
                "rule": pd.Series([one.rule for one in self.listed], dtype=TEXT),
                "rows": pd.Series([list(one.rows) for one in self.listed], dtype=object),
                "estimated": -np.array([one.estimated_gain for one in self.listed]),
                "retrained": retrained,
                "low": low,
                "high": high,
                "confirmed": np.array([one.is_confirmed for one in self.listed], bool),
                "summary": pd.Series([one.summary for one in self.listed], dtype=TEXT),
            }
        )


def causes(
    context: StudyContext, k: int = 5, *, targets: Ids = None, measure: Measure = None, retrain: bool = True
) -> Causes:
    candidates.check_count(k)
    return search(context, measures.judging_metric(context, measure, targets), k, retrain=retrain)


def search(context: StudyContext, metric: Sliced, k: int = 5, *, retrain: bool = True) -> Causes:
    """The same, for a metric that is settled. The search for drift asks again."""
    key = (digest(measures.cache_key(context, metric)), k, retrain, context.definition.decisions)
    return context.kept("causes", key, lambda: _search(context, metric, k, retrain=retrain))


def _search(context: StudyContext, metric: Sliced, k: int, *, retrain: bool) -> Causes:
    refuse_texts(context.raw_rows.target_type, "Finding causes")
    data, halves = context.model_inputs, halves_for(context, metric)
    selecting, evaluating = (Sliced(metric.metric, half) for half in (halves.selection, halves.evaluation))

    def search_again() -> list[Candidate]:
        harm = -linear_estimate.row_scores(context, evaluating)
        return traces.by_targets(context, columns.of_study(context), [harm], halves.evaluation)

    trial = GroupTrial(
        context,
        halves,
        metric,
        undo=lambda rows: Drop.in_training(data, rows),
        harm=lambda: traces.harm_scores(context, halves.selection),
        search_again=lambda: candidates.remembered(context, ("causes again", metric.name, halves), search_again),
        retrain=retrain and context.model.has(REFIT),
    )
    key = ("causes", metric.name, halves.selection)
    found = candidates.remembered(context, key, lambda: traces.find(context, columns.of_study(context), selecting))
    result = described(trial, confirmation.finalists(trial, found, k), lambda rows: data.train.ids[rows].tolist())

    remarks = [*result.remarks, *context.linear_proxy.notes("The estimates are")]
    if context.targets_share_faults:
        remarks.append(SHARED_FAULTS)
    if trial.retrain and result.listed:
        remarks += refits.reproduction_warnings(context)
    if retrain and not trial.retrain:
        remarks.append(Remark.warning("fit", f"No rule can be confirmed, because {context.model.why_not(REFIT)}."))
    return replace(result, remarks=tuple(remarks))


def trusted_targets(context: StudyContext, positions: Array) -> Array:
    """Without those that the model was trained on a copy of, and the held-out ones whose label is flagged."""
    data = context.raw_rows
    is_trusted = np.ones(len(data.targets), bool) if data.leaked is None else ~data.leaked
    if context.targets_share_faults:
        is_trusted &= ~data.targets.ids.isin(data.labelled.ids[label_issues.issues(context).flagged])
    return np.asarray(positions[is_trusted[positions]])


def halves_for(context: StudyContext, metric: Sliced) -> Halves:
    positions = trusted_targets(context, metric.positions) if context.raw_rows.has_test else metric.positions
    halves = Halves.of(context, positions)
    for half in (halves.selection, halves.evaluation):
        if not measures.has_value(context, Sliced(metric.metric, half)):
            raise UnavailableError(
                f"The {metric.title} has no value on half of these targets; use more targets, or the measure 'loss'."
            )
    return halves


def described(trial: GroupTrial, finalists: list[Cause], ids_of: Callable[[Array], list[Hashable]]) -> Causes:
    context, metric = trial.context, trial.metric
    listed = [replace(one, rows=ids_of(one.candidate.rows)) for one in finalists]
    summary = "No cause was found: no group of training rows clearly makes the model worse."
    if listed and (listed[0].is_confirmed or listed[0].candidate.is_anomaly or not trial.retrain):
        summary = listed[0].summary
    elif listed:
        suspects = "One rule is" if len(listed) == 1 else f"{len(listed)} rules are"
        summary = f"No cause was found. {suspects} suspect, but retraining did not confirm any harm."
    basis = "A rule's figures are for test rows that had no part in choosing it, and allow for the number of rules."
    remarks = [Remark.note("judge", basis), *measures.notes(context, metric)]
    if context.model.weighs_classes and metric.name == "auc":
        remarks.append(_CLASS_WEIGHTS)
    remarks += [remark for one in listed if one.gain for remark in one.gain.remarks if remark.kind == "fit"]
    value = measures.value(context, metric)
    return Causes(listed, summary, measures.scale_of(context, metric), value, tuple(dict.fromkeys(remarks)))


def find(context: StudyContext, metric: Sliced) -> Finding:
    result, data = search(context, metric), context.raw_rows
    named = result.confirmed or [one for one in result.listed[:1] if one.candidate.is_anomaly]
    remarks = [remark for remark in result.remarks if remark.kind == "fit"]
    if not named:
        links = [Link("See the suspects", "overview", "causes", _RULES_PAGE)] if result.listed else []
        return Finding(state="clear" if context.model.has(REFIT) else "unchecked", summary=result.summary, links=links)
    first, proposals = named[0], []
    for cause in named:
        held_out = [] if cause.candidate.doubted is None else data.targets.ids[cause.candidate.doubted]
        change = Drop(np.flatnonzero(data.labelled.ids.isin([*cause.rows, *held_out])))
        also = f" The rule also takes {counted(len(held_out), 'held-out row')}." if len(held_out) else ""
        question = f"Can the model do without predicting rows with {cause.rule}?" if cause.candidate.is_feature else ""
        proposal = Proposal(change, cause.summary + also, cause.gain, [Fold(change, cause.judges)], question)
        proposals.append(replace(proposal, may_gain_little=cause.is_plain, doubted=cause.doubted))
    finding = Finding(
        state="fault" if first.is_confirmed else "observation",
        summary=first.summary + (f" There are {len(named)} causes in all." if len(named) > 1 else ""),
        lead=first.summary,
        subject=first.rule,
        badge="suspect",
        is_notable=True,
        rows=first.rows,
        links=[Link("See the rows", "overview", "causes", _RULES_PAGE)],
        proposals=proposals,
        remarks=remarks,
    )
    return finding.with_cost_of(first.gain) if first.is_confirmed and first.gain is not None else finding


DIAGNOSIS = Diagnosis("causes", "Causes", "harmful groups of rows", find)
