import pickle
import sys
import types

import joblib
import numpy as np
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from datablame import ModelError, Study, TrustError
from tests import examples

TRAIN, TEST = examples.problem(2)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        RandomForestClassifier(3),
        HistGradientBoostingClassifier(max_iter=3),
        KNeighborsClassifier(),
    ],
    ids=str,
)
def test_common_models_load_from_skops_without_trust(model, tmp_path):
    skops.io.dump(model.fit(*TRAIN), tmp_path / "model.skops")
    np.testing.assert_array_equal(
        Study(tmp_path / "model.skops", TRAIN, TEST).predictions()["predicted"], model.predict(TEST[0])
    )


@pytest.mark.parametrize("name", ["model.pkl", "model.skops"])
def test_a_pickle_runs_nothing_without_trust_whatever_it_is_called(name, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(TrustError, match="trust=True"):
        Study(tmp_path / name, TRAIN)
    assert not (tmp_path / "ran").exists()


def test_a_trusted_joblib_file_loads(tmp_path):
    joblib.dump(LogisticRegression().fit(*TRAIN), tmp_path / "model.joblib", compress=3)
    assert Study(tmp_path / "model.joblib", TRAIN, TEST, trust=True).influence().values.shape == (6, 50)


def test_a_skops_file_that_names_a_function_needs_trust(tmp_path):
    skops.io.dump(
        make_pipeline(FunctionTransformer(np.nan_to_num), LogisticRegression()).fit(*TRAIN), tmp_path / "m.skops"
    )
    with pytest.raises(TrustError, match="nan_to_num"):
        Study(tmp_path / "m.skops", TRAIN)
    assert Study(tmp_path / "m.skops", TRAIN, trust=True).warnings == []


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("dumps", [skops.io.dumps, pickle.dumps])
def test_a_damaged_file_is_named(dumps, share, tmp_path):
    content = dumps(LogisticRegression().fit(*TRAIN))
    (tmp_path / "cut").write_bytes(content[: int(len(content) * share)])
    with pytest.raises(ModelError, match=r"^cut .*save the model again"):
        Study(tmp_path / "cut", TRAIN, trust=True)


@pytest.mark.parametrize("field", ["children_left", "feature"])
def test_a_tree_that_points_outside_itself_is_refused(field, tmp_path):
    tree = DecisionTreeClassifier().fit(*TRAIN)
    getattr(tree.tree_, field)[0] = 10**8
    skops.io.dump(tree, tmp_path / "tree.skops")
    with pytest.raises(ModelError, match="damaged tree"):
        Study(tmp_path / "tree.skops", TRAIN)


@pytest.mark.parametrize("dump", [joblib.dump, skops.io.dump])
def test_a_missing_function_or_package_is_named(dump, tmp_path, monkeypatch):
    module = types.ModuleType("house_tools")
    exec("def tidy(x):\n    return x", vars(module))
    monkeypatch.setitem(sys.modules, "house_tools", module)
    dump(make_pipeline(FunctionTransformer(module.tidy), LogisticRegression()).fit(*TRAIN), tmp_path / "model")
    del module.tidy
    with pytest.raises(ModelError, match="needs 'tidy' from house_tools"):
        Study(tmp_path / "model", TRAIN, trust=True)
    monkeypatch.delitem(sys.modules, "house_tools")
    with pytest.raises(ModelError, match="needs the package 'house_tools'"):
        Study(tmp_path / "model", TRAIN, trust=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "not fitted"),
        (StandardScaler().fit(TRAIN[0]), "not a model that predicts"),
        ({"model": 1}, "not a model that predicts"),
        (KMeans(2).fit(TRAIN[0]), "neither a classifier nor a regressor"),
        (Ridge().fit(TRAIN[0], TRAIN[0]), "several numbers"),
        (LogisticRegression().fit(TRAIN[0][:, :2], TRAIN[1]), "takes 2 features and X has 3"),
    ],
)
def test_what_is_no_usable_model_is_refused(model, message):
    with pytest.raises(ModelError, match=message):
        Study(model, TRAIN)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TfidfVectorizer(input="filename"), LogisticRegression()),
        make_pipeline(LogisticRegression(), memory="somewhere"),
        LGBMClassifier(forcedsplits_filename="splits.json"),
    ],
)
def test_a_harmless_type_that_would_touch_files_needs_trust(model, tmp_path):
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(TrustError):
        Study(tmp_path / "model.skops", *examples.problem(2))
