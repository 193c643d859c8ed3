"""With `refit=True`, a slow fit is made once, and read back by whichever process needs it next."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import datablame
from datablame.models.sklearn import family


def test_a_slow_refit_is_read_back_and_predicts_as_the_users_own_fit(monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(160, 3)), columns=["a", "b", "c"])
    features, labels = table.copy(), 3 * table["a"] + table["b"] ** 2
    table["y"] = labels
    forest = RandomForestRegressor(5, random_state=0)
    steps = make_pipeline(FunctionTransformer(lambda frame: frame * 2), StandardScaler(), forest)
    model = TransformedTargetRegressor(steps, transformer=StandardScaler()).fit(features[:30], labels[:30])
    expected = clone(model).fit(features[:120], labels[:120]).predict(features[120:])

    def predicted():
        return datablame.Study(model, table[:120], table[120:], "y", refit=True).predictions()["predicted"]

    monkeypatch.setattr(family, "_WORTH_CACHING_SECONDS", 0)
    np.testing.assert_allclose(predicted(), expected)
    monkeypatch.setattr(family, "fit_from_scratch", lambda *_, **__: pytest.fail("It was fitted again."))
    monkeypatch.setattr(datablame.context.study_context.StudyContext, "predictions", uncached_predictions)
    np.testing.assert_allclose(predicted(), expected)


def uncached_predictions(context, rows):
    return context.model.predictor.predict(rows)


def test_catboost_is_fitted_once_on_all_rows(monkeypatch):
    catboost = pytest.importorskip("catboost")
    x = np.random.default_rng(0).normal(size=(100, 3))
    y = x[:, 0] > 0
    model = catboost.CatBoostClassifier(5, verbose=False, allow_writing_files=False).fit(x[:30], y[:30])
    fit, sizes = catboost.CatBoostClassifier.fit, []
    monkeypatch.setattr(type(model), "fit", lambda self, x, y: sizes.append(len(y)) or fit(self, x, y))
    monkeypatch.setattr(family, "_WORTH_CACHING_SECONDS", 0)
    studies = (datablame.Study(model, (x[:80], y[:80]), (x[80:], y[80:]), refit=True) for _ in range(3))
    fresh, cached = (next(studies).influence(refits=2, targets=targets).values for targets in ([0, 1], [1]))
    np.testing.assert_allclose(cached[0], fresh[1], rtol=1e-4, atol=1e-9)
    assert not next(studies).influence(refits=4).warnings
    assert sizes.count(80) == 1
