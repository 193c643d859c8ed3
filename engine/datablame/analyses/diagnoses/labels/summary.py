"""What the audit found, in counts and in words."""

from dataclasses import dataclass

import numpy as np

from datablame.analyses.diagnoses.labels.findings import Findings

_SCORE_ERROR = 0.05
"""What the range allows for the scores' own error, as a share of their sum."""
_BLIND_SPOT = "mistakes that most similar rows share"


@dataclass(frozen=True)
class Conclusion:
    can_judge: bool
    summary: str
    estimated_wrong: int
    """The sum of the scores. It is too low where mistakes follow the features."""
    estimated_range: tuple[int, int]
    """From the wrong labels that are plain to see, to all that the features cannot vouch for."""
    disputed: int
    """Labels that the predictions go against, whether as mistakes or as overlap."""

    def notes(self) -> list[str]:
        if not self.can_judge or self.disputed <= 2 * self.estimated_wrong + 10:
            return []
        return [
            f"Models that never saw them disagree with {self.disputed:,} labels. Most look like classes that "
            "overlap, but mistakes that follow the features look the same, and then the scores are too low. "
            "Go on past the flagged rows while the hit rate holds."
        ]


def conclude(findings: Findings, flagged_count: int) -> Conclusion:
    is_assessed = findings.is_assessed
    scores = findings.score[is_assessed]
    expected = float(scores.sum())
    margin = 2 * float(np.sqrt(scores @ (1 - scores))) + _SCORE_ERROR * expected
    doubtful_count = int((findings.is_doubtful | findings.is_disputed)[is_assessed].sum())
    low = round(max(expected - margin, 0))
    high = round(max(expected + margin, doubtful_count, flagged_count)) + int((~is_assessed).sum())
    high = min(high, len(is_assessed))
    if is_assessed.any():
        summary = _sentence(low=low, high=high, flagged_count=flagged_count, row_count=len(is_assessed))
    else:
        summary = (
            f"The features say too little about the label to judge which of the {len(is_assessed):,} labels are wrong."
        )
    return Conclusion(
        can_judge=bool(is_assessed.any()),
        summary=summary,
        estimated_wrong=round(expected),
        estimated_range=(low, high),
        disputed=int(findings.is_disputed.sum()),
    )


def _sentence(*, low: int, high: int, flagged_count: int, row_count: int) -> str:
    if flagged_count or low:
        count = f"About {low:,}" if low == high else f"From {low:,} to {high:,}"
        flagged = f"{flagged_count:,} are" if flagged_count > 1 else f"{flagged_count or 'none'} is"
        return (
            f"{count} of the {row_count:,} labels may be wrong, not counting {_BLIND_SPOT}; "
            f"{flagged} flagged for review."
        )
    if high > max(0.05 * row_count, 2):
        return (
            f"None of the {row_count:,} labels is clearly wrong, but the features cannot vouch for {high:,} of them, "
            f"and {_BLIND_SPOT} would not show."
        )
    return f"None of the {row_count:,} labels looks wrong, though {_BLIND_SPOT} would not show."
