"""Changes in the model's error, as shares of that error and in plain words."""

NEGLIGIBLE = 0.001
"""A smaller share is no change."""
WORTH_A_HEADLINE = 0.01


def size(share: float) -> str:
    """Without its sign."""
    share = abs(share)
    if share < NEGLIGIBLE:
        return f"under {NEGLIGIBLE:.1%}"
    return f"{share:.1%}" if share < 0.095 or 0.995 <= share < 1 else f"{share:,.0%}"


def movement(before: float, after: float, *, bold: bool = False) -> str:
    """The verb and the size, as in "falls by 12%"."""
    mark = "**" if bold else ""
    if abs(after - before) <= NEGLIGIBLE * before:
        return "hardly moves"
    if after > 1000 * before:
        return f"grows {mark}over 1,000 times{mark} as large"
    if after > 3 * before:
        return f"grows {mark}{after / before:,.0f} times{mark} as large"
    return f"{'falls' if after < before else 'rises'} by {mark}{size(after / before - 1)}{mark}"
