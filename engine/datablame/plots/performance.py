"""The labels, and what the model makes of them. `predictions` is a table from `Study.predictions`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import against_diagonal
from datablame.plots.style import Figure

_HEIGHT = 260
_MAX_CLASSES = 20


def label_histogram(predictions: pd.DataFrame) -> Figure:
    counts, edges = np.histogram(predictions["label"], 40)
    return style.empty_figure("label", "rows", height=_HEIGHT, bargap=0.08).add_bar(
        x=(edges[:-1] + edges[1:]) / 2, y=counts, marker_color=style.ACCENT, hovertemplate="%{y:,} rows<extra></extra>"
    )


def class_counts(predictions: pd.DataFrame) -> Figure:
    counts = predictions["label"].value_counts().head(_MAX_CLASSES)[::-1]
    figure = style.empty_figure("rows", height=_HEIGHT, bargap=0.4).add_bar(
        x=counts.to_numpy(), orientation="h", marker_color=style.ACCENT, texttemplate="%{x:,}", hoverinfo="skip"
    )
    names = [style.escaped(name, 24) for name in counts.index]
    return figure.update_yaxes(tickvals=np.arange(len(counts)), ticktext=names, showgrid=False)


def predicted_against_label(predictions: pd.DataFrame) -> Figure:
    figure = style.empty_figure("predicted", "label", height=_HEIGHT)
    predicted, labels = predictions["predicted"].to_numpy(), predictions["label"].to_numpy()
    return against_diagonal(figure, predicted, labels, ids=predictions.index)


def confusion_matrix(predictions: pd.DataFrame) -> Figure:
    classes = pd.concat([predictions["label"], predictions["predicted"]]).value_counts().index[:_MAX_CLASSES]
    table = pd.crosstab(predictions["label"].to_numpy(), predictions["predicted"].to_numpy())
    counts = table.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    figure = style.empty_figure("predicted", "label", height=_HEIGHT).add_heatmap(
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=counts,
        texttemplate="%{text:,}",
        hovertemplate="%{z:.0%} of this label<extra></extra>",
        **style.SHADED_CELLS,
    )
    names = [style.escaped(name, 18) for name in classes]
    ticks = {"tickvals": np.arange(len(classes)), "ticktext": names, "showgrid": False}
    return figure.update_xaxes(**ticks).update_yaxes(**ticks, autorange="reversed")


def loss_curve(losses: Sequence[float], height: int = _HEIGHT) -> Figure:
    figure = style.empty_figure("training, from start to end", "training loss", height=height)
    figure.add_scatter(y=list(losses), mode="lines", line_color=style.ACCENT, hovertemplate="%{y:.3g}<extra></extra>")
    return figure.update_xaxes(showticklabels=False)
