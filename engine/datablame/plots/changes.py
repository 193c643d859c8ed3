"""What dropping or relabelling rows does to the loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from datablame import wording
from datablame.plots import style
from datablame.plots.row_scatter import against_diagonal, thinned
from datablame.plots.style import Figure

MAX_GROUPS = 12
_MOST_HELPFUL_SHOWN = 4
_MAX_BAR = 2.0
"""A group that the model cannot do without would otherwise flatten all the other bars."""


def group_effects(groups: Any, *, chosen: str | None) -> Figure:
    """From the `Groups` of a column, with a loss's changes as shares of it. Bars carry their positions.

    Without a finding, the groups that seem to hurt are grey.
    """
    table, effects, is_loss, whole_classes = groups.table, groups.effects, groups.scale.is_loss, groups.whole_classes
    scale = groups.loss or 1.0 if is_loss else 1.0
    signed = _signed if is_loss else "{:+.2g}".format
    positions = np.flatnonzero(table["newton"].notna() | table["retrained"].notna() | table.index.isin(whole_classes))
    if len(positions) > MAX_GROUPS:
        positions = np.r_[positions[: MAX_GROUPS - _MOST_HELPFUL_SHOWN], positions[-_MOST_HELPFUL_SHOWN:]]
    shown = table.iloc[positions]
    shares = np.where(shown.index.isin(whole_classes), 0, effects.to_numpy()[positions] / scale)
    shares = np.maximum(shares, -1) if is_loss else shares
    captions = [
        f"holds the class {style.escaped(whole_classes[name], 20)}" if name in whole_classes else signed(share)
        for name, share in zip(shown.index, shares, strict=True)
    ]
    lengths = np.minimum(shares, _MAX_BAR) if is_loss else shares
    low, high = lengths.min(initial=0), lengths.max(initial=0.05 if is_loss else 0.005)
    room = 0.2 * (high - low)
    low, high = low - room, high + room * (3 if whole_classes else 1)
    subject = "change in the loss" if is_loss else f"worsening of the {groups.scale.title}"
    x_title = f"← the group hurts · {subject} without it · it helps →"
    figure = style.empty_figure(x_title, height=min(100 + 44 * len(shown), 340), barmode="overlay")
    figure.add_bar(  # A band behind each bar takes the clicks, however short the bar is.
        x=np.full(len(shown), high - low),
        base=low,
        orientation="h",
        width=0.96,
        marker_color=np.where(shown.index == chosen, "rgba(116, 102, 227, 0.14)", "rgba(0, 0, 0, 0)"),
        marker_line_width=0,
        customdata=positions[:, None].tolist(),
        hovertext=[_group_tooltip(group, lambda effect: signed(effect / scale)) for group in shown.to_dict("records")],
        hoverinfo="text",
    )
    figure.add_bar(
        x=lengths,
        orientation="h",
        width=0.6,
        marker_color=np.where(shares < 0, style.HARMFUL if groups.has_finding else style.NEUTRAL, style.HELPFUL),
        text=captions,
        textposition="outside",
        constraintext="none",
        cliponaxis=False,
        hoverinfo="skip",
    )
    figure.update_xaxes(tickformat="~%" if is_loss else None, range=[low, high], zeroline=True)
    names = [style.escaped(name, 24) for name in shown.index]
    if shown["flagged"].any():
        for line, (name, flagged) in enumerate(shown["flagged"].items()):
            colour = style.HARMFUL if name in groups.stand_out else style.NEUTRAL
            names[line] += f' <span style="color:{colour}">· {flagged:.0%} flagged</span>'
    return figure.update_yaxes(tickvals=np.arange(len(shown)), ticktext=names, showgrid=False, autorange="reversed")


def before_and_after(outcome: pd.DataFrame, *, target: int | None = None) -> Figure:
    """From `Study.what_if`. Points carry their targets' positions, and the one at `target` is ringed."""
    is_retrained = "retrained" in outcome
    before = outcome["before"].to_numpy()
    changes = outcome["retrained" if is_retrained else "estimated"].to_numpy() - before
    y_title = f"{'change' if is_retrained else 'estimated change'}: below 0 is better"
    figure = style.empty_figure("the row's loss before", y_title, height=340)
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


def waterfall(plan: Any) -> Figure:
    """From a repair: the metric before it, each step's part, the metric after it, and what simpler means reach."""
    if plan.gain is None:
        return style.without_axes(style.empty_figure(height=120)).add_annotation(
            text="No gain was measured.", showarrow=False
        )
    gain, scale, steps = plan.gain, plan.gain.scale, [step for step in plan.taken if step.gain is not None]
    shown, direction = scale.shown, -1 if scale.rises_with_harm else 1
    levels = [shown(steps[0].gain.before if steps else gain.before), *(shown(step.gain.after) for step in steps)]
    names = ["As it is", *(step.title for step in steps), "Repaired", *map(str.capitalize, plan.baselines.index)]
    x_title = f"← better · {scale.title}" if scale.rises_with_harm else f"{scale.title} · better →"
    figure = style.empty_figure(x_title, height=70 + 42 * len(names))
    written = "{:.1%}".format if scale.is_share else lambda value: wording.figure(value, 3)
    moves = np.diff(levels)
    figure.add_vline(levels[0], line=style.GUIDE_LINE | {"dash": "dot"}).add_bar(
        x=moves,
        y=1 + np.arange(len(steps)),
        base=levels[:-1],
        orientation="h",
        width=0.55,
        marker_color=[
            style.NEUTRAL if step.mends_a_leak else style.HELPFUL if direction * move >= 0 else style.HARMFUL
            for step, move in zip(steps, moves, strict=True)
        ],
        text=[f"{'−' if move < 0 else '+'}{written(abs(move))}" for move in moves],
        cliponaxis=False,
        constraintext="none",
        hovertext=[step.gain.opening for step in steps],
        hoverinfo="text",
    )
    end = len(steps) + 1
    bounds = [shown(gain.before + direction * bound) for bound in (gain.low, gain.high)]
    if steps and gain.verdict != "honest" and np.isfinite(bounds).all():
        line = {"color": style.ACCENT, "width": 2}
        figure.add_scatter(x=bounds, y=[end, end], mode="lines", line=line, name="95% interval", hoverinfo="x+name")
    values = [levels[0], shown(gain.after), *map(shown, plan.baselines["after"])]
    figure.add_scatter(
        x=values,
        y=[0, *range(end, len(names))],
        mode="markers+text",
        marker={"size": 11, "color": [style.NEUTRAL, style.ACCENT, *[style.NEUTRAL] * len(plan.baselines)]},
        text=list(map(written, values)),
        textposition="top center",
        cliponaxis=False,
        hoverinfo="x",
    )
    if len(plan.baselines):
        figure.add_hline(end + 0.4, line=style.GUIDE_LINE)
    figure.update_xaxes(tickformat=".1~%" if scale.is_share else None)
    ticks = {"tickvals": np.arange(len(names)), "ticktext": names}
    return figure.update_yaxes(**ticks, showgrid=False, range=[len(names) - 0.5, -0.8])


def _group_tooltip(group: dict[str, float], signed: Callable[[float], str]) -> str:
    titles = {"retrained": "after retraining", "newton": "by a Newton step", "additive": "its rows' scores added up"}
    lines = [f"{title}: {signed(group[name])}" for name, title in titles.items() if not np.isnan(group[name])]
    if np.isfinite(group["low"]):
        lines.insert(1, f"95% interval: {signed(group['low'])} to {signed(group['high'])}")
    return "<br>".join([f"<b>{group['rows']:,} rows</b>", *lines])


def _signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"
