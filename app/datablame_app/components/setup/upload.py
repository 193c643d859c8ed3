"""Bringing your own files."""

from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from datablame._service import FILE_TYPES, Draft
from datablame.errors import ActivationError, Error
from datablame_app import view_state
from datablame_app.components.setup import model_fields, settings_form
from datablame_app.components.shared import tables, text

_BINARY_SUFFIXES = (".parquet", ".pq", ".npz")
_HEADERS: dict[Any, str] = {"infer": "Automatic", None: "No header"}
_MAX_TITLE_LINES = 100
_USUAL_ENCODINGS = ("utf-8", "utf-16", "windows-1252", "windows-1250", "windows-1251", "shift_jis", "gb18030")


def new_study() -> None:
    train_column, test_column, model_column = st.columns(3)
    train = train_column.file_uploader(
        "Training data",
        FILE_TYPES["data"],
        help="A table such as CSV, Excel, Parquet, JSON or Stata, an .npz, or a zip of pictures or of Parquet parts.",
    )
    test = test_column.file_uploader(
        "Test data (optional)", FILE_TYPES["data"], help="The rows whose predictions you want explained."
    )
    model = model_column.file_uploader(
        "Model (optional)",
        FILE_TYPES["model"],
        help="A fitted model, pipeline or network, or a zipped Hugging Face folder. Default: one is trained.",
    )
    try:
        companions = model_fields.pick_companions(model)
        with model_column:
            trust = model_fields.ask_for_trust(
                model, companions.get("architecture"), *companions.get("checkpoints", ())
            )
        if train is None:
            return
        sheet = _pick_sheet(train_column, "Sheet", train, placeholder="automatic")
        unnamed = "none" if test is None and sheet is not None else "automatic"
        reading = {
            "sheet": sheet,
            "test_sheet": _pick_sheet(test_column, "Test sheet", test or train, placeholder=unnamed),
            **_pick_header_and_encoding(train),
        }
        file_ids = [None if upload is None else upload.file_id for upload in (train, test, model)]
        inputs: tuple[object, ...] = (file_ids, reading, companions, trust)
        arguments: dict[str, Any] = {"trust": trust, "owner": view_state.owner(), **reading, **companions}
        with st.spinner("Reading the files"):
            draft = view_state.cached("draft", inputs, lambda: Draft.from_uploads(train, test, model, **arguments))
        if draft.lacks_pictures:
            archive = train_column.file_uploader("The pictures that the table names", ["zip"])
            if archive is not None:
                add_pictures = partial(draft.with_pictures, archive)
                inputs = (*inputs, archive.file_id)
                draft = view_state.cached("draft with pictures", inputs, add_pictures)
        completed = draft if draft.has_model else _with_stored_outputs(draft, inputs)
    except ActivationError as question:
        st.info(f"{text.literal(question.parts[0])} choose it above.", icon=":material/help:")
        return
    except Error as error:
        text.error(error)
        return
    if completed is not None:
        _show_preview(completed)
        chosen: dict[str, Any] = view_state.cached("chosen roles", train.file_id, dict)
        settings_form.show(completed, key=f"{train.file_id} {model and model.file_id}", chosen=chosen)


def saved_study() -> None:
    upload = st.file_uploader("A study that was saved to a file", ["datablame"])
    trust = model_fields.ask_for_trust(upload)
    if upload is not None:
        try:
            view_state.go_to_study(Draft.from_saved_study(upload, trust, view_state.owner()).keep(), "overview")
        except Error as error:
            text.error(error)


def _show_preview(draft: Draft) -> None:
    frame = draft.definition.train.frame
    if draft.definition.train.pictures:
        size = text.count(len(frame), "picture")
        preview = frame.iloc[:: len(frame) // 8 + 1]
    else:
        size = f"{text.count(len(frame), 'row')} and {text.count(frame.shape[1], 'column')}"
        preview = frame.head(4)
    st.caption(f"{size}. The settings below are guesses: check the label.")
    text.notices(draft.notices)
    tables.show(preview, key="preview", alt="The first rows of the training data", is_preview=True)


def _pick_sheet(column: DeltaGenerator, title: str, upload: UploadedFile, *, placeholder: str) -> str | None:
    sheets = view_state.cached(title, upload.file_id, partial(Draft.sheets_in, upload))
    return (
        column.selectbox(title, sheets, index=None, placeholder=placeholder, key=f"{title} {upload.file_id}")
        if len(sheets) > 1
        else None
    )


def _pick_header_and_encoding(train: UploadedFile) -> dict[str, Any]:
    """The choice belongs to this very file, so another upload starts without it."""
    if train.name.lower().endswith(_BINARY_SUFFIXES):
        return {}
    with st.expander("Header and encoding", key=f"reading {train.file_id}"):
        first, second, _ = st.columns(3)
        header: Any = first.selectbox(
            "Header",
            [*_HEADERS, *range(_MAX_TITLE_LINES)],
            format_func=lambda value: _HEADERS.get(value) or f"On line {value + 1}",
            key=f"header {train.file_id}",
            help="The line that names the columns, in the training and test files.",
        )
        encoding = second.selectbox(
            "Encoding",
            _USUAL_ENCODINGS,
            index=None,
            placeholder="automatic",
            accept_new_options=True,
            key=f"encoding {train.file_id}",
            help="Set this if accented or non-Latin text looks wrong. Type any other encoding's name.",
        )
    return {"header": header, "encoding": encoding}


# Stored probabilities and embeddings, which stand in for a model file.


_MEANINGS = {
    "probabilities": "Out of sample, as from cross-validation: a column for each class, or one for the positive class.",
    "embeddings": "A vector for each row. They take the place of the features.",
}


def _with_stored_outputs(draft: Draft, inputs: object) -> Draft | None:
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
