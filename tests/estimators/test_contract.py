"""What every registered method owes, on every model that it accepts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import datablame
from datablame import OptionError, Recipe, Study, UnavailableError
from datablame.estimators.registry import ESTIMATORS
from tests import examples
from tests.oracles import nets

MODELS = {
    "ridge": (Ridge(), "numbers"),
    "logistic": (LogisticRegression(tol=1e-8), 2),
    "multinomial": (LogisticRegression(tol=1e-8), 3),
    "naive Bayes": (GaussianNB(), 2),
    "network": (None, 3),
    "boosting": (GradientBoostingClassifier(n_estimators=3, random_state=0), 2),
}
FOR_ANY_MODEL = {"loo", "downsampling", "tmc-shapley", "knn-shapley", "data-oob"}
BY_GRADIENTS = {"newton-step", "influence-function", "trak", "representer", "tracin", "hydra", "g-shapley"}
SUPPORTED = {
    "ridge": FOR_ANY_MODEL | BY_GRADIENTS | {"model-kernel"},
    "logistic": FOR_ANY_MODEL | BY_GRADIENTS | {"model-kernel"},
    "multinomial": FOR_ANY_MODEL | BY_GRADIENTS | {"model-kernel"},
    "naive Bayes": FOR_ANY_MODEL | {"model-kernel"},
    "network": FOR_ANY_MODEL | BY_GRADIENTS | {"gradient-index"},
    "boosting": FOR_ANY_MODEL | {"boostin", "leaf-kernel"},
}
SHORT = Recipe(lr=0.02, epochs=4, batch_size=8)
QUICK = {
    "downsampling": {"models": 30},
    "tmc-shapley": {"permutations": 3},
    "g-shapley": {"permutations": 4},
    "leaf-kernel": {"refits": 4},
    "model-kernel": {"refits": 0},
}
"""Options that keep the sampling methods short."""
STEADY = {"downsampling": {"models": 200}, "tmc-shapley": {"permutations": 10}, "g-shapley": {"permutations": 20}}
DEPENDS_ON_ORDER = {"tracin", "hydra", "downsampling", "tmc-shapley", "g-shapley"}


def study_of(name, train, test):
    if name == "network":
        return Study(nets.fit(nets.mlp(3, 3), *train)[0], train, test, recipe=SHORT)
    return Study(clone(MODELS[name][0]).fit(*train), train, test, recipe=SHORT)


def cases(models=MODELS, leave_out=()):
    """Each method with targets, on each of these models that it must support."""
    pairs = [(method, name) for name in models for method in sorted(SUPPORTED[name] - {"data-oob", *leave_out})]
    # Slow, and naive Bayes takes the same path.
    return pytest.mark.parametrize(("method", "name"), [pair for pair in pairs if pair != ("tmc-shapley", "boosting")])


def scores_of(method, name, train, test, **arguments):
    return study_of(name, train, test).influence(method, **QUICK.get(method, {}) | arguments)


@pytest.mark.parametrize("name", MODELS)
def test_every_other_method_is_refused_with_a_reason_and_advice_that_works(name):
    study = study_of(name, *examples.problem(MODELS[name][1], rows=23))
    assert SUPPORTED[name] <= set(ESTIMATORS)
    assert study.self_influence("data-oob", models=10).values.shape == (23,)
    for method in set(ESTIMATORS) - SUPPORTED[name]:
        with pytest.raises(UnavailableError, match="because") as refusal:
            study.influence(method)
        assert str(refusal.value).rpartition("; use ")[2].rstrip(".") in SUPPORTED[name]


@cases()
def test_targets_and_their_mean_agree_with_the_whole_matrix(method, name):
    train, test = examples.problem(MODELS[name][1], rows=23)
    whole = scores_of(method, name, train, test)
    assert whole.values.shape == (6, 23)
    assert np.isfinite(whole.values).all()
    assert (whole.method, bool(whole.unit)) == (method, True)
    close = {"atol": 1e-6 * np.abs(whole.values).max()}
    np.testing.assert_allclose(
        scores_of(method, name, train, test, targets=[4, 1]).values, whole.values[[4, 1]], **close
    )
    np.testing.assert_allclose(
        scores_of(method, name, train, test, joint=True).values, whole.values.mean(axis=0)[None], **close
    )


@cases()
def test_self_influence_is_the_diagonal(method, name):
    train, _ = examples.problem(MODELS[name][1], rows=23)
    matrix = scores_of(method, name, train, None).values
    self_influence = study_of(name, train, None).self_influence(method, **QUICK.get(method, {}))
    share = 1e-3 if method == "gradient-index" else 1e-6  # It keeps the rows' gradients in 16 bits.
    np.testing.assert_allclose(self_influence.values, matrix.diagonal(), atol=share * np.abs(matrix).max())


@cases()
@pytest.mark.slow
def test_the_size_of_working_blocks_changes_nothing(method, name, monkeypatch, tmp_path):
    train, test = examples.problem(MODELS[name][1], rows=23)
    whole = scores_of(method, name, train, test).values
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "again"))
    monkeypatch.setattr("datablame.numerics.arrays.BLOCK_CELLS", 50)
    np.testing.assert_allclose(scores_of(method, name, train, test).values, whole, atol=1e-6 * np.abs(whole).max())


@cases(["logistic", "naive Bayes"])
def test_a_right_copy_of_the_target_scores_above_a_wrong_one(method, name):
    (x, y), test = examples.problem(2, rows=23, tests=1)
    train = np.r_[x, test[0], test[0]], np.r_[y, test[1], 1 - test[1]]
    right, wrong = scores_of(method, name, train, test, **STEADY.get(method, {})).values[0, -2:]
    assert right > wrong


@cases(["ridge", "logistic"], leave_out=DEPENDS_ON_ORDER)
def test_each_id_keeps_its_score_when_rows_are_shuffled(method, name):
    (x, y), test = examples.problem(MODELS[name][1], rows=12)
    labels, order = pd.Series(y, index=range(100, 112)), np.random.default_rng(0).permutation(12)
    straight = scores_of(method, name, (x, labels), test).ranking()
    shuffled = scores_of(method, name, (x[order], labels.iloc[order]), test).ranking()
    assert shuffled.index.tolist() == (100 + order).tolist()
    np.testing.assert_allclose(shuffled.sort_index(), straight, atol=1e-7)


@cases(["logistic"])
def test_the_spelling_of_labels_changes_nothing(method, name):
    train, test = examples.problem(2, rows=23)
    expected = scores_of(method, name, train, test).values
    for names in map(np.array, (["cat", "dog"], [False, True], [-1, 1], [3, 7])):
        scores = scores_of(method, name, (train[0], names[train[1]]), (test[0], names[test[1]]))
        np.testing.assert_allclose(scores.values, expected, atol=1e-7)
        assert set(scores.helpful(23)["label"]) == set(names.tolist())


@cases(["ridge"])
def test_labels_in_a_column_do_not_broadcast(method, name):
    train, test = examples.problem("numbers", rows=23)
    columns = [(x, y[:, None]) for x, y in (train, test)]
    np.testing.assert_allclose(
        scores_of(method, name, *columns).values, scores_of(method, name, train, test).values, atol=1e-7
    )


@pytest.mark.parametrize("method", ESTIMATORS)
def test_an_unknown_option_raises(method):
    with pytest.raises(OptionError, match="no option 'colour'"):
        ESTIMATORS[method].parse({"colour": 1})


@pytest.mark.parametrize("method", ESTIMATORS)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["ridge", "logistic", "multinomial"]),
    st.integers(9, 20),
    st.integers(1, 12),
    st.sampled_from([1e-3, 1.0, 100.0]),
    st.booleans(),
)
def test_any_small_problem_gives_finite_scores_or_a_reason(method, name, rows, width, scale, has_copies):
    (x, y), _ = examples.problem(MODELS[name][1], rows=rows, width=width, seed=rows)
    y[:3] = np.arange(3) % (2 if name == "logistic" else 3)
    x[:, 0] *= scale
    if has_copies:
        x[-3:], x[:, -1] = x[0], x[:, 0]
    study = Study(clone(MODELS[name][0]).set_params(max_iter=5000).fit(x, y), (x, y), recipe=SHORT)
    try:
        scores = study.self_influence(method, **QUICK.get(method, {}))
    except datablame.Error as error:
        assert str(error).endswith(".")
    else:
        assert scores.values.shape == (rows,)
        assert np.isfinite(scores.values).all() or scores.warnings
