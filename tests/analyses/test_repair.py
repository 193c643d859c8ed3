import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

import datablame
from datablame.analyses.changes.change import DropColumns, MarkMissing
from datablame.analyses.diagnoses.finding import Diagnosis, Finding, Proposal
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame_app.cli.commands import app
from tests import examples

FEATURES = ["a", "b", "c"]


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), range(1000 * seed, 1000 * seed + rows), FEATURES)
    return frame.assign(y=np.where(frame.a + frame.b + 0.3 * random.normal(size=rows) > 0, "yes", "no"))


def mislabelled(frame):
    """Planted mistakes that similar rows share, so that the labels alone cannot show them."""
    return frame.assign(y=frame.y.where(frame.c < 0.4, "no"))


def fitted(frame):
    return LogisticRegression().fit(frame.drop(columns="y"), frame.y)


def accuracy(frame):
    hidden = table(4000, 9)
    return fitted(frame).score(hidden[FEATURES], hidden.y)


TRUE, TEST = table(400, 1), table(200, 2)
NOISY = mislabelled(TRUE)


def with_diagnosis(monkeypatch, proposal):
    """As the only one."""
    for kind in list(DIAGNOSES):
        monkeypatch.setitem(DIAGNOSES, kind, Diagnosis(kind, kind, kind, lambda *_: Finding(state="clear", summary="")))
    found = Finding(state="fault", summary="", proposals=[proposal])
    monkeypatch.setitem(DIAGNOSES, "new", Diagnosis("new", "New", "news", lambda *_: found))


def test_verified_rows_mend_shared_mistakes_and_the_claimed_gain_holds_on_hidden_rows(tmp_path):
    study = datablame.Study(fitted(NOISY), NOISY, TEST, label="y", verified="test")
    repair = study.repair()
    gained, claimed = accuracy(repair.data) - accuracy(NOISY), repair.gain.metrics.loc["accuracy"]
    assert gained > 0.7 * (accuracy(TRUE) - accuracy(NOISY)) > 0.05
    assert claimed["low"] < gained < claimed["high"]
    assert repair.gain.rows == len(TEST)
    assert not repair.gain.optimistic
    assert repair.data[FEATURES].equals(NOISY[FEATURES])
    changed = NOISY.index[repair.data.y != NOISY.y].tolist()
    assert repair.summary.startswith(f"Relabelled {len(changed)} rows. Accuracy rises from")
    assert repair.steps.at["labels", "rows"] == changed
    assert repair.steps.at["labels", "gain"] == pytest.approx(repair.gain.size)

    added, threshold = repair.baselines["accuracy"]
    assert repair.gain.accuracy_after > max(added, threshold) >= min(added, threshold) > repair.gain.accuracy_before
    assert repair.gain.after in repair.plot().data[-1].x

    log = repair.export(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").y.tolist() == repair.data.y.tolist()
    assert pd.read_csv(tmp_path / "out.changes.csv")["row"].tolist() == changed
    assert (log["old"].tolist(), set(log["set_by"])) == (NOISY.y[changed].tolist(), {"model"})
    refitted = repair.study.metrics().at["log loss", "model"]
    assert refitted == pytest.approx(log_loss(TEST.y, fitted(repair.data).predict_proba(TEST[FEATURES])), abs=1e-3)

    undone = study.repair(skip="labels")
    assert undone.data.equals(NOISY)
    assert "skip=['labels']" in undone.code
    with pytest.raises(datablame.OptionError, match="no step 'lables'"):
        study.repair(take="lables")


def test_answers_stand_in_for_test_rows_and_are_never_overruled():
    study = datablame.Study(fitted(NOISY), NOISY, label="y")
    stubborn = NOISY.index[(NOISY.y != TRUE.y) & (NOISY.a + NOISY.b > 1.5)][:1]
    study.decide(NOISY.y[stubborn], drop=[1005])
    alone = study.repair()
    assert alone.gain is None
    assert alone.data.equals(NOISY.drop(1005))
    assert "nothing to judge" in alone.summary

    for _ in range(3):
        study.decide(TRUE.y[study.to_review(40)])
    repair = study.repair()
    assert accuracy(repair.data) - accuracy(NOISY) > 0.7 * (accuracy(TRUE) - accuracy(NOISY))
    assert repair.data.y[stubborn].equals(NOISY.y[stubborn])
    assert f"{repair.gain.rows} randomly drawn answers" in repair.summary
    by_user = repair.log.query("set_by == 'user'")["row"]
    assert set(by_user) == set(study.decisions().query("action != 'keep'").index)


@pytest.mark.parametrize(("train", "verified"), [(TRUE, "test"), (NOISY, "all")], ids=["sound", "recorded facts"])
def test_right_labels_are_left_alone(train, verified):
    repair = datablame.Study(fitted(train), train, TEST, label="y", verified=verified).repair()
    assert repair.data.y.equals(train.y[repair.data.index])
    assert verified == "all" or (repair.data.equals(train) and repair.summary.startswith("Changed nothing."))


def test_mending_a_leak_is_told_as_making_the_score_honest():
    test = TEST.head(80)
    train = pd.concat([TRUE.head(150), test.head(40).rename(lambda row: row + 500)])
    repair = datablame.Study(fitted(train), train, test, label="y").repair()
    assert repair.data.equals(TRUE.head(150))
    assert repair.gain.verdict == "honest"
    assert repair.gain.after == pytest.approx(log_loss(test.y, fitted(repair.data).predict_proba(test[FEATURES])))


def test_a_new_kind_of_finding_gets_its_step_and_a_question_makes_it_an_offer(monkeypatch):
    with_diagnosis(monkeypatch, Proposal(DropColumns(["c"]), "It may come late.", question="Is c known in time?"))
    study = datablame.Study(fitted(TRUE), TRUE, TEST, label="y")
    assert study.repair().steps.at["new", "state"] == "offered"
    assert study.repair().data.equals(TRUE)
    repair = study.repair(take="new")
    assert repair.data.equals(TRUE.drop(columns="c"))
    assert repair.apply(TEST).equals(TEST.drop(columns="c"))
    assert repair.log[["action", "column"]].to_numpy().tolist() == [["drop column", "c"]]


def test_numbers_in_arrays_get_their_gaps_filled_for_a_model_that_takes_none(monkeypatch):
    with_diagnosis(monkeypatch, Proposal(MarkMissing({0: [-99]}), "It is a code."))
    x, test = TRUE[FEATURES].to_numpy(copy=True), TEST[FEATURES].to_numpy()
    y = x.sum(axis=1)
    x[:20, 0] = -99
    repair = datablame.Study(LinearRegression().fit(x, y), (x, y), (test, test.sum(axis=1))).repair()
    assert repair.data[0][:20, 0] == pytest.approx(np.median(x[20:, 0]))
    errors = LinearRegression().fit(*repair.data).predict(test) - test.sum(axis=1)
    assert repair.gain.after == pytest.approx(np.mean(errors**2))
    assert repair.log["old"].tolist() == [-99] * 20


def test_stored_predictions_are_judged_by_a_named_stand_in():
    chances = cross_val_predict(LogisticRegression(), NOISY[FEATURES], NOISY.y, method="predict_proba")
    stored = chances[:, ::-1], fitted(NOISY).predict_proba(TEST[FEATURES])[:, ::-1]
    options = {"probabilities": stored, "classes": ["yes", "no"], "verified": "test"}
    repair = datablame.Study(None, NOISY, TEST, label="y", **options).repair()
    assert repair.gain.accuracy_after > repair.gain.accuracy_before + 0.05
    assert accuracy(repair.data) > accuracy(NOISY) + 0.05
    assert "stand-in" in repair.summary
    assert any("stand-in's: the default" in note for note in repair.notes)
    assert pickle.loads(pickle.dumps(repair._plan)).summary == repair.summary


def test_the_command_edits_only_the_logged_lines_and_spares_its_inputs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train = NOISY.assign(y=NOISY.y.replace("yes", "=1+1"))
    train.to_csv("train.csv", sep=";", index=False)
    TEST.assign(y=TEST.y.replace("yes", "=1+1")).to_csv("test.csv", index=False)
    words = ["repair", "train.csv", "--test", "test.csv", "--label", "y", "--verified", "test", "--out"]
    with pytest.raises(datablame.OptionError, match="overwrite an input"):
        app([*words, "test.csv"], standalone_mode=False)
    app([*words, "out.csv", "--report", "out.html"], standalone_mode=False)

    old, new = (np.array((tmp_path / name).read_text().splitlines()[1:]) for name in ("train.csv", "out.csv"))
    log, summary = pd.read_csv("out.changes.csv"), capsys.readouterr().out.splitlines()[0]
    assert log["row"].tolist() == np.flatnonzero(old != new).tolist()
    assert set(log["new"]) <= {"'=1+1", "no"}
    assert summary.startswith(f"Relabelled {len(log)} rows.")
    assert summary in (tmp_path / "out.html").read_text("utf-8")


def test_rows_that_a_ranking_for_the_test_rows_picked_gain_only_optimistically():
    study = datablame.Study(fitted(TRUE), TRUE, table(60, 3), label="y")
    study.decide(drop=study.influence(joint=True).harmful(30).index)
    repair = study.repair()
    assert len(repair.data) == len(TRUE) - 30
    assert repair.gain.optimistic
    assert "may have helped to choose" in repair.summary


def test_measurements_that_tell_the_classes_apart_are_only_questioned_and_a_renamed_label_is_dropped():
    iris = load_iris(as_frame=True).frame.rename(columns={"target": "y"}).sample(frac=1, random_state=0)
    train, test = iris[np.arange(150) % 5 < 3], iris[3::5]
    assert datablame.Study(fitted(train), train, test, label="y").repair().data.equals(train)
    study = datablame.Study(None, *(rows.assign(code=rows.y.str.len()) for rows in (TRUE, TEST)), label="y")
    assert study.repair().data.equals(TRUE)
    assert study.repair().gain.verdict == "honest"


def test_a_repair_of_pictures_moves_a_misfiled_one_to_its_class(tmp_path):
    photos, checked = examples.photos(), {f"{name}/new.png": examples.picture(name, 7) for name in ("blue", "red")}
    checked |= {name.replace("/", "/new"): one for name, one in examples.photos(30).items() if name not in photos}
    train, test = (examples.zipped(tmp_path / name, files) for name, files in (("a.zip", photos), ("b.zip", checked)))
    study = datablame.Study(None, train, test, encoder="none")
    study.decide({"red/0.png": "blue"}, drop=["green/1.png"])
    repair = study.repair()
    assert repair.gain.after < repair.gain.before
    assert sorted(repair.log["row"]) == ["green/1.png", "red/0.png"]
    repair.export(tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        folders = {archive.read(name): name.split("/")[0] for name in archive.namelist()}
    expected = {one: name.split("/")[0] for name, one in photos.items() if name != "green/1.png"}
    assert folders == expected | {photos["red/0.png"]: "blue"}
    assert not repair.study.label_issues()["flagged"].any()


def test_a_review_is_promised_to_correct_labels_only_where_some_are_known_to_be_wrong():
    def promises(study):
        return [int(note.split("about ")[1].split()[0]) for note in study.repair().notes if "would correct" in note]

    heavy_tails = TRUE.assign(y=TRUE.a + 0.3 * np.random.default_rng(0).standard_t(4, len(TRUE)))
    sound = datablame.Study(None, heavy_tails, label="y")
    assert sound.label_issues()["score"].nlargest(100).sum() > 1
    assert promises(sound) == []

    study = datablame.Study(None, NOISY, label="y")
    study.decide(TRUE.y[study.to_review(60)])
    asked = study.to_review(100)
    assert promises(study) == [pytest.approx((study.repair().data.y[asked] != TRUE.y[asked]).sum(), abs=10)]


def test_many_classes_have_no_threshold_to_move():
    train, test = (rows.assign(y=np.digitize(rows.a, [-0.5, 0.5]).astype(str)) for rows in (TRUE, TEST))
    study = datablame.Study(None, train, test, label="y")
    study.decide(drop=train.index[:1])
    assert study.repair().baselines.index.tolist() == ["only rebalancing the classes"]


def test_check_gives_each_reason_once(tmp_path, capsys):
    TRUE.head(30).to_csv(tmp_path / "few.csv", index=False)
    app(["check", str(tmp_path / "few.csv"), "--label", "y"], standalone_mode=False)
    assert capsys.readouterr().out.count("usable targets are too few") == 1


def test_a_repair_that_changes_nothing_keeps_the_model():
    x, y = load_iris(return_X_y=True)
    model = RandomForestClassifier(20, random_state=np.random.RandomState(0)).fit(x[::2], y[::2])
    study = datablame.Study(model, (x[::2], y[::2]), (x[1::2], y[1::2]))
    repair = study.repair(skip=list(study.repair().steps.index))
    np.testing.assert_array_equal(repair.study.model.predict_proba(x), model.predict_proba(x))


def test_skipped_decisions_stay_out_of_a_repair_that_changes_nothing():
    study = datablame.Study(None, load_iris(return_X_y=True))
    study.decide({0: 2}, drop=[5])
    assert study.repair(skip=["decisions"]).study.decisions().empty
