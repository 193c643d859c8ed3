"""The look that all charts share. The two colours stay apart under every common colour blindness."""

from html import escape
from typing import Any

import plotly.graph_objects as go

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


def plain(value: object, most: int = 40) -> str:
    """Plotly renders tags, and mathematics between dollar signs, in any text."""
    shown = f"{value:.4g}" if isinstance(value, float) else str(value)
    shown = shown if len(shown) <= most else f"{shown[: most - 1]}…"
    return escape(shown, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def figure(x_title: str | None, y_title: str | None, height: int = 320, **layout: Any) -> go.Figure:
    axis = {"automargin": True, "exponentformat": "power", "zeroline": False}
    drawn = go.Figure()
    drawn.update_layout(
        height=height,
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        showlegend=False,
        hovermode="closest",
        hoverlabel={"align": "left"},
        xaxis={"title": x_title, **axis},
        yaxis={"title": y_title, **axis},
    )
    return drawn.update_layout(**layout)
