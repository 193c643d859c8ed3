"""One finding of each kind, in order of what matters, under one headline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from datablame.analyses.changes import refits
from datablame.analyses.diagnoses.finding import Finding, State
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.errors import UnavailableError
from datablame.progress import in_stages
from datablame.remarks import Remark
from datablame.store.digest import digest

_MOSTLY = 0.5
"""A plain majority, so that at most one of two separate faults explains a symptom."""


@dataclass(frozen=True, eq=False)
class Overview:
    findings: list[Finding]
    """The faults first, the costliest of them first."""
    metric: str = ""

    @classmethod
    def of(cls, findings: Iterable[Finding], metric: str = "") -> "Overview":
        in_usual_order = sorted(findings, key=lambda one: list(DIAGNOSES).index(one.kind))
        told = [_unless_explained(one, in_usual_order) for one in in_usual_order]

        def weight(finding: Finding) -> float:
            """A fault that holds most of another's rows is its root, so it weighs at least as much."""
            within = [one for one in told if one.state == finding.state and _lies_in(one, finding)]
            return max(float(np.nan_to_num(one.cost)) for one in (finding, *within))

        return cls(sorted(told, key=lambda one: (get_args(State).index(one.state), -weight(one))), metric)

    @property
    def headline(self) -> str:
        """The main fault or, with none, the main doubt, what was looked for and what could not be."""
        if self.findings[0].state == "fault":
            return self.findings[0].headline
        if not any(one.checked for one in self.findings):
            return "None of these checks applies to this model. Explain and Memorization do."
        told = [one for one in self.findings if one.is_notable][:1]
        opening = f"No fault was confirmed. {told[0].headline}" if told else "No fault was found."
        return " ".join([opening, *self.coverage(told)])

    @property
    def remarks(self) -> list[Remark]:
        """What the findings' figures rest on, each said once."""
        return list(dict.fromkeys(remark for finding in self.findings for remark in finding.remarks))

    def coverage(self, told: Sequence[Finding] = ()) -> list[str]:
        """Sentences on what was looked for, what is worth a look beside what is `told`, and what could not be seen."""
        looked_for = [DIAGNOSES[one.kind].looks_for for one in self.findings if one.state == "clear"]
        noted = [one.title.lower() for one in self.findings if one.state == "observation" and one not in told]
        unseen = [one.blind_spot if one.checked else DIAGNOSES[one.kind].looks_for for one in self.findings]
        lists = {"Looked for, and not found": looked_for, "Worth a look": noted, "These inputs cannot show": unseen}
        return [f"{opening}: {', '.join(filter(None, names))}." for opening, names in lists.items() if any(names)]

    def to_frame(self) -> pd.DataFrame:
        columns = {name: [getattr(one, name) for one in self.findings] for name in ("found", "checked", "cost")}
        table = pd.DataFrame(columns, pd.Index([one.kind for one in self.findings], name="kind"))
        table["summary"] = [str(one.summary) for one in self.findings]
        table["rows"] = [list(one.rows) for one in self.findings]
        table["columns"] = [list(one.columns) for one in self.findings]
        table["fault"] = [one.state == "fault" for one in self.findings]
        table["gain"] = [one.gain for one in self.findings]
        return table


def overview(context: StudyContext, measure: Measure = None) -> Overview:
    found = in_stages(lambda kind: find(context, kind, measure), list(DIAGNOSES), "Looking for faults")
    return Overview.of(found, measures.scale_of(context, measures.judging_metric(context, measure)).title)


def find(context: StudyContext, kind: str, measure: Measure = None) -> Finding:
    diagnosis, metric = DIAGNOSES[kind], measures.judging_metric(context, measure)
    key = (digest(measures.cache_key(context, metric)), context.definition.decisions, context.definition.skipped)
    try:  # A repair and a report ask again.
        finding = context.kept(f"finding of {kind}", key, lambda: diagnosis.find(context, metric))
    except UnavailableError as reason:
        finding = Finding(state="unchecked", summary=Remark.note("judge", *reason.parts))
    remarks = list(finding.remarks)
    if finding.gain is not None:
        remarks += [one for one in finding.gain.remarks if one.kind == "fit"] + refits.reproduction_warnings(context)
    return replace(finding, kind=kind, title=finding.title or diagnosis.title, remarks=remarks)


def _unless_explained(finding: Finding, findings: list[Finding]) -> Finding:
    """A symptom is not reported again beside the fault that explains it."""
    for root in findings:
        if finding.found and root.state == "fault" and finding.kind in root.explains and _covers(root, finding):
            summary = f"What stands out here follows from the finding under {root.title}."
            return Finding(state="clear", summary=summary, badge="explained", kind=finding.kind, title=finding.title)
    return finding


def _covers(root: Finding, symptom: Finding) -> bool:
    """Whether most of the symptom's rows are the root's, or most of its cost is."""
    carries_it = _lies_in(root, symptom) and root.cost > _MOSTLY * symptom.cost
    return not root.rows or _lies_in(symptom, root) or carries_it


def _lies_in(part: Finding, whole: Finding) -> bool:
    return len(set(part.rows).intersection(whole.rows)) > _MOSTLY * len(part.rows)
