"""The labels, and what the model makes of them. `predictions` is a table from `Study.predictions`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from datablame.plots import cell_grid, style
from datablame.plots.row_scatter import MAX_POINTS, RowChart, against_diagonal
from datablame.plots.style import Figure

HEIGHT = 260
_MAX_CLASSES = 12
"""More lines than this are too narrow for their names."""


def class_counts(predictions: pd.DataFrame) -> RowChart:
    of_all = predictions["label"].value_counts()
    counts = of_all.head(_MAX_CLASSES)[::-1]
    title = "rows" if len(of_all) == len(counts) else f"rows of the {len(counts)} largest of {len(of_all):,} classes"
    lines = np.arange(len(counts))
    ticks = {"tickvals": lines, "ticktext": [style.escaped(name, 24) for name in counts.index], "showgrid": False}
    figure = style.empty_figure(title, height=HEIGHT, bargap=0.4, yaxis=ticks).add_bar(
        x=counts.to_numpy(),
        orientation="h",
        customdata=np.c_[lines, lines].tolist(),
        marker_color=style.ACCENT,
        texttemplate="%{x:,}",
        textposition="outside",
        textfont_size=12,
        constraintext="none",
        cliponaxis=False,
        hoverinfo="none",
    )
    figure.update_xaxes(range=[0, 1.15 * counts.max()])
    return RowChart(figure, counts.index.get_indexer(predictions["label"]), None)


def predicted_against_label(predictions: pd.DataFrame, marked: Sequence[int] = (), height: int = HEIGHT) -> Figure:
    """A click gives the row's position. The rows at the `marked` positions stand out."""
    figure = style.empty_figure("predicted", "label", height=height)
    predicted, labels = predictions["predicted"].to_numpy(), predictions["label"].to_numpy()
    against_diagonal(figure, predicted, labels, ids=predictions.index)
    shown = list(marked)[:MAX_POINTS]
    marker = {"color": style.ACCENT, "size": 12 if len(shown) == 1 else 7}
    return figure.add_scatter(x=predicted[shown], y=labels[shown], mode="markers", marker=marker, hoverinfo="skip")


def confusion_matrix(predictions: pd.DataFrame, marked: Sequence[int] = (), height: int = HEIGHT) -> Figure:
    """A click gives the position of the cell's worst prediction. Cells with a `marked` row are outlined."""
    all_classes = _most_confused_first(predictions, marked)
    classes = all_classes[:_MAX_CLASSES].sort_values()
    labels, predicted = (classes.get_indexer(predictions[name]) for name in ("label", "predicted"))
    cell_of_row = np.where((labels < 0) | (predicted < 0), -1, labels * len(classes) + predicted)
    by_falling_loss = np.argsort(-predictions["loss"].to_numpy(), kind="stable")
    by_falling_loss = by_falling_loss[cell_of_row[by_falling_loss] >= 0]
    filled, first, counts = np.unique(cell_of_row[by_falling_loss], return_index=True, return_counts=True)
    rows, columns = np.divmod(filled, len(classes))
    shares = counts / np.bincount(labels[labels >= 0])[rows]
    names = [style.escaped(name, 20 if len(classes) <= 5 else 12) for name in classes]
    cells = pd.DataFrame(
        {
            "row": rows,
            "column": columns,
            "shade": np.sqrt(shares),
            "text": [f"{count:,}" for count in counts],
            "tooltip": [
                f"{names[row]} predicted as {names[column]}<br>{share:.0%} of this label"
                for row, column, share in zip(rows, columns, shares, strict=True)
            ],
            "value": by_falling_loss[first],
            "is_marked": np.isin(filled, cell_of_row[list(marked)]),
        }
    )
    which = f" (the {len(classes)} most confused of {len(all_classes):,} classes)" * (len(all_classes) > len(classes))
    return cell_grid.shaded(cells, names, x_title=f"predicted{which}", y_title="label", height=height)


def _most_confused_first(predictions: pd.DataFrame, marked: Sequence[int]) -> pd.Index:
    """The classes, by their commonest mistake. Those of a single marked row come before all."""
    pairs = predictions[["label", "predicted"]].astype(object)
    by_count = pairs.value_counts().index.to_frame(index=False)
    is_right = by_count["label"] == by_count["predicted"]
    own = pairs.iloc[list(marked) if len(marked) == 1 else []]
    return pd.Index(pd.concat([own, by_count[~is_right], by_count[is_right]]).to_numpy().ravel()).unique()


def loss_curve(losses: Sequence[float], height: int = HEIGHT, *, marked: int | None = None) -> Figure:
    """A click gives the position of the nearest loss, and the one at `marked` is ringed."""
    figure = style.empty_figure("training, from start to end", "training loss", height=height, hoverdistance=-1)
    figure.add_scatter(
        y=list(losses),
        mode="lines+markers",
        line_color=style.ACCENT,
        marker_size=4,
        customdata=[[position] for position in range(len(losses))],
        hovertemplate="%{y:,.3~r}<extra></extra>",
    )
    figure.update_xaxes(showticklabels=False)
    return figure if marked is None else style.ringed(figure, marked, losses[marked])
