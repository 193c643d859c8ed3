"""The metric that rows are ranked for and that changes are judged by. One choice serves every page."""

from typing import TYPE_CHECKING, Any

from datablame_app import view_state
from datablame_app.components.shared import text, url_choice
from datablame_app.view import Choices

if TYPE_CHECKING:
    from datablame._service import OpenStudy
    from datablame.plots.style import Array

_NAME = "metric.name"
_GAP_NAMES = {"targets": "gap.first", "against": "gap.second"}
NO_GAP: Choices = dict.fromkeys([*_GAP_NAMES.values(), "gap.name"])
_HELP = "Rows are ranked for this, and changes are judged by it. Whatever is about a single row goes by its loss."


def show(study: "OpenStudy") -> None:
    titles = study.targets.metric_titles
    url_choice.one_of("Metric", titles, name=_NAME, default=_default(study), format_func=titles.get, help=_HELP)


def current(study: "OpenStudy") -> str:
    linked = url_choice.read(_NAME, str, "")
    return linked if linked in study.targets.metric_titles else _default(study)


def for_findings(study: "OpenStudy") -> str | None:
    """The metric that says which of two models is better. None leaves the choice of a loss to the engine."""
    metric = with_a_value(study, study.targets.worst_first())
    if metric == "positive_rate":
        text.notices(["A rate is neither good nor bad, so this goes by the loss."])
        return "loss"
    return None if metric == study.definition.metric else metric


def choices() -> Choices:
    """For a link to another version of this study, so that it keeps the metric."""
    return {_NAME: view_state.current().choices.get(_NAME)}


def with_a_value(study: "OpenStudy", *slices: "Array") -> str:
    """The current metric or, with a notice, the loss if some slice has no figure for it. It needs the model."""
    metric = current(study)
    if metric == "loss" or all(study.targets.has_figure(metric, positions) for positions in slices):
        return metric
    text.notices([f"The {study.targets.metric_titles[metric]} has no value here, so this goes by the loss."])
    return "loss"


def or_prediction(metric: str) -> str:
    """What a ranking explains: this metric, unless the user has asked about the prediction itself."""
    return "prediction" if view_state.current().measure == "prediction" else metric


def gap_name(study: "OpenStudy") -> str | None:
    """To follow "the gap between". None if the question is about no gap."""
    return view_state.current().choices.get("gap.name", "two slices") if gap(study) else None


def gap(study: "OpenStudy") -> dict[str, Any]:
    """`targets` and `against`, if the question is about a gap."""
    choices = view_state.current().choices
    slices = {argument: study.target_sets.positions(choices.get(name)) for argument, name in _GAP_NAMES.items()}
    if not all(slices.values()):
        return {}
    return {argument: study.data.targets.ids[positions].tolist() for argument, positions in slices.items()}


def decline_gap(study: "OpenStudy", subject: str) -> None:
    if (name := gap_name(study)) is not None:
        text.notices([f"{subject} not follow the gap between {name}."])


def decline(study: "OpenStudy", subject: str) -> None:
    """For what goes by each row's own loss, whatever the question is."""
    titles, metric = study.targets.metric_titles, current(study)
    if gap(study):
        decline_gap(study, subject)
    elif metric != "loss":
        text.notices([f"{subject} not follow the {titles[metric]}, and goes by the {titles['loss']}."])


def _default(study: "OpenStudy") -> str:
    return study.definition.metric if study.definition.metric in study.targets.metric_titles else "loss"
