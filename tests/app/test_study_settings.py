"""A kept study's name, and the settings that are changed after it was opened."""

from types import SimpleNamespace

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from datablame import OptionError, Study
from datablame._service import Draft, OpenStudy, Review, cache, job, list_studies, rename_study
from datablame.context import kept_studies
from datablame.jobs.requests import MetricsRequest
from tests import examples
from tests.app.test_views import visit

OWNER = "a" * 16


def keep(label="species", title="Penguins", owner=""):
    return Draft.from_files(title, examples.SAMPLES / "penguins.csv", label=label, owner=owner).keep()


def names(owner=""):
    return [listing.title for listing in list_studies(owner)]


def test_no_two_studies_of_one_owner_share_a_name_and_the_last_opened_comes_first():
    first, _, _ = keep(), keep("island"), keep(owner=OWNER)
    assert (names(), names(OWNER)) == (["Penguins (2)", "Penguins"], ["Penguins"])
    OpenStudy.load(first)
    assert names() == ["Penguins", "Penguins (2)"]
    assert keep() == first
    assert len(names()) == 2


def test_studies_of_an_earlier_release_get_distinct_names(home):
    keep(), keep("island")
    for path in (home / "studies").glob("*.name"):
        path.unlink()
    assert names() == names() == ["Penguins (2)", "Penguins"]


def test_a_new_name_is_in_the_list_and_the_download_and_goes_with_the_study(home, tmp_path):
    study, other = OpenStudy.load(keep()), keep("island")
    rename_study(study.id, "  Birds:  2026/05 ")
    assert (names()[0], study.file_name) == ("Birds: 2026/05", "Birds- 2026-05.datablame")
    for refused, reason in (("birds: 2026/05", "Another study"), (" ", "1 to 300")):
        with pytest.raises(OptionError, match=reason):
            rename_study(other, refused)
    (tmp_path / "saved").write_bytes(study.to_bytes())
    OpenStudy.delete(study.id)
    assert not list((home / "studies").glob(f"{study.id}*"))
    assert (
        kept_studies.name_of(kept_studies.add(Study.open(tmp_path / "saved")._context.definition)) == "Birds: 2026/05"
    )


def test_the_data_page_renames_a_study():
    study_id = keep()
    app = visit("data", study=study_id)
    app.text_input(key=f"name {study_id} Penguins").set_value("Birds")
    next(button for button in app.button if button.label == "Save the name").click().run()
    assert names() == ["Birds"]


@pytest.mark.parametrize(
    ("model", "file", "typed"),
    [
        (xgboost.XGBClassifier(n_estimators=5, max_depth=2, learning_rate=0.1), "m.json", "max_depth=2, eta=0.1"),
        (
            lightgbm.LGBMClassifier(n_estimators=5, class_weight={0: 1, 1: 5}, verbose=-1),
            "m.txt",
            "class_weight={0: 1, 1: 5}",
        ),
    ],
)
def test_a_boosters_lost_hyperparameters_are_given_in_settings(model, file, typed, tmp_path, monkeypatch):
    monkeypatch.setattr(job.Job, "result", lambda self: self.request.run(self._study.context))
    monkeypatch.setattr("datablame._service.uploads.check_in_worker", lambda *_: None)
    train, test = examples.frames(2, rows=120, tests=20)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    model.fit(train.drop(columns="y"), train["y"])
    getattr(model, "booster_", model).save_model(tmp_path / file)
    old = Draft.from_files("B", tmp_path / "train.csv", tmp_path / "test.csv", label="y", model=tmp_path / file).keep()

    app = visit("data", study=old, **{"data.settings": "True"})
    assert "n_estimators=5" in app.text_area[0].value
    assert app.button(key=f"{old} open").click().run().query_params["study"] in (old, [old])
    app = visit("data", study=old, **{"data.settings": "True"})
    for wrong, reason in (("max_dept=2", "no hyperparameter"), ("learning_rate=fast", "give a number")):
        app.text_area[0].set_value(wrong)
        assert reason in app.button(key=f"{old} open").click().run().error[0].value
    app.text_area[0].set_value(typed)
    app.checkbox(key=f"{old} copy").check()
    app.button(key=f"{old} open").click().run()

    before, after = (Study.open(kept_studies.path_of(one.id), trust=True) for one in list_studies()[::-1])
    np.testing.assert_array_equal(after.predictions()["loss"], before.predictions()["loss"])
    for study, is_reproduced in ((before, False), (after, True)):
        refit = study.what_if(drop=[])["retrained"]
        assert np.allclose(refit, study.predictions()["loss"], atol=1e-6) == is_reproduced


def test_the_votes_in_an_upload_stay_once_its_task_is_set():
    table = examples.frames(2)[0].round(2).assign(id=lambda rows: range(len(rows)), annotation_id=1, lead_time=1.0)
    lines = pd.concat([table.assign(annotator="a"), table.assign(annotator="b", y=1)]).to_csv(index=False)
    draft = Draft.from_uploads(SimpleNamespace(name="export.csv", getvalue=lines.encode), None, None)
    kept = OpenStudy.load(draft.keep_with(roles={"label": "y", "task": "classification", "id": "id"}, settings={}))
    assert set(Review(kept).annotators().index) == {"a", "b"}


def test_another_positive_class_makes_another_study(tmp_path):
    train = examples.frames(2)[0]
    train.to_csv(tmp_path / "rows.csv", index=False)
    first = OpenStudy.load(Draft.from_files("rows", tmp_path / "rows.csv", label="y").keep())
    second = OpenStudy.load(Draft(first.current_definition(), kept_as=first.id).with_positive(0).keep())
    assert (first.data.target_type.positive, second.data.target_type.positive) == (1, 0)


def test_a_catboost_model_keeps_its_trees_and_is_retrained_with_the_new_settings(tmp_path):
    train, test = examples.frames(2, rows=120, tests=20)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)

    def fitted(**settings):
        model = catboost.CatBoostClassifier(verbose=False, allow_writing_files=False, thread_count=1, **settings)
        return model.fit(train.drop(columns="y"), train["y"])

    fitted(n_estimators=5, max_depth=3, learning_rate=0.1).save_model(str(tmp_path / "m.cbm"))
    draft = Draft.from_files("B", tmp_path / "train.csv", tmp_path / "test.csv", label="y", model=tmp_path / "m.cbm")
    assert draft.hyperparameters.items() >= {"iterations": 5, "depth": 3, "learning_rate": 0.1}.items()
    with pytest.raises(OptionError, match="refused"):
        draft.with_hyperparameters({"depth": 99})
    wanted = {"iterations": 8, "depth": 2, "learning_rate": 0.3, "l2_leaf_reg": 1}
    ids = draft.keep(), draft.with_hyperparameters(wanted).keep()
    before, after = (Study.open(kept_studies.path_of(one)) for one in ids)
    assert Draft(kept_studies.load(ids[1])).hyperparameters.items() >= wanted.items()
    np.testing.assert_array_equal(after.predictions()["loss"], before.predictions()["loss"])
    expected = Study(fitted(**wanted), train, test, label="y").predictions()["loss"]
    np.testing.assert_allclose(after.what_if(drop=[])["retrained"], expected, atol=1e-6)


def test_the_same_data_finds_its_study_under_an_earlier_releases_id(home):
    study = OpenStudy.load(keep())
    MetricsRequest().run(study.context)
    study.save_derived_parts()
    for path in (home / "studies").glob(f"{study.id}.*"):
        path.rename(path.with_stem("0" * 16))
    assert keep() == "0" * 16
    assert "0" * 16 not in (keep("island"), keep(title="Others"), keep(owner=OWNER))


def test_a_long_selection_outlasts_the_cache_and_goes_with_its_study(home):
    study, positions = OpenStudy.load(keep()), list(range(200, 0, -2))
    spelling = study.train_sets.spelling(positions)
    cache.clear()
    assert study.train_sets.positions(spelling) == positions
    assert study.target_sets.positions(spelling) is study.train_sets.positions(f"set{'0' * 16}") is None
    OpenStudy.delete(study.id)
    assert not list((home / "studies").glob(f"{study.id}*"))


def test_the_order_of_the_classes_is_set_in_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(job.Job, "result", lambda self: self.request.run(self._study.context))
    monkeypatch.setattr("datablame._service.uploads.check_in_worker", lambda *_: None)
    train = examples.frames(2, rows=120)[0]
    xgboost.XGBClassifier(n_estimators=5).fit(train.drop(columns="y"), train["y"]).save_model(tmp_path / "m.json")
    train.assign(y=train["y"].map({0: "legit", 1: "fraud"})).to_csv(tmp_path / "train.csv", index=False)
    old = Draft.from_files("B", tmp_path / "train.csv", label="y", model=tmp_path / "m.json").keep()
    app = visit("data", study=old, **{"data.settings": "True"})
    app.multiselect(key=f"{old} classes y").set_value(["fraud", "legit"])
    app.checkbox(key=f"{old} copy").check()
    app.button(key=f"{old} open").click().run()
    orders = [OpenStudy.load(one.id).data.classes.tolist() for one in list_studies()[::-1]]
    assert orders == [["legit", "fraud"], ["fraud", "legit"]]


def test_applying_settings_keeps_one_study_with_its_name_its_review_and_its_links(monkeypatch):
    monkeypatch.setattr(job.Job, "result", lambda self: self.request.run(self._study.context))
    first = keep()
    rename_study(first, "Birds")
    for row in (3, 4):
        Review(OpenStudy.load(first)).decide([row], "drop")

    def apply(label, value):
        app = visit("data", study=first, **{"data.settings": "True"})
        next(field for field in (*app.multiselect, *app.selectbox) if field.label == label).set_value(value)
        next(button for button in app.run().button if button.label == "Apply").click().run()

    for ignored in (["island"], ["sex"], []):
        apply("Ignore", ignored)
        study = OpenStudy.load(first)
        assert (names(), list(study.definition.roles.ignore)) == (["Birds"], ignored)
    Review(study).undo()
    assert Review(study).positions.tolist() == [3]
    apply("Label", "island")
    assert sorted(names()) == ["Birds", "Birds (2)"]
    assert Review(OpenStudy.load(first)).positions.tolist() == [3]


def test_an_old_version_is_not_listed_and_goes_with_its_study(home, tmp_path):
    study = OpenStudy.load(keep())
    study.definition.train.frame[:200].to_csv(tmp_path / "old.csv", index=False)
    old = Draft.as_old_version(study.definition, tmp_path / "old.csv").keep(version_of=study.id)
    assert (names(), study.old_versions) == (["Penguins"], {old: "old.csv"})
    OpenStudy.supersede(study.id, successor := keep("island"))
    assert OpenStudy.load(successor).old_versions == {old: "old.csv"}
    OpenStudy.delete(successor)
    assert not list((home / "studies").glob("*.datablame"))


def test_a_stale_tab_replaces_no_decision_that_it_has_not_seen_and_a_repeat_is_one_step():
    study = OpenStudy.load(keep())
    one, other = Review.new_reviewer(study), Review.new_reviewer(study)
    fresh, stale = Review(study, one), Review(study, other)
    for _ in range(2):
        fresh.decide([0], "relabel", ["Gentoo"])
    with pytest.raises(OptionError, match="Another tab has decided row 0"):
        stale.decide([0, 1], "drop")
    assert Review(study).decided["action"].tolist() == ["relabel"]
    fresh.undo()
    assert Review(study).decided.empty
    fresh.decide([0], "keep")
    fresh.decide([0], "relabel", ["Gentoo"])
    Review(study, other).decide([0], "drop")
    assert Review(study).decided["action"].tolist() == ["drop"]
