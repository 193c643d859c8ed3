"""Which labels are wrong?"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import changes
from datablame.analyses.labels import audit, copies, duplicates, summary
from datablame.data.fingerprints import fingerprints
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.store import memory
from datablame.workbench import Workbench


def issues(bench: Workbench) -> pd.DataFrame:
    found, data = findings(bench), bench.read
    table = audit.table(data, found, found["conflicts"])
    table["harm"] = found["harm"]
    conclusion = summary.conclude(data, found, table["flagged"].to_numpy())
    warnings, notes = list(bench.warnings), summary.notes(data, found, conclusion)
    if not conclusion.can_judge:
        warnings.append(conclusion.summary)
    if bench.data is bench.read:
        notes += bench.encoding_notes
    notes += bench.stand_in_notes("How much a label hurts is")
    table.attrs.update(vars(conclusion), warnings=warnings, notes=notes)
    return table


def findings(bench: Workbench) -> dict[str, Array]:
    def compute() -> dict[str, Any]:
        data, seed, given = bench.data, bench.inputs.seed, bench.inputs.model
        expect("Auditing the labels", 1.5 * audit.seconds(len(data.given)))
        votes = (
            given.model is not None
            and not given.is_net
            and len(data.train) <= audit.OWN_MODEL_ROWS
            and bench.model.has(REFIT)
        )
        twins = pd.factorize(fingerprints(bench.used(bench.read.given)))[0]
        points = bench.points.embed(bench.embedded.given)
        relatives = copies.find(data.given, twins=twins, points=points, seed=seed)
        model_vote = audit.by_folds(bench.model.get(REFIT), data, relatives.units, seed) if votes else None
        found = audit.run(data, points, relatives, model_vote, seed)
        del points
        if len(data.given) > 200_000:
            memory.release()
        harm = np.full(len(data.given), np.nan)
        harm[data.train_places] = changes.gain_of_each(
            bench.linear_head, found["suggested"][data.train_places], bench.head_targets.take(bench.choosing)
        )
        return found | {
            "harm": harm,
            "conflicts": duplicates.conflicts(twins, data.given.labels),
            "refit_failed": votes and model_vote is None,
        }

    return bench.cache.remember(("audit", bench.encoding_notes), compute)


def duplicated(bench: Workbench) -> pd.DataFrame:
    data = bench.read
    tests = fingerprints(bench.used(data.targets)) if data.has_test else None
    return duplicates.table(data, fingerprints(bench.used(data.given)), tests)
