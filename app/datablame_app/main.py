"""The dashboard's entry script: the frame around every page."""

import streamlit as st

import datablame
from datablame_app import loading, resources, state
from datablame_app.components import sidebar, text

_ASSETS = resources.folder("assets")
_PAGES = (
    ("data", "Data and model", "table_chart", "What am I looking at, and was it read correctly?"),
    ("explain", "Explain", "troubleshoot", "Which training rows helped or hurt this prediction?"),
    ("memorization", "Memorization", "psychology", "Which rows does the model get right only because it saw them?"),
    ("cooks", "Cook's distance", "balance", "Which rows move the parameters?"),
    ("labels", "Labels", "rule", "Which labels are wrong, and what should they be?"),
    ("map", "Map", "scatter_plot", "Where do the rows lie, and what is in each region?"),
    ("what_if", "What if", "science", "What happens if these rows go, or change?"),
    ("compare", "Compare", "compare_arrows", "Which estimator should I believe here?"),
    ("learn", "Learn", "school", "What do these methods mean?"),
)

st.set_page_config(
    page_title="datablame", page_icon=str(_ASSETS / "icon.svg"), layout="wide", initial_sidebar_state=250
)
st.logo(str(_ASSETS / "logo.svg"), icon_image=str(_ASSETS / "icon.svg"), size="large")
st.html(_ASSETS / "style.css")
state.sync_url()

pages = [st.Page("views/start.py", title="Start", icon=":material/home:", default=True)]
pages += [
    st.Page(f"views/{name}.py", title=title, icon=f":material/{icon}:", help=question)
    for name, title, icon, question in _PAGES
]
page = st.navigation(pages, expanded=True)
try:
    state.show_rows_of(None)
    if page.url_path:
        loading.engine()
    if page.url_path not in ("", "learn"):
        if state.view("study") is None:
            st.title(page.title, anchor=False)
            text.finding(next(question for name, *_, question in _PAGES if name == page.url_path))
            st.page_link(
                "views/start.py",
                label="No study is open yet. Pick a sample, or bring your own data.",
                icon=":material/arrow_forward:",
            )
            st.stop()
        state.show_rows_of(state.opened())
        sidebar.show(state.opened())
    page.run()
except datablame.Error as error:
    text.error(error)
    if page.url_path:
        st.page_link("views/start.py", label="Go to the start page", icon=":material/home:")
