"""skops files: which types load without trust, and the checks that skops leaves to us."""

import io
import json
import re
import sys
import zipfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from datablame.errors import ModelError, TrustError, listing
from datablame.models import traversal
from datablame.models.boosters.head import LibraryBooster
from datablame.models.boosters.registry import LIBRARIES, head_of
from datablame.models.loading import library_versions
from datablame.remarks import Remedy

# Beyond skops' own list: plain data, and numerical code that reaches no file, process or network.
_HARMLESS = re.compile(
    r"""
    collections\.OrderedDict | functools\.partial
    | numpy\.(dtype|number|asarray) | scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray
    | scipy\.interpolate\._bsplines\.BSpline
    | scipy\.stats\._(continuous|discrete)_distns\.[a-z_]+_gen
    | scipy\.stats\._distn_infrastructure\.rv_(continuous|discrete)_frozen
    | sklearn\._loss\.(loss\.Half\w+|link\.(Interval|\w+Link|MultinomialLogit))
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.(make_column_selector|_RemainderColsList)
    | sklearn\.ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper)
    | sklearn\.feature_selection\._(univariate_selection\.(chi2|[fr]_(classif|regression))
                                    |mutual_info\.mutual_info_(classif|regression))
    | sklearn\.gaussian_process\.(kernels\.[A-Z][A-Za-z]+|_gpc\._BinaryGaussianProcessClassifierLaplace)
    | sklearn\.metrics\._(classification|ranking|regression)\.\w+_(score|loss|error|deviance)
    | sklearn\.metrics\._scorer\._(Passthrough|Multimetric)?Scorer
    | sklearn\.metrics\._dist_metrics\.(Euclidean|Manhattan|Chebyshev|Minkowski)Distance(32|64)
    | sklearn\.model_selection\._split\.\w+(KFold|Split|Out) | sklearn\.model_selection\._split\.KFold
    | sklearn\.neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)
    | sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
    | sklearn\.tree\._tree\.Tree
    | sklearn\.utils\.validation\.check_array
    """,
    re.VERBOSE,
)


@cache
def library() -> Any:
    """skops imports every package inside scikit-learn, and two of those would load torch and Dask for nothing."""
    shims = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")]
    barred = [name for name in shims if sys.modules.setdefault(name, None) is None]  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        for name in barred:
            sys.modules.pop(name, None)


def loads(content: bytes, name: str, trust: bool) -> Any:
    """The object in the file. `name` is what messages call the file."""
    untrusted_types = library().get_untrusted_types(data=content)
    unknown_types = [type_name for type_name in untrusted_types if not _is_harmless(type_name)]
    if unknown_types and not trust:
        raise TrustError(
            f"{name} holds {listing(unknown_types, 3)}, which could run code; if you know where it came from, ",
            Remedy("trust", True),
            ".",
        )
    model = library().loads(content, trusted=untrusted_types)
    _check_trees(model)
    if not trust and (setting := _outside_setting(model)) is not None:
        raise TrustError(
            f"{name} has the setting {setting!r}, which reaches outside the model; save it without that or, if you "
            "know where it came from, ",
            Remedy("trust", True),
            ".",
        )
    return model


def recorded_versions(content: bytes) -> dict[str, str]:
    """What a skops file says of the libraries that saved it, without loading it."""
    versions = {}

    def note_version(node: dict[str, Any]) -> dict[str, Any]:
        if "_sklearn_version" in node:
            versions[library_versions.SKLEARN] = str(json.loads(node["_sklearn_version"]["content"]))
        return node

    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:  # Loading explains a damaged file.
        json.loads(archive.read("schema.json"), object_hook=note_version)
        for member in archive.namelist():
            if member.endswith(".bin"):
                versions |= library_versions.of_boosters(archive.read(member))
    return versions


def dumps_if_safe(model: Any) -> tuple[str, bytes] | None:
    """The suffix and content of a skops file, if that opens without trust."""
    try:
        content: bytes = library().dumps(model)
        loads(content, "The model", trust=False)  # skops also writes some objects that it cannot read back.
    except Exception:
        return None
    return ".skops", content


def _is_harmless(type_name: str) -> bool:
    return bool(_HARMLESS.fullmatch(type_name)) or any(type_name in one.harmless_types for one in LIBRARIES.values())


def _outside_setting(model: Any) -> str | None:
    """A setting with which a harmless type would read or write files, or open connections."""
    for part, _ in traversal.objects(model):
        settings = getattr(part, "__dict__", {})
        if isinstance(settings.get("input"), str) and settings["input"] != "content":
            return "input"
        if settings.get("memory") is not None:
            return "memory"
        if isinstance(head := head_of(part), LibraryBooster) and (setting := head.outside_setting()):
            return setting
    return None


def _check_trees(model: Any) -> None:
    """Compiled code follows a tree's indices unchecked, so a bad one would crash the process or hang it."""
    for part, width in traversal.objects(model):
        kind = type(part).__name__
        if kind == "Tree":
            inner = part.children_left != -1
            left, right, feature = part.children_left, part.children_right, part.feature
        elif kind == "TreePredictor":
            inner = part.nodes["is_leaf"] == 0
            left, right, feature = part.nodes["left"], part.nodes["right"], part.nodes["feature_idx"]
        else:
            continue
        position, children = np.flatnonzero(inner), np.stack([left[inner], right[inner]])
        sound = ((children > position) & (children < len(inner))).all() and len(inner) > 0
        if not sound or not ((feature[inner] >= 0) & (feature[inner] < (width or 0))).all():
            raise ModelError("The model file holds a damaged tree; save the model again.")
