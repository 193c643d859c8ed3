"""What dropping or relabelling rows does to the loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from datablame import wording
from datablame.plots import style
from datablame.plots.findings import add_bands, add_bars
from datablame.plots.row_scatter import against_diagonal, thinned
from datablame.plots.style import Figure
from datablame.wording import Scale

MAX_GROUPS = 12
_MOST_HELPFUL_SHOWN = 4
_LEAST_SPAN = 0.005
"""As a share of the metric. Where nothing moves, the axis would otherwise magnify the rounding."""
_MAX_BAR = 2.0
"""A group that the model cannot do without would otherwise flatten all the other bars."""


def group_effects(groups: Any, *, chosen: str | None) -> Figure:
    """From the `Groups` of a column, with a loss's changes as shares of it. Bars carry their positions.

    Without a finding, the groups that seem to hurt are grey.
    """
    table, scale, whole_classes = groups.table, groups.scale, groups.whole_classes
    positions = np.flatnonzero(table["newton"].notna() | table["retrained"].notna() | table.index.isin(whole_classes))
    if len(positions) > MAX_GROUPS:
        positions = np.r_[positions[: MAX_GROUPS - _MOST_HELPFUL_SHOWN], positions[-_MOST_HELPFUL_SHOWN:]]
    shown = table.iloc[positions]

    def size(effect: float) -> float:
        before, after = scale.shown(groups.value), scale.shown(max(groups.value + effect, 0))
        return (after - before) / (before or 1) if scale.is_loss else effect

    def words(effect: float) -> str:
        return _signed_share(size(effect)) if scale.is_loss else wording.signed(effect)

    effects = groups.effects.iloc[positions].mask(shown.index.isin(whole_classes), 0)
    lengths = effects.map(size).clip(upper=_MAX_BAR if scale.is_loss else None).to_numpy(float)
    low, high = lengths.min(initial=0), lengths.max(initial=0.05 if scale.is_loss else 0.005)
    room = 0.25 * (high - low)
    subject = f"{'change in' if scale.is_loss else 'worsening of'} the {scale.title}"
    figure = style.empty_figure(f"{subject} without it", height=min(100 + 44 * len(shown), 340))
    names = [style.escaped(name, 24) for name in shown.index]
    if shown["flagged"].any():
        for line, (name, flagged) in enumerate(shown["flagged"].items()):
            look = f' style="color:{style.HARMFUL}"' if name in groups.stand_out else ""
            names[line] = f"<b>{names[line]}</b> <span{look}>· {wording.share(flagged)} flagged</span>"
    span = low - room, high + room * (3 if whole_classes else 1)
    add_bands(figure, shown.index, span, chosen=shown.index.get_indexer([chosen])[0])
    tooltips = [_group_tooltip(group, words) for group in shown.to_dict("records")]
    figure.data[0].update(customdata=positions[:, None].tolist(), hovertext=tooltips)
    colours = np.where(lengths < 0, style.HARMFUL if groups.has_finding else style.NEUTRAL, style.HELPFUL)
    captions = [
        f"holds the class {style.escaped(whole_classes[name], 20)}" if name in whole_classes else words(effect)
        for name, effect in effects.items()
    ]
    add_bars(figure, lengths, colours, text=captions)
    return figure.update_xaxes(tickformat="~%" if scale.is_loss else None, zeroline=True).update_yaxes(ticktext=names)


def before_and_after(outcome: pd.DataFrame, scale: Scale, target: int) -> Figure:
    """From `Study.what_if`. Points carry their targets' positions, and the one at `target` is ringed."""
    is_retrained = "retrained" in outcome
    before = outcome["before"].map(scale.shown).to_numpy()
    changes = outcome["retrained" if is_retrained else "estimated"].map(scale.shown).to_numpy() - before
    y_title = f"{'change' if is_retrained else 'estimated change'}: below 0 is better"
    figure = style.empty_figure(f"the row's {scale.word} before", y_title, height=340)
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
    return style.ringed(figure, before[target], changes[target])


def estimate_against_truth(outcome: pd.DataFrame, scale: Scale, target: int) -> Figure:
    """The same after retraining, against the estimate."""
    before, estimated, retrained = outcome[["before", "estimated", "retrained"]].map(scale.shown).to_numpy().T
    estimated, retrained = estimated - before, retrained - before
    figure = style.empty_figure(f"estimated change in {scale.word}", "after retraining", height=300)
    against_diagonal(figure, estimated, retrained, ids=outcome.index)
    return style.ringed(figure, estimated[target], retrained[target])


def waterfall(plan: Any) -> Figure:
    """From a repair: the metric before it, each step's part, the metric after it, and what simpler means reach."""
    if plan.gain is None:
        return style.without_axes(style.empty_figure(height=120)).add_annotation(
            text="No gain was measured.", showarrow=False
        )
    gain, scale, steps = plan.gain, plan.gain.scale, [step for step in plan.taken if step.gain is not None]
    shown, direction = scale.shown, -1 if scale.rises_with_harm else 1
    # A step that corrects held-out rows is judged without them, so its figures need not meet those of the one before.
    moves = [shown(step.gain.after) - shown(step.gain.before) for step in steps]
    # Unless it only mends leaks, the whole gain is measured from the honest model.
    flattery = sum(move for step, move in zip(steps, moves, strict=True) if step.mends_a_leak)
    levels = np.cumsum([shown(gain.before) - (0 if all(x.mends_a_leak for x in steps) else flattery), *moves]).tolist()
    names = ["As it is", *(step.title for step in steps), "Repaired", *map(str.capitalize, plan.baselines.index)]
    x_title = f"← better · {scale.title}" if scale.rises_with_harm else f"{scale.title} · better →"
    figure = style.empty_figure(x_title, height=80 + 44 * len(names))
    written = "{:.1%}".format if scale.is_share else wording.figure
    end, dotted = len(steps) + 1, style.GUIDE_LINE | {"dash": "dot"}
    for line, level in enumerate(levels):
        figure.add_shape(type="line", x0=level, x1=level, y0=line, y1=line + 1, line=dotted, layer="below")
    figure.add_bar(
        x=moves,
        y=1 + np.arange(len(steps)),
        base=levels[:-1],
        orientation="h",
        width=0.55,
        marker_color=[
            style.NEUTRAL if step.mends_a_leak else style.HELPFUL if direction * move >= 0 else style.HARMFUL
            for step, move in zip(steps, moves, strict=True)
        ],
        text=[_signed_share(move) if scale.is_share else wording.signed(move) for move in moves],
        cliponaxis=False,
        constraintext="none",
        hovertext=[step.gain.opening for step in steps],
        hoverinfo="text",
    )
    bounds = [shown(gain.before + direction * bound) for bound in (gain.low, gain.high)]
    if steps and gain.verdict != "honest" and np.isfinite(bounds).all():
        solid = {"color": style.ACCENT, "width": 2}
        figure.add_scatter(x=bounds, y=[end, end], mode="lines", line=solid, name="95% interval", hoverinfo="x+name")
    values = [levels[0], shown(gain.after), *map(shown, plan.baselines["after"])]
    figure.add_scatter(
        x=values,
        y=[0, *range(end, len(names))],
        mode="markers+text",
        marker={"size": 11, "color": [style.NEUTRAL, style.ACCENT, *[style.NEUTRAL] * len(plan.baselines)]},
        text=list(map(written, values)),
        textposition=["top center", *["bottom center"] * (len(values) - 1)],
        cliponaxis=False,
        hoverinfo="x",
    )
    if len(plan.baselines):
        figure.add_hline(end + 0.7, line=style.GUIDE_LINE)
    span = {"include": [(1 - _LEAST_SPAN) * levels[0], (1 + _LEAST_SPAN) * levels[0]]}
    figure.update_xaxes(tickformat=".1~%" if scale.is_share else None, autorangeoptions=span)
    ticks = {"tickvals": np.arange(len(names)), "ticktext": names}
    return figure.update_yaxes(**ticks, showgrid=False, range=[len(names) - 0.2, -0.8])


def _signed_share(share: float) -> str:
    if round(share, 3) == 0:
        return "0%"
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"


def _group_tooltip(group: dict[str, float], words: Callable[[float], str]) -> str:
    titles = {"retrained": "after retraining", "newton": "by a Newton step", "additive": "its rows' scores added up"}
    lines = [f"{title}: {words(group[name])}" for name, title in titles.items() if not np.isnan(group[name])]
    if np.isfinite(group["low"]):
        lines.insert(1, f"95% interval: {words(group['low'])} to {words(group['high'])}")
    return "<br>".join([f"<b>{group['rows']:,} rows</b>", *lines])
