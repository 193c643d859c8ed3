"""The metric that slices are explained in and that changes are judged by. One choice serves every page."""

from typing import TYPE_CHECKING

from datablame_app.components import url_choice

if TYPE_CHECKING:
    from datablame._service import OpenStudy

_NAME = "metric.name"
_HELP = "Slices are explained in this, and changes are judged by it. A single prediction goes by its loss."


def show(study: "OpenStudy") -> None:
    titles = study.targets.metric_titles
    url_choice.one_of("Metric", titles, name=_NAME, default=_default(study), format_func=titles.get, help=_HELP)


def current(study: "OpenStudy") -> str:
    linked = url_choice.read(_NAME, str, "")
    return linked if linked in study.targets.metric_titles else _default(study)


def _default(study: "OpenStudy") -> str:
    return study.definition.metric if study.definition.metric in study.targets.metric_titles else "loss"
