"""What the label audit finds: a line for each row, and how many labels are wrong."""

from dataclasses import dataclass

import pandas as pd

from datablame.analyses.diagnoses.labels import audit, harm, reasons, summary
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array
from datablame.remarks import Remark


@dataclass(frozen=True, eq=False)
class LabelIssues:
    table: pd.DataFrame
    """By the id of each labelled row: `label`, `suggested`, `score`, `flagged`, `reason`, `alternative` and `harm`."""
    summary: str
    can_judge: bool
    """False if the features say too little about the label."""
    estimated_wrong: int
    estimated_range: tuple[int, int]
    disputed: int
    """Labels that the predictions go against, whether as mistakes or as overlap."""
    harm_to: str | None
    """The title of the metric that `harm` is to. None for the loss."""
    remarks: tuple[Remark, ...]
    """The audit's own notes and warnings. The study's warnings are not among them."""

    @property
    def flagged(self) -> Array:
        return self.table["flagged"].to_numpy()

    @property
    def notes(self) -> list[Remark]:
        return [remark for remark in self.remarks if remark.level != "warning"]

    @property
    def warnings(self) -> list[Remark]:
        return [remark for remark in self.remarks if remark.level == "warning"]


def issues(context: StudyContext, measure: Measure = None) -> LabelIssues:
    data, result = context.raw_rows, audit.run(context)
    findings, label_audit, decode = result.findings, audit.for_target_type(data), data.target_type.decode
    is_flagged = (findings.score > 0.5) & (findings.alternative != data.labelled.labels)
    metric = harm.metric_to_follow(context, measure)
    columns = {
        "label": decode(data.labelled.labels),
        "suggested": decode(label_audit.suggested(findings, is_flagged)),
        "score": findings.score,
        "flagged": is_flagged,
        "reason": reasons.with_conflicts(label_audit.reasons(findings, result.neighbours), result.in_conflict),
        "alternative": decode(findings.alternative),
        "harm": result.harm if metric is None else harm.to_metric(context, metric, findings.alternative),
    }
    table = pd.DataFrame(columns, data.labelled.ids)

    conclusion = summary.conclude(findings, flagged_count=int(is_flagged.sum()))
    notes = conclusion.notes() + findings.notes.tolist()
    if result.refit_failed:
        notes.append("Your model could not be refitted in folds, so it has no vote.")
    if context.model_inputs is context.raw_rows:
        notes += context.encoding_notes
    notes += context.linear_proxy.notes("How much a label hurts is")
    remarks = [Remark.note("label", note) for note in notes]
    if not conclusion.can_judge:
        remarks.append(Remark.warning("label", conclusion.summary))
    harm_to = None if metric is None else metric.title
    return LabelIssues(table, **vars(conclusion), harm_to=harm_to, remarks=tuple(remarks))


def similar_rows(context: StudyContext) -> Array:
    """Positions of each labelled row's most similar rows: (rows, up to 10), with -1 where there are too few."""
    return audit.run(context).neighbours
