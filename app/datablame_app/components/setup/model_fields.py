"""The fields that only some models need: what their files do not record, and a network's recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from datablame import OptionError, Recipe
from datablame._service import FILE_TYPES, SETTING_VALUES
from datablame_app import keyword_text, view_state

_TRUST_HELP = (
    "A joblib, pickle, .pt2 or .py file runs code when it is opened. Tick this only if you know where it came from."
)


@dataclass(frozen=True, kw_only=True)
class Companions:
    """What comes with an uploaded model, named as `Study` names it. Uploads are equal if they are the same upload."""

    hyperparameters: dict[str, object] | None = None
    activation: str | None = None
    architecture: UploadedFile | None = None
    checkpoints: Sequence[UploadedFile] = ()
    learning_rates: Sequence[float] | None = None
    parameters: str | None = None


def pick_companions(model: UploadedFile | None) -> Companions:
    if model is not None and model.name.lower().endswith(FILE_TYPES["booster"]):
        return _for_booster(model.file_id)
    if model is not None and model.name.lower().endswith(FILE_TYPES["network"]):
        return _for_network(model.file_id)
    if model is not None and model.name.lower().endswith(FILE_TYPES["transformer"]):
        return _for_transformer(model.file_id)
    return Companions()


def ask_for_trust(*uploads: UploadedFile | None) -> bool:
    """Trust is given to these very files, so another upload starts without it. A visitor is not asked."""
    file_ids = [upload.file_id for upload in uploads if upload is not None]
    if not file_ids or view_state.owner():
        return False
    label = "I trust this file" if len(file_ids) == 1 else "I trust these files"
    return st.checkbox(label, key=f"trust {file_ids}", help=_TRUST_HELP)


def pick_hyperparameters(current: Mapping[str, Any] | None, key: str) -> dict[str, Any]:
    """A booster's, as typed over the current ones. Other models have None for those, and get no field."""
    if current is None:
        return {}
    typed = st.text_area(
        "Hyperparameters",
        ", ".join(f"{name}={value!r}" for name, value in current.items()),
        key=f"{key} hyperparameters",
        height="content",
        help="Retraining uses them. The model's own trees stay as they are, unless you also tick Refit.",
    )
    return keyword_text.parse(typed, "hyperparameters") or {}


def pick_recipe(current: Recipe | None, key: str) -> Recipe | None:
    with st.expander("Training recipe"):
        meaning = "Methods that train use it. Without one, a short run of SGD is chosen."
        if not st.toggle("Set the recipe", current is not None, key=f"{key} recipe", help=meaning):
            return None
        recipe = current or Recipe()
        optimizers = SETTING_VALUES["optimizer"]
        columns = st.columns(6)
        return Recipe(
            optimizer=columns[0].selectbox(
                "Optimizer", optimizers, optimizers.index(recipe.optimizer), key=f"{key} optimizer"
            ),
            lr=columns[1].number_input("Learning rate", 1e-9, value=float(recipe.lr), format="%g", key=f"{key} lr"),
            momentum=columns[2].number_input(
                "Momentum", 0.0, 0.999, value=float(recipe.momentum), format="%g", key=f"{key} momentum"
            ),
            epochs=columns[3].number_input("Epochs", 1, value=recipe.epochs, key=f"{key} epochs"),
            batch_size=columns[4].number_input("Batch size", 1, value=recipe.batch_size, key=f"{key} batch size"),
            weight_decay=columns[5].number_input(
                "Weight decay", 0.0, value=float(recipe.weight_decay), format="%g", key=f"{key} decay"
            ),
        )


def _for_booster(key: str) -> Companions:
    typed = st.text_input(
        "Hyperparameters that the file does not record",
        key=f"{key} settings",
        placeholder="learning_rate=0.1, max_depth=4",
        help="An XGBoost file records none, and a LightGBM file all but class_weight. Retraining needs them.",
    )
    return Companions(hyperparameters=keyword_text.parse(typed, "hyperparameters"))


def _for_transformer(key: str) -> Companions:
    typed = st.text_input(
        "Layers to take gradients in",
        key=f"{key} parameters",
        placeholder="automatic, or names such as layer.5, classifier",
        help="By default an adapter and its head, or else the linear layers.",
    )
    return Companions(parameters=typed.strip() or None)


def _for_network(key: str) -> Companions:
    first, second, third = st.container(border=True).columns(3)
    activation = first.selectbox(
        "Activation",
        SETTING_VALUES["activation"],
        index=None,
        key=f"{key} activation",
        placeholder="for bare weights",
        help="Weights do not record what came between their layers.",
    )
    typed = first.text_input("Learning rates", key=f"{key} rates", placeholder="one, or one for each checkpoint")
    architecture = second.file_uploader(
        "Architecture (optional)",
        ["py"],
        key=f"{key} architecture",
        help="A model.py that defines the network. It is code, so it needs your trust.",
    )
    checkpoints = third.file_uploader(
        "Checkpoints (optional)",
        FILE_TYPES["network"],
        accept_multiple_files=True,
        key=f"{key} checkpoints",
        help="Weights saved during training, for TracIn. They are taken in the order shown.",
    )
    try:
        rates = [float(rate) for rate in typed.replace(",", " ").replace(";", " ").split()]
    except ValueError:
        raise OptionError(f"The learning rates {typed!r} are not numbers; write them as 0.01 0.001.") from None
    return Companions(
        activation=activation, architecture=architecture, checkpoints=checkpoints, learning_rates=rates or None
    )
