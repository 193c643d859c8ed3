"""Stored probabilities and embeddings, which stand in for a model file."""

from functools import partial

import streamlit as st

from datablame._service import FILE_TYPES, Draft
from datablame_app import view_state

_MEANINGS = {
    "probabilities": "Out of sample, as from cross-validation: a column for each class, or one for the positive class.",
    "embeddings": "A vector for each row. They take the place of the features.",
}


def attach(draft: Draft, inputs: object) -> Draft | None:
    """The draft with the uploaded files, or None while a pair of them lacks one. `inputs` identify the draft."""
    parts = ["Training"] if draft.definition.test is None else ["Training", "Test"]
    with st.expander("In place of a model: its stored probabilities or embeddings", key="stored outputs"):
        st.caption("From any framework. Each is a table or a .npy file of numbers, with its rows in the data's order.")
        columns = iter(st.columns(len(parts) * len(_MEANINGS)))
        fields = {
            name: [next(columns).file_uploader(f"{part} {name}", FILE_TYPES["numbers"], help=meaning) for part in parts]
            for name, meaning in _MEANINGS.items()
        }
    uploads = {name: [file for file in files if file is not None] for name, files in fields.items()}
    for name, files in uploads.items():
        if 0 < len(files) < len(parts):
            st.info(f"Give the {name} of both the training and the test rows.", icon=":material/info:")
            return None
    if not any(uploads.values()):
        return draft
    file_ids = {name: [file.file_id for file in files] for name, files in uploads.items()}
    return view_state.cached("draft with outputs", (inputs, file_ids), partial(draft.with_stored_outputs, **uploads))
