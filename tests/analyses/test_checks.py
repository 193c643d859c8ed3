"""Checks by retraining, comparison, and expected influence."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier

import datablame
from datablame import Study, progress
from tests import examples
from tests.oracles.refits import usual_loss


@pytest.fixture
def ridge():
    train, test = examples.problem("numbers", rows=80, tests=12)
    return Study(Ridge().fit(*train), train, test), train, test


def test_the_correlation_and_the_curves_are_those_of_plain_refits(ridge):
    study, (x, y), test = ridge
    scores, random = study.influence(), np.random.default_rng(1)
    found = study.verify(scores)
    masks = np.array([random.permutation(80) < 40 for _ in range(300)])
    losses = np.array([usual_loss(Ridge().fit(x[mask], y[mask]), *test) for mask in masks])
    expected = np.mean([spearmanr(~masks @ row, real)[0] for row, real in zip(scores.values, losses.T, strict=True)])
    assert found.low < found.correlation == pytest.approx(expected, abs=0.05) and found.correlation < found.high
    assert found.verdict == "holds"
    kept = np.argsort(-scores.values.mean(axis=0))[8:]
    real = usual_loss(Ridge().fit(x[kept], y[kept]), *test) - usual_loss(Ridge().fit(x, y), *test)
    assert found.removal["helpful"][8] == pytest.approx(real.mean())


@pytest.mark.parametrize("targets", [[0], None])
def test_shuffled_reversed_and_constant_scores_are_no_better_than_random(ridge, targets):
    study = ridge[0]
    values = study.influence(targets=targets).values
    wrong = [-values, 0 * values, *(values[:, np.random.default_rng(seed).permutation(80)] for seed in range(15))]
    assert {study.verify(one, targets=targets).verdict for one in wrong} == {"no better than random"}


def test_checks_share_one_bank_of_models(ridge):
    study, stages = ridge[0], []
    study.verify(study.influence())
    with progress.listening(lambda update: stages.append(update.stage)):
        assert study.verify(study.self_influence()).verdict == "holds"
        study.compare(["loo", "knn-shapley"])
    assert "Retraining on subsets" not in stages


def test_downsampling_is_not_judged_by_its_own_models():
    random = np.random.default_rng(0)
    train, test = ((random.normal(size=(rows, 3)), random.normal(size=rows)) for rows in (2000, 20))
    study = Study(Ridge().fit(*train), train, test)
    assert study.verify(study.influence("downsampling", fraction=0.5, models=30), models=30).correlation < 0.4


def test_scores_of_the_wrong_shape_or_kind_are_refused(ridge):
    study = ridge[0]
    for scores in (np.zeros(3), "loo", study.influence(measure="prediction")):
        with pytest.raises(datablame.OptionError):
            study.verify(scores)


def test_comparison_measures_agreement_and_recommends_an_accurate_method(ridge):
    study = ridge[0]
    found = study.compare(["knn-shapley", "newton-step"], targets=[0, 1], k=5)
    first, second = (study.influence(name, targets=[0, 1]).values for name in found.table.index)
    ends = [
        (set(a.argsort()[part]) & set(b.argsort()[part]))
        for a, b in zip(first, second, strict=True)
        for part in (slice(5), slice(-5, None))
    ]
    assert found.recommended == found.table.index[0] == "newton-step"
    assert found.agreement.iloc[0, 1] == pytest.approx(
        np.mean([spearmanr(*pair)[0] for pair in zip(first, second, strict=True)])
    )
    assert found.overlap.iloc[0, 1] == pytest.approx(sum(map(len, ends)) / 20)


def test_expected_influence_is_the_mean_over_models_with_other_seeds():
    train, test = examples.problem(2)
    model = RandomForestClassifier(5, random_state=0).fit(*train)
    found = Study(model, train, test).expected_influence(targets=[1], seeds=3)
    each = np.array(
        [
            Study(clone(model).set_params(random_state=seed).fit(*train), train, test)
            .influence(targets=[1], refits=0)
            .values[0]
            for seed in (1, 2, 3)
        ]
    )
    np.testing.assert_allclose(found[["score", "spread"]].T, [each.mean(axis=0), each.std(axis=0, ddof=1)], atol=1e-12)
    np.testing.assert_allclose(found["top_ten"], (np.argsort(np.argsort(-each, kind="stable")) < 10).mean(axis=0))


@pytest.mark.parametrize(
    ("model", "varies"), [(LogisticRegression(), False), (MLPClassifier((4,), max_iter=30), True), (None, True)]
)
def test_only_a_model_that_trains_with_chance_has_a_spread(model, varies):
    train, test = examples.problem(2)
    options = {"default_model": "mlp", "recipe": datablame.Recipe(epochs=2)} if model is None else {}
    found = Study(model and model.fit(*train), train, test, **options).expected_influence(seeds=2)
    assert (found["spread"].max() > 1e-4, not found.attrs["notes"]) == (varies, varies)
