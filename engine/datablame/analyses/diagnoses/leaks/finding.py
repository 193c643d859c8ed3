"""Leaks as a finding: test rows that the model was trained on, and columns that give the label away."""

from dataclasses import replace

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Drop
from datablame.analyses.diagnoses.finding import Diagnosis, Finding, Link, Proposal, counts
from datablame.context.study_context import StudyContext
from datablame.data import column_warnings
from datablame.errors import listing
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT


def find(context: StudyContext, metric: Sliced) -> Finding:
    data = context.raw_rows
    leaked = np.unique(data.copies[:, 1]).tolist()
    leaking_columns = column_warnings.leaking_columns(data, context.unused_columns)
    if not leaked and not leaking_columns:
        subject = "No test row has a copy among the training rows, and no" if data.has_test else "No"
        return Finding(state="clear", summary=f"{subject} column gives the label away.")
    sentences = [f"The column {listing([name])} seems to give the label away." for name in leaking_columns[:2]]
    finding = Finding(state="fault", summary="", columns=leaking_columns, links=[Link("See the columns", "data")])
    if leaked:
        verb = "have" if len(leaked) > 1 else "has"
        sentences.append(
            f"{len(leaked):,} of the {len(data.targets):,} test rows {verb} a copy or a near copy in the training data."
        )
        rows = data.labelled.ids[np.unique(data.copies[:, 0])]
        change, gain = Drop(data.labelled.ids.get_indexer(rows)), None
        if data.leaked is None:
            sentences.append("The model was fitted without those copies.")
        elif context.model.has(REFIT) and change.corrections(data).can_train(data):
            gain = judge.propose(context, change, metric)
            sentences.append(f"Without those copies, the test {gain.movement}.")
            finding = replace(finding, cost=max(-gain.size, 0))
        finding = replace(
            finding,
            rows=rows.tolist(),
            bars=counts(("with a copy", len(leaked)), ("other test rows", len(data.targets) - len(leaked))),
            links=[Link("See the copies", "labels", "copies")],
            proposals=[Proposal(change, sentences[-2], gain)],
        )
    if leaking_columns:  # Then no figure of the model can be believed.
        finding = replace(finding, cost=np.inf)
    return replace(finding, summary=" ".join(sentences), lead=sentences[0])


DIAGNOSIS = Diagnosis("leaks", "Leaks", "leaks", find)
