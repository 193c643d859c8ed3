"""The settings of a study: shown with their guesses on upload, and open to change afterwards."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import streamlit as st

import datablame
from datablame import _service as service
from datablame_app import state
from datablame_app.components import model_extras, text

_COLUMN_ROLES = {
    "weight": "Sample weights, as the model was fitted with.",
    "group": "Rows that belong together, such as one customer's. Hold-outs and folds never split them.",
    "time": "Dates or numbers. The latest rows are the ones held out.",
    "split": "Marks each row as train or test, for a file that holds both.",
}
_DEFAULT_MODELS = {
    "linear": "Regularised linear model (recommended)",
    "forest": "Random forest",
    "boosting": "Gradient boosting",
    "neighbours": "Nearest neighbours",
    "mlp": "Neural network (MLP)",
}


def form(draft: service.Draft, key: str, button: str, trust: bool = False) -> None:
    """Opens the study that the settings describe when the button is pressed."""
    roles, columns = draft.inputs.roles, draft.columns
    first, second, third = st.columns(3)
    label = first.selectbox(
        "Label", columns, columns.index(roles.label), str, key=f"{key} label", help="The column to predict."
    )
    task = second.selectbox(
        "TaskName",
        service.TASKS,
        service.TASKS.index(draft.task_for(label)),
        key=f"{key} task {label}",
        disabled=draft.has_model,
    )
    others = [name for name in columns if name != label]
    with third:
        row_id = _column("Row id", others, roles.id, key, "Names the rows. Without one they are numbered from 0.")
    settings = replace(_model_settings(draft, task, key), **model_extras.for_media(draft, key))
    with st.expander("Ignored columns, categories, weights, groups, time and split"):
        ignored = [name for name in roles.ignore if name in others]
        first, second = st.columns(2)
        ignore = first.multiselect(
            "Ignore", others, ignored, str, key=f"{key} ignore", help="Shown with each row, and not features."
        )
        categories = second.multiselect(
            "Categories",
            others,
            [name for name in roles.categories if name in others],
            str,
            key=f"{key} categories",
            help="Codes that only look like numbers, such as postcodes. Your own model reads columns its own way.",
            disabled=draft.has_model,
        )
        named: dict[str, Any] = {}
        for (role, meaning), position in zip(_COLUMN_ROLES.items(), st.columns(len(_COLUMN_ROLES)), strict=True):
            with position:
                named[role] = _column(role.capitalize(), others, getattr(roles, role), key, meaning)
    try:
        draft = _with_companions(draft, key, trust) if draft.has_model else draft
        if st.button(button, type="primary", key=f"{key} open"):
            with st.spinner("Checking the data"):
                chosen = service.Roles(label, task, row_id, tuple(ignore), categories=tuple(categories), **named)
                study_id = draft.keep(chosen, settings)
            state.go_to_study(study_id, "data")
    except datablame.Error as error:
        text.error(error)


def _column(title: str, columns: list[Hashable], chosen: Hashable | None, key: str, meaning: str) -> Hashable | None:
    options = [None, *columns]
    index = options.index(chosen) if chosen in options else 0
    return st.selectbox(
        title, options, index, lambda name: "none" if name is None else str(name), key=f"{key} {title}", help=meaning
    )


def _model_settings(draft: service.Draft, task: str, key: str) -> service.ModelSettings:
    current = draft.inputs.model.settings
    first, second, _ = st.columns(3, vertical_alignment="bottom")
    if not draft.has_model:
        index = service.DEFAULT_MODELS.index(current.default_model)
        name = first.selectbox(
            "Model to train", service.DEFAULT_MODELS, index, _DEFAULT_MODELS.__getitem__, key=f"{key} model"
        )
        return service.ModelSettings(name, recipe=model_extras.recipe(current.recipe, key) if name == "mlp" else None)
    transform = None
    if task == "regression":
        with first:
            meaning = "Set this if the model was fitted on the log of the label. Results are then in the label's units."
            transform = _column(
                "Label transform", list(service.LABEL_TRANSFORMS), current.label_transform, key, meaning
            )
    meaning = "For when the original split is lost. With no test file, a new share of the rows is held out."
    position = second if task == "regression" else first
    refit = position.checkbox(
        "Refit the model's settings on these rows", current.refit, key=f"{key} refit", help=meaning
    )
    recipe = model_extras.recipe(current.recipe, key) if draft.is_net else current.recipe
    return service.ModelSettings(current.default_model, None if transform is None else str(transform), refit, recipe)


def _with_companions(draft: service.Draft, key: str, trust: bool) -> service.Draft:
    with st.expander("If the model was fitted on scaled or encoded features"):
        st.caption(
            "Give the fitted preprocessor that turns this table into them. Or, if this table already holds "
            "them, give readable tables with the same rows to show in their place."
        )
        first, second, third = st.columns(3)
        preprocessor = first.file_uploader("Preprocessor", service.MODEL_SUFFIXES, key=f"{key} preprocessor")
        shown = [
            position.file_uploader(f"Readable {part} rows", service.TABLE_SUFFIXES, key=f"{key} shown {part}")
            for position, part in ((second, "training"), (third, "test"))
        ]
        if preprocessor is not None and not draft.owner:
            trust = trust or first.checkbox("I trust this file", key=f"{key} trust {preprocessor.file_id}")
    chosen = [None if upload is None else upload.file_id for upload in (preprocessor, *shown)]

    def attach() -> service.Draft:
        return (draft if preprocessor is None else draft.with_preprocessor(preprocessor, trust)).with_display(*shown)

    return state.kept("companions", (key, chosen, trust), attach) if any(chosen) else draft
