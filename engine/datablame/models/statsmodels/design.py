"""From a table to the design matrix that a statsmodels regression was fitted on, without its constant."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from datablame.numerics.arrays import Array

_WORD = re.compile(r"[^\W\d]\w*")


def columns_in(terms: str, frame: pd.DataFrame) -> list[Any]:
    """Those that a side of a formula names, bare or in quotes."""
    words = set(_WORD.findall(terms))
    return [name for name in frame if name in words or f"'{name}'" in terms or f'"{name}"' in terms]


class _FixedDesign(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """It learns nothing, so a refit keeps it, and with it a formula's levels and knots."""

    def __sklearn_clone__(self) -> "_FixedDesign":
        return self

    def fit(self, features: Any, labels: Any = None) -> "_FixedDesign":
        return self


class WithoutConstant(_FixedDesign):
    """For an array, which may come with the constant column or without it."""

    def __init__(self, position: int, width: int) -> None:
        self.position, self.width = position, width

    def transform(self, features: Any) -> Array:
        matrix = np.asarray(features, float)
        return np.delete(matrix, self.position, axis=1) if matrix.shape[1] == self.width else matrix


class Formula(_FixedDesign):
    def __init__(self, terms: str, table: pd.DataFrame, names: dict[str, Any]) -> None:
        """`table` has the rows that set the levels and knots, and `names` whatever else the terms refer to."""
        self.terms, self.table, self.names = terms, table, names

    @classmethod
    def of(cls, model: Any) -> "Formula":
        terms, frame = model.formula.partition("~")[2], pd.DataFrame(model.data.frame)
        specification = getattr(model.data, "model_spec", None) or model.data.design_info
        words = set(_WORD.findall(terms))
        columns = columns_in(terms, frame)
        names: dict[str, Any] = {}
        for factor in getattr(specification, "factor_infos", {}).values():
            namespace = factor.state["eval_env"].namespace
            names |= {word: namespace[word] for word in words.difference(columns) if word in namespace}
        own_names = {word: value for word, value in names.items() if not _is_patsy_builtin(word, value)}
        return cls(terms, frame[columns], own_names)

    @property
    def feature_names_in_(self) -> Array:
        return np.asarray(self.table.columns, object)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.asarray([name for name in self._design.column_names if name != "Intercept"], object)

    def transform(self, features: pd.DataFrame) -> Array:
        import patsy

        matrix = np.asarray(patsy.build_design_matrices([self._design], features, NA_action="raise")[0])
        return matrix[:, np.array(self._design.column_names) != "Intercept"]

    @cached_property
    def _design(self) -> Any:
        import patsy

        return patsy.dmatrix(self.terms, self.table, eval_env=patsy.EvalEnvironment([self.names])).design_info

    def __getstate__(self) -> dict[str, Any]:
        """Patsy's design cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_design"}


def _is_patsy_builtin(word: str, value: Any) -> bool:
    import patsy.builtins

    return getattr(patsy.builtins, word, None) is value
