import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVR

from datablame import Study
from tests import examples
from tests.oracles import refits


@pytest.mark.parametrize(
    ("model", "kind", "reference"),
    [
        (lm.LinearRegression(), "numbers", lambda y, x: sm.OLS(y, x).fit()),
        (lm.LogisticRegression(C=np.inf), 2, lambda y, x: sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-13)),
        (lm.PoissonRegressor(alpha=0), "counts", lambda y, x: sm.GLM(y, x, sm.families.Poisson()).fit(tol=1e-13)),
    ],
    ids=["least squares", "logistic", "poisson"],
)
def test_the_classical_values_equal_statsmodels(model, kind, reference):
    (x, y), _ = examples.problem(kind, rows=80)
    table, expected = (
        Study(model.fit(x, y), (x, y)).cooks_distance(),
        reference(y, sm.add_constant(x)).get_influence(),
    )
    assert list(table) == ["cooks_distance", "leverage", "residual"]
    np.testing.assert_allclose(table["cooks_distance"], expected.cooks_distance[0], rtol=1e-6)
    np.testing.assert_allclose(table["leverage"], expected.hat_matrix_diag, rtol=1e-6)
    np.testing.assert_allclose(table["residual"], expected.resid_studentized, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (lm.Ridge(), "numbers"),
        (lm.LogisticRegression(solver="newton-cholesky", tol=1e-12), 2),
        (lm.LogisticRegression(solver="newton-cholesky", tol=1e-12), 3),
    ],
)
def test_parameter_change_is_theta_minus_theta_without_the_row(model, kind):
    train = examples.frames(kind)[0]

    def theta(rows):
        fitted = clone(model).fit(rows.drop(columns="y"), rows["y"])
        return np.r_[np.atleast_2d(fitted.coef_).T.ravel(), np.ravel(fitted.intercept_)]

    study = Study(model.fit(train.drop(columns="y"), train["y"]), train, label="y")
    change = study.parameter_change()
    assert change.attrs["exact"]
    assert change.columns[-1].startswith("intercept")
    np.testing.assert_allclose(change, [theta(train) - theta(train.drop(row)) for row in train.index], atol=1e-6)
    np.testing.assert_allclose(study.parameter_change([9, 2]), change.loc[[9, 2]], atol=1e-7)


def test_a_change_too_dear_to_refit_is_labelled_as_estimated(monkeypatch):
    train, _ = examples.problem(2, rows=200)
    study = Study(lm.LogisticRegression().fit(*train), train)
    exact = study.parameter_change()
    monkeypatch.setattr("datablame.analyses.influence.parameter_change.EXACT_SECONDS", 0)
    estimated = study.parameter_change()
    assert (estimated.attrs["exact"], estimated.attrs["method"]) == (False, "estimated by one Newton step")
    assert 0 < np.abs(estimated - exact).max().max() < 0.1 * exact.abs().max().max()


def test_parameters_are_named_after_the_features_of_a_pipeline():
    frame = examples.penguins().dropna()
    change = Study(examples.pipeline(frame, "body_mass_g", lm.Ridge()), frame, label="body_mass_g").parameter_change()
    assert list(change)[:2] + list(change)[-3:] == [
        "bill_length_mm",
        "bill_depth_mm",
        "sex_female",
        "sex_male",
        "intercept",
    ]


def test_a_shifted_point_on_a_line_ranks_first():
    x = np.arange(20.0)[:, None]
    y = 2 * x[:, 0] + 1 + 5 * (np.arange(20) == 13)
    study = Study(lm.LinearRegression().fit(x, y), (x, y))
    assert study.self_influence().top(1).index[0] == study.cooks_distance()["cooks_distance"].idxmax() == 13


@pytest.mark.parametrize(("pairs", "refitted"), [(60_000_000, 60), (5_100_000, 20)])
def test_without_parameters_the_largest_distances_are_those_of_real_refits(monkeypatch, pairs, refitted):
    monkeypatch.setattr("datablame.analyses.influence.cooks_distance._REFITTED_PAIRS", pairs)
    train, test = examples.problem("numbers", rows=60, tests=4)
    model = SVR(gamma=0.3).fit(*train)
    found = Study(model, train, test).cooks_distance()["cooks_distance"].sort_index().to_numpy()
    truth = np.mean(refits.leave_one_out(model, train, test) ** 2, axis=0)
    top = np.argsort(-truth)[: refitted // 4]
    np.testing.assert_allclose(found[top] / found[top[0]], truth[top] / truth[top[0]], rtol=1e-6)
    assert np.corrcoef(found, truth)[0, 1] > 0.95


def test_a_refitted_row_that_moves_nothing_leaves_the_others_their_distances():
    random = np.random.default_rng(0)
    x = random.normal(size=(6100, 3))
    y = x[:, 0] + random.normal(size=len(x)) > 0
    train, test = (x[:6000], y[:6000]), (x[6000:], y[6000:])
    table = Study(KNeighborsClassifier().fit(*train), train, test).cooks_distance()
    assert table["cooks_distance"].sum() == pytest.approx(1) and not table.attrs["warnings"]
