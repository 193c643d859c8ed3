"""The pages, in the order of the sidebar. To add one, write `views/<name>.py` and add a line here."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Page:
    name: str
    """Its script's name, which is also its path in a link."""
    title: str
    question: str
    _: KW_ONLY
    icon: str
    """The name of a Material symbol."""
    needs_study: bool = True
    follows_metric: bool = True
    follows_gap: bool = False
    """A page says so while the sidebar's question is one that it does not follow."""

    @property
    def script(self) -> str:
        return f"views/{self.name}.py"


START = Page("start", "Start", "Which data shall we look at?", icon="home", needs_study=False)

SECTIONS = {
    "": (
        START,
        Page("overview", "Overview", "What is wrong with my data, and what does it cost me?", icon="stethoscope"),
        Page("data", "Data and model", "What am I looking at, and was it read correctly?", icon="table_chart"),
    ),
    "Explain": (
        Page(
            "explain",
            "Explain",
            "Which training rows helped or hurt this prediction?",
            icon="troubleshoot",
            follows_gap=True,
        ),
        Page(
            "memorization",
            "Memorization",
            "Which rows does the model get right only because it saw them?",
            icon="psychology",
            follows_metric=False,
        ),
        Page("cooks", "Cook's distance", "Which rows move the parameters?", icon="balance", follows_metric=False),
        Page("map", "Map", "Where do the rows lie, and what is in each region?", icon="scatter_plot"),
    ),
    "Mend": (
        Page("labels", "Labels", "Which labels are wrong, and what should they be?", icon="rule"),
        Page(
            "columns",
            "Columns",
            "Which columns does the model need, and is anything wrong with them?",
            icon="view_column",
            follows_gap=True,
        ),
        Page("what_if", "What if", "What happens if these rows go, or change?", icon="science", follows_gap=True),
        Page("versions", "Versions", "What changed since an older version, and did it hurt?", icon="history"),
        Page("repair", "Repair", "What should I change, and how much better is the model then?", icon="build"),
    ),
    "Methods": (
        Page("compare", "Compare", "Which estimator should I believe here?", icon="compare_arrows"),
        Page("learn", "Learn", "What do these methods mean?", icon="school", needs_study=False),
    ),
}
PAGES = tuple(page for pages in SECTIONS.values() for page in pages)


def find(name: str) -> Page:
    return {page.name: page for page in PAGES}[name]
