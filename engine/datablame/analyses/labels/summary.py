"""What the audit found, in counts and in words."""

from dataclasses import dataclass

import numpy as np

from datablame.analyses.labels.findings import Findings


@dataclass(frozen=True)
class Conclusion:
    """Its fields are the result's `attrs`."""

    can_judge: bool
    summary: str
    estimated_wrong: int
    estimated_range: tuple[int, int]
    """From the wrong labels that are plain to see, to all that the predictions dispute or cannot assess."""
    disputed: int
    """Labels that the predictions go against, whether as mistakes or as overlap."""

    def notes(self) -> list[str]:
        if not self.can_judge or self.disputed <= 2 * self.estimated_wrong + 10:
            return []
        low, high = self.estimated_range
        return [
            f"Models that never saw them disagree with {self.disputed:,} labels. Most look like classes that "
            f"overlap, but mistakes that follow the features look the same, so from {low:,} to {high:,} may be wrong. "
            "Go on past the flagged rows while the hit rate holds."
        ]


def conclude(findings: Findings, flagged_count: int) -> Conclusion:
    row_count, is_assessed = len(findings.score), findings.is_assessed
    scores = findings.score[is_assessed]
    expected = float(scores.sum())
    margin = 2 * float(np.sqrt(scores @ (1 - scores)))
    low = round(max(expected - margin, 0))
    high = round(max(expected + margin, int(findings.is_disputed[is_assessed].sum()))) + row_count - len(scores)
    high = min(high, row_count)
    if not is_assessed.any():
        summary = f"The features say too little about the label to judge which of the {row_count:,} labels are wrong."
    elif not flagged_count and high > max(0.05 * row_count, 2):
        summary = (
            f"None of the {row_count:,} labels is clearly wrong, but the features cannot vouch for {high:,} of them."
        )
    elif not flagged_count and not round(expected):
        summary = f"None of the {row_count:,} labels looks wrong."
    else:
        summary = (
            f"About {round(expected):,} of {row_count:,} labels ({expected / row_count:.1%}) look wrong, and "
            f"{flagged_count:,} {'is' if flagged_count == 1 else 'are'} flagged for review."
        )
    return Conclusion(
        can_judge=bool(is_assessed.any()),
        summary=summary,
        estimated_wrong=round(expected),
        estimated_range=(low, high),
        disputed=int(findings.is_disputed.sum()),
    )
