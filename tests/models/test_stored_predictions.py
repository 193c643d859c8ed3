"""Stored probabilities and embeddings in place of a model, and columns of vectors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

from datablame import DataError, OptionError, Study, UnavailableError


@pytest.fixture(scope="module")
def outputs():
    """A table with no features, whose first ten labels are planted errors; its embeddings; and its probabilities."""
    random = np.random.default_rng(0)
    true_class = random.integers(3, size=200)
    embeddings = 4 * np.eye(3, 6)[true_class] + random.normal(size=(200, 6))
    labels = np.array(["cat", "dog", "eel"])[(true_class + (np.arange(200) < 10)) % 3]
    probabilities = cross_val_predict(LogisticRegression(), embeddings, labels, method="predict_proba")
    return pd.DataFrame({"y": labels}), embeddings, probabilities


def test_they_are_audited_explained_and_saved(outputs, tmp_path):
    table, embeddings, probabilities = outputs
    shuffled = pd.DataFrame(probabilities, columns=["cat", "dog", "eel"])[["eel", "cat", "dog"]]
    Study(None, table, label="y", probabilities=shuffled, embeddings=embeddings).save(tmp_path / "study")
    study = Study.open(tmp_path / "study")
    assert not study.warnings and study.model is None
    assert study.metrics().loc["log loss", "model"] == pytest.approx(log_loss(table["y"], probabilities))
    assert (study.label_issues().nlargest(10, "score").index < 10).sum() >= 9
    assert (study.influence(targets=range(10, 200)).harmful(10).index < 10).sum() >= 8
    assert np.isfinite(study.influence("knn-shapley", targets=[0]).values).all()
    for ask in (lambda: study.what_if(drop=[0]), lambda: study.influence("loo"), lambda: study.corrected(drop=[0])):
        with pytest.raises(UnavailableError, match="needs the fitted model"):
            ask()


def test_test_rows_bring_their_own(outputs):
    table, embeddings, probabilities = outputs
    pairs = {
        "probabilities": (probabilities[:150], probabilities[150:]),
        "embeddings": (embeddings[:150], embeddings[150:]),
    }
    study = Study(None, table[:150], table[150:], "y", **pairs)
    assert study.predictions()["loss"].mean() == pytest.approx(log_loss(table["y"][150:], probabilities[150:]))
    assert (study.influence().harmful(10).index < 10).sum() >= 7


def test_faults_are_named(outputs):
    table, embeddings, probabilities = outputs

    def study(given, test=None):
        return Study(None, table, test, "y", probabilities=given, embeddings=embeddings)

    assert "no better than chance" in study(probabilities[::-1]).warnings[0]
    assert "trained on these rows" in study(pd.get_dummies(table["y"])).warnings[0]
    for given, words in (
        (probabilities[1:], "199 rows"),
        (probabilities[:, 1:], "2 columns"),
        (np.log(probabilities), "softmax"),
    ):
        with pytest.raises(DataError, match=words):
            study(given)
    with pytest.raises(OptionError, match="a pair"):
        study(probabilities, test=table)


@pytest.mark.parametrize("form", ["arrays", "parquet", "csv"])
def test_a_column_of_vectors_is_features(outputs, form, tmp_path):
    table, embeddings, _ = outputs
    data = table.assign(vector=list(embeddings))
    if form == "parquet":
        data.to_parquet(data := tmp_path / "rows.parquet")
    elif form == "csv":
        table.assign(vector=embeddings.tolist()).to_csv(data := tmp_path / "rows.csv", index=False)
    Study(None, data, label="y").save(tmp_path / "study")
    expected = Study(None, table, label="y", embeddings=embeddings).predictions()["loss"]
    np.testing.assert_allclose(Study.open(tmp_path / "study").predictions()["loss"], expected)
    model = LogisticRegression().fit(embeddings, table["y"])
    assert Study(model, data, label="y").metrics().loc["accuracy", "model"] == pytest.approx(
        model.score(embeddings, table["y"])
    )


@pytest.mark.parametrize("cells", [[[1, 2]] * 199 + [[1, 2, 3]], [[[1], [2, 3]]] * 200])
def test_other_lists_are_no_vectors(outputs, cells):
    table, embeddings, _ = outputs
    assert len(Study(None, table.assign(x=embeddings[:, 0], tags=cells), label="y").predictions()) == 40


@pytest.mark.parametrize("positive", [True, False])
def test_a_lone_column_keeps_its_class_whichever_is_positive(outputs, positive):
    table, embeddings, probabilities = outputs
    is_cat = table == "cat"
    study = Study(None, is_cat, label="y", probabilities=probabilities[:, 0], embeddings=embeddings, positive=positive)
    assert study.metrics().loc["log loss", "model"] == pytest.approx(log_loss(is_cat["y"], probabilities[:, 0]))
