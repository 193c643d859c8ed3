"""A dependency's private names appear in its adapter alone, and the installed release has every one of them."""

import ast
import re
from pathlib import Path

import catboost
import lightgbm
import patsy
import pytest
import xgboost
from sklearn import compose, ensemble, linear_model, neighbors, svm

import datablame
import datablame_app
from datablame import Study, UnavailableError
from tests import examples

ENGINE, APP = Path(datablame.__file__).parent, Path(datablame_app.__file__).parent
X, Y = examples.problem(2)[0]
LIGHTGBM = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1)

OWNERS = {
    "private_names.py": [
        (svm.SVC(), "_gamma"),
        (compose.make_column_transformer(("passthrough", [0])), "_transformer_to_input_indices"),
        (ensemble.RandomForestClassifier(1), "_n_samples"),
        (neighbors.KNeighborsClassifier(), "_fit_X _y _parameter_constraints _validate_params"),
        (linear_model.RidgeClassifier(), "_label_binarizer"),
        (linear_model.PoissonRegressor(), "_base_loss _get_loss"),
        (patsy.splines.BS(), "_all_knots _degree"),
    ],
    "boosters/scikit_learn.py": [
        (
            ensemble.HistGradientBoostingClassifier(max_iter=1),
            "_predictors _baseline_prediction _staged_raw_predict _use_validation_data _random_seed",
        )
    ],
    "boosters/xgboost.py": [(xgboost.XGBClassifier(n_estimators=1), "_Booster")],
    "boosters/lightgbm.py": [
        (LIGHTGBM, "_Booster _objective _best_iteration _n_features _n_features_in _le _classes _n_classes"),
        (lightgbm.Booster, "_get_loaded_param"),
        (lightgbm.basic, "_ConfigAliases _LIB"),
    ],
    "boosters/catboost.py": [
        (catboost.CatBoostClassifier(1, verbose=False, allow_writing_files=False), "_n_features_in"),
        (catboost.core, "_check_train_params"),
    ],
    "loading/skops_files.py": [(linear_model.Ridge().__getstate__(), "_sklearn_version")],
}
ONLY_IN_SOME_RELEASES = {"_fitted_with_feature_names"}
OWN = {"_design", "_param"}


def private_names(path):
    """Those that a file imports, reads or sets on anything but `self`, or spells as a string."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in ("self", "cls"):
            names.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
        elif isinstance(node, ast.ImportFrom):
            names.update(node.module.split("."), (alias.name for alias in node.names))
    return {name for name in names if re.fullmatch(r"_[A-Za-z]\w*", name)} - ONLY_IN_SOME_RELEASES - OWN


def test_only_an_adapter_uses_private_names_and_each_is_listed_here():
    paths = [path for path in (ENGINE / "models").rglob("*.py") if "torch" not in path.relative_to(ENGINE).parts]
    found = {path.relative_to(ENGINE / "models").as_posix(): private_names(path) for path in paths}
    listed = {file: {name for _, names in owners for name in names.split()} for file, owners in OWNERS.items()}
    assert {file: names for file, names in found.items() if names} == listed


@pytest.mark.parametrize(("owner", "names"), [owner for owners in OWNERS.values() for owner in owners])
def test_the_installed_release_has_them(owner, names):
    if hasattr(owner, "fit"):
        owner.fit(X, Y)
    assert [name for name in names.split() if name not in (owner if isinstance(owner, dict) else dir(owner))] == []


def test_one_that_goes_is_not_put_down_to_the_users_rows():
    model = ensemble.HistGradientBoostingClassifier(max_iter=2, early_stopping=True).fit(X, Y)
    del model._random_seed
    with pytest.raises(
        UnavailableError, match=r"_random_seed, which the installed release of sklearn.*upgrade datablame"
    ):
        Study(model, (X, Y)).self_influence("boostin")


def test_no_code_outside_the_adapters_names_a_boosting_library():
    """Comments and docstrings may, to give a reason."""
    naming = []
    for path in {*ENGINE.rglob("*.py"), *APP.rglob("*.py")} - set((ENGINE / "models" / "boosters").glob("*.py")):
        tree = ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        naming += [path.name] * bool(re.search(r"(?i)xgb|lightgbm|lgbm|catboost", ast.unparse(tree)))
    assert naming == []
