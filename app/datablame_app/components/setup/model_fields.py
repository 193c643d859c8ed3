"""The fields that only some models need: what their files do not record, a recipe, and how they take media."""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from datablame import ImageInput, OptionError, Recipe
from datablame._service import FILE_TYPES, SETTING_VALUES, Draft
from datablame_app import keyword_text, view_state

_ENCODERS = {"": "Pretrained (downloaded once)", "none": "Word counts or pixels (no download)"}
_NORMALISATIONS = {
    "Values from 0 to 1": (0.0, 1.0),
    "Values from −1 to 1": (0.5, 0.5),
    "Values from 0 to 255": (0.0, 1 / 255),
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_TRUST_HELP = (
    "A joblib, pickle, .pt2 or .py file runs code when it is opened. Tick this only if you know where it came from."
)


def pick_companions(model: UploadedFile | None) -> dict[str, Any]:
    """What comes with an uploaded model, as keywords of `Study`."""
    fields = {"booster": _for_booster, "network": _for_network, "transformer": _for_transformer}
    for kind, pick in fields.items():
        if model is not None and model.name.lower().endswith(FILE_TYPES[kind]):
            return pick(model.file_id)
    return {}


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


def pick_media(draft: Draft, key: str) -> dict[str, Any]:
    """The settings `encoder` and `image_input`. They stay as they are if there is no text or picture."""
    current = draft.definition.model.settings
    if not draft.media:
        return {"encoder": current.encoder, "image_input": current.image_input}
    first, second, third = st.columns(3)
    encoders = list(dict.fromkeys([*_ENCODERS, current.encoder or ""]))
    meaning = "Turns texts and pictures into numbers for the default model, the label audit and the map."
    if not draft.owner:
        meaning += " You can type a Hugging Face name or a folder."
    encoder = first.selectbox(
        "Encoder",
        encoders,
        index=encoders.index(current.encoder or ""),
        format_func=lambda name: _ENCODERS.get(name, name),
        key=f"{key} encoder",
        help=meaning,
        accept_new_options=not draft.owner,
    )
    image_input = None
    if draft.has_model and draft.is_net and not draft.is_transformer and draft.definition.train.pictures:
        current_input = current.image_input or ImageInput()
        parts = [_pick_size(second, current_input, key), _pick_normalisation(third, current_input, key)]
        image_input = keyword_text.build(ImageInput, ", ".join(part for part in parts if part), "image input")
    return {"encoder": encoder or None, "image_input": image_input}


def _pick_size(column: DeltaGenerator, current: ImageInput, key: str) -> str:
    """`resize` and `crop`, as keyword text."""
    sizes = {"resize": current.resize, "crop": current.crop}
    typed = column.text_input(
        "Size that the network takes",
        ", ".join(f"{name}={value}" for name, value in sizes.items() if value),
        key=f"{key} size",
        placeholder="resize=256, crop=224",
        help="resize is a side or (height, width). With crop, it is the shorter side. Empty: the commonest size.",
    )
    return f"resize={typed}" if typed.strip().isdigit() else typed


def _pick_normalisation(column: DeltaGenerator, current: ImageInput, key: str) -> str | None:
    """`mean` and `std`, as keyword text."""
    titles = {f"mean={mean}, std={std}": title for title, (mean, std) in _NORMALISATIONS.items()}
    current_text = f"mean={current.mean}, std={current.std}"
    options = list(dict.fromkeys([*titles, current_text]))
    return column.selectbox(
        "Normalisation",
        options,
        index=options.index(current_text),
        format_func=lambda option: titles.get(option, option),
        key=f"{key} scale",
        help=(
            "As in training. You can type your own, such as mean=0.29, std=0.35. The accuracy on the next page "
            "shows whether it is right."
        ),
        accept_new_options=True,
    )


def _for_booster(key: str) -> dict[str, Any]:
    typed = st.text_input(
        "Hyperparameters that the file does not record",
        key=f"{key} settings",
        placeholder="learning_rate=0.1, max_depth=4",
        help="Retraining needs them. If the file lacks some, a note under Data and model says which.",
    )
    return {"hyperparameters": keyword_text.parse(typed, "hyperparameters")}


def _for_transformer(key: str) -> dict[str, Any]:
    typed = st.text_input(
        "Layers to take gradients in",
        key=f"{key} parameters",
        placeholder="automatic, or names such as layer.5, classifier",
        help="By default an adapter and its head, or else the linear layers.",
    )
    return {"parameters": typed.strip() or None}


def _for_network(key: str) -> dict[str, Any]:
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
    files = {"architecture": architecture, "checkpoints": checkpoints}
    return {"activation": activation, "learning_rates": rates or None, **files}
