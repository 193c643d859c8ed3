"""A fitted estimator taken out of its wrappers: preprocessing steps, a head, and a transform of the label."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from datablame.data.rows import Rows, take
from datablame.errors import DataError, Error, ModelError, OptionError, choices, first_line
from datablame.models.boosters.head import classes_of
from datablame.models.definition import ModelSettings
from datablame.models.private_names import LINEAR_FIT
from datablame.numerics.arrays import Array, dense


@dataclass(frozen=True)
class LabelTransform:
    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    transformer: Any = None
    """The fitted transformer behind both, if there is one."""

    @classmethod
    def of(cls, name: str, transformer: Any) -> "LabelTransform":
        forward = partial(_on_column, transformer.transform)
        inverse = partial(_on_column, transformer.inverse_transform)
        return cls(name, forward, inverse, transformer)

    def fitted_on(self, labels: Array) -> "LabelTransform":
        if self.transformer is None:
            return self
        with quietly():
            return self.of(self.name, clone(self.transformer).fit(labels[:, None]))


LABEL_TRANSFORMS = {
    "log": LabelTransform("log", np.log, np.exp),
    "log1p": LabelTransform("log1p", np.log1p, np.expm1),
    "log10": LabelTransform("log10", np.log10, partial(np.power, 10.0)),
}

WHY_NOT_RESAMPLED = "the pipeline resamples its rows, so the model was not fitted on them one for one"

_NO_SETTINGS = ModelSettings()
_BLOCK_ROWS = 50_000
"""Enough that a step's overhead for each call is small."""
_WITHOUT_CV = {
    linear_model.RidgeCV: linear_model.Ridge,
    linear_model.RidgeClassifierCV: linear_model.RidgeClassifier,
    linear_model.LassoCV: linear_model.Lasso,
    linear_model.ElasticNetCV: linear_model.ElasticNet,
    linear_model.LogisticRegressionCV: linear_model.LogisticRegression,
}


@dataclass(frozen=True)
class Parts:
    steps: tuple[Any, ...]
    head: Any
    label_transform: LabelTransform | None = None
    transform_output: str = "default"
    has_form: bool = False
    """Whether the first step is not the user's, and only puts a study's rows in the form that the others take."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """For calls into the model, which gets the scikit-learn setting that it came with."""
        with quietly(), config_context(transform_output=self.transform_output):
            yield

    @property
    def first(self) -> Any:
        return self.steps[0] if self.steps else self.head

    def transform(self, features: Any) -> Any:
        """Many rows go a block at a time, since each step makes copies of its own."""
        count = features.shape[0]
        if not self.steps or count <= 2 * _BLOCK_ROWS:
            return self._transform_at_once(features)
        transformed = None
        for start in range(0, count, _BLOCK_ROWS):
            block = self._transform_at_once(take(features, np.arange(start, min(start + _BLOCK_ROWS, count))))
            if not isinstance(block, np.ndarray):
                return self._transform_at_once(features)
            if transformed is None:
                transformed = np.empty((count, *block.shape[1:]), block.dtype)
            transformed[start : start + len(block)] = block
        return transformed

    def _transform_at_once(self, features: Any) -> Any:
        if self.steps:
            features = scratch_copy(features)
        with self.running(), taking_features():
            for step in self.steps:
                if not resamples(step):
                    features = step.transform(features)
        return features


@contextmanager
def taking_features() -> Iterator[None]:
    """For the user's own code, whose failure on some rows becomes a `ModelError`."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise ModelError(
            f"The model cannot take these features ({first_line(error)}); give the data in the form that it was "
            "fitted on, or give its preprocessor too."
        ) from error


def take_apart(
    estimator: Any, preprocessor: Any = None, settings: ModelSettings = _NO_SETTINGS, *, unwrap: bool = True
) -> Parts:
    """The model's parts. Without `unwrap`, the whole estimator is the head."""
    parts, label_transform = _unwrap(estimator) if unwrap else Parts((), estimator), settings.label_transform
    parts = replace(parts, transform_output=settings.transform_output)
    if preprocessor is not None:
        if not hasattr(preprocessor, "transform"):
            raise ModelError(f"A {type(preprocessor).__name__} is no preprocessor; give a fitted transformer.")
        parts = replace(parts, steps=(*_flatten([preprocessor]), *parts.steps))
    if label_transform is None:
        return parts
    if label_transform not in LABEL_TRANSFORMS:
        raise OptionError(
            f"There is no label transform {label_transform!r}; {choices(label_transform, LABEL_TRANSFORMS)}"
        )
    if parts.label_transform is not None or classes_of(parts.head) is not None:
        raise OptionError("label_transform is for a regressor that does not transform its own label; leave it out.")
    return replace(parts, label_transform=LABEL_TRANSFORMS[label_transform])


def fitted_labels(parts: Parts, rows: Rows) -> Array:
    """The labels as the head saw them, (rows,)."""
    if parts.label_transform is None:
        return rows.labels
    with quietly():
        labels = parts.label_transform.forward(rows.labels)
    if not np.isfinite(labels).all():
        position = int(np.isfinite(labels).argmin())
        raise DataError(
            f"Row {rows.ids[position]} has the label {rows.labels[position]:g}, which has no "
            f"{parts.label_transform.name}; choose another label transform, or remove the row."
        )
    return labels


def fits_intercept(linear_head: Any) -> bool:
    return bool(getattr(linear_head, "fit_intercept", True))


def linear_parameters(linear_head: Any) -> Array:
    """θ as (features, outputs), with the intercept as one more row if there is one."""
    coefficients = np.atleast_2d(dense(linear_head.coef_)).T.astype(np.float64)
    return np.vstack([coefficients, np.ravel(linear_head.intercept_)]) if fits_intercept(linear_head) else coefficients


def _unwrap(estimator: Any) -> Parts:
    if isinstance(estimator, FrozenEstimator):
        return _unwrap(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _unwrap(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        inner = _unwrap(estimator.steps[-1][1])
        return replace(inner, steps=(*_flatten([step for _, step in estimator.steps[:-1]]), *inner.steps))
    if isinstance(estimator, TransformedTargetRegressor) and hasattr(estimator, "regressor_"):
        inner, transformer = _unwrap(estimator.regressor_), estimator.transformer_
        if inner.label_transform is None:
            name = getattr(estimator.func, "__name__", type(transformer).__name__)
            return replace(inner, label_transform=LabelTransform.of(name, transformer))
    return Parts((), _with_chosen_penalty(estimator))


def _flatten(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Pipeline):
            yield from _flatten([inner for _, inner in step.steps])
        elif step is not None and not isinstance(step, str):
            yield step


def _with_chosen_penalty(head: Any) -> Any:
    """The plain model that a linear model with built-in cross-validation settled on."""
    if type(head) not in _WITHOUT_CV or not hasattr(head, "coef_") or not getattr(head, "refit", True):
        return head
    plain = _WITHOUT_CV[type(head)]()
    shared = (plain.get_params().keys() & head.get_params().keys()) - {"precompute"}
    plain.set_params(**{name: getattr(head, name) for name in shared})
    for name in plain.get_params().keys() & {"alpha", "C", "l1_ratio"}:
        chosen = np.asarray(getattr(head, f"{name}_", None)).flat[0]
        if chosen is not None:
            plain.set_params(**{name: float(chosen)})
    vars(plain).update({name: getattr(head, name) for name in LINEAR_FIT if hasattr(head, name)})
    return plain


def _on_column(function: Callable[[Array], Any], values: Array) -> Array:
    with quietly():
        return np.asarray(function(values.reshape(-1, 1)), dtype=np.float64).reshape(values.shape)


def scratch_copy(features: Any) -> Any:
    """For a step that may write to its input, as one with `copy=False` or the user's own function does."""
    return features.copy() if hasattr(features, "copy") else features


def resamples(step: Any) -> bool:
    return hasattr(step, "fit_resample")


@contextmanager
def quietly() -> Iterator[None]:
    """The user has seen their model's warnings once already; a thousand refits need not repeat them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
