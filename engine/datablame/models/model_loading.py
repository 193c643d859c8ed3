"""The ways in which a model arrives: as a study's arguments, or as the files of a saved study."""

import copy
import io
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from datablame.data.io.npz import write_arrays
from datablame.errors import ModelError, OptionError, first_line
from datablame.models import registry, traversal
from datablame.models.definition import ModelArguments, ModelSettings
from datablame.models.family import ConversionRequest, LoadedModel, find_adapter
from datablame.models.loading import files, library_versions, openmp
from datablame.models.user_model import UserModel
from datablame.remarks import Remark
from datablame.sklearn_output import callers_setting
from datablame.store import migrations

_SAVED_FIELDS = ("model", "preprocessor", "trained", "encoder")
_LEARNING_RATE = "learning rate"


def from_arguments(model: Any, arguments: ModelArguments, settings: ModelSettings, trust: bool) -> UserModel:
    """`model` is an object, the path of a file, or None."""
    openmp.avoid_clash()
    loaded = _load_or_copy(model, trust)
    preprocessor = _load_or_copy(arguments.preprocessor, trust)
    saved_by = library_versions.combined(loaded.saved_by, preprocessor.saved_by)
    for family in registry.FAMILIES:
        if family.convert is not None:
            request = ConversionRequest(
                loaded=loaded,
                is_from_file=isinstance(model, str | os.PathLike),
                arguments=arguments,
                trust=trust,
                load_other=lambda other: _load_or_copy(other, trust).model,
            )
            loaded = family.convert(request)
    default_rate = 1.0 if settings.recipe is None else settings.recipe.lr
    rates = _learning_rates(arguments.learning_rates, len(loaded.checkpoints), default_rate)
    settings = replace(settings, transform_output=callers_setting())
    return UserModel(
        model=loaded.model,
        preprocessor=preprocessor.model,
        settings=replace(settings, label_transform=settings.label_transform or loaded.label_transform),
        notices=loaded.notices + library_versions.notices(saved_by),
        saved_by=saved_by,
        checkpoints=tuple(zip(loaded.checkpoints, rates, strict=True)),
        device=arguments.device,
    )


def _load_or_copy(model: Any, trust: bool) -> LoadedModel:
    """If the caller fits their model again later, the study must not change under its cached results."""
    if isinstance(model, str | os.PathLike):
        return registry.load_file(Path(model).expanduser(), trust)
    adapter = find_adapter(model, registry.FAMILIES)
    if adapter is not None and adapter.is_network:  # Its family copies it, since `deepcopy` fails on many.
        return LoadedModel(model)
    if any(family.copies is not None and family.copies(model) for family in registry.FAMILIES):
        return LoadedModel(model)
    try:
        return LoadedModel(_deep_copy(model))
    except Exception as error:
        raise ModelError(f"The model cannot be copied ({first_line(error)}); remove that part of it.") from error


def _deep_copy(model: Any) -> Any:
    """A `FrozenEstimator` would hand the call on to a model with its own `__deepcopy__`, and so come out unfrozen."""
    copies: dict[int, Any] = {}
    for part, _ in reversed(list(traversal.objects(model))):
        if isinstance(part, FrozenEstimator):
            copies[id(part)] = FrozenEstimator(copy.deepcopy(part.estimator, copies))
    return copy.deepcopy(model, copies)


def _learning_rates(argument: Any, count: int, default: float) -> list[float]:
    """One for each of `count` checkpoints."""
    if argument is None:
        return [default] * count
    rates = np.ravel(np.array(argument, dtype=object)).tolist()
    if len(rates) == 1 and count:
        rates = rates * count
    if len(rates) != count or not all(isinstance(rate, Real) and 0 < float(rate) < math.inf for rate in rates):
        raise OptionError(
            f"learning_rates must be one number above 0 for each of the {count} checkpoints; got {argument!r}."
        )
    return [float(rate) for rate in rates]


def to_files(user_model: UserModel) -> dict[str, bytes]:
    """The model's files in a saved study, by name."""
    contents = {}
    for name in _SAVED_FIELDS:
        part = getattr(user_model, name)
        if part is not None:
            suffix, content = files.dumps(part, registry.FAMILIES)
            contents[name + suffix] = content
    for number, (tensors, rate) in enumerate(user_model.checkpoints):
        stream = io.BytesIO()
        write_arrays(stream, {**tensors, _LEARNING_RATE: rate})
        contents[f"checkpoint-{number:05}.npz"] = stream.getvalue()
    return contents


def versions_in(contents: dict[str, bytes], user_model: UserModel) -> dict[str, str]:
    """What a saved study records of the libraries behind those files. Saving a model again does not update it."""
    used = library_versions.used_by([getattr(user_model, name) for name in _SAVED_FIELDS])
    if any(f"{name}.pkl" in contents and files.holds_bytecode(getattr(user_model, name)) for name in _SAVED_FIELDS):
        used[library_versions.PYTHON] = library_versions.PYTHON_VERSION
    return library_versions.combined(used, user_model.saved_by)


def from_files(
    contents: dict[str, bytes], settings: ModelSettings, trust: bool, saved_by: Mapping[str, str]
) -> UserModel:
    """The inverse of `to_files`."""
    if (notice := _why_train_again(contents, saved_by)) is not None:
        return UserModel(settings=settings, notices=[notice])
    parts, checkpoints = {}, []
    for name, content in sorted(contents.items()):
        if name.endswith(".npz"):
            tensors = dict(np.load(io.BytesIO(content)))
            rate = float(tensors.pop(_LEARNING_RATE))
            checkpoints.append((tensors, rate))
        else:
            loaded = files.loads(
                content, "The study's model", trust, registry.FAMILIES, unpickle=migrations.unpickle, saved_by=saved_by
            )
            parts[Path(name).stem] = loaded
    saved_by = library_versions.combined(*(part.saved_by for part in parts.values()))
    return UserModel(
        settings=settings,
        notices=library_versions.notices(saved_by),
        checkpoints=tuple(checkpoints),
        saved_by=saved_by,
        **{name: part.model for name, part in parts.items()},
    )


def _why_train_again(contents: dict[str, bytes], saved_by: Mapping[str, str]) -> Remark | None:
    """A scikit-learn model is reliable only in the release that fitted it, and a default one can be fitted here."""
    if not any(Path(name).stem == "trained" for name in contents):
        return None
    versions = library_versions.combined(
        *(files.recorded_versions(one, name) for name, one in contents.items()), saved_by
    )
    for mismatch in library_versions.mismatches(versions):
        if mismatch.library == library_versions.SKLEARN and not mismatch.is_patch:
            return Remark.notice(
                "model",
                f"The default model was saved with {mismatch}, so it was trained again; scores may differ a little.",
            )
    return None
