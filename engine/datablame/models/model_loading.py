"""The ways in which a model arrives: as a study's arguments, or as the files of a saved study."""

import copy
import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from datablame.errors import ModelError, OptionError, first_line
from datablame.models import files, moved_names
from datablame.models.pipeline.boosters import library
from datablame.models.trees import booster_files
from datablame.models.user_model import ModelSettings, UserModel
from datablame.numerics.arrays import Array

_RATE = "learning rate"


@dataclass(frozen=True, eq=False)
class Companions:
    """What may come with a model."""

    preprocessor: Any = None
    architecture: Any = None
    activation: str | None = None
    checkpoints: Sequence[Any] | None = None
    learning_rates: Sequence[float] | float | None = None
    device: object = None
    hyperparameters: Mapping[str, Any] | None = None


def from_arguments(model: Any, companions: Companions, settings: ModelSettings, trust: bool) -> UserModel:
    loaded, before = _opened(model, trust), _opened(companions.preprocessor, trust)
    fitted, checkpoints = booster_files.as_estimator(loaded.model, companions.hyperparameters), []
    is_native_file = fitted is not loaded.model and isinstance(model, str | os.PathLike)
    lost = [booster_files.LOST[library(fitted)]] if is_native_file and companions.hyperparameters is None else []
    if files.is_net(fitted) or isinstance(fitted, Mapping):
        from datablame.models.torch import files as net_files
        from datablame.models.torch import weights

        fitted = net_files.as_network(fitted, companions.architecture, companions.activation, trust)
        saved = companions.checkpoints or ()
        saved = [saved] if isinstance(saved, Mapping | str | os.PathLike) else saved
        checkpoints = [
            weights.as_checkpoint(one if isinstance(one, Mapping) else _opened(one, trust).model, fitted)
            for one in saved
        ]
    elif companions.checkpoints or companions.architecture is not None or companions.activation is not None:
        raise OptionError(
            "checkpoints, architecture and activation describe a PyTorch network; give one, or leave them out."
        )
    rates = _rates(companions.learning_rates, len(checkpoints), 1.0 if settings.recipe is None else settings.recipe.lr)
    return UserModel(
        fitted,
        before.model,
        settings,
        loaded.notices + before.notices + lost,
        checkpoints=tuple(zip(checkpoints, rates, strict=True)),
        device=companions.device,
    )


def _rates(given: Any, count: int, usual: float) -> list[float]:
    rates = [usual] * count if given is None else np.ravel(np.array(given, dtype=object)).tolist()
    rates = rates * count if len(rates) == 1 and count else rates
    if len(rates) != count or not all(isinstance(rate, Real) and 0 < float(rate) < math.inf for rate in rates):
        raise OptionError(
            f"learning_rates must be one number above 0 for each of the {count} checkpoints; got {given!r}."
        )
    return [float(rate) for rate in rates]


def _opened(given: Any, trust: bool) -> files.Loaded:
    if isinstance(given, str | os.PathLike):
        return files.load(Path(given).expanduser(), trust)
    if files.is_net(given):  # It is copied as it becomes the study's network.
        return files.Loaded(given)
    try:
        # If the caller fits their model again later, this study must not change under its cached results.
        return files.Loaded(copy.deepcopy(given))
    except Exception as error:
        raise ModelError(f"The model cannot be copied ({first_line(error)}); remove that part of it.") from error


def to_files(given: UserModel) -> dict[str, bytes]:
    held = {role: getattr(given, role) for role in ("model", "preprocessor", "trained", "encoder")}
    saved = {role: files.dumps(model) for role, model in held.items() if model is not None}
    for number, (tensors, rate) in enumerate(given.checkpoints):
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **tensors, **{_RATE: rate})
        saved[f"checkpoint-{number:05}"] = (".npz", stream.getvalue())
    return {role + suffix: content for role, (suffix, content) in saved.items()}


def from_files(stored: dict[str, bytes], settings: ModelSettings, trust: bool) -> UserModel:
    loaded = {
        Path(name).stem: files.loads(content, "The study's model", trust, unpickle=moved_names.unpickle)
        for name, content in stored.items()
        if not name.endswith(".npz")
    }
    checkpoints: list[dict[str, Array]] = [
        dict(np.load(io.BytesIO(stored[name]))) for name in sorted(stored) if name.endswith(".npz")
    ]
    return UserModel(
        settings=settings,
        notices=[notice for part in loaded.values() for notice in part.notices],
        checkpoints=tuple((tensors, float(tensors.pop(_RATE))) for tensors in checkpoints),
        **{role: part.model for role, part in loaded.items()},
    )
