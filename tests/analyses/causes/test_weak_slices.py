import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from tests import planted


def test_a_slice_that_training_lacks_is_named_with_its_real_error():
    train, test = planted.tables(classes=False)
    study = planted.study(train[train["a"] < 1], test, DecisionTreeRegressor(min_samples_leaf=5))
    first = study.weak_slices(measure="mae").iloc[0]
    errors = (study.predictions()["label"] - study.predictions()["predicted"]).abs()
    assert first["rule"].startswith("a ≥ 1") and first["confirmed"] and first["too_few"]
    assert first["rows"] == test.index[test["a"] >= float(first["rule"].split()[2])].tolist()
    assert first["low"] < errors[first["rows"]].mean() < first["high"]
    assert first["others"] == pytest.approx(errors.drop(first["rows"]).mean(), rel=0.1)
    assert "too few training rows" in first["summary"]


def test_a_slice_leads_to_its_cause():
    train, test = planted.tables(classes=False)
    group = train.index[(train["source"] == "A") & (train["a"] > 0.6)]
    train.loc[group, "y"] += 15
    study = planted.study(train, test, DecisionTreeRegressor(min_samples_leaf=20))
    weak = study.weak_slices().iloc[0]
    cause = study.causes(targets=weak["rows"]).iloc[0]
    assert weak["confirmed"] and not weak["too_few"]
    assert cause["confirmed"] and planted.jaccard(cause["rows"], group) > 0.9


def test_even_errors_have_no_weak_slice():
    found = [planted.study(*planted.tables(classes=False, rows=200, seed=seed)).weak_slices() for seed in range(6)]
    assert not np.any([slices["confirmed"].any() for slices in found])
    assert found[0].attrs["summary"].startswith("No weak slice")
