"""The settings for texts and pictures: their encoder, and how a network takes pictures."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame import ImageInput
from datablame._service import Draft
from datablame_app import keyword_text

_ENCODERS = {"": "Pretrained (downloaded once)", "none": "Word counts or pixels (no download)"}
_NORMALISATIONS = {
    "Values from 0 to 1": (0.0, 1.0),
    "Values from −1 to 1": (0.5, 0.5),
    "Values from 0 to 255": (0.0, 1 / 255),
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def pick(draft: Draft, key: str) -> dict[str, Any]:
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
