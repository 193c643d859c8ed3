"""CatBoost as an object, as its own file, and in a saved study."""

import catboost
import numpy as np
import pytest
from sklearn.metrics import log_loss

from datablame import Study
from tests import examples

SETTINGS = {"iterations": 15, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}


@pytest.fixture
def tables():
    penguins = examples.penguins().dropna().sample(frac=1, random_state=0)
    return penguins.iloc[:200], penguins.iloc[200:230]


def fitted(train, **settings):
    model = catboost.CatBoostClassifier(**SETTINGS | settings)
    return model.fit(train.drop(columns="species"), train["species"], cat_features=["island", "sex"])


def test_the_file_and_a_saved_study_are_the_same_model_as_the_object(tables, tmp_path):
    train, test = tables
    model = fitted(train, auto_class_weights="Balanced", l2_leaf_reg=7)
    model.save_model(str(tmp_path / "model.cbm"))
    study = Study(model, train, test, label="species")
    study.save(tmp_path / "study.datablame")
    shuffled_columns = [table[table.columns[::-1]].assign(note=1.0) for table in tables]
    from_file = Study(tmp_path / "model.cbm", *shuffled_columns, label="species")
    expected = study.influence(refits=2)
    for other in (from_file, Study.open(tmp_path / "study.datablame")):
        scores = other.influence(refits=2)
        np.testing.assert_allclose(scores.values, expected.values, atol=1e-9)
        assert scores.method == "leaf-kernel" and not scores.warnings


def test_dropping_rows_gives_the_users_own_refit(tables, tmp_path):
    train, test = tables
    fitted(train, learning_rate=0.3).save_model(str(tmp_path / "model.cbm"))
    outcome = Study(tmp_path / "model.cbm", train, test, label="species").what_if(drop=train.index[:30])
    refitted = fitted(train.iloc[30:], learning_rate=0.3)
    expected = log_loss(test["species"], refitted.predict_proba(test.drop(columns="species")))
    assert outcome["retrained"].mean() == pytest.approx(expected)


def test_a_file_cannot_make_retraining_write_anywhere(tmp_path):
    train, test = examples.problem("numbers", rows=60)
    folder = tmp_path / "logs"
    settings = SETTINGS | {"allow_writing_files": True, "train_dir": str(folder), "loss_function": "RMSE"}
    catboost.train(catboost.Pool(*train), settings).save_model(str(tmp_path / "model.cbm"))
    folder.rename(tmp_path / "first logs")
    assert Study(tmp_path / "model.cbm", train, test).influence(refits=2).values.shape == (6, 60)
    assert not folder.exists()
