"""What do these methods mean?"""

import streamlit as st

from datablame_app.components import lessons, steps

LESSONS = {
    "outliers": ("One outlier", lessons.outliers),
    "classifier": ("Who moves the boundary?", lessons.classifier),
    "weight": ("The tangent", lessons.weight),
    "overlooked": ("An overlooked row", lessons.overlooked),
    "family": ("The family tree", lessons.family),
}

st.title("Learn", anchor=False)
LESSONS[steps.pick({name: title for name, (title, _) in LESSONS.items()}, "Lesson")][1]()
