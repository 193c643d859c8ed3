"""Samples, an upload, and the studies already on this computer."""

import streamlit as st

from datablame_app import loading, samples, state
from datablame_app.components import text

st.title("Which training rows are behind your model?", anchor=False)
text.finding(
    "See the rows that help or hurt a prediction, the ones the model memorised, and the ones that move it most."
)

st.header("Try a sample", anchor=False)
offered = samples.read()
for (name, sample), position in zip(offered.items(), [*st.columns(3), *st.columns(3)], strict=False):
    with position.container(border=True, height="stretch", vertical_alignment="distribute"):
        with st.container(gap="xsmall"):
            st.markdown(f"**{sample.title}**  \n{sample.about}")
            st.caption(sample.credit)
        if st.button("Open", key=f"sample-{name}", icon=":material/arrow_forward:", width="stretch"):
            loading.engine()
            state.go_to_study(sample.open(state.owner()), "explain", sample.target)

st.header("Or bring your own", anchor=False)
with st.skeleton(height=110):
    # These load the engine, which takes seconds, so the samples are drawn first.
    loading.engine()
    from datablame_app.components import shelf, upload

    upload.new_study()
shelf.show()
with st.expander("Open a saved study"):
    upload.saved_study()
