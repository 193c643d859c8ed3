"""The look that all charts share. The two colours stay apart under every common colour blindness."""

from html import escape
from typing import Any, TypeAlias

import plotly.graph_objects as go
import plotly.io
from numpy.typing import NDArray

from datablame import wording

Array: TypeAlias = NDArray[Any]
Figure: TypeAlias = go.Figure

HELPFUL = "#2b83d6"
HARMFUL = "#e06b12"
NEUTRAL = "#8b90a3"
ACCENT = "#7466e3"
LEGEND_ABOVE: dict[str, Any] = {"showlegend": True, "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
TICKS: dict[str, Any] = {"exponentformat": "power", "minexponent": 7, "separatethousands": True}
"""They are written in full up to the millions, as the figures beside them are."""
GUIDE_LINE: dict[str, Any] = {"color": NEUTRAL, "width": 1}


def use_bare_template() -> None:
    """For the dashboard, whose browser lays the theme over it. A full one is copied thrice for each chart."""
    template = {"layout": {"colorway": [ACCENT]}, "data": {"scatter": [{"marker": {"line": {"width": 0}}}]}}
    plotly.io.templates.default = go.layout.Template(template)


def by_sign(positive_harms: bool) -> tuple[str, str]:
    """The colours of positive and of negative scores. Orange always marks the rows to drop."""
    return (HARMFUL, HELPFUL) if positive_harms else (HELPFUL, HARMFUL)


def shortened(value: object, max_length: int) -> str:
    if isinstance(value, float):  # A year gets no comma, and a price no exponent.
        value = f"{value:.4g}" if abs(value) < 9999 else wording.figure(value, 4)
    return wording.shortened(str(value), max_length)


def escaped(value: object, max_length: int = 40) -> str:
    """A user's value as chart text. Plotly would render its tags, and mathematics between its dollar signs."""
    return escape(shortened(value, max_length), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def empty_figure(x_title: str | None = None, y_title: str | None = None, *, height: int = 320, **layout: Any) -> Figure:
    axis = {"automargin": True, "zeroline": False, **TICKS}
    usual = {
        "height": height,
        # Where the ticks and the title need more room than this, Plotly makes it, and draws everything again.
        "margin": {"l": 72 if y_title else 0, "r": 16, "t": 8, "b": 56 if x_title or y_title else 0},
        "showlegend": False,
        "hovermode": "closest",
        "hoverlabel": {"align": "left"},
    }
    for name, title in (("xaxis", x_title), ("yaxis", y_title)):
        layout[name] = {"title": {"text": title, "standoff": 12}, **axis, **layout.get(name, {})}
    return go.Figure(layout=usual | layout)


def ringed(figure: Figure, x: float, y: float) -> Figure:
    """Add a ring around the point that was chosen."""
    ring = {"symbol": "circle-open", "size": 15, "color": ACCENT, "line_width": 2}
    return figure.add_scatter(x=[x], y=[y], mode="markers", marker=ring, hoverinfo="skip", showlegend=False)


def without_axes(figure: Figure) -> Figure:
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)
