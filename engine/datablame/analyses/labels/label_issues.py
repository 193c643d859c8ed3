"""The tables of wrong labels and of duplicates, as a study returns them."""

import pandas as pd

from datablame.analyses.labels import audit, duplicates, harm, reasons, summary
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.fingerprints import fingerprints
from datablame.data.target_types.texts import refuse_texts
from datablame.numerics.arrays import Array


def issues(context: StudyContext, measure: Measure = None) -> pd.DataFrame:
    """One row for each labelled row, with the conclusion, warnings and notes in `attrs`.

    `harm` is to the metric that `attrs["harm_to"]` names, or to the loss if that is None.
    """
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
    warnings = list(context.warnings)
    if not conclusion.can_judge:
        warnings.append(conclusion.summary)
    notes = conclusion.notes() + findings.notes.tolist()
    if result.refit_failed:
        notes.append("Your model could not be refitted in folds, so it has no vote.")
    if context.model_inputs is context.raw_rows:
        notes += context.encoding_notes
    notes += context.linear_proxy.notes("How much a label hurts is")
    table.attrs.update(
        vars(conclusion), warnings=warnings, notes=notes, harm_to=None if metric is None else metric.title
    )
    return table


def similar_rows(context: StudyContext) -> Array:
    """Positions of each labelled row's most similar rows: (rows, up to 10), with -1 where there are too few."""
    return audit.run(context).neighbours


def duplicated(context: StudyContext) -> pd.DataFrame:
    refuse_texts(context.raw_rows.target_type, "Comparing the labels of copies")
    data = context.raw_rows
    test_hashes = fingerprints(context.used_features(data.targets)) if data.has_test else None
    return duplicates.table(data, fingerprints(context.used_features(data.labelled)), test_hashes)
