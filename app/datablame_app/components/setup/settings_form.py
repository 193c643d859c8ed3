"""The settings of a study: shown with their guesses on upload, and open to change afterwards."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import streamlit as st

import datablame
from datablame._service import FILE_TYPES, SETTING_VALUES, Draft, OpenStudy
from datablame_app import view_state
from datablame_app.components.setup import model_fields
from datablame_app.components.shared import metric_choice, text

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
_VERIFIED = {
    "none": "None",
    "test": "The test labels",
    "rows": "Some training labels",
    "all": "All: they are recorded facts",
}


def show(draft: Draft, *, key: str, chosen: dict[str, Any] | None = None) -> None:
    """The form. Its button opens the study that the settings describe.

    `chosen` collects the roles that the user has set, which outlast a change of the files as far as their columns do.
    """
    guesses, columns, tasks = vars(draft.definition.roles), draft.columns, SETTING_VALUES["task"]
    chosen, kept_as = {} if chosen is None else chosen, draft.kept_as
    current = guesses | {role: one for role, one in chosen.items() if one in (None, *columns) or isinstance(one, tuple)}
    role_key = f"{key} {hash((*columns, repr(guesses)))}"
    if not draft.is_transformer:
        tasks = [task for task in tasks if task != "generation"]
    first, second, third = st.columns(3)
    label = first.selectbox(
        "Label",
        columns,
        columns.index(current["label"]),
        format_func=str,
        key=f"{role_key} label",
        help="The column to predict.",
    )
    is_task_fixed = draft.has_model or draft.has_stored_predictions
    task_key = f"{key} task {label} {is_task_fixed}"
    task = second.selectbox("Task", tasks, tasks.index(draft.task_for(label)), key=task_key, disabled=is_task_fixed)
    other_columns = [name for name in columns if name != label]
    with third:
        meaning = "Names the rows. Without one they are numbered from 0."
        row_id = _pick_one_or_none("Row id", other_columns, current=current["id"], key=role_key, meaning=meaning)
    settings = _user_model_settings(draft, task, key) if draft.has_model else _default_model_settings(draft, key)
    settings |= model_fields.pick_media(draft, key)
    roles = {"label": label, "id": row_id, **_other_roles(draft, other_columns, current, role_key)}
    chosen |= {role: value for role, value in roles.items() if value != current[role]}
    roles["task"] = task
    is_kept, would_lose_work = kept_as is not None, draft.would_lose_work(label, task)
    if task == "classification" and (draft.has_model or draft.has_stored_predictions):
        roles["classes"] = _pick_classes(draft, label, key)
    if is_kept and task == "classification" and label == guesses["label"]:
        draft = draft.with_positive(_pick_positive(draft, key))
    draft, label_sources = _label_sources(draft, label, task, key)
    try:
        hyperparameters = model_fields.pick_hyperparameters(draft.hyperparameters, key) if is_kept else {}
        if draft.has_model and not draft.is_transformer:
            draft = _with_preprocessing(draft, key)
        is_copy = is_kept and _wants_a_copy(key, is_needed=would_lose_work)
        if st.button("Apply" if is_kept else "Open study", type="primary", key=f"{key} open"):
            with st.spinner("Checking the data"):
                draft = draft.with_hyperparameters(hyperparameters)
                study_id = draft.keep_with(roles=roles, settings=settings, **label_sources)
            if kept_as is not None and not is_copy:
                OpenStudy.supersede(kept_as, study_id)
            view_state.go_to_study(
                study_id, "data" if is_kept else "overview", choices=metric_choice.choices() if is_kept else {}
            )
    except datablame.Error as error:
        text.error(error)


def _wants_a_copy(key: str, *, is_needed: bool) -> bool:
    if is_needed:
        text.notices(["This makes a second study. The present one stays, since its review is about its own labels."])
    return is_needed or st.checkbox("Make a copy, and leave this study as it is", key=f"{key} copy")


def _pick_one_or_none(
    title: str, names: Sequence[Hashable], *, current: Hashable, key: str, meaning: str, none: str = "none"
) -> Hashable:
    options = [None, *names]
    return st.selectbox(
        title,
        options,
        index=options.index(current) if current in options else 0,
        format_func=lambda name: none if name is None else str(name),
        key=f"{key} {title}",
        help=meaning,
    )


def _pick_classes(draft: Draft, label: Hashable, key: str) -> tuple[Hashable, ...]:
    current = draft.definition.roles
    given = list(current.classes) if label == current.label else []
    chosen = st.multiselect(
        "Classes",
        draft.labels_in(label),
        default=given,
        format_func=str,
        key=f"{key} classes {label}",
        placeholder="In the order that their names and the training rows show",
        accept_new_options=True,
        help="To set the order yourself, pick every class in the order of the model's outputs, or of the columns of "
        "its probabilities.",
    )
    return tuple(chosen)


def _pick_positive(draft: Draft, key: str) -> Hashable:
    definition = draft.definition
    classes = draft.labels_in(definition.roles.label)
    meaning = "The class that precision, recall and the positive rate are about."
    default = "the second" if len(classes) == 2 else "none: the mean over the classes"
    with st.columns(3)[0]:
        return _pick_one_or_none(
            "Positive class", classes, current=definition.positive, key=key, meaning=meaning, none=default
        )


def _other_roles(draft: Draft, columns: list[Hashable], current: Mapping[str, Any], key: str) -> dict[str, Any]:
    with st.expander("Ignored columns, categories, weights, groups, time and split"):
        first, second = st.columns(2)
        ignore = first.multiselect(
            "Ignore",
            columns,
            default=[name for name in current["ignore"] if name in columns],
            format_func=str,
            key=f"{key} ignore",
            help="Shown with each row, and not features.",
        )
        categories = second.multiselect(
            "Categories",
            columns,
            default=[name for name in current["categories"] if name in columns],
            format_func=str,
            key=f"{key} categories",
            help="Codes that only look like numbers, such as postcodes. Your own model reads columns its own way.",
            disabled=draft.has_model,
        )
        roles: dict[str, Any] = {"ignore": tuple(ignore), "categories": tuple(categories)}
        for (role, meaning), column in zip(_COLUMN_ROLES.items(), st.columns(len(_COLUMN_ROLES)), strict=True):
            with column:
                roles[role] = _pick_one_or_none(
                    role.capitalize(), columns, current=current[role], key=key, meaning=meaning
                )
    return roles


def _label_sources(draft: Draft, label: Hashable, task: str, key: str) -> tuple[Draft, dict[str, Any]]:
    """The draft less what the user has taken away, and the arguments `verified` and `votes`."""
    if task == "generation":
        return draft, {}
    definition, key = draft.definition, f"{key} {label}"
    is_same = label == definition.roles.label
    has_rows, has_votes = (is_same and one is not None for one in (definition.train.verified, definition.train.votes))
    current = (is_same and definition.verified) or ("rows" if has_rows else "none")
    with st.expander("Verified labels and annotators' votes"):
        first, second = st.columns(2)
        choice = first.selectbox(
            "Verified",
            list(_VERIFIED),
            list(_VERIFIED).index(current),
            format_func=_VERIFIED.__getitem__,
            key=f"{key} verified",
            help="Labels that are known to be right. The audit learns from them. If all are, as with sales or "
            "defaults, none is called wrong.",
        )
        verified: Any = choice if choice in ("test", "all") else None
        if choice == "rows":
            title = f"{'Other' if has_rows else 'Their'} row ids, one on each line"
            verified = first.file_uploader(title, ["txt", "csv"], key=f"{key} verified rows")
            if verified is None and not has_rows:
                first.caption("Without this file, no label counts as verified.")
        else:
            draft = draft.without("verified")
        votes = None
        if task == "classification":
            meaning = "A table with a line for each vote, and the columns row, annotator and label."
            votes = second.file_uploader("Votes", FILE_TYPES["table"], key=f"{key} votes", help=meaning)
        if has_votes and votes is None and not second.checkbox("Keep the study's votes", True, key=f"{key} has votes"):
            draft = draft.without("votes")
    return draft, {"verified": verified, "votes": votes}


def _default_model_settings(draft: Draft, key: str) -> dict[str, Any]:
    if draft.has_stored_predictions:
        return {}
    current = draft.definition.model.settings
    names = SETTING_VALUES["default_model"]
    name = st.columns(3)[0].selectbox(
        "Model to train",
        names,
        index=names.index(current.default_model),
        format_func=_DEFAULT_MODELS.__getitem__,
        key=f"{key} model",
    )
    return {"default_model": name, "recipe": model_fields.pick_recipe(current.recipe, key) if name == "mlp" else None}


def _user_model_settings(draft: Draft, task: str, key: str) -> dict[str, Any]:
    if draft.is_transformer:
        return {}
    current = draft.definition.model.settings
    columns = iter(st.columns(3, vertical_alignment="bottom"))
    transform = None
    if task == "regression":
        with next(columns):
            transform = _pick_one_or_none(
                "Label transform",
                SETTING_VALUES["label_transform"],
                current=current.label_transform,
                key=key,
                meaning="Set this if the model was fitted on the log of the label. Results keep the label's units.",
            )
    refit = next(columns).checkbox(
        "Refit the model's settings on these rows",
        current.refit,
        key=f"{key} refit",
        help="For when the original split is lost. With no test file, a new share of the rows is held out.",
    )
    if refit and draft.hyperparameters is not None:
        lost = [notice for notice in draft.definition.model.notices if notice.kind == "fit"]
        text.warnings(lost)
        if not lost:
            text.notices(
                ["A hyperparameter that is neither given nor in the model's file takes the library's default."]
            )
    recipe = model_fields.pick_recipe(current.recipe, key) if draft.is_net else current.recipe
    return {"default_model": current.default_model, "label_transform": transform, "refit": refit, "recipe": recipe}


def _with_preprocessing(draft: Draft, key: str) -> Draft:
    with st.expander("If the model was fitted on scaled or encoded features"):
        st.caption(
            "Give the fitted preprocessor that turns this table into them. Or, if this table already holds "
            "them, give readable tables with the same rows to show in their place."
        )
        first, second, third = st.columns(3)
        preprocessor = first.file_uploader("Preprocessor", FILE_TYPES["model"], key=f"{key} preprocessor")
        train_display = second.file_uploader("Readable training rows", FILE_TYPES["table"], key=f"{key} shown training")
        test_display = third.file_uploader("Readable test rows", FILE_TYPES["table"], key=f"{key} shown test")
        with first:
            trust = model_fields.ask_for_trust(preprocessor)
    file_ids = [None if upload is None else upload.file_id for upload in (preprocessor, train_display, test_display)]
    if not any(file_ids):
        return draft

    def attach() -> Draft:
        preprocessed = draft if preprocessor is None else draft.with_preprocessor(preprocessor, trust)
        return preprocessed.with_display(train_display, test_display)

    return view_state.cached("draft with preprocessing", (key, file_ids, trust), attach)
