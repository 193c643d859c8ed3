"""The metric that rows are ranked for and that changes are judged by. One choice serves every page."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from datablame_app import view_state
from datablame_app.components.shared import text, url_choice
from datablame_app.view import Choices

if TYPE_CHECKING:
    from datablame._service import OpenStudy
    from datablame.plots.style import Array

_NAME = "metric.name"
_GAP_NAMES = {"targets": "gap.first", "against": "gap.second"}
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


def gap_choices(study: "OpenStudy", targets: "Array", against: "Array | None") -> Choices:
    """For a link to What if, so that it judges the gap between these slices, or with none the whole."""
    if against is None:
        return dict.fromkeys(_GAP_NAMES.values())
    return dict(zip(_GAP_NAMES.values(), map(study.target_sets.spelling, (targets, against)), strict=True))


def linked_gap(study: "OpenStudy") -> dict[str, Any]:
    """`targets` and `against` if the link has a gap, with a button to leave it."""
    choices = view_state.current().choices
    slices = {argument: study.target_sets.positions(choices.get(name)) for argument, name in _GAP_NAMES.items()}
    if not all(slices.values()):
        return {}
    st.button(
        "Judging the gap between Explain's two slices",
        icon=":material/close:",
        type="tertiary",
        help="Click to judge all the targets together.",
        on_click=view_state.update,
        args=(dict.fromkeys(_GAP_NAMES.values()),),
    )
    return {argument: study.data.targets.ids[positions].tolist() for argument, positions in slices.items()}


def _default(study: "OpenStudy") -> str:
    return study.definition.metric if study.definition.metric in study.targets.metric_titles else "loss"
