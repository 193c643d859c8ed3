"""The fields that only some models need: what their files do not record, and a network's recipe."""

from dataclasses import asdict
from typing import Any

import streamlit as st

import datablame
from datablame import _service as service
from datablame_app import pairs


def for_file(model: Any) -> tuple[service.ModelExtras, str]:
    """What came with an uploaded model, and a text that changes whenever that does."""
    name = "" if model is None else model.name.lower()
    if name.endswith(service.BOOSTER_SUFFIXES):
        typed = st.text_input(
            "Hyperparameters that the file does not record",
            key=f"{model.file_id} settings",
            placeholder="learning_rate=0.1, max_depth=4",
            help="An XGBoost file records none, and a LightGBM file all but class_weight. Retraining needs them.",
        )
        return service.ModelExtras(hyperparameters=pairs.read(typed, "hyperparameters")), typed
    return _for_network(model.file_id) if name.endswith(service.NET_SUFFIXES) else (service.ModelExtras(), "")


def _for_network(key: str) -> tuple[service.ModelExtras, str]:
    first, second, third = st.container(border=True).columns(3)
    activation = first.selectbox(
        "Activation",
        list(service.ACTIVATIONS),
        None,
        key=f"{key} activation",
        placeholder="for bare weights",
        help="Weights do not record what came between their layers.",
    )
    rates = first.text_input("Learning rates", key=f"{key} rates", placeholder="one, or one for each checkpoint")
    architecture = second.file_uploader(
        "Architecture (optional)",
        ["py"],
        key=f"{key} architecture",
        help="A model.py that defines the network. It is code, so it needs your trust.",
    )
    checkpoints = third.file_uploader(
        "Checkpoints (optional)",
        service.NET_SUFFIXES,
        accept_multiple_files=True,
        key=f"{key} checkpoints",
        help="Weights saved during training, for TracIn. They are taken in the order shown.",
    )
    try:
        numbers = [float(rate) for rate in rates.replace(",", " ").replace(";", " ").split()]
    except ValueError:
        raise datablame.OptionError(
            f"The learning rates {rates!r} are not numbers; write them as 0.01 0.001."
        ) from None
    files = [upload.file_id for upload in (architecture, *checkpoints) if upload is not None]
    return service.ModelExtras(
        activation, architecture, checkpoints, numbers or None
    ), f"{activation} {numbers} {files}"


def recipe(current: "datablame.Recipe | None", key: str) -> "datablame.Recipe | None":
    with st.expander("Training recipe"):
        if not st.toggle(
            "Set the recipe",
            current is not None,
            key=f"{key} recipe",
            help="Methods that train use it. Without one, a short run of SGD is chosen.",
        ):
            return None
        given, positions = asdict(current or datablame.Recipe()), st.columns(6)
        return datablame.Recipe(
            positions[0].selectbox(
                "Optimizer", service.OPTIMIZERS, service.OPTIMIZERS.index(given["optimizer"]), key=f"{key} optimizer"
            ),
            positions[1].number_input("Learning rate", 1e-9, None, float(given["lr"]), format="%g", key=f"{key} lr"),
            positions[2].number_input(
                "Momentum", 0.0, 0.999, float(given["momentum"]), format="%g", key=f"{key} momentum"
            ),
            positions[3].number_input("Epochs", 1, None, given["epochs"], key=f"{key} epochs"),
            positions[4].number_input("Batch size", 1, None, given["batch_size"], key=f"{key} batch size"),
            positions[5].number_input(
                "Weight decay", 0.0, None, float(given["weight_decay"]), format="%g", key=f"{key} decay"
            ),
        )


def for_media(draft: service.Draft, key: str) -> dict[str, Any]:
    """The settings `encoder` and `image_input`, where there are texts or pictures."""
    current = draft.inputs.model.settings
    if not draft.media:
        return {"encoder": current.encoder, "image_input": current.image_input}
    names = {"": "Pretrained (downloaded once)", "none": "Word counts or pixels (no download)"}
    offered = list(dict.fromkeys([*names, current.encoder or ""]))
    first, second, third = st.columns(3)
    encoder = first.selectbox(
        "Encoder",
        offered,
        offered.index(current.encoder or ""),
        lambda name: names.get(name, name),
        key=f"{key} encoder",
        help=(
            "Turns texts and pictures into numbers for the default model, the label audit and the map."
            + " You can type a Hugging Face name or a folder." * (not draft.owner)
        ),
        accept_new_options=not draft.owner,
    )
    if not (draft.has_model and draft.is_net and draft.inputs.train.pictures):
        return {"encoder": encoder or None}
    stated = current.image_input or datablame.ImageInput()
    size = second.text_input(
        "Size that the network takes",
        ", ".join(f"{name}={value}" for name in ("resize", "crop") if (value := getattr(stated, name))),
        key=f"{key} size",
        placeholder="resize=256, crop=224",
        help="resize is a side or (height, width). With crop, it is the shorter side. Empty: the commonest size.",
    )
    scales = {
        "Values from 0 to 1": (0.0, 1.0),
        "Values from −1 to 1": (0.5, 0.5),
        "Values from 0 to 255": (0.0, 1 / 255),
        "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    }
    known = {f"mean={mean}, std={std}": title for title, (mean, std) in scales.items()}
    own = f"mean={stated.mean}, std={stated.std}"
    offered = list(dict.fromkeys([*known, own]))
    scale = third.selectbox(
        "Normalisation",
        offered,
        offered.index(own),
        lambda one: known.get(one, one),
        key=f"{key} scale",
        help=(
            "As in training. You can type your own, such as mean=0.29, std=0.35. The accuracy on the next page "
            "shows whether it is right."
        ),
        accept_new_options=True,
    )
    size = f"resize={size}" if size.strip().isdigit() else size
    return {
        "encoder": encoder or None,
        "image_input": pairs.build(datablame.ImageInput, ", ".join(filter(None, (size, scale))), "image input"),
    }
