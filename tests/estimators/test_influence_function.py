import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from datablame import Study
from tests import examples
from tests.oracles import nets
from tests.small_networks import KINDS, assert_close, convolutional, fitted, pictures


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("solver", "tolerance"), [("exact", 1e-8), ("cg", 1e-4), ("lissa", 1e-2)])
def test_influence_function_equals_a_dense_solve(kind, solver, tolerance):
    net, _, train, test, study = fitted(kind)
    curvature = nets.gauss_newton(net, *train)
    solved = np.linalg.solve(curvature + 8 * np.eye(len(curvature)), nets.gradients(net, *train).T)
    scores = study.influence("influence-function", solver=solver, damping=8)
    assert_close(scores.values, nets.gradients(net, *test) @ solved, tolerance)
    assert not [warning for warning in scores.warnings if "converge" in warning]


def test_chosen_layers_and_relatif():
    net, _, train, test, study = fitted(3)
    last = slice(-18, None)
    inverse = np.linalg.inv(nets.gauss_newton(net, *train)[last, last] + np.eye(18))
    rows, targets = nets.gradients(net, *train)[:, last], nets.gradients(net, *test)[:, last]
    expected = targets @ inverse @ rows.T / np.sqrt(np.diag(rows @ inverse @ rows.T))
    assert_close(study.influence("influence-function", layers="last", damping=1, normalise=True).values, expected)


def test_ekfac_is_exact_for_one_linear_layer_under_squared_error():
    train, test = examples.problem("numbers")
    study = Study(nets.fit(nn.Linear(3, 1), *train)[0], train, test)
    exact, ekfac = (study.influence("influence-function", solver=name, damping=1) for name in ("exact", "ekfac"))
    assert_close(ekfac.values, exact.values)


def test_ekfac_on_a_convolution_is_the_dense_block_in_the_kronecker_basis():
    train, test = pictures()
    net = nets.fit(convolutional(), *train)[0]
    order = np.c_[np.arange(27).reshape(3, 9), 27 + np.arange(3)].ravel()
    patches = nn.functional.unfold(torch.as_tensor(train[0]).double(), 3, padding=1, stride=2).mT.flatten(0, 1).numpy()
    patches = np.c_[patches, np.ones(len(patches))]
    rest, made_by_layer = copy.deepcopy(net[1:]).double(), nets.outputs_of(net[0], train[0]).requires_grad_()
    logs, covariance = rest(made_by_layer).log_softmax(1), 0
    for label in range(3):
        slopes = torch.autograd.grad(logs[:, label].sum(), made_by_layer, retain_graph=True)[0].flatten(2)
        covariance += torch.einsum("i,iap,ibp->ab", logs[:, label].exp().detach(), slopes, slopes).numpy()
    basis = np.kron(np.linalg.eigh(covariance)[1], np.linalg.eigh(patches.T @ patches)[1])
    values = np.diag(basis.T @ nets.gauss_newton(net, *train)[np.ix_(order, order)] @ basis)
    rows, targets = (nets.gradients(net, *part)[:, order] @ basis for part in (train, test))
    scores = Study(net, train, test).influence("influence-function", solver="ekfac", layers="0", damping=0.5)
    assert_close(scores.values, targets / (values + 0.5) @ rows.T)


@pytest.mark.parametrize("solver", ["cg", "lissa"])
def test_a_badly_scaled_feature_converges_or_says_so(solver):
    train, test = [(x * [1000, 1, 1], y) for x, y in examples.problem(2)]
    study = Study(LogisticRegression(solver="newton-cholesky").fit(*train), train, test)
    exact, scores = study.influence("influence-function").values, study.influence("influence-function", solver=solver)
    assert np.abs(scores.values).max() < 10 * np.abs(exact).max()
    assert np.allclose(scores.values, exact, atol=1e-4) or "did not converge" in " ".join(scores.warnings)


def test_one_huge_outlier_gets_a_notice_and_normalising_helps():
    random = np.random.default_rng(0)
    y = np.arange(140) % 2
    x = random.normal(size=(140, 2)) + 3 * y[:, None]
    x[0] = 30, 30
    study = Study(LogisticRegression().fit(x[:100], y[:100]), (x[:100], y[:100]), (x[100:], y[100:]))
    assert "normalise=True" in " ".join(study.influence("influence-function").warnings)
    assert not study.influence("influence-function", normalise=True).warnings


def test_ekfac_with_separated_weights_stays_within_a_percent_for_few_targets_and_many(monkeypatch, tmp_path):
    train, test = examples.problem(3, rows=200, width=60, tests=6)
    net = nets.fit(nets.mlp(60, 3, hidden=50), *train)[0]
    exact = Study(net, train, test).influence("influence-function", solver="ekfac").values
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "separated"))
    monkeypatch.setattr("datablame.models.torch.curvature.inverse_eigenvalues._LARGE", 0)
    study = Study(net, train, test)
    one = study.influence("influence-function", solver="ekfac", targets=[2]).values
    many = study.influence("influence-function", solver="ekfac").values
    assert 1e-9 < np.linalg.norm(many - exact) / np.linalg.norm(exact) < 0.01
    np.testing.assert_allclose(one[0], many[2], atol=1e-9)
