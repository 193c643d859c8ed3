"""The dashboard's entry script: the frame around every page."""

import streamlit as st

import datablame
from datablame_app import engine_import, resources, view_state
from datablame_app.components import sidebar, text
from datablame_app.views.registry import PAGES, START, Page


def show_frame(page: Page) -> None:
    """The title, and the open study in the sidebar. A page that lacks its study ends here."""
    engine_import.wait()
    st.title(page.title, anchor=False)
    if not page.needs_study:
        return
    if view_state.current().study is None:
        text.headline(page.question)
        invitation = "No study is open yet. Pick a sample, or bring your own data."
        st.page_link(START.script, label=invitation, icon=":material/arrow_forward:")
        st.stop()
    sidebar.show(view_state.open_study())


assets = resources.folder("assets")
st.set_page_config(page_title="datablame", page_icon=str(assets / "icon.svg"), layout="wide", initial_sidebar_state=250)
st.logo(str(assets / "logo.svg"), icon_image=str(assets / "icon.svg"), size="large")
st.html(assets / "style.css")
view_state.read_url()

links = [
    st.Page(page.script, title=page.title, icon=f":material/{page.icon}:", help=page.question, default=page is START)
    for page in PAGES
]
active_link = st.navigation(links, expanded=True)
active_page = next(page for page in PAGES if page.title == active_link.title)
try:
    if active_page is not START:
        show_frame(active_page)
    active_link.run()
except datablame.Error as error:
    text.error(error)
    if active_page is not START:
        st.page_link(START.script, label="Go to the start page", icon=":material/home:")
