"""Why this row? The columns and words that make a training row and a target alike."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from datablame import OptionError, Study
from tests import examples


def test_trees_name_only_the_columns_that_the_shared_leaf_splits_on():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    table.loc[:2, ["a", "b"]] = [[1, 1], [2, 2], [-2, 2]]
    table["y"] = 4 * (table["a"] > 0) + (table["b"] > 0) * 1.5
    study = Study(DecisionTreeRegressor(max_depth=2).fit(table[list("abcd")], table["y"]), table, label="y")
    reasons = study.why(target=0, row=1)
    assert set(reasons.index) == {"a", "b"} and reasons["share"].sum() == pytest.approx(1)
    assert reasons.loc["a", ["target", "row"]].tolist() == [1, 2] and "a (" in reasons.attrs["summary"]
    assert study.why(target=0, row=2).empty and "nothing" in study.why(target=0, row=2).attrs["summary"]


def test_a_linear_model_names_the_largest_terms_of_its_product():
    (x, y), (test_x, _) = train, test = examples.problem("numbers", rows=60, width=5)
    centred = x - x.mean(axis=0)
    terms = centred[7] * np.linalg.solve(centred.T @ centred, test_x[0] - x.mean(axis=0))
    terms = np.maximum(terms * np.sign(terms.sum() + 1 / 60), 0)
    reasons = Study(LinearRegression().fit(x, y), train, test).why(0, 7)
    np.testing.assert_allclose(reasons["share"].reindex([f"x{j}" for j in range(5)], fill_value=0), terms / terms.sum())


@pytest.mark.parametrize("head", [RandomForestClassifier(20, random_state=0), LogisticRegression(), SVC(), None])
def test_the_answer_is_in_the_users_columns_whatever_the_pipeline_makes_of_them(head):
    penguins = examples.penguins()
    model = None if head is None else examples.pipeline(penguins, "species", head)
    reasons = Study(model, penguins, penguins.iloc[[10, 200]].assign(year=2011), label="species").why(200, 202)
    assert len(reasons) and set(reasons.index) <= set(penguins.columns) - {"species"}
    assert reasons["row"].to_dict() == penguins.loc[202, reasons.index].to_dict()


def test_categories_stay_categories():
    penguins = examples.penguins().dropna().astype({"island": "category", "sex": "category", "species": "category"})
    model = LGBMRegressor(n_estimators=10, verbose=-1).fit(penguins[["species", "sex"]], penguins["body_mass_g"])
    assert set(Study(model, penguins, label="body_mass_g").why(1, 2).index) == {"species", "sex"}


def test_texts_name_a_shared_word():
    texts = pd.Series(
        ["a fine quiet film", "a dull long film", "the fine cast", "the dull plot", "quiet zebra scene"] * 4
    )
    texts += [f" number{position}" for position in range(20)]
    labels = [1, 0, 1, 0, 1] * 4
    test = pd.DataFrame({"text": ["one zebra walks"], "y": [1]})
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    assert Study(model, pd.DataFrame({"text": texts, "y": labels}), test, label="y").why(0, 4).index[0] == "zebra"
    rows = sparse.csr_matrix(model[0].transform(texts)), labels
    reasons = Study(model[1], rows, (model[0].transform(test["text"]), [1])).why(0, 4)
    assert reasons.index[0] == f"x{model[0].vocabulary_['zebra']}"


def test_the_default_text_model_names_shared_words_and_the_telling_one_first():
    random = np.random.default_rng(0)
    filler = [f"word{number}" for number in range(40)]
    labels = np.arange(120) % 2
    texts = [" ".join(["the", ("dull", "fine")[label], *random.choice(filler, 4)]) for label in labels]
    test = pd.DataFrame({"text": ["the fine film", "nothing in common"], "y": [1, 0]})
    study = Study(None, pd.DataFrame({"text": texts, "y": labels}), test, label="y")
    reasons = study.why(0, 1)
    assert reasons.index[0] == "fine"
    assert set(reasons.index) <= {"the", "fine"}
    assert "“fine”" in reasons.attrs["summary"]
    assert "No word that the two texts share" in study.why(1, 1).attrs["summary"]


def test_an_unknown_row_is_named():
    with pytest.raises(OptionError, match="no row 999 among the training rows"):
        Study(None, *examples.problem(2)).why(0, 999)
