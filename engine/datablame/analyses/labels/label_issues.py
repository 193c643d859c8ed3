"""Which labels are wrong?"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import linear_estimate
from datablame.analyses.labels import audit, copies, duplicates, summary
from datablame.context.study_context import StudyContext
from datablame.data.fingerprints import fingerprints
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.store import process_memory


def issues(context: StudyContext) -> pd.DataFrame:
    found, data = findings(context), context.raw_rows
    table = audit.table(data, found, found["conflicts"])
    table["harm"] = found["harm"]
    conclusion = summary.conclude(data, found, table["flagged"].to_numpy())
    warnings, notes = list(context.warnings), summary.notes(data, found, conclusion)
    if not conclusion.can_judge:
        warnings.append(conclusion.summary)
    if context.model_inputs is context.raw_rows:
        notes += context.encoding_notes
    notes += context.linear_proxy.notes("How much a label hurts is")
    table.attrs.update(vars(conclusion), warnings=warnings, notes=notes)
    return table


def findings(context: StudyContext) -> dict[str, Array]:
    def compute() -> dict[str, Any]:
        data, seed, given = context.model_inputs, context.definition.seed, context.definition.model
        expect("Auditing the labels", 1.5 * audit.seconds(len(data.labelled)))
        votes = (
            given.model is not None
            and not given.is_net
            and len(data.train) <= audit.OWN_MODEL_ROWS
            and context.model.has(REFIT)
        )
        twins = pd.factorize(fingerprints(context.used_features(context.raw_rows.labelled)))[0]
        points = context.points.embed(context.embedded_rows.labelled)
        relatives = copies.find(data.labelled, twins=twins, points=points, seed=seed)
        model_vote = audit.by_folds(context.model.get(REFIT), data, relatives.units, seed) if votes else None
        found = audit.run(data, points, relatives, model_vote, seed)
        del points
        if len(data.labelled) > 200_000:
            process_memory.release()
        harm = np.full(len(data.labelled), np.nan)
        harm[data.train_positions] = linear_estimate.gain_of_each_relabelling(
            context, found["suggested"][data.train_positions]
        )
        return found | {
            "harm": harm,
            "conflicts": duplicates.conflicts(twins, data.labelled.labels),
            "refit_failed": votes and model_vote is None,
        }

    return context.cache.remember(("audit", context.encoding_notes), compute)


def duplicated(context: StudyContext) -> pd.DataFrame:
    data = context.raw_rows
    tests = fingerprints(context.used_features(data.targets)) if data.has_test else None
    return duplicates.table(data, fingerprints(context.used_features(data.labelled)), tests)
