"""Running the audit on a study: predict each row without its label, then assess the label by its type."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.diagnoses.labels import copies, harm
from datablame.analyses.diagnoses.labels.class_audit import ClassAudit
from datablame.analyses.diagnoses.labels.findings import Audit, Findings
from datablame.analyses.diagnoses.labels.number_audit import NumberAudit
from datablame.analyses.diagnoses.labels.predictors import user_model
from datablame.analyses.diagnoses.labels.predictors.ensemble import Ensemble, expected_seconds
from datablame.context.study_context import StudyContext
from datablame.data import splits
from datablame.data.fingerprints import fingerprints
from datablame.data.rows import Dataset
from datablame.data.target_types.protocol import TaskName
from datablame.data.target_types.texts import refuse_texts
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.store import process_memory

AUDITS: dict[TaskName, type[Audit]] = {"classification": ClassAudit, "regression": NumberAudit}
_SIMILAR_ROWS = 10


@dataclass(frozen=True, eq=False)
class AuditResult:
    findings: Findings
    neighbours: Array
    """Positions of each row's most similar rows: (rows, up to 10), with -1 where there are too few."""
    in_conflict: Array
    """Whether an identical row has another label."""
    harm: Array
    """How far the targets' loss would fall with the alternative label. NaN for a held-out row."""
    refit_failed: bool


def for_target_type(data: Dataset) -> Audit:
    return AUDITS[data.target_type.task](data.labelled)


def run(context: StudyContext) -> AuditResult:
    """The audit of every labelled row, from the cache if it is there."""
    refuse_texts(context.raw_rows.target_type, "Finding wrong labels")
    arrays = context.cache.remember(("audit", context.encoding_notes), lambda: _compute(context))
    return AuditResult(
        findings=Findings(**{field.name: arrays[field.name] for field in fields(Findings)}),
        neighbours=arrays["neighbours"],
        in_conflict=arrays["in_conflict"],
        harm=arrays["harm"],
        refit_failed=bool(arrays["refit_failed"]),
    )


def _compute(context: StudyContext) -> dict[str, Any]:
    data, seed = context.model_inputs, context.seed
    audit = for_target_type(data)
    expect("Auditing the labels", 1.5 * expected_seconds(len(data.labelled)))
    feature_ids = pd.factorize(fingerprints(context.used_features(context.raw_rows.labelled)))[0]
    features = context.points.embed(context.embedded_rows.labelled)
    related = copies.find(data.labelled, feature_ids=feature_ids, features=features, seed=seed)

    model_outputs, refit_failed = None, False
    if data.labelled.probabilities is not None:
        model_outputs = audit.as_outputs(context.model.predictor.predict(data.labelled)).astype(np.float32)
    elif _refits_user_model(context):
        model_outputs = user_model.out_of_fold(
            context.model.get(REFIT), data, groups=related.groups, as_outputs=audit.as_outputs, seed=seed
        )
        refit_failed = model_outputs is None
    ensemble = Ensemble(features, related, may_train=_may_train(data, seed), seed=seed)
    findings = audit.run(ensemble, model_outputs)
    neighbours = ensemble.neighbours[:, :_SIMILAR_ROWS].copy()
    del features, ensemble
    if len(data.labelled) > 200_000:
        process_memory.release()

    return vars(findings) | {
        "neighbours": neighbours,
        "in_conflict": copies.conflicts(feature_ids, data.labelled.labels),
        "harm": harm.to_loss(context, findings.alternative),
        "refit_failed": refit_failed,
    }


def _refits_user_model(context: StudyContext) -> bool:
    model = context.definition.model
    if model.model is None or model.is_net:
        return False
    return len(context.model_inputs.train) <= user_model.MAX_ROWS and context.model.has(REFIT)


def _may_train(data: Dataset, seed: int) -> Array:
    """A mask of the labelled rows. Held-out rows that will evaluate the corrections have no say in them."""
    may_train = np.ones(len(data.labelled), bool)
    if data.holds_out:
        evaluation_ids = data.targets.ids[splits.evaluation_half(data.targets, seed)]
        may_train[data.labelled.ids.get_indexer(evaluation_ids)] = False
    return may_train
