"""Choosing a slice of the targets, from a menu or by pointing. The menus offer no empty slice.

A target that rows were ranked for can no longer judge a change. So a ranking takes only a slice's part in the *pool*,
which is the half of the targets that never judges, unless the user asks for all of them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import streamlit as st

from datablame._service import OpenStudy, groups_of
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import metric_choice, row_filter, target_picker, text, url_choice
from datablame_app.view import Choices

_MAX_LISTED = 400
_CHOSEN_BY_OUTCOME = ("worst", "rest", "cell", "picked")
"""Such a slice is chosen by looking at the whole pool, so the others in it are no fair test of a fix."""
_POOL_HELP = (
    "Half of the test rows are kept aside, to judge changes fairly. Once training rows are ranked for them, a later "
    "gain can only be called optimistic."
)


class Slice(NamedTuple):
    members: Array
    """A mask of all the targets."""
    positions: Array
    """Those of its members that are in the pool."""
    name: str
    """For the middle of a sentence, as plain text."""


def pick_pool(study: OpenStudy) -> Array:
    """Positions of targets."""
    everyone, half = np.arange(len(study.data.targets)), study.targets.selection
    label = f"Also use the {text.count(len(everyone) - len(half), 'row')} kept for judging changes"
    if len(half) == len(everyone) or url_choice.toggle(label, name="slice.judges", help=_POOL_HELP):
        return everyone
    return half


def pick(
    study: OpenStudy, title: str, pool: Array, *, first_kind: str = "others", beside: Slice | None = None
) -> Slice:
    """The page ends here if it has no targets in the pool. `beside` is the slice to contrast it with."""
    name, table, predictions = title.lower(), study.data.targets.table, study.targets.predictions
    ready = {kind: one for kind, one in _ready_made(study, name, beside).items() if one[1][pool].any()}
    titles = {kind: words for kind, (words, _) in ready.items()}
    if study.has_classes:
        titles |= {"class": "A class", "cell": "A cell of the matrix"}
    if columns := [column for column in study.columns.for_grouping if column in table]:
        titles["value"] = "By value"
    titles["filter"] = "A filter"
    default = first_kind if first_kind in titles else None
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        kind = url_choice.one_of(title, titles, name=f"{name}.kind", default=default, format_func=titles.__getitem__)
        if kind == "value":
            column = url_choice.one_of("Column", columns, name=f"{name}.by", format_func=str)
            groups = groups_of(table[column])
            values = groups.iloc[pool].value_counts().loc[lambda counts: counts > 0].index[:_MAX_LISTED]
            value = url_choice.one_of("Value", values, name=f"{name}.{column}.value")
            members, words = groups == value, f"{text.short(column, 30)} = {text.short(value, 30)}"
        elif kind == "filter":
            members = np.isin(np.arange(len(table)), row_filter.pick(table, key=name, starts_with_all=True))
            words = f"the filter on {text.short(row_filter.column(table, key=name), 30)}"
        elif kind == "class":
            label = url_choice.one_of("Label", predictions["label"].iloc[pool].unique(), name=f"{name}.label")
            members, words = predictions["label"] == label, f"the class {text.short(label, 30)}"
        elif kind == "cell":
            cells = _cells(study, pool)
            words = url_choice.one_of("Cell", cells, name=f"{name}.cell")
            members = study.targets.cells == cells[words]
        else:
            words, members = titles[kind].lower(), ready[kind][1]
    members = np.asarray(members, bool)
    if not members[pool].any():
        st.info(f"None of the {text.count(len(pool), 'row')} in use passes this filter.", icon=":material/filter_alt:")
        st.stop()
    if kind in _CHOSEN_BY_OUTCOME and len(pool) == len(table):
        study.targets.record_all_as_seen()
    return Slice(members, pool[members[pool]], words)


def question(study: OpenStudy, slices: list[Slice]) -> Choices:
    """What makes the gap between two slices the question of every page. With fewer, it is all the targets."""
    if len(slices) < 2:
        return metric_choice.NO_GAP
    spellings = [study.target_sets.spelling(np.flatnonzero(one.members)) for one in slices]
    return dict(zip(metric_choice.NO_GAP, [*spellings, " and ".join(one.name for one in slices)], strict=True))


def chart(study: OpenStudy, pool: Array, chosen: Slice) -> None:
    """The pool's predictions, with this slice marked. A click or a box makes another."""
    if study.writes_texts:
        return
    st.caption("Click a cell to make it the slice." if study.has_classes else "Drag a box to make it the slice.")
    target_picker.chart(study, pool, chosen.positions, partial(_point_at, study), takes_box=True)


def _point_at(study: OpenStudy, positions: Array) -> None:
    if study.has_classes:
        view_state.update({"slice.kind": "cell", "slice.cell": _cell_name(study, positions[0])})
    else:
        view_state.update({"slice.kind": "picked", "slice.rows": study.target_sets.spelling(positions)})


def _ready_made(study: OpenStudy, name: str, beside: Slice | None) -> dict[str, tuple[str, Array]]:
    """By kind, a title and a mask of the targets."""
    predictions = study.targets.predictions
    if study.has_classes:
        is_bad = (predictions["label"] != predictions["predicted"]).to_numpy()
    else:
        is_bad = (predictions["loss"] >= predictions["loss"].quantile(0.9)).to_numpy()
    picked = study.target_sets.positions(view_state.current().choices.get(f"{name}.rows")) or []
    others = {} if beside is None else {"others": ("All the others", ~beside.members)}
    return others | {
        "worst": ("All the mistakes" if study.has_classes else "The worst tenth", is_bad),
        "rest": ("All the right ones" if study.has_classes else "All but the worst tenth", ~is_bad),
        "all": ("All rows", np.ones(len(is_bad), bool)),
        "picked": ("Those picked in the chart", np.isin(np.arange(len(is_bad)), picked)),
    }


def _cells(study: OpenStudy, pool: Array) -> dict[str, int]:
    """By name, the number of each cell of the confusion matrix that is not empty. The commonest mistakes come first."""
    numbers, firsts, counts = np.unique(study.targets.cells[pool], return_index=True, return_counts=True)
    predictions = study.targets.predictions.iloc[pool[firsts]]
    is_right = (predictions["label"] == predictions["predicted"]).to_numpy()
    listed = np.lexsort((-counts, is_right))[:_MAX_LISTED]
    return {_cell_name(study, pool[firsts[cell]]): numbers[cell] for cell in listed}


def _cell_name(study: OpenStudy, position: int) -> str:
    label, predicted = (study.targets.predictions[name].iloc[position] for name in ("label", "predicted"))
    return f"{text.short(label)} predicted as {text.short(predicted)}"
