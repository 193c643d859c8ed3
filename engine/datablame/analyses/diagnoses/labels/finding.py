"""The label audit as a finding: how many labels are flagged, where they lie, and what taking the suggestions gains."""

from dataclasses import replace

import numpy as np

from datablame import wording
from datablame.analyses.diagnoses.finding import Bar, Diagnosis, Finding, Link, counts
from datablame.analyses.diagnoses.labels import label_issues, relabelling, review
from datablame.analyses.diagnoses.rules import candidates, columns, search
from datablame.analyses.diagnoses.rules.candidates import Candidate
from datablame.context.study_context import StudyContext
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array

_CONCENTRATION_MERIT = 5.0
"""Odds of about 150 to 1 against chance."""
_MANY = 0.03
"""Fewer flagged labels than this share are a fault only if mending them helps. So are more, if all may be right."""


def find(context: StudyContext, metric: Sliced) -> Finding:
    issues, data = label_issues.issues(context), context.raw_rows
    flagged = np.flatnonzero(issues.flagged)
    if not len(flagged):
        return Finding(state="clear" if issues.can_judge else "unchecked", summary=issues.summary, badge="none flagged")
    count, total, in_training = len(flagged), len(data.labelled), issues.flagged[data.train_positions]
    lead = f"{count:,} of the {total:,} labels {'are' if count > 1 else 'is'} flagged as wrong."
    bars, rule = counts(("flagged", count), ("other labels", total - count)), ""
    for place in candidates.remembered(context, ("flags", in_training), lambda: _concentration(context, in_training)):
        rule, there, elsewhere = place.rule, in_training[place.rows], in_training[~place.rows]
        lead += f" {wording.share(there.sum() / in_training.sum())} of them have {rule}."
        bars = (
            Bar("flagged there", there.mean(), wording.share(there.mean()), is_bad=True),
            Bar("elsewhere", elsewhere.mean(), wording.share(elsewhere.mean())),
        )

    if decided := int(review.Answers.of(data, review.history_of(context)).is_decided[flagged].sum()):
        lead += f" The review has dealt with {'all' if decided == count else f'{decided:,}'} of them."
    if issues.count.basis in ("verified", "sample"):
        lead += f" In all, {issues.count.low:,} to {issues.count.high:,} are wrong."
    proposal = relabelling.proposal(context, metric, issues.count)
    gain, are_many = proposal.gain, count > _MANY * total and issues.count.low > 0
    finding = Finding(
        state="fault" if are_many or (gain is not None and gain.is_real) else "observation",
        summary=lead,
        lead=lead,
        subject=rule,
        rows=data.labelled.ids[flagged].tolist(),
        bars=bars,
        links=[Link("Review them", "labels", "review")],
        proposals=[proposal],
    )
    if gain is None:
        return finding
    if not gain.is_real:
        return replace(finding, summary=f"{lead} Taking the suggested labels: {gain.outcome}.", cost=0.0)
    return replace(finding.with_cost_of(gain), summary=f"{lead} The flagged labels {gain.harm}.")


def _concentration(context: StudyContext, is_flagged: Array) -> list[Candidate]:
    """The rule, if there is one, for where a third or more of the flagged labels lie."""
    table = columns.of_study(context)
    found = search.best_rules(table.others, table.train, is_flagged, 1, least_merit=_CONCENTRATION_MERIT, length=2)
    places = [Candidate.of(one, table, "") for one in found]
    return [place for place in places if 3 * is_flagged[place.rows].sum() > is_flagged.sum()]


DIAGNOSIS = Diagnosis("labels", "Wrong labels", "wrong labels", find)
