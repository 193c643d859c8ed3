"""A warning or a note only ever advises what works for this study."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from datablame import Study, UnavailableError
from datablame._service.estimator_advice import EstimatorAdvice
from datablame._service.memo import Memo
from datablame.estimators.registry import ESTIMATORS
from datablame.remarks import Remedy
from tests import examples


def advised(sentences):
    pattern = rf"(?:choose|use|the method) ({'|'.join(ESTIMATORS)})\b(?! is unavailable)"
    return set(re.findall(pattern, " ".join(sentences), re.IGNORECASE))


def test_trees_with_a_dominant_row_are_not_sent_to_a_gradient_method():
    (x, y), test = examples.problem("numbers", rows=60, tests=20)
    y[0] = 500
    model = GradientBoostingRegressor(n_estimators=5, max_depth=1, min_samples_leaf=25).fit(x, y)
    warnings = Study(model, (x, y), test).influence("boostin").warnings
    assert "same few rows" in warnings[0] and not advised(warnings)


def test_scores_that_wait_until_they_are_read_still_warn_of_a_dominant_row(monkeypatch):
    monkeypatch.setattr("datablame.analyses.influence.ranking._is_worth_holding", lambda *_: False)
    (x, y), test = examples.problem("numbers", rows=300, tests=20)
    x[0], y[0] = 3, 500
    influence = Study(Ridge().fit(x, y), (x, y), test).influence("influence-function")
    assert (np.abs(influence.values).argmax(axis=1) == 0).mean() >= 0.8
    influence.top(3)
    assert sum("same few rows" in warning for warning in influence.warnings) == 1


def test_a_remedy_survives_the_cache_and_decides_the_offer_to_sharpen(monkeypatch):
    monkeypatch.setattr("datablame.estimators.shared.kernel_scores._REFITTED_ROWS", 0)
    train, test = examples.problem("numbers", rows=40)
    study = Study(GradientBoostingRegressor(n_estimators=5, random_state=0).fit(*train), train, test)
    advice = EstimatorAdvice(study._context, Memo())
    for notes in (study.influence().notes, study.influence().notes):
        assert [note.remedy for note in notes] == [None, Remedy("refits", 10)]
        assert advice.sharper("leaf-kernel", {}, notes, self_influence=False).options == {"refits": 10}
        assert advice.without_offers(notes) == notes[:1]


def test_the_refusal_of_boostin_gives_its_reason_and_a_method_that_works():
    train, test = examples.problem("numbers", rows=40)
    study = Study(GradientBoostingRegressor(n_estimators=5, subsample=0.5, random_state=0).fit(*train), train, test)
    with pytest.raises(UnavailableError, match=r"boostin is unavailable because.*subsampling") as refusal:
        study.influence("boostin")
    [method] = advised([str(refusal.value)])
    assert np.isfinite(study.influence(method).values).all()


def test_a_pipeline_that_selects_columns_is_sent_to_a_method_that_runs():
    (x, y), _ = examples.problem("numbers", rows=20)
    model = make_pipeline(SelectKBest(f_regression, k=2), Ridge()).fit(x, y)
    study = Study(model, (x, pd.Series(y)))
    [method] = advised(study.influence("newton-step").warnings)
    assert study.influence(method).values.shape == (20, 20)
