from itertools import permutations

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from datablame import Recipe, Study, progress
from datablame.estimators.shared import model_bank
from datablame.models.capabilities import REFIT
from datablame.numerics.sampling import balanced_subsets
from tests import examples
from tests.oracles import games, nets, refits

LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-10)


def study_of(model, kind, **options):
    train, test = examples.problem(kind, **options)
    return Study(clone(model).fit(*train), train, test), train, test


@pytest.mark.parametrize(
    ("model", "kind"),
    [(LOGISTIC, 2), (LOGISTIC, 3), (Ridge(), "numbers"), (Lasso(0.1, tol=1e-12), "numbers"), (GaussianNB(), 3)],
)
def test_many_subsets_at_once_equal_one_refit_each(model, kind):
    study, train, test = study_of(model, kind, rows=60)
    counts = (
        np.random.default_rng(0).integers(3, size=(7, 60))
        if kind == 2
        else np.random.default_rng(0).random((7, 60)) < 0.6
    )
    ours = study._context.model.get(REFIT).subset_losses(study._context.model_inputs.targets)(counts)
    np.testing.assert_allclose(
        ours, [refits.usual_loss(refits.refit(model, train, row * 1.0), *test) for row in counts], atol=1e-6
    )


def test_stacked_networks_equal_networks_trained_alone():
    train, test = examples.problem(3, rows=30)
    study = Study(nets.mlp(3, 3), train, test, recipe=Recipe(epochs=3, batch_size=8, weight_decay=0.01))
    losses_of = study._context.model.get(REFIT).subset_losses(study._context.model_inputs.targets)
    masks = np.random.default_rng(0).random((4, 30)) < 0.6
    np.testing.assert_allclose(losses_of(masks), [losses_of(mask[None])[0] for mask in masks], atol=1e-10)


@pytest.mark.parametrize(("rows", "size"), [(10, 7), (23, 16), (7, 6), (9, 1)])
def test_subsets_have_one_size_and_use_rows_equally(rows, size):
    masks = np.concatenate(
        [
            balanced_subsets(rows, size, subsets=10, number=number, random=np.random.default_rng(number))
            for number in range(5)
        ]
    )
    assert set(masks.sum(axis=1)) == {size}
    assert np.ptp(masks.sum(axis=0)) <= 1


def test_downsampling_without_one_row_is_centred_leave_one_out():
    study, train, test = study_of(Ridge(), "numbers", rows=6)
    loo = refits.leave_one_out(Ridge(), train, test)
    scores = study.influence("downsampling", fraction=5 / 6, models=30)
    np.testing.assert_allclose(scores.values, 6 / 5 * (loo - loo.mean(axis=1, keepdims=True)), atol=1e-5)


def test_standard_errors_match_the_spread_over_seeds():
    train, test = examples.problem(2, rows=40)
    model = clone(LOGISTIC).fit(*train)
    runs = [
        Study(model, train, test, seed=seed).influence("downsampling", models=50, fraction=0.5, joint=True)
        for seed in range(12)
    ]
    assert np.std([run.values for run in runs], axis=0, ddof=1).mean() == pytest.approx(
        np.mean([run.stderr for run in runs]), rel=0.2
    )


def utility_of(model, train, test):
    x, y = train
    numbers = y.dtype.kind == "f"
    empty = (y.mean() - test[1]) ** 2 if numbers else -np.log((np.bincount(y) / len(y))[test[1]])

    def utility(subset):
        if len(set(y[subset])) < (1 if numbers else 2):
            return -empty.mean()
        losses = refits.usual_loss(clone(model).fit(x[subset], y[subset]), *test)
        return -losses.mean()

    return utility


@pytest.mark.parametrize(("model", "kind"), [(Ridge(), "numbers"), (LOGISTIC, 2)])
def test_shapley_values_match_enumeration_and_add_up(model, kind):
    study, train, test = study_of(model, kind, rows=6, seed=1)
    exact = games.shapley(utility_of(model, train, test), 6)
    scores = study.influence("tmc-shapley", permutations=1000, tolerance=0, joint=True)
    assert (np.abs(scores.values[0] - exact) < 4 * scores.stderr[0]).all()
    assert scores.values.sum() == pytest.approx(exact.sum(), abs=1e-6)


def test_beta_weights_match_enumeration():
    study, train, test = study_of(Ridge(), "numbers", rows=4)
    utility, exact = utility_of(Ridge(), train, test), np.zeros(4)
    for order in map(list, permutations(range(4))):
        for position, row in enumerate(order):
            exact[row] += (
                stats.betabinom.pmf(position, 3, 1, 4)
                * (utility(order[: position + 1]) - utility(order[:position]))
                / 6
            )
    scores = study.influence("tmc-shapley", permutations=1000, tolerance=0, alpha=4, joint=True)
    assert (np.abs(scores.values[0] - exact) < 4 * scores.stderr[0]).all()


def test_truncation_and_the_stopping_rule_fire():
    study = study_of(LOGISTIC, 2, rows=300, tests=100)[0]
    note = study.influence("tmc-shapley", joint=True, precision=0.8).notes[0]
    assert "truncated after" in note
    assert "met the stopping rule" in note


@pytest.mark.parametrize("model", [LOGISTIC, KNeighborsClassifier(1)])
def test_classes_stay_aligned_when_a_subset_loses_one(model):
    x, y = np.array([[0.0], [0.1], [0.2], [3], [3.1], [3.2], [6]]), np.array(list("aaabbbc"))
    study = Study(clone(model).fit(x, y), (x, y), (x[[0, 3, 6]] + 0.05, y[[0, 3, 6]]))
    best = study.influence("tmc-shapley", permutations=50, tolerance=0).values
    assert y[best.argmax(axis=1)][2] == "c"
    assert y[study.influence("loo", targets=[2]).values.argmax()] == "c"


def test_g_shapley_with_a_tiny_rate_is_a_product_of_gradients():
    train, test = examples.problem(3, rows=5)
    net, expected = nets.mlp(3, 3).double(), 0
    scores = Study(net, train, test).influence("g-shapley", permutations=2, lr=1e-7)
    random = np.random.default_rng([0, 0])
    for _ in range(20):
        random.permutation(5)
    for seed in random.integers(2**31, size=20)[:2]:
        torch.manual_seed(seed)
        net[0].reset_parameters()
        net[2].reset_parameters()
        expected += nets.gradients(net, *test) @ nets.gradients(net, *train).T / 2
    np.testing.assert_allclose(scores.values / 1e-7, expected, atol=1e-4)


@pytest.mark.parametrize(("model", "kind"), [(LOGISTIC, 2), (KNeighborsRegressor(2), "numbers")])
def test_data_oob_equals_a_plain_loop_over_the_bags(model, kind):
    study, (x, y), _ = study_of(model, kind, rows=25)
    bags = np.concatenate([np.random.default_rng([0, number]).integers(25, size=(10, 25)) for number in range(3)])
    found = np.array([clone(model).fit(x[np.sort(bag)], y[np.sort(bag)]).predict(x) for bag in bags])
    worth = (found == y) if kind == 2 else -((found - y) ** 2)
    expected = [worth[[row not in bag for bag in bags], row].mean() for row in range(25)]
    np.testing.assert_allclose(study.self_influence("data-oob", models=30).values, expected, atol=1e-8)


def test_loo_of_a_network_comes_with_seed_noise_and_names_its_twin():
    train, test = examples.problem(2, rows=20)
    scores = Study(nets.fit(nets.mlp(3, 1), *train)[0], train, test, recipe=Recipe(epochs=3)).influence("loo")
    assert (scores.stderr > 0).all()
    assert "Another seed" in scores.notes[0]
    assert "does not reproduce" in " ".join(scores.warnings)


def test_failed_fits_are_counted():
    x, y = np.arange(12.0)[:, None], np.arange(12) < 1
    scores = Study(clone(LOGISTIC).fit(x, y), (x, y)).influence("downsampling", models=20, fraction=0.5)
    assert "10 of 20 fits failed" in " ".join(scores.warnings)
    assert np.isnan(scores.values[:, 0]).all()


class Stop(Exception):
    pass


@pytest.mark.parametrize(
    ("method", "options"), [("downsampling", {"models": 60}), ("tmc-shapley", {"permutations": 6})]
)
def test_a_stopped_run_shows_its_part_and_resumes_to_the_unbroken_result(method, options, tmp_path, monkeypatch):
    study = study_of(GaussianNB(), 2, rows=20)[0]
    unbroken = study.influence(method, **options)
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "again"))

    def stop_halfway(update):
        if update.fraction >= 0.5:
            raise Stop

    with pytest.raises(Stop), progress.listening(stop_halfway):
        study.influence(method, **options)
    with model_bank.peeking():
        part = study.influence(method, **options)
    assert "This rests on 3" in " ".join(part.warnings)
    np.testing.assert_array_equal(study.influence(method, **options).values, unbroken.values)
    monkeypatch.setattr(GaussianNB, "fit", None)
    np.testing.assert_allclose(
        study.influence(method, targets=[2], **options).values[0], unbroken.values[2], atol=1e-12
    )


def test_a_budget_returns_partial_values_with_errors():
    study = study_of(GaussianNB(), 2, rows=3000)[0]
    scores = study.influence("tmc-shapley", seconds=1, joint=True)
    assert "time budget" in " ".join(scores.warnings)
    assert np.isfinite(scores.values).all()
    assert scores.stderr.shape == (1, 3000)


def test_the_number_of_workers_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("datablame.parallel.pool._WORTH_STARTING_SECONDS", 0)
    found = []
    for workers in "12":
        monkeypatch.setenv("DATABLAME_WORKERS", workers)
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / workers))
        found.append(
            study_of(RandomForestClassifier(3, random_state=0), 2)[0].influence("downsampling", models=20).values
        )
    np.testing.assert_array_equal(*found)
