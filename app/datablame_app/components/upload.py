"""Bringing your own files."""

from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import datablame
from datablame import _service as service
from datablame_app import state
from datablame_app.components import model_extras, settings, tables, text

_TRUST_HELP = (
    "A joblib, pickle, .pt2 or .py file runs code when it is opened. Tick this only if you know where it came from."
)
_WITHOUT_OPTIONS = (".parquet", ".pq", ".npz")
_HEADERS: dict[Any, str] = {"infer": "Automatic", None: "No header"}
_MOST_TITLE_LINES = 100
_USUAL_ENCODINGS = ("utf-8", "utf-16", "windows-1252", "windows-1250", "windows-1251", "shift_jis", "gb18030")


def new_study() -> None:
    first, second, third = st.columns(3)
    train = first.file_uploader(
        "Training data",
        service.DATA_SUFFIXES,
        help="A table (CSV, Excel, Parquet, ARFF or JSON Lines), an .npz, or a zip of pictures in class folders.",
    )
    test = second.file_uploader(
        "Test data (optional)", service.DATA_SUFFIXES, help="The rows whose predictions you want explained."
    )
    model = third.file_uploader(
        "Model (optional)",
        service.MODEL_SUFFIXES,
        help="A fitted model, pipeline or network. Without one, a default is trained.",
    )
    files = " ".join("none" if upload is None else upload.file_id for upload in (train, test, model))
    try:
        extras, chosen = model_extras.for_file(model)
        with third:
            trust = _trusted(model, extras.architecture, *extras.checkpoints)
        if train is None:
            return
        sheet = _sheet(first, "Sheet", train, unset="automatic")
        test_sheet = _sheet(second, "Test sheet", test or train, unset="none" if test is None else "automatic")
        reading = _reading(train, sheet)
        files += f" {reading} {test_sheet}"
        with st.spinner("Reading the files"):
            draft = state.kept(
                "draft",
                (files, chosen, trust),
                lambda: service.Draft.from_uploads(
                    train, test, model, trust, extras, reading=reading, test_sheet=test_sheet, owner=state.owner()
                ),
            )
        if draft.lacks_pictures and (archive := first.file_uploader("The pictures that the table names", ["zip"])):
            draft = state.kept(
                "pictured", (files, chosen, trust, archive.file_id), partial(draft.with_pictures, archive)
            )
    except service.ActivationError as question:
        st.info(f"{text.literal(str(question).partition(';')[0])}. Choose it above.", icon=":material/help:")
        return
    except datablame.Error as error:
        text.error(error)
        return
    frame = draft.inputs.train.frame
    size = f"{text.count(len(frame), 'row')} and {text.count(frame.shape[1], 'column')}"
    size = text.count(len(frame), "picture") if draft.inputs.train.pictures else size
    st.caption(f"{size}. The settings below are guesses: check the label.")
    text.notices(draft.notices)
    tables.show(
        frame.iloc[:: len(frame) // 8 + 1] if draft.inputs.train.pictures else frame.head(4),
        "preview",
        "The first rows of the training data",
    )
    settings.form(draft, files, "Open study", trust)


def _sheet(position: DeltaGenerator, title: str, upload: Any, *, unset: str) -> str | None:
    sheets = state.kept(title, upload.file_id, partial(service.sheets_in, upload))
    return position.selectbox(title, sheets, None, placeholder=unset) if len(sheets) > 1 else None


def _reading(train: Any, sheet: str | None) -> service.Reading:
    """The user's word on the header and the encoding. Another file starts without it."""
    if train.name.lower().endswith(_WITHOUT_OPTIONS):
        return service.Reading(sheet=sheet)
    with st.expander("Header and encoding", key=f"reading {train.file_id}"):
        first, second, _ = st.columns(3)
        header: Any = first.selectbox(
            "Header",
            ["infer", None, *range(_MOST_TITLE_LINES)],
            format_func=lambda value: _HEADERS.get(value) or f"On line {value + 1}",
            key=f"header {train.file_id}",
            help="The line that names the columns, in the training and test files.",
        )
        encoding = second.selectbox(
            "Encoding",
            _USUAL_ENCODINGS,
            None,
            placeholder="automatic",
            accept_new_options=True,
            key=f"encoding {train.file_id}",
            help="Set this if accented or non-Latin text looks wrong. Type any other encoding's name.",
        )
    return service.Reading(sheet=sheet, header=header, encoding=encoding)


def saved_study() -> None:
    upload = st.file_uploader("A study that was saved to a file", ["datablame"])
    trust = _trusted(upload)
    if upload is not None:
        try:
            state.go_to_study(service.open_saved(upload, trust, state.owner()), "data")
        except datablame.Error as error:
            text.error(error)


def _trusted(*uploads: Any) -> bool:
    """Trust is given to these very files, so another upload starts without it."""
    files = [upload.file_id for upload in uploads if upload is not None]
    label = "I trust this file" if len(files) == 1 else "I trust these files"
    return bool(files) and not state.owner() and st.checkbox(label, key=f"trust {files}", help=_TRUST_HELP)
