"""The training rows that help or hurt most: as bars to click, and as tables under the target."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import streamlit as st

from datablame import Influence
from datablame._service import OpenStudy
from datablame.plots import row_scatter, style
from datablame.plots.style import Array
from datablame.results import highest_positive
from datablame_app import view_state
from datablame_app.components.shared import charts, tables, url_choice

_TITLES = {"helpful": "Most helpful", "harmful": "Most harmful"}
_PREDICTION_TITLES = {"helpful": "Most for", "harmful": "Most against"}


def linked_measure(metric: str) -> str:
    return "prediction" if view_state.current().measure == "prediction" else metric


def bars(study: OpenStudy, influence: Influence, *, marked: int | None, metric: str) -> None:
    """`marked` is the position of the row that has been clicked."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Click a training row to take a closer look.")
        if influence.measure != "gap" and not study.writes_texts:
            titles = {"loss": f"On the {study.targets.metric_titles[metric]}", "prediction": "On the prediction"}
            url_choice.pick("Measure", titles, field="measure", size="small")
    figure = influence.plot(4 if _has_pictures(study) else 7, mark=None if marked is None else study.id_at(marked))

    def choose(position: int) -> None:
        view_state.update(row=None if position == marked else str(study.id_at(position)))

    charts.pickable(figure, "The rows that help and hurt most", choose)


def tables_of(study: OpenStudy, influence: Influence, target: int | None, *, about: tables.About) -> None:
    """The two ends of the ranking, the selected rows, and on request all of it."""
    scores = influence.values[0]
    stderr = None if influence.stderr is None else influence.stderr[0]
    findings = {"score": scores} if stderr is None else {"score": scores, "±": stderr}
    titles = _PREDICTION_TITLES if influence.measure == "prediction" else _TITLES
    if influence.measure in ("gap", "positive_rate"):
        titles = {"harmful": influence.sides[0].capitalize(), "helpful": influence.sides[1].capitalize()}
    is_swapped = influence._positive_harms
    colours = (style.HARMFUL, style.HELPFUL) if is_swapped else (style.HELPFUL, style.HARMFUL)
    columns = st.container(key="positive-harms" if is_swapped else None).columns(2)
    for side, colour, column in zip(_TITLES, colours, columns, strict=True):
        with column:
            title = f':color[{titles[side]}]{{foreground="{colour}"}}'
            _table(study, title, side=side, findings=findings, target=target, about=about)

    with st.container(horizontal=True, vertical_alignment="center"):
        tables.heading(
            "Every training row, ranked",
            lambda: study.rows(np.argsort(-scores, kind="stable"), **findings),
            name="ranking",
            about=about,
            warnings=study.warnings,
        )
        is_charted = url_choice.toggle("Show the whole ranking", name="explain.all")
    if is_charted:
        chart = row_scatter.ranked(scores, stderr, unit=influence.unit, rows=charts.rows_of(study), colours=colours)
        charts.selectable(chart, "All training rows by score")
        st.caption(charts.SELECTION_HINT)
    charts.selected_rows(study, findings, about=about)


def _table(
    study: OpenStudy,
    title: str,
    *,
    side: str,
    findings: Mapping[str, Array],
    target: int | None,
    about: tables.About,
) -> None:
    count = 7 if _has_pictures(study) else 10  # Seven pictures and the target fill two lines of cards.
    positions = highest_positive(findings["score"] if side == "helpful" else -findings["score"], count)
    table = study.rows(positions, **findings)
    tables.titled(
        title,
        table if target is None else _under_target(study, target, table),
        name=f"most-{side}",
        warnings=study.warnings,
        about=about,
        visible=count + 1,
        first_row_name=None if target is None else "target",
        is_top=True,
    )
    if len(positions) and not study.writes_texts:
        link = view_state.link("what_if", step="selection", selected=study.train_sets.spelling(positions))
        st.container(key=f"without-{side}").page_link(**link, label="What if these go?", icon=":material/science:")


def _has_pictures(study: OpenStudy) -> bool:
    return "picture" in study.data.media.values()


def _under_target(study: OpenStudy, target: int, rows: pd.DataFrame) -> pd.DataFrame:
    """The table with the target as its first line, so that their cells can be compared."""
    line = study.data.targets.shown(np.array([target]))
    line = line.rename(columns=lambda name: f"{name} (data)" if f"{name} (data)" in rows else name)
    table = pd.concat([line.reindex(columns=rows.columns).assign(score=np.nan), rows])
    return table.set_axis(["target", *rows.index.to_flat_index()])
