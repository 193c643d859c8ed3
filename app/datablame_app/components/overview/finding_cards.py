"""The overview's cards. Each says what was found and what it costs, and leads on to the rows and the remedy."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from datablame._service import Finding, OpenStudy, to_arguments
from datablame.plots import findings as plots
from datablame_app import view_state
from datablame_app.components.overview import rule_lists
from datablame_app.components.shared import charts, text

_BADGES = {"fault": ":orange-badge[{}]", "clear": ":blue-badge[:material/check: {}]"}
_USUAL_WORDS = {"fault": "found", "observation": "worth a look", "clear": "none found"}


def show(study: OpenStudy, findings: Sequence[Finding]) -> None:
    """A card for each thing that was found, and then a line for each of the others."""
    found = [one for one in findings if one.found]
    for start in range(0, len(found), 2):
        for column, finding in zip(st.columns(2), found[start : start + 2], strict=False):
            with column.container(border=True, height="stretch", gap="xsmall", key=f"card-{finding.kind}"):
                _show_card(study, finding)
    with st.container(gap="xxsmall"):
        for finding in findings[len(found) :]:
            with st.container(horizontal=True, vertical_alignment="center", key=f"card-{finding.kind}"):
                st.markdown(f"{_title(finding)} &nbsp; :small[{text.from_engine(finding.summary)}]")
                _show_links(_links(study, finding))


def _title(finding: Finding) -> str:
    words = text.literal(finding.badge or _USUAL_WORDS[finding.state]) if finding.checked else "not checked"
    return f"**{finding.title}** &nbsp; {_BADGES.get(finding.state, ':gray-badge[{}]').format(words)}"


def _show_card(study: OpenStudy, finding: Finding) -> None:
    st.markdown(_title(finding))
    verdict = None if finding.gain is None else text.literal(finding.gain)
    st.markdown(text.with_strong(finding.summary, finding.subject), help=verdict)
    links = _links(study, finding)
    if finding.bars:
        figure = plots.card_bars(finding.bars)
        charts.pickable(
            figure,
            f"{finding.title} at a glance",
            lambda _: view_state.go_to(**next(iter(links.values()), {"page": "overview"})),
        )
    with st.container(horizontal=True, vertical_alignment="bottom", height="stretch"):
        _show_links(links)


def _show_links(links: dict[str, dict[str, Any]]) -> None:
    for label, place in links.items():
        st.page_link(**view_state.link(**place), label=label, icon=":material/arrow_forward:")


def _links(study: OpenStudy, finding: Finding) -> dict[str, dict[str, Any]]:
    """By label, the arguments of `view_state.link`. A click on the card's picture follows the first."""
    links: dict[str, dict[str, Any]] = {
        link.label: {"page": link.page, "step": link.step, "choices": link.choices} for link in finding.links
    }
    if not finding.proposals:
        return links
    arguments = to_arguments(study.data, finding.proposals[0].change)
    if finding.rows and list(arguments) == ["drop"] and set(arguments["drop"]) <= set(study.data.train.ids):
        return links | {"What if they go?": rule_lists.what_if_place(study, arguments["drop"])}
    return links | {"What if?": {"page": "what_if", "step": "finding", "choices": {"finding.kind": finding.kind}}}
