import numpy as np
from sklearn.linear_model import LogisticRegression

from datablame import Study
from tests import examples
from tests.small_networks import assert_close, fitted


def test_representer_points_add_up_to_the_prediction():
    train, test = examples.problem(3)
    model = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(*train)
    logits = (test[0] @ model.coef_.T)[np.arange(6), test[1]]
    assert_close(Study(model, train, test).influence("representer").values.sum(axis=1), logits)
    assert "last layer alone, refitted" in " ".join(fitted(3)[-1].influence("representer").warnings)
