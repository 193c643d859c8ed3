"""Everything that a page is drawn from, as one value that is read from a link and written back to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

_FIELD_OF_QUERY_NAME = {
    "study": "study",
    "method": "method",
    "self": "self_method",
    "target": "target",
    "row": "row",
    "selected": "selected",
    "step": "step",
    "measure": "measure",
}

Choices = Mapping[str, str | None]
"""Changes to a view's `choices`, in which None goes back to the default."""


@dataclass(frozen=True, kw_only=True)
class View:
    """None stands for the page's default."""

    page: str = "start"
    study: str | None = None
    method: str | None = None
    """The estimator of influence."""
    self_method: str | None = None
    """The estimator of self-influence."""
    target: str | None = None
    """The id of the row whose prediction is explained."""
    row: str | None = None
    """The id of the training row that is set beside the target."""
    selected: str | None = None
    """The selected training rows, as `RowSets` spells them. One selection serves every page."""
    step: str | None = None
    """Which part of the page is shown."""
    measure: str | None = None
    choices: Mapping[str, str] = field(default_factory=dict)
    """The smaller settings, each named with its owner and a dot: `knn-shapley.k`, `slice.kind`."""

    @classmethod
    def from_query(cls, page: str, query: Mapping[str, str]) -> "View":
        named = {field_name: query.get(name) for name, field_name in _FIELD_OF_QUERY_NAME.items()}
        return cls(page=page, choices={name: value for name, value in query.items() if "." in name}, **named)

    def to_query(self) -> dict[str, str]:
        named = {name: getattr(self, field_name) for name, field_name in _FIELD_OF_QUERY_NAME.items()}
        return _without_defaults({**named, **self.choices})

    def changed(self, choices: Choices | None = None, **fields: str | None) -> "View":
        """The given `choices` join the others."""
        merged = _without_defaults({**self.choices, **(choices or {})})
        return replace(self, choices=merged, **fields)  # type: ignore[arg-type]

    def on(self, page: str) -> "View":
        """The same view from another page. Each page comes back to the step that it was left at."""
        if page == self.page:
            return self
        steps = {f"{self.page}.step": self.step, f"{page}.step": None}
        return self.changed(steps, page=page, step=self.choices.get(f"{page}.step"))


def _without_defaults(values: Choices) -> dict[str, str]:
    return {name: value for name, value in values.items() if value is not None}
