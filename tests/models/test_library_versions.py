"""Model files from other releases of their libraries. Each is made by saving one under another version's number."""

import copy
import json
import pickle
import tomllib
import zipfile
from functools import partial

import joblib
import pandas as pd
import pytest
import sklearn
import skops.io
import xgboost
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from datablame import ModelError, Study
from datablame.models.loading import library_versions
from tests import examples

TRAIN, TEST = examples.problem(2)
BOTH = f"scikit-learn 7.1.2, and {sklearn.__version__} is installed"
DUMPS = {
    "skops": skops.io.dump,
    "zipped skops": partial(skops.io.dump, compression=zipfile.ZIP_DEFLATED),
    "joblib": joblib.dump,
    "old pickle": lambda model, path: path.write_bytes(pickle.dumps(model, 2)),
    **{method: partial(joblib.dump, compress=method) for method in ("zlib", "gzip", "bz2", "xz", "lzma")},
}


def saved(model, path, dump=joblib.dump, version="7.1.2"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sklearn.base.__version__", version)
        dump(model, path)
    return path


def with_libraries(path, libraries):
    with zipfile.ZipFile(path) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    manifest = json.loads(members["study.json"])
    assert libraries.keys() <= manifest["settings"]["libraries"].keys()
    manifest["settings"]["libraries"] |= libraries
    return examples.zipped(path, members | {"study.json": json.dumps(manifest)})


@pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)
def test_a_model_that_runs_gets_a_notice_with_both_versions(dump, tmp_path):
    study = Study(saved(LogisticRegression().fit(*TRAIN), tmp_path / "model", dump), TRAIN, trust=True)
    [notice] = [notice for notice in study.notices if BOTH in notice]
    assert "install scikit-learn==7.1.2" in notice


def test_the_notice_outlasts_saving_and_a_matching_model_has_none(tmp_path):
    for version, count in (("7.1.2", 1), (sklearn.__version__, 0)):
        model = saved(LogisticRegression().fit(*TRAIN), tmp_path / "model", version=version)
        Study(model, TRAIN, trust=True).save(tmp_path / "study")
        assert sum("is installed" in notice for notice in Study.open(tmp_path / "study").notices) == count


@pytest.mark.parametrize(("step", "attribute"), [(0, "mean_"), (1, "max_iter")], ids=["predicting", "retraining"])
def test_a_model_that_loads_and_lacks_an_attribute_names_both_versions(step, attribute, tmp_path):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(*TRAIN)
    delattr(model[step], attribute)
    with pytest.raises(ModelError, match=f"{BOTH}.*{attribute}.*install scikit-learn==7.1.2"):
        Study(saved(model, tmp_path / "model"), TRAIN, trust=True)


@pytest.mark.parametrize(("old", "new"), [(b"_logistic", b"_bygone__"), (b"LogisticRegression", b"BygoneRegression__")])
@pytest.mark.parametrize(("version", "remedy"), [("7.1.2", "install scikit-learn==7.1.2"), ("1.2.2", "fit and save")])
def test_a_model_that_fails_to_load_names_both_versions(old, new, version, remedy, tmp_path):
    path = saved(make_pipeline(StandardScaler(), LogisticRegression()).fit(*TRAIN), tmp_path / "model", version=version)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ModelError, match=rf"{version}, and {sklearn.__version__} is installed.*\); {remedy}"):
        Study(path, TRAIN, trust=True)


def test_a_pickle_that_records_no_version_names_the_installed_one(tmp_path):
    (tmp_path / "model").write_bytes(b"\x80\x02cxgboost.bygone\nModel\n.")
    with pytest.raises(ModelError, match=f"installed xgboost {xgboost.__version__} lacks"):
        Study(tmp_path / "model", TRAIN, trust=True)


def test_wrong_columns_are_not_blamed_on_the_version(tmp_path):
    path = saved(LogisticRegression().fit(TRAIN[0][:, :2], TRAIN[1]), tmp_path / "model")
    with pytest.raises(ModelError, match="takes 2 features"):
        Study(path, TRAIN, trust=True)


@pytest.mark.parametrize("name", [f"model.{end}" for end in ("json", "ubj", "joblib", "xz", "skops", "zipped skops")])
def test_a_model_from_a_newer_xgboost_is_refused_and_one_from_an_older_is_not(name, tmp_path, monkeypatch):
    model, version = xgboost.XGBClassifier(n_estimators=2).fit(*TRAIN), xgboost.__version__
    DUMPS.get(name.partition(".")[2], xgboost.XGBClassifier.save_model)(model, tmp_path / name)
    monkeypatch.setattr(xgboost, "__version__", "2.0.3")
    with pytest.raises(ModelError, match=f"xgboost {version}, and 2.0.3 is installed.*install xgboost=={version}"):
        Study(tmp_path / name, TRAIN, trust=True)
    monkeypatch.setattr(xgboost, "__version__", "99.0.0")
    assert not any("is installed" in notice for notice in Study(tmp_path / name, TRAIN, trust=True).notices)


def test_a_default_model_from_another_release_is_trained_again(tmp_path):
    study = Study(None, TRAIN, TEST)
    study.save(tmp_path / "study")
    opened = Study.open(with_libraries(tmp_path / "study", {"scikit-learn": "7.1.2"}))
    assert any(f"{BOTH}, so it was trained again" in notice for notice in opened.notices)
    assert opened.predictions().equals(study.predictions())


def test_the_default_model_of_a_study_that_records_no_libraries_tells_its_own_release(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "7.1.2")
    opened = Study.open(examples.SAMPLES.parent / "tests" / "store" / "format_1.datablame")
    assert any("and 7.1.2 is installed, so it was trained again" in notice for notice in opened.notices)


def test_a_study_with_bytecode_from_another_python_is_refused(tmp_path):
    train, _ = examples.problem("numbers")
    Study(make_pipeline(FunctionTransformer(lambda x: x**3), Ridge()).fit(*train), train).save(tmp_path / "study")
    with pytest.raises(ModelError, match=r"Python 3\.7, and 3\.\d+ is installed.*with Python 3\.7"):
        Study.open(with_libraries(tmp_path / "study", {"Python": "3.7"}), trust=True)


def test_no_remedy_names_a_scikit_learn_that_cannot_be_installed():
    project = tomllib.loads((examples.SAMPLES.parent / "pyproject.toml").read_text("utf-8"))["project"]
    assert "scikit-learn>={}.{}".format(*library_versions.OLDEST_SKLEARN) in project["dependencies"]


def test_a_pickle_without_bytecode_opens_in_any_python_whatever_its_columns_are_called(tmp_path):
    features = pd.DataFrame(TRAIN[0]).add_prefix("CodeType")
    model = make_pipeline(FunctionTransformer(copy.copy), LogisticRegression()).fit(features, TRAIN[1])
    Study(model, (features, TRAIN[1])).save(tmp_path / "study")
    with zipfile.ZipFile(tmp_path / "study") as saved_study:
        assert any(name.endswith(".pkl") for name in saved_study.namelist())
        assert not any(b'"Python"' in saved_study.read(name) for name in saved_study.namelist())


@pytest.mark.parametrize("version", [[None], "abc", [99]])
def test_a_damaged_booster_file_names_no_version_to_install(version, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"learner": {}, "version": version}))
    with pytest.raises(ModelError, match="could not be loaded"):
        Study(tmp_path / "model.json", TRAIN)
