"""A fitted statsmodels regression becomes the scikit-learn model with the same coefficients and objective."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.pipeline import make_pipeline

from datablame.errors import ModelError
from datablame.models import private_names
from datablame.models.family import ConversionRequest, Family, LoadedModel
from datablame.models.pipeline import recorded_weights
from datablame.models.pipeline.parts import LABEL_TRANSFORMS
from datablame.models.pipeline.regressor_scorer import training_deviance
from datablame.models.statsmodels.design import Formula, WithoutConstant, columns_in
from datablame.numerics.arrays import Array

_FAMILIES_AND_LINKS = {
    "OLS": "Gaussian Identity",
    "WLS": "Gaussian Identity",
    "Logit": "Binomial Logit",
    "Poisson": "Poisson Log",
}
_SOLVER: dict[str, Any] = {"solver": "newton-cholesky", "tol": 1e-10, "max_iter": 200}


def _is_from_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels.")


def _convert(request: ConversionRequest) -> LoadedModel:
    results = request.loaded.model
    if not _is_from_statsmodels(results):
        return request.loaded
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise ModelError(f"The {type(results).__name__} is not fitted; give the results that its fit() returns.")
    model, head = results.model, _unfitted_head(results)
    names, coefficients = list(model.exog_names), np.asarray(results.params, float)
    has_formula = isinstance(getattr(model, "formula", None), str)
    is_constant = np.array(names) == "Intercept" if has_formula else (np.asarray(model.exog) == 1).all(axis=0)
    is_constant &= np.cumsum(is_constant) == 1
    _set_coefficients(head, model, coefficients[~is_constant], coefficients[is_constant])
    weights = _weights(model)
    if (weights != 1).any():
        labels = 1 - model.endog if _predicts_first_class(model) else model.endog
        recorded_weights.record(head, np.asarray(model.exog)[:, ~is_constant], labels, weights)

    estimator = head
    if has_formula:
        estimator = make_pipeline(Formula.of(model), head)
    elif hasattr(model.data.orig_exog, "index") and all(isinstance(name, str) for name in names):
        head.feature_names_in_ = np.array(names, object)[~is_constant]
    elif is_constant.any():
        estimator = make_pipeline(WithoutConstant(int(is_constant.argmax()), len(names)), head)
    if has_formula and list(estimator[0].get_feature_names_out()) != np.array(names)[~is_constant].tolist():
        raise ModelError(
            "The model's formula cannot be evaluated again; fit it on a table of its terms, and give that."
        )
    return replace(request.loaded, model=estimator, label_transform=_label_transform(model) if has_formula else None)


def _weights(model: Any) -> Array:
    """A GLM's `weights` are those of its solver's last step, and not the user's."""
    if type(model).__name__ == "GLM":
        return np.asarray(model.freq_weights * model.var_weights, float)
    return np.broadcast_to(getattr(model, "weights", 1.0), len(model.endog))


def _label_transform(model: Any) -> str | None:
    """Which function of a column the formula's left side is. Its values tell, however it is spelled."""
    left, frame = model.formula.partition("~")[0], pd.DataFrame(model.data.frame)
    if len(frame) != len(model.endog):  # The fit left out rows with gaps.
        frame = frame.iloc[np.setdiff1d(np.arange(len(frame)), model.data.missing_row_idx)]
    named = frame[columns_in(left, frame)]
    if _levels(model) and any(set(_levels(model)) <= set(map(str, column)) for _, column in named.items()):
        return None
    for table in (named, frame):
        for _, column in table.select_dtypes(["number", "bool"]).items():
            values = column.to_numpy(float, na_value=np.nan)
            for name in (None, *LABEL_TRANSFORMS):
                with np.errstate(all="ignore"):
                    transformed = values if name is None else LABEL_TRANSFORMS[name].forward(values)
                if np.allclose(transformed, model.endog, rtol=1e-6, atol=1e-12):
                    return name
    raise ModelError(
        f"The formula's left side, {left.strip()}, is neither a column nor its log, log1p or log10; add it to the "
        "table as a column, and fit the model on that."
    )


def _levels(model: Any) -> list[str]:
    """Of a label of text or truth values. A formula makes two columns of it, and the first is predicted."""
    if not isinstance(model.endog_names, list):
        return []
    return [name.rpartition("[")[2].removesuffix("]") for name in model.endog_names]


def _predicts_first_class(model: Any) -> bool:
    """Whether its probability is that of the class that comes first in sorted order."""
    levels = _levels(model)
    return bool(levels) and levels[0] == min(levels)


def _unfitted_head(results: Any) -> Any:
    model, name = results.model, type(results.model).__name__
    kind = _FAMILIES_AND_LINKS.get(name)
    if name == "GLM":
        kind = f"{type(model.family).__name__} {type(model.family.link).__name__.capitalize()}"
        name = f"GLM ({kind})"
    heads = {
        "Gaussian Identity": linear_model.LinearRegression,
        "Binomial Logit": lambda: linear_model.LogisticRegression(C=np.inf, **_SOLVER),
        "Poisson Log": lambda: linear_model.PoissonRegressor(alpha=0, **_SOLVER),
        "Gamma Log": lambda: linear_model.GammaRegressor(alpha=0, **_SOLVER),
        "Tweedie Log": lambda: linear_model.TweedieRegressor(
            alpha=0, power=model.family.var_power, link="log", **_SOLVER
        ),
    }
    if kind not in heads:
        raise ModelError(
            f"A statsmodels {name} is not supported; give an OLS, WLS, Logit or Poisson, or a GLM that is Gaussian, "
            "binomial with the logit link, or Poisson, gamma or Tweedie with the log link."
        )
    if "Regularized" in type(results).__name__ or "L1" in type(results).__name__:
        raise ModelError("A regularised statsmodels fit does not record its penalty; give scikit-learn's ElasticNet.")
    if any(np.any(getattr(model, part, None)) for part in ("offset", "exposure")):
        raise ModelError("The model has an offset or an exposure, which is not supported; fit it without one.")
    if model.exog is None:
        raise ModelError("The results were saved without their data; save them with remove_data=False.")
    if kind == "Binomial Logit" and not np.isin(model.endog, (0, 1)).all():
        raise ModelError("The binomial model is of counts or shares; fit it on one row for each trial.")
    return heads[kind]()


def _set_coefficients(head: Any, model: Any, slopes: np.ndarray, intercept: np.ndarray) -> None:
    """`intercept` has one entry, or none."""
    head.set_params(fit_intercept=bool(len(intercept)))
    head.n_features_in_, head.coef_, head.intercept_ = len(slopes), slopes, float(intercept.sum())
    if training_deviance(head) is not None:
        private_names.set_link(head)
    if isinstance(head, linear_model.LogisticRegression):
        head.classes_ = np.array(sorted(_levels(model)), object) if _levels(model) else np.arange(2)
        sign = -1 if _predicts_first_class(model) else 1
        head.coef_, head.intercept_ = sign * slopes[None], sign * np.array([head.intercept_])


STATSMODELS = Family(convert=_convert, copies=_is_from_statsmodels)
