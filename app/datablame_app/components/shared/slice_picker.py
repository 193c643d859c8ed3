"""Choosing a slice of the targets, from a menu or by pointing. The menus offer no empty slice."""

from functools import partial
from typing import NamedTuple

import numpy as np
import streamlit as st

from datablame._service import OpenStudy, groups_of
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import row_filter, target_picker, text, url_choice

_MAX_LISTED_CELLS = 400
_CHOSEN_BY_OUTCOME = ("worst", "rest", "cell", "picked")
"""Such a slice is chosen by looking at every target, so the others are no fair test of a fix."""


class Slice(NamedTuple):
    positions: Array
    name: str
    """For the middle of a sentence, as plain text."""


def pick(study: OpenStudy, title: str, *, beside: Array | None = None, first_kind: str | None = None) -> Slice:
    """The page ends here if it has no targets. `beside` has the positions of the slice to contrast it with."""
    name = title.lower()
    masks = _ready_made(study, beside)
    titles = {
        "others": "All the others",
        "worst": "All the mistakes" if study.has_classes else "The worst tenth",
        "rest": "All the right ones" if study.has_classes else "All but the worst tenth",
        "half": "The half that judges no change",
        "all": "All rows",
    }
    titles = {kind: words for kind, words in titles.items() if kind in masks}
    if study.has_classes:
        titles |= {"class": "A class", "cell": "A cell of the matrix"}
    columns = [name for name in study.columns.for_grouping if name in study.data.targets.table]
    if columns:
        titles["value"] = "By value"
    titles["filter"] = "A filter"
    if picked := study.target_sets.positions(view_state.current().choices.get(f"{name}.rows")):
        titles["picked"] = "Picked in the chart"
    default = first_kind if first_kind in titles else {"half": "all"}.get(first_kind or "")
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        kind = url_choice.one_of(title, titles, name=f"{name}.kind", default=default, format_func=titles.__getitem__)
        if kind == "value":
            column = url_choice.one_of("Column", columns, name=f"{name}.by", format_func=str)
            groups = groups_of(study.data.targets.table[column])
            values = groups.value_counts().index[:_MAX_LISTED_CELLS]
            value = url_choice.one_of("Value", values, name=f"{name}.{column}.value")
            positions, words = np.flatnonzero(groups == value), f"{text.short(column, 30)} = {text.short(value, 30)}"
        elif kind == "filter":
            positions = row_filter.pick(study.data.targets.table, key=name, starts_with_all=True)
            words = f"the filter on {text.short(row_filter.column(study.data.targets.table, key=name), 30)}"
        elif kind == "class":
            labels = study.targets.predictions["label"]
            label = url_choice.one_of("Label", labels.unique(), name=f"{name}.label")
            positions, words = np.flatnonzero(labels == label), f"the class {text.short(label, 30)}"
        elif kind == "cell":
            cells = _cells(study)
            words = url_choice.one_of("Cell", cells, name=f"{name}.cell")
            positions = np.sort(study.targets.peers(cells[words]))
        else:
            positions = np.array(picked, np.intp) if kind == "picked" else np.flatnonzero(masks[kind])
            words = "those picked in the chart" if kind == "picked" else titles[kind].lower()
    if not len(positions):
        st.info(f"No {study.targets.kind} row passes this filter.", icon=":material/filter_alt:")
        st.stop()
    if kind in _CHOSEN_BY_OUTCOME:
        study.targets.record_all_as_seen()
    return Slice(positions, words)


def chart(study: OpenStudy, positions: Array) -> None:
    """The predictions, with this slice marked. A click or a box makes another."""
    if study.writes_texts:
        return
    st.caption("Click a cell to make it the slice." if study.has_classes else "Drag a box to make it the slice.")
    target_picker.chart(study, positions, partial(_point_at, study), takes_box=True)


def _point_at(study: OpenStudy, positions: Array) -> None:
    if study.has_classes:
        view_state.update({"slice.kind": "cell", "slice.cell": _cell_name(study, positions[0])})
    else:
        view_state.update({"slice.kind": "picked", "slice.rows": study.target_sets.spelling(positions)})


def _ready_made(study: OpenStudy, beside: Array | None) -> dict[str, Array]:
    """A mask of the targets for each kind that has some."""
    predictions = study.targets.predictions
    if study.has_classes:
        is_bad = (predictions["label"] != predictions["predicted"]).to_numpy()
    else:
        is_bad = (predictions["loss"] >= predictions["loss"].quantile(0.9)).to_numpy()
    masks = {"worst": is_bad, "rest": ~is_bad, "all": np.ones(len(is_bad), bool)}
    if len(study.targets.selection) < len(is_bad):
        masks["half"] = np.isin(np.arange(len(is_bad)), study.targets.selection)
    if beside is not None:
        masks["others"] = ~np.isin(np.arange(len(is_bad)), beside)
    return {kind: mask for kind, mask in masks.items() if mask.any()}


def _cells(study: OpenStudy) -> dict[str, int]:
    """A target in each cell that has any, by the cell's name. The commonest mistakes come first."""
    _, members, counts = np.unique(study.targets.cells, return_index=True, return_counts=True)
    predictions = study.targets.predictions.iloc[members]
    is_right = (predictions["label"] == predictions["predicted"]).to_numpy()
    listed = members[np.lexsort((-counts, is_right))][:_MAX_LISTED_CELLS]
    return {_cell_name(study, member): member for member in listed.tolist()}


def _cell_name(study: OpenStudy, position: int) -> str:
    label, predicted = (study.targets.predictions[name].iloc[position] for name in ("label", "predicted"))
    return f"{text.short(label)} predicted as {text.short(predicted)}"
