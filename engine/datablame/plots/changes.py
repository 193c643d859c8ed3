"""What dropping or relabelling rows does to the loss."""

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import against_diagonal, thinned
from datablame.plots.style import Figure

MAX_GROUPS = 12
_MOST_HELPFUL_SHOWN = 4
_MAX_BAR = 2.0
"""A group that the model cannot do without would otherwise flatten all the other bars."""


def group_effects(table: pd.DataFrame, effects: pd.Series, *, chosen: str | None, has_finding: bool) -> Figure:
    """From `Study.group_influence`, with each group's effect as a share of the loss. Bars carry their positions.

    Without a finding, the groups that seem to hurt are grey.
    """
    loss, whole_classes = table.attrs["loss"] or 1.0, table.attrs["whole_classes"]
    positions = np.flatnonzero(table["newton"].notna() | table.index.isin(whole_classes))
    if len(positions) > MAX_GROUPS:
        positions = np.r_[positions[: MAX_GROUPS - _MOST_HELPFUL_SHOWN], positions[-_MOST_HELPFUL_SHOWN:]]
    shown = table.iloc[positions]
    shares = np.where(shown.index.isin(whole_classes), 0, np.maximum(effects.to_numpy()[positions] / loss, -1))
    captions = [
        f"holds the class {style.escaped(whole_classes[name], 20)}" if name in whole_classes else _signed(share)
        for name, share in zip(shown.index, shares, strict=True)
    ]
    lengths = np.minimum(shares, _MAX_BAR)
    low, high = lengths.min(initial=0), lengths.max(initial=0.05)
    room = 0.2 * (high - low)
    low, high = low - room, high + room * (3 if whole_classes else 1)
    x_title = "← the group hurts · change in the error without it · it helps →"
    figure = style.empty_figure(x_title, height=min(100 + 44 * len(shown), 340), barmode="overlay")
    figure.add_bar(  # A band behind each bar takes the clicks, however short the bar is.
        x=np.full(len(shown), high - low),
        base=low,
        orientation="h",
        width=0.96,
        marker_color=np.where(shown.index == chosen, "rgba(116, 102, 227, 0.14)", "rgba(0, 0, 0, 0)"),
        marker_line_width=0,
        customdata=positions[:, None].tolist(),
        hovertext=[_group_tooltip(group, loss) for group in shown.to_dict("records")],
        hoverinfo="text",
    )
    figure.add_bar(
        x=lengths,
        orientation="h",
        width=0.6,
        marker_color=np.where(shares < 0, style.HARMFUL if has_finding else style.NEUTRAL, style.HELPFUL),
        text=captions,
        textposition="outside",
        constraintext="none",
        cliponaxis=False,
        hoverinfo="skip",
    )
    figure.update_xaxes(tickformat="~%", range=[low, high], zeroline=True)
    names = [style.escaped(name, 24) for name in shown.index]
    return figure.update_yaxes(tickvals=np.arange(len(shown)), ticktext=names, showgrid=False, autorange="reversed")


def before_and_after(outcome: pd.DataFrame, *, target: int | None = None) -> Figure:
    """From `Study.what_if`. Points carry their targets' positions, and the one at `target` is ringed."""
    is_retrained = "retrained" in outcome
    before = outcome["before"].to_numpy()
    changes = outcome["retrained" if is_retrained else "estimated"].to_numpy() - before
    y_title = f"{'change' if is_retrained else 'estimated change'}: below 0 is better"
    figure = style.empty_figure("the row's error before", y_title, height=340)
    drawn = thinned(before, changes)
    figure.add_hline(0, line=style.GUIDE_LINE).add_scatter(
        x=before[drawn],
        y=changes[drawn],
        mode="markers",
        marker={"color": np.where(changes[drawn] > 0, style.HARMFUL, style.HELPFUL), "opacity": 0.7, "size": 7},
        customdata=drawn[:, None].tolist(),
        hovertext=[f"row {style.escaped(row_id)}" for row_id in outcome.index[drawn]],
        hoverinfo="text",
    )
    return figure if target is None else style.ringed(figure, before[target], changes[target], colour=style.ACCENT)


def estimate_against_truth(outcome: pd.DataFrame, *, target: int | None = None) -> Figure:
    """From `Study.what_if`, with retraining. Points carry their targets' positions, and `target` is ringed."""
    estimated = (outcome["estimated"] - outcome["before"]).to_numpy()
    retrained = (outcome["retrained"] - outcome["before"]).to_numpy()
    figure = style.empty_figure("estimated change in loss", "after retraining", height=300)
    against_diagonal(figure, estimated, retrained, ids=outcome.index)
    return figure if target is None else style.ringed(figure, estimated[target], retrained[target])


def _group_tooltip(group: dict[str, float], loss: float) -> str:
    titles = {"retrained": "after retraining", "newton": "by a Newton step", "additive": "its rows' scores added up"}
    lines = [f"{title}: {_signed(group[name] / loss)}" for name, title in titles.items() if not np.isnan(group[name])]
    return "<br>".join([f"<b>{group['rows']:,} rows</b>", *lines])


def _signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"
