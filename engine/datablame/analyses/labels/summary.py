"""What the audit found, in counts and in words."""

from dataclasses import dataclass

import numpy as np

from datablame.data.rows import Dataset
from datablame.errors import listing
from datablame.numerics.arrays import Array


@dataclass(frozen=True)
class Conclusion:
    can_judge: bool
    summary: str
    estimated_wrong: int
    estimated_range: tuple[int, int]
    """From the wrong labels that are plain to see, to all that the views contradict or cannot judge."""
    disputed: int
    """Labels that the views vote against, whether as mistakes or as overlap."""


def conclude(data: Dataset, found: dict[str, Array], flagged: Array) -> Conclusion:
    """`found` is what `audit.run` returns."""
    chance, judged, rows = found["chance"], found["judged"], len(flagged)
    against = np.zeros(rows, bool)
    if data.task == "classification":
        against = flagged | (found["departure"] > 0.5)
    wrong = float(chance[judged].sum())
    margin = 2 * float(np.sqrt(chance[judged] @ (1 - chance[judged])))
    fewest = int(np.round(max(wrong - margin, 0)))
    most = int(np.round(max(wrong + margin, (against & judged).sum()) + (~judged).sum()))
    most, count = min(most, rows), int(flagged.sum())
    can_judge = bool(judged.any())
    if not can_judge:
        summary = f"The features say too little about the label to judge which of the {rows:,} labels are wrong."
    elif not count and most > max(0.05 * rows, 2):
        summary = f"None of the {rows:,} labels is clearly wrong, but the features cannot vouch for {most:,} of them."
    elif not count and not round(wrong):
        summary = f"None of the {rows:,} labels looks wrong."
    else:
        summary = (
            f"About {round(wrong):,} of {rows:,} labels ({wrong / rows:.1%}) look wrong, and {count:,} "
            f"{'is' if count == 1 else 'are'} flagged for review."
        )
    return Conclusion(
        can_judge=can_judge,
        summary=summary,
        estimated_wrong=round(wrong),
        estimated_range=(fewest, most),
        disputed=int(against.sum()),
    )


def notes(data: Dataset, found: dict[str, Array], conclusion: Conclusion) -> list[str]:
    """What a reader should know beside the conclusion."""
    said = []
    if conclusion.can_judge and conclusion.disputed > 2 * conclusion.estimated_wrong + 10:
        low, high = conclusion.estimated_range
        said.append(
            f"Models that never saw them disagree with {conclusion.disputed:,} labels. Most look like classes that "
            f"overlap, but mistakes that follow the features look the same, so from {low:,} to {high:,} may be wrong. "
            "Go on past the flagged rows while the hit rate holds."
        )
    if conclusion.can_judge and not found["judged"].all():
        names = data.classes[np.unique(data.labelled.labels[~found["judged"]])]
        said.append(f"The features say too little to judge the rows labelled {listing(names, 5)}, so none is flagged.")
    if found["is_log"]:
        said.append("The label is skewed, so it is judged on a log scale.")
    if found["refit_failed"]:
        said.append("Your model could not be refitted in folds, so it has no vote.")
    return said
