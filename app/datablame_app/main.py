"""The dashboard's entry script: the frame around every page."""

import streamlit as st

import datablame
from datablame_app import engine_import, resources, view_state
from datablame_app.components.shared import metric_choice, sidebar, text
from datablame_app.views.registry import PAGES, START, Page


def show_jobs() -> None:
    """No job can have started before the engine was loaded, so the first screen does not wait for it."""
    if engine_import.is_loaded():
        from datablame_app.components.shared import jobs

        jobs.list_in_sidebar()


def show_frame(page: Page) -> None:
    """The title, and the open study in the sidebar. A page that lacks its study ends here."""
    engine_import.wait()
    with st.container(horizontal=True, key="title"):
        st.title(page.title, anchor=False, width="content")
        st.caption(page.question)
    if page.needs_study and view_state.current().study is None:
        invitation = "No study is open yet. Pick a sample, or bring your own data."
        st.page_link(START.script, label=invitation, icon=":material/arrow_forward:")
        st.stop()
    if page.needs_study:
        study = view_state.open_study()
        sidebar.show_study(study)
        sidebar.show_link_warnings(study)
        if not page.follows_metric:
            metric_choice.decline(study, "This page does")
        elif not page.follows_gap:
            metric_choice.decline_gap(study, "This page does")


assets = resources.folder("assets")
st.set_page_config(page_title="datablame", page_icon=str(assets / "icon.svg"), layout="wide", initial_sidebar_state=230)
st.logo(str(assets / "logo.svg"), icon_image=str(assets / "icon.svg"), size="large")
st.html(assets / "style.css")

scripts = [st.Page(page.script, title=page.title, default=page is START) for page in PAGES]
active_script = st.navigation(scripts, position="hidden")
active_page = next(page for page in PAGES if page.title == active_script.title)
view_state.read_url(active_page.name)
sidebar.show_pages()
show_jobs()
st.sidebar.html(f"<script>{(assets / 'page.js').read_text('utf-8')}</script>", unsafe_allow_javascript=True)
try:
    if active_page is not START:
        show_frame(active_page)
    active_script.run()
except datablame.UnavailableError as reason:
    st.info(text.from_engine(reason), icon=":material/block:", width=800)
    if active_page.needs_study and active_page.name != "explain":
        st.page_link(**view_state.link("explain"), label="Go to Explain", icon=":material/arrow_forward:")
except datablame.Error as error:
    text.error(error)
    if active_page is not START:
        st.page_link(START.script, label="Go to the start page", icon=":material/home:")
