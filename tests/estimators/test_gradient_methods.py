import copy

import numpy as np
import pytest
import torch
from captum.influence import TracInCP
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from torch import nn

from datablame import Recipe, Study
from tests import made
from tests.oracles import nets

KINDS = {"numbers": 1, 2: 1, 3: 3}


def fitted(kind, **options):
    train, test = made.problem(kind, rows=30)
    net, checkpoints = nets.fit(nets.mlp(3, KINDS[kind]), *train)
    return net, checkpoints, train, test, Study(net, train, test, **options)


def assert_close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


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
    train, test = made.problem("numbers")
    study = Study(nets.fit(nn.Linear(3, 1), *train)[0], train, test)
    exact, ekfac = (study.influence("influence-function", solver=name, damping=1) for name in ("exact", "ekfac"))
    assert_close(ekfac.values, exact.values)


def convolutional():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 3, 3, 2, 1), nn.Tanh(), nn.Flatten(), nn.LayerNorm(12), nn.Linear(12, 3))


def pictures():
    return [(x.reshape(-1, 1, 4, 4).astype(np.float32), y) for x, y in made.problem(3, rows=40, width=16)]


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
    train, test = [(x * [1000, 1, 1], y) for x, y in made.problem(2)]
    study = Study(LogisticRegression(solver="newton-cholesky").fit(*train), train, test)
    exact, scores = study.influence("influence-function").values, study.influence("influence-function", solver=solver)
    assert np.abs(scores.values).max() < 10 * np.abs(exact).max()
    assert np.allclose(scores.values, exact, atol=1e-4) or "did not converge" in " ".join(scores.warnings)


@pytest.mark.filterwarnings("ignore")
def test_tracin_equals_captum():
    train, test = pictures()
    net, checkpoints = nets.fit(convolutional(), *train)
    rates = [0.1, 0.05, 0.02]
    ours = Study(net, train, test, checkpoints=checkpoints, learning_rates=rates).influence("tracin")

    def load(model, position):
        model.load_state_dict(checkpoints[position])
        return rates[position]

    rows = torch.utils.data.TensorDataset(*map(torch.as_tensor, train))
    theirs = TracInCP(net, rows, [0, 1, 2], load, loss_fn=nn.CrossEntropyLoss(reduction="none"), batch_size=16)
    assert_close(ours.values, theirs.influence(tuple(map(torch.as_tensor, test))).numpy(), 1e-4)
    assert not [warning for warning in ours.warnings if "twin" in warning]


def test_gas_sums_cosines():
    net, checkpoints, train, test, _ = fitted(3)
    study, expected = Study(net, train, test, checkpoints=checkpoints, learning_rates=0.1), 0
    for checkpoint in checkpoints:
        net.load_state_dict(checkpoint)
        rows, targets = (
            g / np.linalg.norm(g, axis=1)[:, None] for g in (nets.gradients(net, *train), nets.gradients(net, *test))
        )
        expected += 0.1 * targets @ rows.T
    assert_close(study.influence("tracin", normalise=True).values, expected)


def replay(net, train, recipe):
    """The study's run in torch's own optimizers, as a function of the rows' weights."""
    random, start = np.random.default_rng(0), copy.deepcopy(net).double()
    orders = [random.permutation(30) for _ in range(recipe.epochs)]
    batches = [
        order[first : first + recipe.batch_size] for order in orders for first in range(0, 30, recipe.batch_size)
    ]
    torch.manual_seed(0)
    start[0].reset_parameters()
    start[2].reset_parameters()

    def optimizer(parameters):
        if recipe.optimizer == "adam":
            return torch.optim.Adam(parameters, recipe.lr, weight_decay=recipe.weight_decay)
        return torch.optim.SGD(parameters, recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay)

    return start, lambda weights: nets.trained_through(start, *train, weights, batches, optimizer)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("memory", [10**9, 1500])
def test_hydra_equals_finite_differences_through_the_run(optimizer, memory, monkeypatch):
    monkeypatch.setattr("datablame.models.torch.training_run.MEMORY_BYTES", memory)
    recipe = Recipe(optimizer, 0.05, 0.9, 3, 8, 0.01)
    net, _, train, test, study = fitted(3, recipe=recipe)
    run = replay(net, train, recipe)[1]

    def loss(weights):
        return nets.losses(nets.outputs_of(run(weights), test[0]), test[1]).numpy()

    expected = np.stack([(loss(1 - move) - loss(1 + move)) / 2e-5 for move in 1e-5 * np.eye(30)[:8]], axis=1)
    scores = study.influence("hydra")
    assert_close(scores.values[:, :8], expected, 1e-5)
    assert "twin" in " ".join(scores.warnings)


def test_small_steps_add_up_to_the_drop_in_loss_and_need_no_hessian():
    recipe = Recipe("sgd", 1e-4, 0, 2, 8)
    net, _, train, test, study = fitted(3, recipe=recipe)
    start, run = replay(net, train, recipe)
    before, after = (nets.losses(nets.outputs_of(end, test[0]), test[1]) for end in (start, run(np.ones(30))))
    assert_close(study.influence("tracin", form="steps").values.sum(axis=1), (before - after).numpy(), 1e-3)
    assert_close(study.influence("hydra", form="hessian-free").values, study.influence("hydra").values, 1e-2)


def test_dear_self_influence_falls_back_and_says_so(monkeypatch):
    monkeypatch.setattr("datablame.estimators.hydra.EXACT_SELF_INFLUENCE_SECONDS", 0)
    scores = fitted(3, recipe=Recipe(epochs=2))[-1].self_influence("hydra")
    assert (scores.unit, "Hessian-free" in " ".join(scores.warnings)) == ("ranking only", True)


def test_trak_equals_the_dense_kernel_of_margins():
    net, _, train, test, study = fitted(3)

    def margins(x, y):
        return nets.jacobian(net, x, lambda outputs: (-nets.losses(outputs, y)).exp().logit())

    curvature = nets.gauss_newton(net, *train)
    errors = 1 - (-nets.losses(nets.outputs_of(net, train[0]) / 2, train[1])).exp().numpy()
    expected = margins(*test) @ np.linalg.solve(curvature + np.eye(len(curvature)), margins(*train).T) * errors
    assert_close(study.influence("trak", damping=1).values, expected)
    assert study.influence().method == "trak"
    assert np.corrcoef(study.influence("trak", ensemble=3).values.ravel(), expected.ravel())[0, 1] > 0.6


def test_representer_points_add_up_to_the_prediction():
    train, test = made.problem(3)
    model = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(*train)
    logits = (test[0] @ model.coef_.T)[np.arange(6), test[1]]
    assert_close(Study(model, train, test).influence("representer").values.sum(axis=1), logits)
    assert "last layer alone, refitted" in " ".join(fitted(3)[-1].influence("representer").warnings)


def test_the_last_layer_has_cooks_distance_and_parameter_change():
    net, _, train, _, study = fitted("numbers")
    change, hidden = study.parameter_change(exact=True), nets.outputs_of(net[:2], train[0]).numpy()
    strength = study._context.linear_proxy.head.objective.l2[0] / 2

    def ridge(kept):
        return Ridge(strength, fit_intercept=False).fit(np.c_[hidden, np.ones(30)][kept], train[1][kept]).coef_

    assert_close(change.iloc[4], ridge(np.arange(30)) - ridge(np.arange(30) != 4))
    assert study.cooks_distance()["leverage"].between(0, 1).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "mlp"), [(2, MLPClassifier), (3, MLPClassifier), ("numbers", MLPRegressor)])
def test_scikit_learn_mlps_score_as_the_same_weights_in_torch(kind, mlp):
    train, test = made.problem(kind)
    model = mlp(hidden_layer_sizes=[5], activation="tanh", alpha=0, random_state=0, max_iter=50).fit(*train)
    net = nets.mlp(3, KINDS[kind]).double()
    for layer, matrix, bias in zip(net[::2], model.coefs_, model.intercepts_, strict=True):
        layer.load_state_dict({"weight": torch.tensor(matrix.T), "bias": torch.tensor(bias)})
    assert_close(Study(model, train, test).influence().values, Study(net, train, test).influence().values)


def test_one_huge_outlier_gets_a_notice_and_normalising_helps():
    random = np.random.default_rng(0)
    y = np.arange(140) % 2
    x = random.normal(size=(140, 2)) + 3 * y[:, None]
    x[0] = 30, 30
    study = Study(LogisticRegression().fit(x[:100], y[:100]), (x[:100], y[:100]), (x[100:], y[100:]))
    assert "normalise=True" in " ".join(study.influence("influence-function").warnings)
    assert not study.influence("influence-function", normalise=True).warnings
