import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from datablame import ModelError, StorageError, Study, TrustError
from datablame.store import cache, decisions
from tests import examples


def awkward():
    frame = examples.penguins().dropna()
    frame = frame.assign(
        island=frame["island"].astype("category"),
        note=[1, "two", None] * 111,
        seen=pd.Timestamp("2020-01-01").as_unit("us"),
    )
    frame = frame.rename(columns={"year": 7}).set_axis([f"bird {row}" for row in frame.index])
    return Study(None, frame, label="species", ignore=["note"], weight="body_mass_g", seed=4)


def arrays():
    train, test = examples.problem("positive")
    return Study(
        Ridge().fit(train[0], np.log(train[1])), train, test, label_transform="log", display=examples.frames("positive")
    )


def sparse_rows():
    (x, y), _ = examples.problem(3)
    return Study(LogisticRegression().fit(x, y), (sparse.csr_matrix(x), y))


@pytest.mark.parametrize(
    "make",
    [
        awkward,
        arrays,
        sparse_rows,
        lambda: Study(None, examples.SAMPLES / "concrete.csv", label="compressive_strength", default_model="boosting"),
    ],
)
def test_a_study_opens_whole(make, tmp_path):
    study = make()
    study.save(tmp_path / "study")
    expected = study.influence(joint=True, refits=0)
    cache.clear()
    opened = Study.open(tmp_path / "study")
    assert opened.notices == study.notices
    pd.testing.assert_frame_equal(opened.influence(joint=True, refits=0).harmful(20), expected.harmful(20))


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")
def test_sparse_columns_open_as_they_were_and_a_column_that_cannot_be_saved_is_named(tmp_path):
    table = pd.get_dummies(examples.penguins().dropna(), sparse=True)
    table["rare"] = pd.arrays.SparseArray(np.where(table["year"] > 2008, 1.5, np.nan))
    model = Ridge().fit(table.drop(columns=["body_mass_g", "rare"]), table["body_mass_g"])
    study = Study(model, table, label="body_mass_g")
    study.save(tmp_path / "s.datablame")
    opened = Study.open(tmp_path / "s.datablame")
    pd.testing.assert_frame_equal(opened._context.definition.train.frame, table)
    pd.testing.assert_frame_equal(opened.predictions(), study.predictions())
    with pytest.raises(StorageError, match="The column 'wave' cannot be saved"):
        Study(model, table.assign(wave=1j), label="body_mass_g").save(tmp_path / "s.datablame")


def test_a_saved_default_model_that_took_durations_as_text_still_does(tmp_path, monkeypatch):
    table = examples.penguins().dropna().assign(age=pd.to_timedelta(np.arange(333) % 9, "D"))
    with monkeypatch.context() as old:
        old.setattr("datablame.data.building.feature_cleaning.durations_in_days", lambda column: column)
        study = Study(None, table, label="body_mass_g")
        study.save(tmp_path / "s.datablame")
    pd.testing.assert_frame_equal(Study.open(tmp_path / "s.datablame").predictions(), study.predictions())


def test_a_model_with_its_own_code_opens_only_with_trust(tmp_path):
    train, test = examples.problem("numbers")
    study = Study(make_pipeline(FunctionTransformer(lambda x: x**3), Ridge()).fit(*train), train, test)
    study.save(tmp_path / "study")
    with pytest.raises(TrustError):
        Study.open(tmp_path / "study")
    pd.testing.assert_frame_equal(Study.open(tmp_path / "study", trust=True).predictions(), study.predictions())


def has_its_saved_model(study):
    """A default model is trained again under another release of scikit-learn."""
    return not any("so it was trained again" in notice for notice in study.notices)


def test_a_study_of_format_1_opens():
    study = Study.open(Path(__file__).with_name("format_1.datablame"))
    assert repr(study) == "Study of 'species' (classification): 56 training rows, 13 test rows"
    assert study.predictions()["loss"].sum() == pytest.approx(
        0.90680219, rel=1e-6 if has_its_saved_model(study) else 0.1
    )


def test_review_decisions_of_format_1_open_and_export(tmp_path):
    for suffix in ("datablame", "decisions"):
        shutil.copy(Path(__file__).with_name(f"format_1_reviewed.{suffix}"), tmp_path)
    study = Study.open(tmp_path / "format_1_reviewed.datablame")
    assert study.decisions()["action"].to_dict() == {0: "relabel", 1: "drop", 2: "keep"}
    study.export(tmp_path / "corrected.csv")
    assert (tmp_path / "corrected.csv").read_text().splitlines()[1:3] == [
        "Gentoo;Torgersen;39,1;18,7;181,0;3750,0;male;2007",
        "Adelie;Torgersen;38,7;19,0;195,0;3450,0;female;2007",
    ]


def test_pictures_a_network_and_checkpoints_of_format_1_open():
    study = Study.open(Path(__file__).with_name("format_1_network.datablame"))
    assert study.self_influence("tracin").values.sum() == pytest.approx(31.148078, rel=1e-3)
    assert study.label_issues()["score"].idxmax() == "red/0.png"


@pytest.mark.parametrize(
    ("name", "needs_trust", "test_loss"),
    [
        ("exported", True, 3.288881),
        ("architecture", True, 3.288881),
        ("weights", False, 3.288881),
        ("xgboost", False, 7.897412),
        ("lightgbm", False, 8.320841),
        ("default_network", False, 9.797127),
    ],
)
def test_each_form_of_model_that_format_1_holds_opens_and_saves_again(name, needs_trust, test_loss, tmp_path):
    """The files were saved by the first release, and the losses are those that it gave."""
    path = Path(__file__).with_name(f"format_1_{name}.datablame")
    if needs_trust:
        with pytest.raises(TrustError):
            Study.open(path)
    if name == "xgboost" and xgboost.__version__.startswith(("3.0.", "3.1.")):
        with pytest.raises(ModelError, match=r"install xgboost==3\.2"):
            Study.open(path)
        return
    study = Study.open(path, trust=needs_trust)
    assert study.predictions()["loss"].sum() == pytest.approx(
        test_loss, rel=1e-5 if has_its_saved_model(study) else 0.1
    )
    study.save(tmp_path / "again")
    pd.testing.assert_frame_equal(Study.open(tmp_path / "again", trust=needs_trust).predictions(), study.predictions())


def test_an_exported_program_of_format_1_has_the_gradients_of_its_weights():
    names = ("exported", "architecture")
    studies = [Study.open(Path(__file__).with_name(f"format_1_{name}.datablame"), trust=True) for name in names]
    exported, rebuilt = (study.self_influence("influence-function").values for study in studies)
    np.testing.assert_allclose(exported, rebuilt, rtol=1e-4)


def test_a_newer_or_damaged_study_says_so(tmp_path):
    with zipfile.ZipFile(tmp_path / "newer", "w") as bundle:
        bundle.writestr("study.json", json.dumps({"format": 99}))
    (tmp_path / "damaged").write_bytes(b"PK nonsense")
    for name, message in (("newer", "upgrade"), ("damaged", "damaged"), ("absent", "no saved study")):
        with pytest.raises(StorageError, match=message):
            Study.open(tmp_path / name)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    arrays().save(tmp_path / "kept" / "study")
    before = (tmp_path / "kept" / "study").read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        sparse_rows().save(tmp_path / "kept" / "study")
    assert [path.read_bytes() for path in (tmp_path / "kept").iterdir()] == [before]


RELEASE_1 = Path(__file__).with_name("release_1")
RECORDED = json.loads((RELEASE_1 / "recorded.json").read_text("utf-8"))
"""What the code that saved each of those studies gave on opening it."""


@pytest.mark.parametrize("name", RECORDED)
def test_a_study_of_release_1_opens_whole_retrains_and_saves_again(name, tmp_path):
    if name in ("pipeline", "formula"):
        pytest.importorskip(
            "sklearn", minversion="1.9", reason="An older one is refused, with the version that saved the model."
        )
    recorded = RECORDED[name]
    study = Study.open(RELEASE_1 / f"{name}.datablame", trust=recorded["trust"])
    study.save(tmp_path / "again")
    for opened in (study, Study.open(tmp_path / "again", trust=recorded["trust"])):
        losses = opened.predictions()["loss"]
        assert repr(opened) == recorded["repr"] and losses.index.tolist() == recorded["targets"]
        assert losses.tolist() == pytest.approx(recorded["losses"], rel=1e-4 if has_its_saved_model(study) else 0.1)
    assert np.isfinite(study.what_if(drop=[7])["retrained"]).all()


def test_a_review_of_release_1_keeps_its_decisions_its_skip_and_its_redo(tmp_path):
    for suffix in ("datablame", "decisions"):
        shutil.copy(RELEASE_1 / f"default.{suffix}", tmp_path)
    path = tmp_path / "default.datablame"
    made = Study.open(path).decisions()
    assert made["action"].to_dict() == {0: "relabel", 1: "drop", 2: "keep"} and made["new_label"][0] == "Gentoo"
    assert decisions.read(path.with_suffix(".decisions")).skipped == (3,)
    decisions.redo(path.with_suffix(".decisions"))
    assert Study.open(path).decisions()["action"][5] == "drop"
