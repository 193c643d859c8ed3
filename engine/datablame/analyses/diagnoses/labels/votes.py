"""Who gave which label, and how far each annotator can be relied on."""

import json
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse, stats

from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

_PEOPLE = "annotator|labell?er|labell?ed by|annotated by|rater|worker|turker|coder|grader|tagger|label source"
_PLACES = "source|vendor|lab|laboratory|site|provider|reviewer|judge"
"""These name the label's origin only if they are ignored. As features they may well say something about the class."""
UNKNOWN = "(unknown)"


@dataclass(frozen=True, eq=False)
class Votes:
    """Arrays with an entry for each vote. Every labelled row has at least one."""

    rows: Array
    annotators: Array
    """Positions in `names`."""
    labels: Array
    names: pd.Index

    @classmethod
    def anonymous(cls, labels: Array) -> "Votes":
        return cls(np.arange(len(labels)), np.zeros(len(labels), np.intp), labels, pd.Index([UNKNOWN]))

    def on(self, positions: Array) -> "Votes":
        """The votes on these rows, which are numbered anew in this order."""
        rows = pd.Index(positions).get_indexer(self.rows)
        return Votes(rows[rows >= 0], self.annotators[rows >= 0], self.labels[rows >= 0], self.names)

    def by_annotator(self) -> sparse.csr_matrix:
        """Counts: (rows, annotators)."""
        return sparse.csr_matrix((np.ones(len(self.rows), np.float32), (self.rows, self.annotators)))


def annotator_column(context: StudyContext) -> Hashable | None:
    """The column whose name says that it holds each label's annotator or source, if its values repeat."""
    rows, roles = context.raw_rows.labelled, context.definition.roles
    ignored = context.unused_columns.union(roles.ignore)
    for pattern, columns in ((_PEOPLE, rows.table.columns[1:]), (_PLACES, ignored)):
        for name in rows.table.columns[rows.table.columns.isin(list(columns))]:
            is_named = re.fullmatch(f"({pattern}) ?(id|name)?", str(name).replace("_", " ").strip(), re.IGNORECASE)
            if is_named and 1 < rows.table[name].nunique() <= len(rows) / 2:
                return cast(Hashable, name)
    return None


def are_named(context: StudyContext) -> bool:
    return context.definition.train.votes is not None or annotator_column(context) is not None


def of_study(context: StudyContext) -> Votes:
    """The study's table of votes. A row that has none there has its own label as its one vote."""
    rows, table, column = context.raw_rows.labelled, context.definition.train.votes, annotator_column(context)
    if table is None and column is None:
        return Votes.anonymous(rows.labels)
    names = pd.Series(UNKNOWN, rows.ids) if column is None else rows.table[column].astype(object).fillna(UNKNOWN)
    votes = pd.DataFrame({"row": np.arange(len(rows)), "annotator": names.to_numpy(), "label": rows.labels})
    if table is not None:
        cells = json.loads(f"[{','.join(table.iloc[rows.origins, 0])}]")
        given = pd.DataFrame([(row, *vote) for row, cell in enumerate(cells) for vote in cell], columns=votes.columns)
        given["label"] = rows.target_type.encode(given["label"].tolist())
        votes = pd.concat([given, votes[~votes["row"].isin(given["row"])]])
    annotators, distinct = pd.factorize(votes["annotator"])
    return Votes(votes["row"].to_numpy(np.intp), annotators, votes["label"].to_numpy(), pd.Index(distinct))


def annotator_table(votes: Votes, rows: Rows, chances: Array) -> pd.DataFrame:
    """By annotator, the least reliable first. `chances` are as in `Assessment`."""
    classes, count = rows.target_type.classes, len(votes.names)
    labels = votes.labels if len(classes) else np.zeros(len(votes.rows), np.intp)
    if_wrong = chances[votes.rows] * (labels[:, None] != np.arange(chances.shape[1]))
    sizes, wrong = np.bincount(votes.annotators), np.bincount(votes.annotators, if_wrong.sum(axis=1))
    low, high = stats.beta.ppf([[0.025], [0.975]], wrong + 0.5, sizes - wrong + 0.5)  # Jeffreys's interval.
    share = wrong / sizes
    table = pd.DataFrame(
        {"rows": sizes, "wrong_share": share, "low": np.minimum(low, share), "high": np.maximum(high, share)},
        votes.names.rename("annotator"),
    )
    confusions: list[list[str]] = [[] for _ in range(count)]
    if len(classes):
        by_pair = pd.DataFrame(if_wrong).groupby([votes.annotators, labels]).sum().stack()
        usual = by_pair[by_pair >= 1].sort_values(ascending=False).groupby(level=0).head(2)
        for annotator, label, truth in usual.index:
            confusions[annotator].append(f"{classes[label]} for {classes[truth]}")
    table["confusions"] = ["; ".join(words) for words in confusions]
    return table.sort_values("low", ascending=False, kind="stable")
