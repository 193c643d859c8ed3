"""Outputs and stored probabilities are matched to the classes by the user's word, by names, or by the evidence."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

from datablame import DataError, OptionError, Study

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 3)), columns=["a", "b", "c"])
LOGITS = 2 * X.to_numpy()
CHANCES = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
CODES = (LOGITS + RANDOM.gumbel(size=(300, 3))).argmax(axis=1)
IS_FRAUD = (2 * X["a"] + RANDOM.logistic(size=300) > 2).astype(int)
PAYMENTS = X.assign(y=IS_FRAUD.map({0: "legit", 1: "fraud"}))
MOODS = np.array(["negative", "positive", "neutral"])


def loss(study):
    return study.predictions()["loss"].mean()


def stored(probabilities, labels=MOODS[CODES], rows=300, **options):
    return Study(None, X.assign(y=labels)[:rows], label="y", probabilities=probabilities[:rows], **options)


@pytest.mark.parametrize(
    ("classes", "columns"),
    [
        (MOODS, ["p_neg", "p_pos", "p_neutral"]),
        (MOODS, ["P(Negative)", "P(Positive)", "P(Neutral)"]),
        (["neg", "pos", "neu"], ["negativeProb", "positiveProb", "neutralProb"]),
        ([1, -1, 0], ["p_1", "p_-1", "p_0"]),
        (["spam", "not spam", "maybe spam"], ["p_spam", "p_not_spam", "p_maybe_spam"]),
    ],
)
def test_names_settle_it_with_too_few_rows_for_evidence(classes, columns):
    study = stored(pd.DataFrame(CHANCES, columns=columns), np.array(classes)[CODES], rows=8)
    assert loss(study) == pytest.approx(log_loss(CODES[:8], CHANCES[:8]))


def test_a_categoricals_order_and_sorted_order_are_both_found():
    labels = pd.Categorical.from_codes(CODES, MOODS)
    for chances in (CHANCES, CHANCES[:, np.argsort(MOODS)]):
        assert loss(stored(chances, labels, rows=12)) == pytest.approx(log_loss(CODES[:12], CHANCES[:12]))


def test_the_evidence_orders_unnamed_columns_and_noise_does_not():
    study = stored(CHANCES)
    assert loss(study) == pytest.approx(log_loss(CODES, CHANCES))
    assert "'negative', 'positive', 'neutral', since the labels contradict" in study.notices[0]
    for seed in range(10):
        noise = np.random.default_rng(seed).dirichlet(np.ones(3), 300)
        assert loss(stored(noise)) == pytest.approx(log_loss(MOODS[CODES], noise))


def test_test_rows_follow_the_training_rows_and_a_lone_column_its_name():
    table, frame = X.assign(y=MOODS[CODES]), pd.DataFrame(CHANCES, columns=["x", "z", "w"])
    study = Study(None, table[:290], table[290:], "y", probabilities=(frame[:290], frame[290:][["w", "x", "z"]]))
    assert loss(study) == pytest.approx(log_loss(CODES[290:], CHANCES[290:], labels=[0, 1, 2]))
    for name in ("p_fraud", "score"):
        rows = 8 if name == "p_fraud" else 300
        lone = pd.Series(1 / (1 + np.exp(2 - 2 * X["a"])), name=name)
        assert loss(stored(lone, PAYMENTS["y"], rows)) == pytest.approx(log_loss(IS_FRAUD[:rows], lone[:rows]))


@pytest.mark.parametrize(
    "model",
    [xgboost.XGBClassifier(n_estimators=3), lightgbm.LGBMClassifier(n_estimators=20, verbose=-1), LinearSVC()],
    ids=["XGBoost", "LightGBM", "no probabilities"],
)
def test_a_model_with_fraud_as_1(model, tmp_path):
    study = Study(model.fit(X, IS_FRAUD), PAYMENTS, label="y")
    assert study.predictions()["predicted"].tolist() == np.array(["legit", "fraud"])[model.predict(X)].tolist()
    assert study.warnings == [] and "took 'legit' as 0, 'fraud' as 1" in study.notices[0]
    corrected = study.corrected(drop=[0])
    assert corrected.metrics().loc["accuracy", "model"] > 0.7


def test_a_network_with_fraud_as_1():
    network = torch.nn.Linear(3, 1)
    network.load_state_dict({"weight": torch.tensor([[2.0, 0, 0]]), "bias": torch.tensor([-2.0])})
    expected = log_loss(IS_FRAUD, 1 / (1 + np.exp(2 - 2 * X["a"])))
    assert loss(Study(network, PAYMENTS, label="y")) == pytest.approx(expected, rel=1e-5)


def test_the_user_has_the_last_word_and_it_is_saved(tmp_path):
    model = LogisticRegression().fit(X, IS_FRAUD)
    Study(model, PAYMENTS, label="y", classes=["fraud", "legit"]).save(tmp_path / "study")
    assert loss(Study.open(tmp_path / "study")) == pytest.approx(log_loss(1 - IS_FRAUD, model.predict_proba(X)))
    assert loss(stored(CHANCES, classes=sorted(MOODS))) == pytest.approx(log_loss(MOODS[CODES], CHANCES))
    signed = LogisticRegression().fit(X, 2 * IS_FRAUD - 1)
    study = Study(signed, PAYMENTS, label="y", classes=["legit", "fraud"])
    assert loss(study) == pytest.approx(log_loss(IS_FRAUD, signed.predict_proba(X)))


def test_faults_are_named(tmp_path):
    numbered, named = (LogisticRegression().fit(X, labels) for labels in (IS_FRAUD, PAYMENTS["y"]))
    for model, classes, words in (
        (numbered, ["fraud"], "each of the model's 2 classes"),
        (numbered, ["fraud", "fine"], "holds 'legit'"),
        (named, ["legit", "fraud"], "names its classes itself"),
        (None, ["legit", "fraud"], "your own classifier"),
    ):
        with pytest.raises(OptionError, match=words):
            Study(model, PAYMENTS, label="y", classes=classes)
    (tmp_path / "empty.npy").touch()
    for name in ("probabilities", "embeddings"):
        with pytest.raises(DataError, match=f"The {name} cannot be read"):
            Study(None, PAYMENTS, label="y", **{name: tmp_path / "empty.npy"})


def test_a_network_that_has_learned_nothing_keeps_sorted_order():
    network = torch.nn.Linear(3, 1)
    network.load_state_dict({"weight": torch.tensor([[0.01, 0, 0]]), "bias": torch.tensor([-0.01])})
    assert "took 'fraud' as 0, 'legit' as 1" in Study(network, PAYMENTS, label="y").notices[0]


@pytest.mark.parametrize("is_backwards", [False, True])
def test_outputs_that_were_turned_round_are_said_to_be(is_backwards):
    frame = pd.DataFrame({"x": np.arange(100) % 9, "y": np.arange(100) % 2})
    chances = np.where(frame["y"] != is_backwards, 0.8, 0.2)
    study = Study(None, frame, label="y", probabilities=np.c_[1 - chances, chances])
    assert any("contradict the sorted order" in notice for notice in study.notices) == is_backwards
