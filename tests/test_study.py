import numpy as np
import pytest
from sklearn.linear_model import Ridge

import datablame
from datablame import OptionError, Study, TooLargeError
from datablame.models.user_model import DEFAULT_MODELS
from tests import examples


@pytest.fixture
def study():
    train, test = examples.frames("numbers")
    return Study(Ridge().fit(train.drop(columns="y"), train["y"]), train.assign(score="<b>own</b>"), test, label="y")


def test_every_public_name_exists():
    assert all(getattr(datablame, name).__name__ == name for name in datablame.__all__)


def test_top_rows_are_the_rows_themselves(study):
    scores = study.influence()
    helpful, harmful = scores.helpful(3), scores.harmful(3, target=4)
    assert helpful.index.tolist() == np.argsort(-scores.values.mean(axis=0))[:3].tolist()
    assert harmful["score"].tolist() == np.sort(scores.values[4])[:3].tolist()
    assert list(helpful) == ["score", "y", "f0", "f1", "f2", "score (data)"]


def test_top_rows_work_where_the_matrix_is_too_large(study, monkeypatch):
    whole = study.influence()
    monkeypatch.setattr("datablame.results.MAX_VALUES", 100)
    large = study.influence()
    with pytest.raises(TooLargeError, match="joint=True"):
        large.values  # noqa: B018
    for target in (None, 2):
        np.testing.assert_allclose(large.harmful(5, target)["score"], whole.harmful(5, target)["score"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.influence("newton"), "no method 'newton'"),
        (lambda study: study.influence("knn-shapley", k=0), "whole number from 1 up"),
        (lambda study: study.influence("knn-shapley", utility="hard"), "choose from"),
        (lambda study: study.influence(targets=[99]), "no row 99"),
        (lambda study: study.influence(targets=[]), "empty"),
        (lambda study: study.influence(targets=[True, False]), "not by a mask"),
        (lambda study: study.influence(targets=[1]).helpful(target=2), "not a target"),
        (lambda study: study.influence().helpful(-1), "from 0 up"),
        (lambda _: Study(None, examples.penguins(), label="species", wieght="year"), "did you mean 'weight'"),
    ],
)
def test_bad_options_raise(study, call, message):
    with pytest.raises(OptionError, match=message):
        call(study)


def test_notebooks_get_escaped_html(study):
    for shown in (study.influence(), study.self_influence()):
        assert "&lt;b&gt;own" in shown._repr_html_()
        assert "<b>own" not in shown._repr_html_()
    assert "RMSE" in study._repr_html_()


@pytest.mark.parametrize("name", DEFAULT_MODELS)
@pytest.mark.parametrize(("label", "metric", "least"), [("species", "accuracy", 0.93), ("body_mass_g", "R²", 0.75)])
def test_every_default_model_learns_a_table_with_text_and_gaps(name, label, metric, least):
    study = Study(None, examples.SAMPLES / "penguins.csv", label=label, default_model=name)
    assert study.metrics().loc[metric, "model"] > least
    assert np.isfinite(study.influence(joint=True, refits=0).values).all()
