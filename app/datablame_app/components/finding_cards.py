"""The overview's cards. Each says what was found and what it costs, and leads on to the rows and the remedy."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from datablame._service import Finding, OpenStudy
from datablame.plots import findings as plots
from datablame_app import view_state
from datablame_app.components import charts, rule_lists, text

_HALF = "These figures are for the half of the test rows that had no part in choosing the rule."


def show(study: OpenStudy, findings: Sequence[Finding]) -> None:
    for start in range(0, len(findings), 2):
        for column, finding in zip(st.columns(2), findings[start : start + 2], strict=False):
            with column.container(border=True, height="stretch", gap="xsmall", key=f"card-{finding.kind}"):
                _show_card(study, finding)


def _show_card(study: OpenStudy, finding: Finding) -> None:
    st.markdown(f"**{finding.title}** &nbsp; {_badge(finding)}")
    is_of_half = finding.kind in ("causes", "slices") and len(finding.bars) > 0
    st.markdown(text.with_strong(finding.summary, finding.rule), help=_HALF if is_of_half else None)
    links = _links(study, finding)
    if len(finding.bars):
        figure = plots.card_bars(finding.bars)
        charts.pickable(figure, f"{finding.title} at a glance", lambda _: view_state.go_to(**links[0][1]))
    with st.container(horizontal=True, vertical_alignment="bottom", height="stretch"):
        for label, place in links:
            st.page_link(**view_state.link(**place), label=label, icon=":material/arrow_forward:")


def _badge(finding: Finding) -> str:
    if not finding.checked:
        return ":gray-badge[not checked]"
    if not finding.found:
        return f":blue-badge[:material/check: none {'flagged' if finding.kind == 'labels' else 'found'}]"
    return f":{'orange' if finding.is_fault else 'gray'}-badge[{finding.cost_in_words or 'found'}]"


def _links(study: OpenStudy, finding: Finding) -> list[tuple[str, dict[str, Any]]]:
    """Labels, with the arguments of `view_state.link`. A click on the card's picture follows the first."""
    rules = {"page": "overview", "step": finding.kind, "choices": rule_lists.FIRST_RULES}
    if not finding.found:
        return [("See the suspects", rules)] if finding.has_suspects else []
    if finding.kind == "causes":
        return [("See the rows", rules), ("What if they go?", rule_lists.what_if_place(study, finding.rows))]
    if finding.kind == "slices":
        return [("See the slices and their causes", rules)]
    if finding.kind == "labels":
        return [("Review them", {"page": "labels", "step": "review"})]
    copies = [("See the copies", {"page": "labels", "step": "copies"})] if finding.rows else []
    return copies or [("See the columns", {"page": "data"})]
