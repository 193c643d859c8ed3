"""What pandas 3 gives for nothing and pandas 2 does not. `.ci/floors` runs these on pandas 2."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from datablame import Study
from tests import examples

ROOT = examples.SAMPLES.parent


def test_no_source_names_the_type_str_or_sets_an_option():
    """In pandas 2 that type turns a missing cell into "nan"; `pandas_versions.TEXT` does not."""
    fault = re.compile(r'"str"|pd\.(set_option|option_context|options)')
    sources = [path for folder in ("engine", "app") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if fault.search(path.read_text("utf-8"))] == ["pandas_versions.py"]


@pytest.mark.parametrize("as_pair", [False, True])
def test_editing_the_table_afterwards_leaves_the_study_as_it_was(as_pair):
    frame = examples.birds()
    features = frame.drop(columns="species")
    study = Study(None, (features, frame["species"]) if as_pair else frame, label="species")
    for table in (frame, features):
        table.loc[:, "mass"] = 0.0
        table.loc[:, "site"] = "moon"
    expected = Study(None, examples.birds(), label="species")
    pd.testing.assert_frame_equal(study.influence().harmful(), expected.influence().harmful())


def test_editing_an_answer_changes_neither_the_next_one_nor_the_users_table():
    frame = examples.birds()
    study = Study(None, frame, label="species")
    scores = study.influence()
    for ask in (lambda: scores.ranking().to_frame(), scores.to_frame, scores.harmful, study.predictions, study.map):
        answer = ask()
        expected = answer.copy(deep=True)
        answer.iloc[:, :] = answer.iloc[::-1].to_numpy()
        pd.testing.assert_frame_equal(ask(), expected)
    pd.testing.assert_frame_equal(frame, examples.birds())


def shifted_in_place(features):
    features["f0"] += 1
    return features


@pytest.mark.parametrize(
    "steps",
    [(StandardScaler(copy=False), Ridge()), (FunctionTransformer(shifted_in_place), Ridge()), (Ridge(copy_X=False),)],
    ids=["scaler", "function", "head"],
)
def test_a_step_that_writes_to_its_input_changes_no_rows(steps):
    train, test = examples.frames("numbers")
    model = make_pipeline(*steps).fit(train.drop(columns="y").copy(), train["y"])
    study = Study(model, train, test, label="y")
    study.what_if(drop=[0])
    pd.testing.assert_frame_equal(study._context.raw_rows.train.features, train.drop(columns="y"))
    np.testing.assert_allclose(study.predictions()["predicted"], model.predict(test.drop(columns="y").copy()))
    assert study.warnings == []
    pd.testing.assert_frame_equal(train, examples.frames("numbers")[0])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_missing_text_is_never_a_word(dtype, tmp_path):
    frame = examples.birds()
    frame["site"] = frame["site"].astype(object).mask(frame.index % 5 == 0, None).astype(dtype)
    frame["species"] = frame["species"].astype(object).mask(frame.index == 11).astype(dtype)
    study = Study(None, frame, label="species")
    study.save(tmp_path / "study")
    for one in (study, Study.open(tmp_path / "study")):
        assert set(one.metrics(by="site").index) >= {"(missing)", "park", "wood"}
        assert set(one.group_influence(by="site").index) == {"(missing)", "park", "wood"}
        assert one.model.classes_.tolist() == ["robin", "wren"]
    study.export(tmp_path / "birds.csv", drop=[1])
    assert not re.search("nan|None|<NA>", (tmp_path / "birds.csv").read_text())


def test_a_model_is_given_a_files_text_as_pandas_reads_it(tmp_path):
    frame = examples.birds()
    frame["site"] = frame["site"].mask(frame.index % 5 == 0)
    frame.to_csv(tmp_path / "birds.csv", index=False)
    frame = pd.read_csv(tmp_path / "birds.csv")
    model = examples.pipeline(frame, "species", LogisticRegression())
    study = Study(model, tmp_path / "birds.csv", label="species")
    pd.testing.assert_frame_equal(study._context.raw_rows.train.features, frame.drop(columns="species"))
