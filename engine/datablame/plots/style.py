"""The look that all charts share. The two colours stay apart under every common colour blindness."""

from html import escape
from typing import Any, TypeAlias

import plotly.graph_objects as go
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Figure: TypeAlias = go.Figure

HELPFUL = "#2b83d6"
HARMFUL = "#e06b12"
NEUTRAL = "#8b90a3"
ACCENT = "#7466e3"
SHADED_CELLS: dict[str, Any] = {
    "colorscale": [[0, "rgba(116, 102, 227, 0.1)"], [1, "rgba(116, 102, 227, 0.75)"]],
    "zmin": 0,
    "zmax": 1,
    "showscale": False,
    "xgap": 2,
    "ygap": 2,
}
LEGEND_ABOVE: dict[str, Any] = {"showlegend": True, "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
GUIDE_LINE: dict[str, Any] = {"color": NEUTRAL, "width": 1}


def escaped(value: object, max_length: int = 40) -> str:
    """A user's value as chart text. Plotly would render its tags, and mathematics between its dollar signs."""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    if len(text) > max_length:
        text = f"{text[: max_length - 1]}…"
    return escape(text, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def empty_figure(x_title: str | None = None, y_title: str | None = None, *, height: int = 320, **layout: Any) -> Figure:
    axis = {"automargin": True, "exponentformat": "power", "zeroline": False}
    figure = go.Figure()
    figure.update_layout(
        height=height,
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        showlegend=False,
        hovermode="closest",
        hoverlabel={"align": "left"},
        xaxis={"title": x_title, **axis},
        yaxis={"title": y_title, **axis},
    )
    return figure.update_layout(**layout)


def without_axes(figure: Figure) -> Figure:
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)
