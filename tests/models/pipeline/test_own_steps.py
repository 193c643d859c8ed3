"""Steps that users write, and scikit-learn's global output setting, against the user's own fits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, scale
from sklearn.tree import DecisionTreeRegressor

from datablame import ModelError, Study
from datablame.models.pipeline import input_forms
from tests import examples

TABLE = examples.frames("numbers", rows=70)[0].assign(site=list("abcabcd" * 10)).sample(frac=1, random_state=0)
NUMBERS = TABLE.drop(columns="site")


def fitted(model, table):
    return clone(model).fit(table.drop(columns="y"), table["y"])


def study_of(model, table):
    return Study(fitted(model, table[:50]), table[:50], table[50:], label="y")


def without_five_rows(model, table):
    return fitted(model, table[5:50]).predict(table[50:].drop(columns="y"))


class Scaled(TransformerMixin, BaseEstimator):
    """It relies on the global setting, in a transformer that it makes itself."""

    def fit(self, x, y=None):
        self.scaler_ = StandardScaler().fit(x)
        return self

    def transform(self, x):
        return self.scaler_.transform(x)[["f0", "f1"]]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_model_keeps_the_global_output_that_it_came_with(is_nested, tmp_path):
    model = make_pipeline(Scaled(), make_column_transformer((StandardScaler(), ["f1"])), Ridge())
    model = VotingRegressor([("only", model)]) if is_nested else model
    with sklearn.config_context(transform_output="pandas"):
        study_of(model, NUMBERS).save(tmp_path / "study")
        expected = without_five_rows(model, NUMBERS)
    study = Study.open(tmp_path / "study", trust=True)
    with ThreadPoolExecutor(1) as pool:
        after = pool.submit(study.what_if, drop=NUMBERS.index[:5]).result()["predicted_after"]
    np.testing.assert_allclose(after, expected)
    assert not study.warnings
    assert np.isfinite(study.influence("model-kernel", refits=4).values).all()


def test_our_own_models_ignore_the_global_output():
    table = TABLE.assign(site=(np.arange(70) % 20).astype(str).astype(object) + "a")
    with sklearn.config_context(transform_output="pandas"):
        study = Study(None, table, label="y")
        issues, predicted = study.label_issues(), study.model.predict(table.drop(columns="y"))
        assert study.overview().loc["labels", "checked"]
        assert sklearn.get_config()["transform_output"] == "pandas"
    plain = Study(None, table, label="y")
    pd.testing.assert_frame_equal(issues, plain.label_issues())
    np.testing.assert_allclose(predicted, plain.model.predict(table.drop(columns="y")))


class SiteMeans(TransformerMixin, BaseEstimator):
    def __init__(self, means):
        self.means = means

    def fit(self, x, y):
        self.means_ = self.means(x, y)
        return self

    def transform(self, x):
        return x.assign(site=x["site"].map(self.means_))


MEANS = {
    "grouped": lambda x, y: y.groupby(x["site"]).mean(),
    "named": lambda x, y: pd.concat([x, y], axis=1).groupby("site")["y"].mean(),
    "aligned": lambda x, y: x.assign(y=pd.Series(y)).groupby("site")["y"].mean(),
    "for an array": lambda x, y: x.assign(y=y.reshape(-1)).groupby("site")["y"].mean(),
}


@pytest.mark.parametrize("name", MEANS)
def test_a_step_gets_the_label_as_its_user_gave_it(name):
    model, (train, test) = make_pipeline(SiteMeans(MEANS[name]), Ridge()), (TABLE[:50], TABLE[50:])

    def fit(rows):
        return clone(model).fit(rows.drop(columns="y"), rows["y"].to_numpy() if name == "for an array" else rows["y"])

    def losses(rows):
        return (fit(rows).predict(test.drop(columns="y")) - test["y"]) ** 2

    study = Study(fit(train), train, test, label="y")
    assert not study.warnings
    np.testing.assert_allclose(study.what_if(drop=train.index[:5])["retrained"], losses(train[5:]))
    np.testing.assert_allclose(study.influence("loo").values[:, 0], losses(train[1:]) - losses(train), atol=1e-9)


def test_the_step_that_fails_is_named():
    one_hot = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["site"]), remainder="passthrough")
    with pytest.raises(ModelError, match="The PCA could not be fitted again"):
        study_of(make_pipeline(one_hot, PCA(6), Ridge()), TABLE).what_if(drop_columns=["site"])
    picky = SiteMeans(lambda x, y: MEANS["grouped"](x, y) if len(x) == 70 else {}["rows"])
    study = Study(fitted(make_pipeline(picky, Ridge()), TABLE), TABLE[:50], label="y")
    with pytest.raises(ModelError, match="The SiteMeans could not be fitted again"):
        study.influence("newton-step")


@pytest.mark.parametrize("head", [Ridge(), DecisionTreeRegressor(random_state=0)])
@pytest.mark.parametrize(
    "step",
    [
        lambda x: (x - x.mean()).fillna(0),
        lambda x: ((x - x.mean()) / x.std()).fillna(0),
        lambda x: x.fillna(x.median()),
        lambda x: x.shift().fillna(0),
    ],
)
def test_a_step_that_looks_at_its_batch_is_refused(step, head):
    table = NUMBERS.mask(np.outer(np.arange(70) == 7, NUMBERS.columns != "y"))
    with pytest.raises(ModelError, match="depends on the other rows in its batch"):
        study_of(make_pipeline(FunctionTransformer(step), head), table)


def test_so_is_one_that_fails_on_a_few_rows_with_no_spread():
    model = make_pipeline(FunctionTransformer(lambda x: (x - x.mean()) / x.std()), Ridge())
    with pytest.raises(ModelError, match="depends on the other rows in its batch"):
        study_of(model, NUMBERS.assign(flag=np.arange(70) // 5 % 2.0))


def test_a_saved_study_with_such_a_step_still_gives_its_decisions(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(input_forms, "_takes_few_rows", lambda *_: True)
        study = study_of(make_pipeline(FunctionTransformer(scale), Ridge()), NUMBERS)
        study.decide(drop=NUMBERS.index[:2])
        study.save(tmp_path / "study")
    study = Study.open(tmp_path / "study", trust=True)
    assert set(study.decisions().index) == set(NUMBERS.index[:2])
    with pytest.raises(ModelError, match="other rows in its batch"):
        study.influence()


NOISE = np.random.default_rng(0)


@pytest.mark.parametrize("head", [Ridge(), DecisionTreeRegressor(random_state=0)])
@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.to_numpy(np.float32) @ np.full((3, 40), 0.1, np.float32),
        lambda x: x.round(1),
        lambda x: x + NOISE.normal(size=x.shape),
        lambda x: x * (NOISE.random(x.shape) > 0.1),
        lambda x: x + np.random.default_rng(0).normal(size=x.shape),
        lambda x: x.join(NUMBERS["f0"].rename("looked up")),
    ],
)
def test_rounding_noise_and_lookups_are_not_taken_for_that(step, head):
    assert len(study_of(make_pipeline(FunctionTransformer(step), head), NUMBERS).predictions()) == 20


def test_dummies_have_the_same_columns_for_one_target_as_for_all():
    model = make_pipeline(FunctionTransformer(pd.get_dummies), Ridge())
    one = study_of(model, TABLE).influence(targets=[TABLE.index[50]]).values
    np.testing.assert_allclose(one[0], study_of(Ridge(), pd.get_dummies(TABLE)).influence().values[0], atol=1e-9)


class PairedByIndex(TransformerMixin, BaseEstimator):
    def fit(self, x, y):
        self.means_ = x.assign(y=y).groupby("site")["y"].mean()
        return self

    def transform(self, x):
        return x.assign(site=x["site"].map(self.means_))


def test_labels_follow_a_step_that_numbers_the_rows_anew():
    model = make_pipeline(FunctionTransformer(lambda x: x.reset_index(drop=True)), PairedByIndex(), Ridge())
    table = TABLE.reset_index(drop=True)
    expected = clone(model).fit(table[5:50].drop(columns="y"), table["y"][5:50].to_numpy())
    after = study_of(model, table).what_if(drop=range(5))["predicted_after"]
    np.testing.assert_allclose(after, expected.predict(table[50:].drop(columns="y")))


class Sorted(TransformerMixin, BaseEstimator):
    def fit_transform(self, x, y):
        self.is_fitted_ = True
        return x.sort_values("f1")

    def fit(self, x, y):
        return self

    def transform(self, x):
        return x


def test_labels_keep_their_index_behind_a_step_that_sorts_the_rows():
    class ByIndex(Ridge):
        def fit(self, x, y):
            return super().fit(x, y.loc[x.index])

    model = make_pipeline(Sorted(), ByIndex())
    after = study_of(model, NUMBERS).what_if(drop=NUMBERS.index[:5])["predicted_after"]
    np.testing.assert_allclose(after, without_five_rows(model, NUMBERS))


def test_a_step_that_fails_on_a_few_rows_is_not_said_to_look_at_its_batch():
    def imputed(x):
        return x.fillna({"f0": StandardScaler().fit(x[x["f0"].isna()][["f1"]]).n_features_in_})

    table = NUMBERS.mask(np.outer(np.arange(70) % 10 == 0, NUMBERS.columns == "f0"))
    assert len(study_of(make_pipeline(FunctionTransformer(imputed), Ridge()), table).predictions()) == 20


def test_a_batch_step_is_named_behind_any_form_of_the_rows():
    x, y = NUMBERS.drop(columns="y").to_numpy(), NUMBERS["y"]
    model = make_pipeline(FunctionTransformer(lambda x: x[:, :2] - x[:, :2].mean(axis=0)), Ridge()).fit(x, y)
    with pytest.raises(ModelError, match="other rows in its batch"):
        Study(model, NUMBERS, label="y")


class Clipped(Pipeline):
    def predict(self, x):
        return super().predict(x).clip(0, 1)


def test_a_refitted_model_has_every_step_of_its_preprocessor():
    x, y = NUMBERS.drop(columns="y").to_numpy() * 10 + 50, NUMBERS["y"].to_numpy()
    before = make_pipeline(StandardScaler(), PCA(2)).fit(x)
    model = Clipped([("scale", StandardScaler()), ("ridge", Ridge())]).fit(before.transform(x), y)
    study = Study(model, (x[:50], y[:50]), (x[50:], y[50:]), preprocessor=before, refit=True)
    assert study.model is study.model
    np.testing.assert_allclose(study.model.predict(x[50:]), study.predictions()["predicted"])
