"""Every model family. `family.py` says what one declares."""

from dataclasses import replace
from pathlib import Path

from datablame.models.family import Adapter, LoadedModel, file_formats
from datablame.models.kernels.family import KERNELS
from datablame.models.linear.family import LINEAR
from datablame.models.loading import files
from datablame.models.model import Model
from datablame.models.sklearn.family import SKLEARN
from datablame.models.statsmodels.family import STATSMODELS
from datablame.models.stored.family import STORED
from datablame.models.torch.family import TORCH
from datablame.models.torch.huggingface.family import TRANSFORMERS
from datablame.models.trees.family import TREES
from datablame.store.cache import Cache

FAMILIES = (SKLEARN, LINEAR, TREES, KERNELS, STATSMODELS, STORED, TORCH, TRANSFORMERS)
"""A later family builds on those before it, and goes first where two recognise the same object or file."""


def adapters() -> list[Adapter]:
    return [family.adapter for family in FAMILIES if family.adapter is not None]


def file_suffixes() -> list[str]:
    return [*files.SUFFIXES, *(suffix for one in file_formats(FAMILIES) for suffix in one.suffixes)]


def load_file(path: Path, trust: bool) -> LoadedModel:
    return files.load(path, trust, FAMILIES)


def default_models() -> dict[str, Adapter]:
    """The name of each default model, with the adapter that trains it."""
    return {name: adapter for adapter in adapters() for name in adapter.default_models}


def extended(model: Model) -> Model:
    """The model with the capabilities that each family adds to it, and so for its reseeded copies too."""
    for family in FAMILIES:
        if family.extend is not None:
            model = family.extend(model)
    reseed = model.reseeded

    def reseeded(seed: int, cache: Cache) -> Model:
        return extended(reseed(seed, cache))

    return replace(model, reseeded=reseeded)
