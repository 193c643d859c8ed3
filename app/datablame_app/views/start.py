"""Samples, an upload, and the studies already on this computer."""

import streamlit as st

from datablame_app import engine_import, samples, view_state
from datablame_app.components.shared import text

st.container(key="title").title("Which training rows are behind your model?", anchor=False)
text.headline(
    "Name the cause of a bad model in one sentence, find the wrong labels, and see the rows behind any prediction."
)

st.header("Try a sample", anchor=False)
status = st.empty()
offered = samples.read()
columns = [column for _ in range(0, len(offered), 3) for column in st.columns(3)]
for (name, sample), column in zip(offered.items(), columns, strict=False):
    with column.container(border=True, height="stretch", gap="xxsmall"):
        heading = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False)
        heading.markdown(f"**{sample.title}**", width="stretch")
        st.caption(sample.about, help=sample.credit)
        if heading.button("Open", key=f"sample-{name}", icon=":material/arrow_forward:", size="small"):
            with status, st.spinner(sample.while_opening, show_time=True):
                engine_import.wait()
                study_id = sample.keep(view_state.owner())
            view_state.go_to_study(study_id, **sample.opening_view)

st.header("Or bring your own", anchor=False)
with st.skeleton(height=110):
    # These load the engine, which takes seconds, so the samples are drawn first.
    engine_import.wait()
    from datablame_app.components.setup import study_list, upload

    upload.new_study()
study_list.show()
with st.expander("Open a saved study"):
    upload.saved_study()
