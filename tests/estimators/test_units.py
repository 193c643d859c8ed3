"""An unpenalised fit's answers do not depend on a column's offset or scale."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from datablame import Study
from tests import examples

MODELS = {
    "numbers": LinearRegression,
    2: lambda: LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10),
    3: lambda: LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000),
    "counts": lambda: PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10),
}


def in_other_units(kind, offset, scale):
    """The same fitted model and rows, with the first column multiplied and then shifted."""
    (x, y), (x_test, y_test) = examples.problem(kind, rows=120)
    model = MODELS[kind]().fit(x, y)
    model.coef_[..., 0] /= scale
    model.intercept_ = model.intercept_ - offset * model.coef_[..., 0]
    for rows in (x, x_test):
        rows[:, 0] = rows[:, 0] * scale + offset
    return Study(model, (x, y), (x_test, y_test))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("offset", "scale"), [(1e7, 1), (-1.7e9, 100), (0, 1e10), (0, 1e-10), (1, 1e-7)])
def test_offset_and_scale_change_no_answer(kind, offset, scale):
    def answers(study):
        distances = study.cooks_distance()
        assert not any("Damping" in warning for warning in distances.attrs["warnings"])
        scores = [study.influence(method).values for method in ("newton-step", "influence-function", "loo")]
        return [distances["cooks_distance"], *scores, study.influence("downsampling", models=20).values]

    for found, plain in zip(
        *(answers(in_other_units(kind, *units)) for units in ((offset, scale), (0, 1))), strict=True
    ):
        np.testing.assert_allclose(found, plain, atol=1e-4 * np.abs(plain).max())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_far_from_zero_equals_statsmodels_and_refits(fit_intercept):
    (x, y), _ = examples.problem("numbers")
    expected = sm.OLS(y, sm.add_constant(x)).fit().get_influence()
    far = x + np.array([1e7, 0, 0])
    far = far if fit_intercept else np.c_[far, np.ones(50)]
    study = Study(LinearRegression(fit_intercept=fit_intercept).fit(far, y), (far, y))
    np.testing.assert_allclose(study.cooks_distance()["cooks_distance"], expected.cooks_distance[0], rtol=1e-5)
    changes = study.parameter_change().to_numpy()
    np.testing.assert_allclose(changes[:, :3], expected.dfbeta[:, 1:], atol=1e-7)
    np.testing.assert_allclose(changes[:, 3], expected.dfbeta[:, 0] - 1e7 * expected.dfbeta[:, 1], rtol=1e-4)
