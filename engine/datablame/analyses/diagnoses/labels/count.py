"""How many labels are wrong, as a range and in words.

The scores' sum, corrected by its mean error on a random sample of answers, is unbiased whatever the mistakes are like
(the difference estimator of survey sampling). Verified test rows bound the count from both sides. With neither, only
the mistakes that are plain to see can be counted. A sample narrows those bounds, unless it clearly contradicts them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from datablame.analyses.diagnoses.labels.true_labels import TrueLabels
from datablame.numerics.arrays import Array

CHECKS = 40
"""How many random rows the summary offers to check."""
_PLAIN_SCORE = 0.9
"""Labels above this score are plain to see. `benchmarks/labels.py` shows that such scores can be believed."""
_PLAIN_BY_CHANCE = 0.015
"""On real tables, up to this share of right labels looks as plainly wrong as any mistake."""
_UNSEEN_MISTAKES = 2.3
"""The least sum of squared errors. A sample of n with no mistake then allows 3 in n, as the exact interval does."""
_TRUST_IN_SCORES = 0.3
"""The scores have also learned from the answers outside the sample, so by their share the correction is cut by up to
this much. On real mistakes that lowers the count's error by as much as it narrows the range."""
_OUT_OF_BOUNDS = 1.5
"""The cost of a count beyond the bounds, in squared margins of error: odds of about 20 to 1 against it."""
_WORTH_ASKING = 0.1
"""A review pays while the next answers each have this chance of overturning a suggestion."""


@dataclass(frozen=True)
class Count:
    estimate: int
    low: int
    high: int
    basis: Literal["scores", "verified", "sample", "known"]
    """What the range rests on. With any but the first, it is a 95% interval."""
    sample_size: int = 0
    """How many random rows have been answered."""
    margin_after_checks: int | None = None
    """Half the range's width after `CHECKS` more random answers."""
    review_pays: bool = True


def of(labels: TrueLabels, sample: Array, *, verified_targets: bool) -> Count:
    """`sample` has the positions of the answered rows that were drawn at random."""
    scores, row_count = labels.wrong, len(labels.given)
    found, rest = round(scores[labels.is_known].sum()), scores[~labels.is_known]
    if not len(rest):
        return Count(found, found, found, "known", len(sample), review_pays=False)

    def count(estimate: float, low: float, high: float) -> tuple[int, int, int]:
        low, high = np.clip([np.floor(low), np.ceil(high)], found, found + len(rest))
        return round(np.clip(estimate, low, high)), int(low), int(high)

    # A mistake that was plain before the review stays so, with the score that the answers leave it.
    before = 1 - labels.assessment.chances[np.arange(row_count), labels.given][~labels.is_known]
    plain, expected = float(rest[np.maximum(rest, before) > _PLAIN_SCORE].sum()), found + float(rest.sum())
    low = found + plain - 2 * np.sqrt(plain) - _PLAIN_BY_CHANCE * len(rest)
    # Labels that the features can predict are taken to be no worse than guesses.
    worst = 1 - 1 / labels.chances.shape[1] if labels.assessment.is_assessed.any() else 1
    best = Count(*count(expected, low, max(found + worst * len(rest), 1.1 * expected)), "scores", len(sample))
    if verified_targets and labels.assessment.bounds is not None:
        least, most = row_count * labels.assessment.bounds
        best = Count(*count(expected, max(least, low), max(most, low, least)), "verified", len(sample))
    if len(sample) < 2:
        return best

    errors, size = labels.held_out_errors(sample), len(sample)
    variance = max(errors.var(ddof=1), np.mean(rest * (1 - rest)), _UNSEEN_MISTAKES / size)
    weight = 1 - _TRUST_IN_SCORES * (1 - size / labels.answers.is_answered.sum())
    margin = stats.t.ppf(0.975, size - 1) * np.sqrt(weight * variance * len(rest) * (len(rest) / size + 1))
    correction, counts = weight * len(rest) * errors.mean(), np.arange(found, found + len(rest) + 1)
    is_beyond = (counts < best.low) | (counts > best.high)

    def interval(margin: float) -> tuple[int, int]:
        """The counts that a likelihood-ratio test leaves, given both the sample and the bounds."""
        misfit = np.square((counts - np.clip(expected + correction, *counts[[0, -1]])) / margin)
        misfit += _OUT_OF_BOUNDS * is_beyond
        plausible = counts[misfit <= misfit.min() + 1]
        return int(plausible[0]), int(plausible[-1])

    low, high = interval(margin)
    if (low, high) == (best.low, best.high):
        return best
    left = max(len(rest) - CHECKS, 0)
    shrinkage = np.sqrt(left * (left / (size + CHECKS) + 1) / (len(rest) * (len(rest) / size + 1)))
    after_checks = round(np.ptp(interval(shrinkage * margin)) / 2) if left else 0
    doubts = np.sort(1 - labels.chances[~labels.is_known].max(axis=1))[-20:]
    pays = doubts.mean() >= _WORTH_ASKING or size < CHECKS
    # A sample too small to narrow the bounds much moves the best guess as little.
    estimate = expected + correction / (1 + (2 * margin / max(best.high - best.low, 1)) ** 2)
    return Count(*count(estimate, low, high), "sample", size, after_checks, bool(pays))


def summary(count: Count, *, rows: int, flagged: int, can_judge: bool) -> str:
    labels, offer = f"the {rows:,} labels", f"{CHECKS} random checks in the review would"
    if count.basis == "known":
        return f"Every label is checked: {_are(count.estimate, f'of {labels}')} wrong."
    if not can_judge:
        return (
            f"The features say too little about the label to judge which of {labels} are wrong. "
            f"{offer} measure how many."
        )
    if count.basis == "scores":
        seen = f"None of {labels} is plainly wrong"
        if flagged or count.low:
            seen = f"{_are(flagged, f'of {labels}')} flagged as wrong".capitalize()
        if 0 < count.low <= flagged:
            seen += f", and at least {count.low:,} plainly so"
        more = "many more" if flagged or count.low else "many"
        return f"{seen}. There may be {more}, since mistakes that similar rows share do not show; {offer} tell."
    digits = min(1 - len(str((count.high - count.low) // 4)), 0)
    about = int(np.clip(round(count.estimate, digits), count.low, count.high))
    words = f"About {_are(about, f'of {labels}')} wrong" if about else f"Hardly any of {labels} are wrong"
    words += f" ({count.low:,} to {count.high:,}), and {_are(flagged)} flagged."
    if count.margin_after_checks is None:
        return f"{words} That is by the verified rows; random checks in the review would narrow it."
    if not count.review_pays:
        return f"{words} More reviewing is unlikely to pay: few answers would differ from the suggestions."
    return f"{words} {CHECKS} more random checks would make that ±{count.margin_after_checks:,}."


def _are(number: int, of: str = "") -> str:
    return " ".join(filter(None, [f"{number:,}" if number else "none", of, "are" if number > 1 else "is"]))
