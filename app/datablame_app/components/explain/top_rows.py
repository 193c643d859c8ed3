"""The training rows that help or hurt most, and those most like the target. A click on any of them opens it."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import Influence
from datablame._service import OpenStudy
from datablame.jobs.requests import SimilarRowsRequest
from datablame.plots import row_scatter, style
from datablame.plots.style import Array
from datablame.results import RowLookup, Unit, highest_positive
from datablame_app import view_state
from datablame_app.components.shared import charts, estimator_form, jobs, tables, text, url_choice
from datablame_app.components.shared.row_cards import Target


def open_row(study: OpenStudy, position: int) -> None:
    view_state.update(row=str(study.id_at(position)))


def bars(study: OpenStudy, influence: Influence, *, marked: int | None, metric: str) -> None:
    """`marked` is the position of the row that is open. A second click closes it."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Click a training row to open it.")
        if influence.measure != "gap" and not study.writes_texts:
            titles = {"loss": f"On the {study.targets.metric_titles[metric]}", "prediction": "On the prediction"}
            url_choice.pick("Measure", titles, field="measure", size="small")
    errors = _error_changes(study, influence)
    drawn = influence if errors is None else replace(influence, _mean=errors)
    figure = drawn.plot(4 if study.has_pictures else 6, mark=None if marked is None else study.id_at(marked))
    charts.pickable(
        figure.update_layout(xaxis_title=None, margin_b=0, height=figure.layout.height - 30),  # A caption has the unit.
        "The rows that help and hurt most",
        lambda position: view_state.update(row=None) if position == marked else open_row(study, position),
    )
    estimator_form.caption(study, influence, "" if errors is None else "Bars give the change in the error itself.")


def tables_of(study: OpenStudy, influence: Influence, target: int | None, *, about: tables.About) -> None:
    """The two ends of the ranking, the rows most like the target, the selected rows, and on request all of it."""
    scores, stderr = influence.values[0], None if influence.stderr is None else influence.stderr[0]
    findings = {"score": scores} if stderr is None else {"score": scores, "±": stderr}
    if (errors := _error_changes(study, influence)) is not None:
        findings = {"error change": errors, **findings}
    rows: RowLookup = partial(study.rows, **findings)
    count = 7 if study.has_pictures else 10  # Seven pictures and the target fill two lines of cards.
    warnings = list(dict.fromkeys([*study.warnings, *influence.warnings]))
    heading = partial(tables.heading, warnings=warnings, about=about)
    lead: Target = None
    if target is not None:
        line = study.data.targets.shown(np.array([target]))
        names = (f"{name} (data)" if name in findings else name for name in line)
        lead = dict(zip(names, line.to_numpy(object)[0], strict=True))

    def show_rows(title: str, name: str, positions: Array, summary: str = "") -> None:
        table = rows(positions)
        heading(title, lambda: table if lead is None else _under_target(lead, table), name=name)
        if summary:
            st.container(key="similar").markdown(text.literal(summary))
        tables.show_scored(
            table if errors is None else table.drop(columns=list(findings)[1:]),  # The download has the squares too.
            key=name,
            alt=name.replace("-", " "),
            on_pick=lambda line: open_row(study, positions[line]),
            target=lead,
        )

    colours = style.by_sign(influence._positive_harms)
    with st.container(key="positive-harms" if influence._positive_harms else None):
        ends = zip(("helpful", "harmful"), (scores, -scores), _titles(influence), colours, st.columns(2), strict=True)
        for side, signed, title, colour, column in ends:
            positions = highest_positive(signed, count)
            with column:
                show_rows(f':color[{title}]{{foreground="{colour}"}}', f"most-{side}", positions)
                if len(positions) and not study.writes_texts:
                    link = view_state.link("what_if", step="selection", selected=study.train_sets.spelling(positions))
                    st.container(key=f"without-{side}").page_link(
                        **link, label="What if these go?", icon=":material/science:"
                    )
        if target is not None and study.has_embedding:
            similar = jobs.result_if_ready(study, SimilarRowsRequest(study.targets.id_at(target), count))
            if similar is not None:
                show_rows("Most similar", "most-similar", similar.positions, similar.summary)

        with st.container(horizontal=True, vertical_alignment="center"):
            heading("Every training row, ranked", lambda: rows(np.argsort(-scores, kind="stable")), name="ranking")
            is_charted = url_choice.toggle("Show the whole ranking", name="explain.all")
        if is_charted:
            chart = row_scatter.ranked(scores, stderr, rows=charts.rows_of(study), colours=colours)
            charts.selectable(chart, "All training rows by score")
            st.caption(charts.SELECTION_HINT)
        charts.selected_rows(study, findings, warnings, about=about, on_pick=partial(open_row, study))


def _error_changes(study: OpenStudy, influence: Influence) -> Array | None:
    """Scores that are changes in a squared error, as changes in the error itself. None for any others."""
    if (influence.measure, influence.unit) != ("loss", Unit.LOSS_CHANGE) or not study.scale_of("loss").is_squared:
        return None
    loss = study.targets.mean_loss(study.data.targets.ids.get_indexer(influence.target_ids))
    return np.asarray(np.sqrt(np.maximum(loss + influence.values[0], 0)) - np.sqrt(loss))


def _titles(influence: Influence) -> tuple[str, str]:
    """Of the rows with the highest scores, and of those with the lowest."""
    if influence.measure in ("gap", "positive_rate"):
        return influence.sides[1].capitalize(), influence.sides[0].capitalize()
    return ("Most for", "Most against") if influence.measure == "prediction" else ("Most helpful", "Most harmful")


def _under_target(cells: dict[Hashable, Any], rows: pd.DataFrame) -> pd.DataFrame:
    """The table with the target as its first line, as the page shows it."""
    table = pd.concat([pd.DataFrame([cells]).reindex(columns=rows.columns), rows])
    return table.set_axis(["target", *rows.index.to_flat_index()])
