"""skops files: which types load without trust, and the checks that skops leaves to us."""

import re
import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from datablame.errors import ModelError
from datablame.models import traversal

# Beyond skops' own list: plain data, and numerical code that reaches no file, process or network.
_HARMLESS = re.compile(
    r"""
    collections\.OrderedDict | functools\.partial
    | numpy\.(dtype|number|asarray) | scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray
    | scipy\.interpolate\._bsplines\.BSpline
    | scipy\.stats\._(continuous|discrete)_distns\.[a-z_]+_gen
    | scipy\.stats\._distn_infrastructure\.rv_(continuous|discrete)_frozen
    | sklearn\._loss\.loss\.Half\w+
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.make_column_selector
    | sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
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
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    """,
    re.VERBOSE,
)
LIGHTGBM_OUTSIDE = re.compile(r"(?i)file|forced|machine|^(fs|mlist|nodes|workers)$|[\s=]")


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


def unknown_types(content: bytes) -> list[str]:
    return [name for name in library().get_untrusted_types(data=content) if not _HARMLESS.fullmatch(name)]


def loads(content: bytes) -> Any:
    """Load every type in the file. The caller has decided that this is allowed."""
    model = library().loads(content, trusted=library().get_untrusted_types(data=content))
    _check_trees(model)
    return model


def reaches_outside(model: Any) -> str | None:
    """A setting with which a harmless type would read or write files, or open connections."""
    for part, _ in traversal.objects(model):
        settings = getattr(part, "__dict__", {})
        if isinstance(settings.get("input"), str) and settings["input"] != "content":
            return "input"
        if settings.get("memory") is not None:
            return "memory"
        if type(part).__module__.startswith("lightgbm") and hasattr(part, "get_params"):
            for name, value in part.get_params().items():
                if value and LIGHTGBM_OUTSIDE.search(name):
                    return str(name)
    return None


def dumps_if_safe(model: Any) -> bytes | None:
    try:
        content: bytes = library().dumps(model)
        if unknown_types(content):
            return None
        if reaches_outside(loads(content)):  # skops also writes some objects that it cannot read back.
            return None
    except Exception:
        return None
    return content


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
