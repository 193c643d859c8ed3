"""One finding of each kind: causes, wrong labels, leaks and weak slices, each with its cost in the user's metric."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from datablame.analyses.causes import candidates, columns, search, wording
from datablame.analyses.causes.candidates import Candidate
from datablame.analyses.causes.causes import causes, judging_metric
from datablame.analyses.causes.weak_slices import weak_slices
from datablame.analyses.changes import intervals, refits
from datablame.analyses.changes.change import Change
from datablame.analyses.diagnoses.labels import label_issues
from datablame.analyses.labels import near_duplicates
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, UnavailableError, listing
from datablame.metrics.protocol import Metric, sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import expect

TITLES = {"causes": "Causes", "labels": "Wrong labels", "leaks": "Leaks", "slices": "Weak slices"}
_CONCENTRATION_MERIT = 5.0
_NEGLIGIBLE = 0.002


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    kind: str
    summary: str
    lead: str = ""
    """The start of the summary, where that is too long for a headline."""
    found: bool = False
    checked: bool = True
    """False where the study does not allow this check. The summary then says why."""
    is_fault: bool = False
    """Whether what was found is a fault of the data. A slice can be hard with nothing wrong."""
    has_suspects: bool = False
    """Whether there are rules that were not confirmed."""
    cost: float = np.nan
    """How far it worsens the metric or, for a leak, flatters it. NaN where that is not known."""
    cost_in_words: str = ""
    rule: str = ""
    """The rule in the summary, if it has one."""
    rows: list[Hashable] = field(default_factory=list)
    """Ids of training rows or, for a weak slice, of targets."""
    bars: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A small picture: by name, a `value`, its `text`, and whether it `is_bad`."""

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def headline(self) -> str:
        return self.lead or self.summary


def find(context: StudyContext, kind: str, measure: Measure = None) -> Finding:
    metric = judging_metric(context, measure)
    try:
        return _FINDERS[kind](context, metric, measure)
    except UnavailableError as reason:
        return Finding(kind=kind, summary=str(reason), checked=False)


def by_cost(findings: Iterable[Finding]) -> list[Finding]:
    """The faults first, the costliest of them first."""
    in_usual_order = sorted(findings, key=lambda one: list(TITLES).index(one.kind))
    return sorted(in_usual_order, key=lambda one: (not one.is_fault, not one.found, -np.nan_to_num(one.cost)))


def headline(findings: Iterable[Finding]) -> str:
    ordered = by_cost(findings)
    if ordered[0].is_fault:
        return ordered[0].headline
    if not any(one.checked for one in ordered):
        return "None of these checks applies to this model. Explain and Memorization do."
    if unchecked := [one.title.lower() for one in ordered if not one.checked]:
        return f"No fault was found, but these could not be checked: {', '.join(unchecked)}."
    if any(one.has_suspects for one in ordered):
        return "No fault was confirmed, though some groups of training rows are suspect."
    return "A clean bill of health: no harmful group of rows, wrong label or leak was found."


def overview(context: StudyContext, measure: Measure = None) -> pd.DataFrame:
    """By kind of finding, the costliest first: whether it was `found`, its `cost`, its `summary` and its `rows`."""
    findings = by_cost(find(context, kind, measure) for kind in TITLES)
    table = pd.DataFrame(
        {name: [getattr(one, name) for one in findings] for name in ("found", "checked", "cost", "summary", "rows")},
        pd.Index([one.kind for one in findings], name="kind"),
    )
    metric = wording.title_of(judging_metric(context, measure))
    table.attrs.update(summary=headline(findings), metric=metric, warnings=list(context.warnings))
    return table


def _of_causes(context: StudyContext, metric: Metric, measure: Measure) -> Finding:
    table = causes(context, measure=measure)
    confirmed = table[table["confirmed"]]
    if confirmed.empty and table.attrs["has_anomaly"]:
        first = table.iloc[0]
        named = {"rule": first["rule"], "rows": first["rows"], "cost_in_words": "suspect"}
        return Finding(kind="causes", summary=first["summary"], found=True, is_fault=True, **named)
    if confirmed.empty:
        return Finding(
            kind="causes", summary=table.attrs["summary"], checked=context.model.has(REFIT), has_suspects=len(table) > 0
        )
    harm, value = -confirmed["retrained"].iloc[0], table.attrs["value"]
    more = f" There are {len(confirmed)} causes in all." if len(confirmed) > 1 else ""
    return Finding(
        kind="causes",
        summary=table.attrs["summary"] + more,
        lead=table.attrs["summary"],
        found=True,
        is_fault=True,
        cost=harm,
        cost_in_words=f"costs {_amount(metric, harm, value)}",
        rule=confirmed["rule"].iloc[0],
        rows=confirmed["rows"].iloc[0],
        bars=_pair(metric, {"with them": value, "without them": value + sign(metric) * harm}),
    )


def _of_labels(context: StudyContext, metric: Metric, measure: Measure) -> Finding:
    audit, data = label_issues.issues(context), context.raw_rows
    issues = audit.table
    is_flagged = issues["flagged"].to_numpy()
    if not is_flagged.any():
        return Finding(kind="labels", summary=audit.summary, checked=audit.can_judge)
    count, in_training = int(is_flagged.sum()), is_flagged[data.train_positions]
    sentences = [f"{count:,} of the {len(issues):,} labels {'are' if count > 1 else 'is'} flagged as wrong."]
    bars, rule = _counts({"flagged": count, "other labels": len(issues) - count}), ""
    for place in candidates.remembered(context, ("flags", in_training), lambda: _concentration(context, in_training)):
        rule = place.rule
        sentences.append(f"{wording.share(in_training[place.rows].sum() / in_training.sum())} of them have {rule}.")
        shares = {"flagged there": in_training[place.rows].mean(), "elsewhere": in_training[~place.rows].mean()}
        bars = _bars(shares, map(wording.share, shares.values()))
    finding = Finding(
        kind="labels",
        summary=" ".join(sentences),
        lead=" ".join(sentences),
        found=True,
        is_fault=True,
        rule=rule,
        rows=issues.index[is_flagged].tolist(),
        bars=bars,
    )
    outcome = _relabelled(context, metric, issues)
    if outcome is None:
        return finding
    if outcome.low <= 0:
        summary = f"{finding.summary} Taking the suggested labels brings no clear gain."
        return replace(finding, summary=summary, cost=0.0)
    harm = wording.harm(metric, harmed=outcome.before, unharmed=outcome.after)
    return replace(
        finding,
        summary=f"{finding.summary} The flagged labels {harm}.",
        cost=outcome.gain,
        cost_in_words=f"costs {_amount(metric, outcome.gain, outcome.before)}",
    )


def _concentration(context: StudyContext, is_flagged: Array) -> list[Candidate]:
    """The rule, if there is one, for where a good part of the flagged labels lie."""
    table = columns.of_study(context)
    expect("Locating the flagged labels", search.rough_seconds(len(table.train), len(table.others)))
    found = search.best_rules(table.others, table.train, is_flagged, count=1, max_conditions=2)
    places = [Candidate.of(one, table, "") for one in found if one.merit > _CONCENTRATION_MERIT]
    return [place for place in places if 3 * is_flagged[place.rows].sum() > is_flagged.sum()]


def _relabelled(context: StudyContext, metric: Metric, issues: pd.DataFrame) -> intervals.MetricChange | None:
    """What taking every suggestion does on the evaluation targets, if that can be told."""
    data = context.model_inputs
    sliced = Sliced(metric, np.delete(np.arange(len(data.targets)), context.selection_targets))
    labels, is_flagged = data.labelled.labels.copy(), issues["flagged"].to_numpy()
    labels[is_flagged] = data.target_type.encode(issues["suggested"][is_flagged].tolist())
    change = Change(np.ones(len(labels), bool), labels)
    if not context.model.has(REFIT) or not change.can_train(data) or len(sliced.positions) < 2:
        return None
    if not sliced.applies_to(data.targets, context.predictions(data.targets)):
        return None
    try:
        after = refits.refitted(context, change.in_training(data), tune=False)
    except ModelError:
        return None
    return intervals.compare(sliced, data.targets, refits.unchanged(context, tune=False), after)


def _of_leaks(context: StudyContext, metric: Metric, measure: Measure) -> Finding:
    copies, data = near_duplicates.table(context), context.raw_rows
    leaked, leaking_columns = copies.attrs["leaked_targets"], copies.attrs["leaking_columns"]
    if not leaked and not leaking_columns:
        subject = "No test row has a copy among the training rows, and no" if data.has_test else "No"
        return Finding(kind="leaks", summary=f"{subject} column gives the label away.")
    sentences = [f"The column {listing([name])} seems to give the label away." for name in leaking_columns[:2]]
    finding = Finding(kind="leaks", summary="", found=True, is_fault=True)
    if leaked:
        verb = "have" if len(leaked) > 1 else "has"
        sentences.append(
            f"{len(leaked):,} of the {len(data.targets):,} test rows {verb} a copy or a near copy in the training data."
        )
        rows = copies.index[copies["test_row"].notna()].tolist()
        bars = _counts({"with a copy": len(leaked), "other test rows": len(data.targets) - len(leaked)})
        finding = replace(finding, rows=rows, bars=bars)
        if not (trained_on := data.targets.ids.isin(copies.attrs["trained_on_targets"])).any():
            sentences.append("The model was fitted without those copies.")
        elif (figures := _with_and_without(context, metric, trained_on)) is not None:
            sentences.append(
                f"The test {wording.title_of(metric)} is {' with them and '.join(wording.figures(*figures))} without."
            )
            flattery = sign(metric) * (figures[0] - figures[1])
            flattery *= flattery > _NEGLIGIBLE * abs(figures[1])
            words = f"hides {_amount(metric, flattery, figures[1])}"
            finding = replace(finding, cost=abs(flattery), cost_in_words=words if flattery else "")
    if leaking_columns:  # Then no figure of the model can be believed.
        finding = replace(finding, cost=np.inf, cost_in_words="")
    return replace(finding, summary=" ".join(sentences), lead=sentences[0])


def _with_and_without(context: StudyContext, metric: Metric, is_leaked: Array) -> tuple[float, float] | None:
    targets = context.model_inputs.targets
    predictions, others = context.predictions(targets), Sliced(metric, np.flatnonzero(~is_leaked))
    if not others.applies_to(targets, predictions):
        return None
    return metric.value(targets, predictions), others.value(targets, predictions)


def _of_slices(context: StudyContext, metric: Metric, measure: Measure) -> Finding:
    """Only a lack of training rows is a fault of its own. Another slice is hard, or the symptom of a cause."""
    table = weak_slices(context, measure=measure)
    confirmed = table[table["confirmed"]].sort_values("too_few", ascending=False, kind="stable")
    if confirmed.empty:
        return Finding(kind="slices", summary=table.attrs["summary"])
    first = confirmed.iloc[0]
    finding = Finding(
        kind="slices",
        summary=first["summary"],
        found=True,
        rule=first["rule"],
        rows=first["rows"],
        bars=_pair(metric, {"there": first["value"], "elsewhere": first["others"]}),
    )
    figures = _with_and_without(context, metric, context.raw_rows.targets.ids.isin(first["rows"]))
    if not first["too_few"] or figures is None:
        return finding
    cost = max(sign(metric) * (figures[1] - figures[0]), 0)
    words = f"costs up to {_amount(metric, cost, figures[0])}"
    return replace(finding, is_fault=True, cost=cost, cost_in_words=words)


def _amount(metric: Metric, cost: float, harmed: float) -> str:
    if metric.name == "loss" and cost < harmed:
        return f"{wording.share(cost / (harmed - cost))} more loss"
    return f"{cost:.2g} in {wording.title_of(metric)}"


def _pair(metric: Metric, figures: dict[str, float]) -> pd.DataFrame:
    (bad_name, bad), (good_name, good) = figures.items()
    return _bars({f"{wording.title_of(metric)} {bad_name}": bad, good_name: good}, wording.figures(bad, good))


def _counts(counts: Mapping[str, int]) -> pd.DataFrame:
    return _bars(counts, (f"{count:,}" for count in counts.values()))


def _bars(values: Mapping[str, float], texts: Iterable[str]) -> pd.DataFrame:
    """The first of the two is the bad one."""
    return pd.DataFrame({"value": list(values.values()), "text": list(texts), "is_bad": [True, False]}, list(values))


_FINDERS: dict[str, Callable[[StudyContext, Metric, Measure], Finding]] = {
    "causes": _of_causes,
    "labels": _of_labels,
    "leaks": _of_leaks,
    "slices": _of_slices,
}
