"""Choosing rows by what a column holds."""

import numpy as np
import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app.charts.points import Array

_MOST_LISTED = 200


def pick(table: pd.DataFrame, key: str) -> Array:
    """Places of the rows that pass. The widgets go into the current container."""
    names = [name for name in table.columns if name != service.picture_column(table)]
    name = st.selectbox("Column", names, format_func=str, key=f"{key} column", width=220)
    column, key = table[name], f"{key} {name}"
    distinct = column.nunique()
    if column.dtype.kind in "iuf" and distinct > 12:
        low, high = (
            st.number_input(title, value=None, format="%g", placeholder=f"{end:g}", key=f"{key} {title}", width=150)
            for title, end in (("From", column.min()), ("To", column.max()))
        )
        passes = column.between(-np.inf if low is None else low, np.inf if high is None else high) & (
            (low, high) != (None, None)
        )
    elif distinct <= _MOST_LISTED:
        groups = service.groups_of(column)
        passes = groups.isin(st.multiselect("Is one of", groups.value_counts().index, key=f"{key} values", width=320))
    else:
        words = st.text_input("Contains", key=f"{key} words", width=320)
        passes = column.astype("str").str.contains(words, case=False, regex=False) & bool(words)
    return np.flatnonzero(passes.fillna(False))
