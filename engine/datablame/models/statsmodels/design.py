"""From a table to the design matrix that a statsmodels regression was fitted on, without its constant."""

import copy
import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from datablame.models import private_names
from datablame.numerics.arrays import Array

_WORD = re.compile(r"[^\W\d]\w*")


def columns_in(terms: str, frame: pd.DataFrame) -> list[Any]:
    """Those that a side of a formula names, bare or in quotes."""
    words = set(_WORD.findall(terms))
    return [name for name in frame if name in words or f"'{name}'" in terms or f'"{name}"' in terms]


class WithoutConstant(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """For an array, which may come with the constant column or without it."""

    def __init__(self, position: int, width: int) -> None:
        self.position, self.width = position, width

    def fit(self, features: Any, labels: Any = None) -> "WithoutConstant":
        return self

    def transform(self, features: Any) -> Array:
        matrix = np.asarray(features, float)
        return np.delete(matrix, self.position, axis=1) if matrix.shape[1] == self.width else matrix


class Formula(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A refit learns the means and knots again. Levels and a spline's range stay, so that it takes the same rows."""

    refitted_on: pd.DataFrame | None = None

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

    def __sklearn_clone__(self) -> "Formula":
        """Modules among the names cannot be copied deeply."""
        return copy.copy(self)

    def fit(self, features: pd.DataFrame, labels: Any = None) -> "Formula":
        self.refitted_on = features[self.table.columns]
        self.__dict__.pop("_design", None)
        return self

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

        names = patsy.EvalEnvironment([self.names])
        design = patsy.dmatrix(self.terms, self.table, eval_env=names).design_info
        for factor, known in design.factor_infos.items() if self.refitted_on is not None else ():
            state: dict[str, Any] = {}
            for number in range(factor.memorize_passes_needed(state, names)):
                factor.memorize_chunk(state, number, self.refitted_on)
                factor.memorize_finish(state, number)
            for name, transform in state["transforms"].items():
                if isinstance(transform, patsy.splines.BS):
                    private_names.keep_range(transform, known.state["transforms"][name])
            known.state = state
        return design

    def __getstate__(self) -> dict[str, Any]:
        """Patsy's design cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_design"}


def _is_patsy_builtin(word: str, value: Any) -> bool:
    import patsy.builtins

    return getattr(patsy.builtins, word, None) is value
