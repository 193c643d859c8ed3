"""A metric's figures in words. Every sentence about a gain or a harm is made of these."""

from dataclasses import dataclass

NEGLIGIBLE = 0.001
"""A loss that moves by a smaller share is said not to move."""
_LARGE_UNITS = ((1e12, " trillion"), (1e9, " billion"), (1e6, " million"))


@dataclass(frozen=True)
class Scale:
    """How the figures of one metric are told."""

    title: str
    is_loss: bool = False
    """A loss has no natural unit, so its changes are told as shares."""
    is_squared: bool = False
    """Then it is told by its root, in the label's own unit."""
    is_share: bool = False
    rises_with_harm: bool = True

    @property
    def word(self) -> str:
        """The title where a root of a mean would not fit, as for one row."""
        return "error" if self.is_squared else self.title

    def shown(self, value: float) -> float:
        return float(max(value, 0) ** 0.5) if self.is_squared else value

    def written(self, value: float, digits: int = 3) -> str:
        return f"{value:.{digits - 2}%}" if self.is_share else figure(self.shown(value), digits)

    def figures(self, first: float, second: float) -> tuple[str, str]:
        """With enough digits to differ."""
        for digits in range(3, 8):
            texts = self.written(first, digits), self.written(second, digits)
            if texts[0] != texts[1] or first == second:
                break
        return texts

    def movement(self, before: float, after: float) -> str:
        """Such as "falls by 12%" or "goes from 0.81 to 0.86", to follow the title."""
        if self.is_loss:
            return movement(self.shown(before), self.shown(after))
        first, second = self.figures(before, after)
        return f"stays at {first}" if before == after else f"goes from {first} to {second}"

    def harm(self, *, harmed: float, unharmed: float, plural: bool = True) -> str:
        """Such as "raise your test loss by 9%", to follow a subject."""
        verb = ("raise" if self.rises_with_harm else "lower") + ("" if plural else "s")
        if self.is_loss and 0 < harmed < 3 * unharmed:
            return f"{verb} your test {self.title} by {share(self.shown(harmed) / self.shown(unharmed) - 1)}"
        before, after = self.figures(unharmed, harmed)
        return f"{verb} your test {self.title} from {before} to {after}"

    def amount(self, *, harmed: float, unharmed: float) -> str:
        """Such as "9% more loss" or "0.02 in ROC AUC", for a badge."""
        harmed, unharmed = self.shown(harmed), self.shown(unharmed)
        if self.is_loss and 0 < harmed < 10 * unharmed:
            return f"{share(harmed / unharmed - 1)} more {self.word}"
        difference = abs(harmed - unharmed)
        return f"{share(difference) if self.is_share else figure(difference, 2)} in {self.title}"


def figure(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:,.{digits}g}"


def shortened(words: str, max_length: int) -> str:
    """A long text loses its middle, since names that begin alike differ at their ends."""
    return words if len(words) <= max_length else f"{words[: (max_length - 1) // 2]}…{words[-(max_length // 2) :]}"


def cell(value: object) -> str:
    """A cell of the user's data, with the digits that they gave it."""
    if not isinstance(value, float):
        return str(value)
    return f"{round(value, 4):.10g}" if abs(value) >= 0.01 else f"{value:.3g}"


def capitalised(words: str) -> str:
    """`str.capitalize` would lower the rest, which may hold a user's names."""
    return words[:1].upper() + words[1:]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def score(value: float) -> str:
    """Squared prices run to a dozen digits, of which three tell."""
    size, unit = next((one for one in _LARGE_UNITS if 1e15 > abs(value) >= 0.9995 * one[0]), (1, ""))
    return figure(value / size) + unit


def signed(value: float) -> str:
    return f"+{score(value)}" if value >= 0 else score(value)


def share(value: float) -> str:
    return f"{value:.0%}" if abs(value) >= 0.0095 and not 0.995 <= value < 1 else f"{value:z.1%}"


def movement(before: float, after: float) -> str:
    """Of a loss: the verb and the size, as in "falls by 12%"."""
    if abs(after - before) <= NEGLIGIBLE * before:
        return "hardly moves"
    if after > 1000 * before:
        return "grows over 1,000 times as large"
    if after > 3 * before:
        return f"grows {after / before:,.0f} times as large"
    size = abs(after / before - 1)
    return f"{'falls' if after < before else 'rises'} by {f'{size:.1%}' if size < 0.095 else share(size)}"
