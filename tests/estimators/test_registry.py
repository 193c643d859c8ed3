"""An estimator that is only declared and listed works throughout a study."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from datablame import Study
from datablame.estimators import leaf_kernel, registry
from datablame.estimators.declaration import Scores
from datablame.models.capabilities import EMBEDDING
from tests import examples


def label_products(problem, options):
    return Scores(problem.reduced(np.outer(problem.targets.labels, problem.train.labels)))


def test_a_listed_estimator_ranks_rows_and_takes_refits(monkeypatch):
    estimator = replace(
        leaf_kernel.ESTIMATOR,
        name="products",
        needs=(EMBEDDING,),
        pairwise=label_products,
        self_influence=None,
        seconds=lambda problem, options: 0.0,
        pools_refits=False,
    )
    monkeypatch.setitem(registry.ESTIMATORS, "products", estimator)
    train, test = examples.problem("numbers")
    study = Study(Ridge().fit(*train), train, test)

    np.testing.assert_allclose(study.influence("products").values, np.outer(test[1], train[1]))
    averaged = study.influence("products", refits=4)
    np.testing.assert_allclose(averaged.values, np.outer(test[1], train[1]))
    np.testing.assert_allclose(averaged.stderr, 0, atol=1e-9)
