"""A metric's figures in the words of a finding."""

from datablame.metrics.protocol import Metric, sign


def title_of(metric: Metric) -> str:
    return "loss" if metric.name == "loss" else metric.title


def harm(metric: Metric, *, harmed: float, unharmed: float) -> str:
    """Such as "raise your test loss by 9%", to follow a subject in the plural."""
    if metric.name == "loss" and 0 < harmed < 3 * unharmed:
        return f"raise your test loss by {share(harmed / unharmed - 1)}"
    before, after = figures(unharmed, harmed)
    return f"{'lower' if sign(metric) > 0 else 'raise'} your test {title_of(metric)} from {before} to {after}"


def share(value: float) -> str:
    return f"{value:.0%}" if abs(value) >= 0.0095 else f"{value:.1%}"


def figures(first: float, second: float) -> tuple[str, str]:
    """With enough digits to differ."""
    for digits in range(3, 8):
        texts = [f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{digits}g}" for value in (first, second)]
        if texts[0] != texts[1]:
            break
    return texts[0], texts[1]
