"""scikit-learn's two kinds of gradient boosting."""

import copy
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from datablame.data.rows import Rows
from datablame.models.boosters.head import Booster, classes_of
from datablame.models.capabilities.leaves import Trees
from datablame.models.private_names import private
from datablame.numerics.arrays import Array


class GradientBoosting(Booster):
    def quantile(self) -> float | None:
        return {"absolute_error": 0.5, "quantile": getattr(self.estimator, "alpha", None)}.get(self.estimator.loss)

    def leaves(self, features: Any) -> Array:
        return np.asarray(self.estimator.apply(features))

    def trees(self, train: Rows, row: Any) -> Trees:
        model, output_count = self.estimator, train.target_type.output_count
        structures = [estimator.tree_ for estimator in model.estimators_.ravel()]
        values = [
            np.where(tree.children_left == -1, model.learning_rate * tree.value.ravel(), 0) for tree in structures
        ]
        return Trees(
            values=values,
            start=self._start(values, row, getattr(model, "decision_function", model.predict)(row)),
            rate=model.learning_rate,
            curvature_factor=output_count / max(output_count - 1, 1),
        )


class HistogramBoosting(Booster):
    def category_positions(self) -> list[int]:
        mask = self.estimator.is_categorical_
        return [] if mask is None else np.flatnonzero(mask).tolist()

    @property
    def wants_category_dtype(self) -> bool:
        return isinstance(setting := self.estimator.categorical_features, str) and setting == "from_dtype"

    def quantile(self) -> float | None:
        return {"absolute_error": 0.5, "quantile": getattr(self.estimator, "quantile", None)}.get(self.estimator.loss)

    def leaves(self, features: Any) -> Array:
        """It has no `apply`, so a copy gets each leaf's number as that leaf's value."""
        numbered = copy.deepcopy(self.estimator)
        private(numbered, "_baseline_prediction").fill(0)
        for nodes in _nodes(numbered):
            nodes["value"] = np.arange(len(nodes))
        running_sums = np.stack(list(private(numbered, "_staged_raw_predict")(features)), axis=1)
        return np.diff(running_sums, axis=1, prepend=0)

    def training_weights(self, train: Rows) -> Array:
        """The rows that stopped training early were not trained on."""
        model, weights = self.estimator, super().training_weights(train)
        if not model.do_early_stopping_ or not private(model, "_use_validation_data"):
            return weights
        positions = np.arange(len(train))
        _, validation = train_test_split(
            positions,
            test_size=model.validation_fraction,
            stratify=None if classes_of(model) is None else train.labels,
            random_state=private(model, "_random_seed"),
        )
        return np.where(np.isin(positions, validation), 0, weights)

    def trees(self, train: Rows, row: Any) -> Trees:
        return Trees(
            values=[np.where(nodes["is_leaf"], nodes["value"], 0) for nodes in _nodes(self.estimator)],
            start=private(self.estimator, "_baseline_prediction").ravel(),
            rate=self.estimator.learning_rate,
            l2=(self.estimator.l2_regularization,),
        )

    def _class_keys(self, classes: Array) -> list[Any]:
        """It numbers the classes before it looks them up."""
        return list(range(len(classes)))


def _nodes(model: Any) -> list[Array]:
    """Each tree's table of nodes."""
    return [tree.nodes for trees_of_round in private(model, "_predictors") for tree in trees_of_round]
