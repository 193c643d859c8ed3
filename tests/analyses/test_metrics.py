from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import dummy, metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.svm import SVC
from xgboost import XGBClassifier

from datablame import Study
from tests import examples


def weighted_study(model, kind):
    train, test = (frame.assign(w=1 + frame.index % 3) for frame in examples.frames(kind, tests=40))
    columns = ["f0", "f1", "f2"]
    baseline = dummy.DummyClassifier() if kind == 2 else dummy.DummyRegressor()
    fitted = {
        name: one.fit(train[columns], train["y"], sample_weight=train["w"])
        for name, one in (("model", model), ("baseline", baseline))
    }
    return (Study(model, train, test, label="y", weight="w").metrics(), fitted, test[columns], test["y"], test["w"])


def test_class_metrics_equal_scikit_learns_with_weights():
    table, fitted, x, y, weights = weighted_study(LogisticRegression(), 2)
    for name, model in fitted.items():
        chance = model.predict_proba(x)[:, 1]
        pairs = [
            (metrics.accuracy_score, model.predict(x)),
            (metrics.balanced_accuracy_score, model.predict(x)),
            (metrics.log_loss, chance),
            (metrics.roc_auc_score, chance),
            (metrics.average_precision_score, chance),
            (metrics.f1_score, model.predict(x)),
            (partial(metrics.precision_score, zero_division=0), model.predict(x)),
            (metrics.recall_score, model.predict(x)),
            (lambda y, predicted, sample_weight: np.average(predicted, weights=sample_weight), model.predict(x)),
        ]
        assert table[name].tolist() == pytest.approx([score(y, given, sample_weight=weights) for score, given in pairs])


def test_number_metrics_equal_scikit_learns_with_weights():
    table, fitted, x, y, weights = weighted_study(Ridge(), "numbers")
    for name, model in fitted.items():
        scores = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        np.testing.assert_allclose(table[name], [score(y, model.predict(x), sample_weight=weights) for score in scores])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(3, random_state=0), XGBClassifier(n_estimators=3, learning_rate=30)],
    ids=["forest", "single precision"],
)
def test_log_loss_equals_scikit_learns_where_the_right_class_gets_no_chance(model):
    train, (x, y) = examples.problem(3, tests=60)
    chances = model.fit(*train).predict_proba(x)
    assert chances[np.arange(60), y].min() < 1e-9
    study = Study(model, train, (x, y))
    found = [study.metrics().loc["log loss", "model"], study.predictions()["loss"].mean()]
    assert found == pytest.approx([metrics.log_loss(y, chances)] * 2)


@pytest.mark.parametrize(
    ("model", "name", "power"),
    [(PoissonRegressor(), "Poisson", 1), (GammaRegressor(), "gamma", 2), (TweedieRegressor(power=1.4), "Tweedie", 1.4)],
)
def test_deviances_equal_scikit_learns(model, name, power):
    train, (x, y) = examples.problem("positive")
    found = Study(model.fit(*train), train, (x, y)).metrics().loc[f"{name} deviance", "model"]
    assert found == pytest.approx(metrics.mean_tweedie_deviance(y, model.predict(x), power=power))


def test_hinge_loss_is_called_so_only_where_it_is_scikit_learns():
    train, (x, y) = examples.problem(2)
    model = SVC().fit(*train)
    found = Study(model, train, (x, y)).metrics().loc["hinge loss", "model"]
    assert found == pytest.approx(metrics.hinge_loss(y, model.decision_function(x)))
    train, test = examples.problem(3)
    assert Study(SVC().fit(*train), train, test).metrics().index[-1] == "one-vs-rest hinge loss"


def test_r2_of_targets_with_one_label_equals_scikit_learns():
    train, (x, y) = examples.problem("numbers")
    model, same = Ridge().fit(*train), np.ones_like(y)
    assert Study(model, train, (x, same)).metrics().loc["R²", "model"] == metrics.r2_score(same, model.predict(x))


@pytest.mark.parametrize("positive", [None, "b"])
def test_many_classes_give_the_mean_over_them_or_the_positive_one(positive):
    (x, y), (x_test, y_test) = examples.problem(3, rows=80, tests=60)
    y, y_test = np.array(list("abc"))[y], np.array(list("abc"))[y_test]
    model = RandomForestClassifier(4, random_state=0).fit(x, y)  # Its probabilities have many ties.
    table = Study(model, (x, y), (x_test, y_test), positive=positive).metrics()["model"]
    chosen, has_class = slice(None) if positive is None else [1], y_test[:, None] == model.classes_
    expected = {
        "F1": metrics.f1_score(y_test, model.predict(x_test), average=None),
        "ROC AUC": metrics.roc_auc_score(has_class, model.predict_proba(x_test), average=None),
        "average precision": metrics.average_precision_score(has_class, model.predict_proba(x_test), average=None),
    }
    for title, by_class in expected.items():
        assert table[title] == pytest.approx(by_class[chosen].mean())
    assert ("positive rate" in table) == (positive is not None)


def test_metrics_by_a_column_that_is_no_feature():
    train, test = (
        frame.assign(site=np.where(frame["f1"] > 0, "North", " south")) for frame in examples.frames(2, tests=60)
    )
    model = LogisticRegression().fit(train[["f0", "f1", "f2"]], train["y"])
    table = Study(model, train, test, "y").metrics(by="Site")
    north = test[test["site"] == "North"]
    assert table.loc["North", "rows"] == len(north) == 60 - table.loc["south", "rows"]
    assert table.loc["North", "accuracy"] == pytest.approx(model.score(north[["f0", "f1", "f2"]], north["y"]))


def test_metrics_by_numbers_come_in_their_order():
    train, test = (frame.assign(age=np.arange(len(frame)) * 1.5) for frame in examples.frames(2, tests=100))
    study = Study(None, train, test.sample(frac=1, random_state=0), "y", ignore="age")
    assert list(study.metrics(by="age").index) == list(pd.qcut(test["age"], 10).cat.categories.astype(str))
