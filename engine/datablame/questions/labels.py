"""Which labels are wrong?"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import changes
from datablame.analyses.labels import audit, duplicates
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
    notes = ["The label is skewed, so it is judged on a log scale."] * bool(found["is_log"])
    notes += ["Your model could not be refitted in folds, so it has no vote."] * bool(found["own_failed"])
    disputed = int(((found["departure"] > 0.5) | table["flagged"]).sum()) if data.task == "classification" else 0
    notes += bench.encoding_notes * (bench.data is bench.read) + bench.stand_in_notes("How much a label hurts is")
    if disputed > 2 * found["chance"].sum() + 10:
        notes.insert(
            0,
            f"Models that never saw them disagree with {disputed:,} labels. Most look like classes that overlap, "
            "but mistakes that follow the features look the same, so go on past the flagged rows while the hit "
            "rate holds.",
        )
    table.attrs.update(
        estimated_wrong=round(float(found["chance"].sum())),
        disputed=disputed,
        warnings=list(bench.warnings),
        notes=notes,
    )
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
        own = audit.by_folds(bench.model.get(REFIT), data, seed) if votes else None
        twins = pd.factorize(fingerprints(bench.used(bench.read.given)))[0]
        found = audit.run(data, bench.points.embed(bench.embedded.given), twins, own, seed)
        if len(data.given) > 200_000:
            memory.release()
        harm = np.full(len(data.given), np.nan)
        harm[data.train_places] = changes.gain_of_each(
            bench.linear_head, found["suggested"][data.train_places], bench.head_targets.take(bench.choosing)
        )
        return found | {
            "harm": harm,
            "conflicts": duplicates.conflicts(twins, data.given.labels),
            "own_failed": votes and own is None,
        }

    return bench.cache.remember(("audit", bench.encoding_notes), compute)


def duplicated(bench: Workbench) -> pd.DataFrame:
    data = bench.read
    tests = fingerprints(bench.used(data.targets)) if data.has_test else None
    return duplicates.table(data, fingerprints(bench.used(data.given)), tests)
