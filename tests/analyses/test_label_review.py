"""The audit with help: verified rows, a simulated review, and annotators. Every error here is planted."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from datablame import DataError, OptionError, Study, UnavailableError
from datablame.analyses.diagnoses.labels import label_issues, review, true_labels
from datablame.store.decisions import History


def table(rows, seed):
    """The true labels, and given ones in which a whole corner of the cats is called dogs."""
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    true = pd.DataFrame(x, columns=list("abc")).assign(y=np.where(x[:, 0] > 0, "cat", "dog"))
    return true, true.assign(y=true["y"].mask(x[:, 1] > 0.5, "dog"))


TRUE, GIVEN = table(400, 0)
WRONG = TRUE["y"] != GIVEN["y"]
TRUE_TEST, NOISY_TEST = table(200, 1)


def f1(flagged, wrong=WRONG):
    return 2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())


def holds(issues, count):
    return issues.attrs["estimated_range"][0] <= count <= issues.attrs["estimated_range"][1]


@cache
def verified_study():
    return Study(None, GIVEN, TRUE_TEST, label="y", verified="test")


def test_verified_test_rows_reveal_a_mistake_that_similar_rows_share():
    alone, helped = Study(None, GIVEN, TRUE_TEST, label="y").label_issues(), verified_study().label_issues()
    assert f1(alone["flagged"]) < 0.2 < 0.8 < f1(helped["flagged"])
    assert holds(alone, WRONG.sum()) and holds(helped, WRONG.sum())
    assert np.ptp(helped.attrs["estimated_range"]) < 0.6 * np.ptp(alone.attrs["estimated_range"])


def test_test_labels_as_noisy_as_the_training_ones_teach_nothing():
    told, alone = (Study(None, GIVEN, NOISY_TEST, label="y", verified=one).label_issues() for one in ("test", None))
    assert told["flagged"].sum() <= alone["flagged"].sum() + 2


def test_verified_rows_with_other_class_shares_are_warned_of():
    test = TRUE_TEST[(TRUE_TEST["y"] == "cat") | (TRUE_TEST.index < 30)]
    issues = Study(None, TRUE, test, label="y", verified="test").label_issues()
    assert any("not like the training rows" in warning for warning in issues.attrs["warnings"])
    assert holds(issues, 0)


@pytest.mark.parametrize("form", ["ids", "file", "split"])
def test_verified_training_rows_are_right_and_teach_the_audit(form, tmp_path):
    both = pd.concat([GIVEN, TRUE_TEST], ignore_index=True)
    (tmp_path / "ids.txt").write_text("\n".join(map(str, range(400, 600))))
    options = {"verified": {"ids": range(400, 600), "file": tmp_path / "ids.txt", "split": "test"}[form]}
    if form == "split":
        both["part"], options["split"] = np.where(both.index < 400, "train", "test"), "part"
    issues = Study(None, both, label="y", **options).label_issues()
    assert (issues["score"][400:] == 0).all()
    assert f1(issues["flagged"][:400]) > 0.6


def test_recorded_facts_may_be_surprising_but_are_never_wrong():
    x = np.linspace(0, 1, 40)[:, None]
    y = 2 * x[:, 0] + np.random.default_rng(0).normal(0, 0.05, 40) + 3 * (np.arange(40) == 7)
    study = Study(None, (x, y), verified="all")
    issues = study.label_issues()
    assert (issues["surprise"].idxmax(), issues.attrs["estimated_range"], study.to_review()) == (7, (0, 0), [])
    assert not issues["flagged"].any() and (issues["suggested"] == y).all()


def test_new_labels_decided_earlier_are_set_aside_once_all_labels_are_facts():
    earlier, study = (Study(None, GIVEN[:80], TRUE_TEST, label="y", verified=one) for one in (None, "all"))
    new = TRUE["y"][:80][WRONG[:80]]
    earlier.decide(new)
    with pytest.raises(OptionError, match="kept or dropped"):
        study.decide(new)
    study._context = study._context.reviewed(earlier._context.definition.decisions)
    issues, repair = study.label_issues(), study.repair()
    assert issues.attrs["estimated_range"] == (0, 0) and (issues["suggested"] == issues["label"]).all()
    assert "relabel" not in set(repair.log["action"]) and len(study.decisions()) == len(new)
    assert all(any("not used" in one for one in warnings) for warnings in (issues.attrs["warnings"], repair.warnings))


def test_verified_numbers_reveal_a_shared_shift():
    x = np.random.default_rng(0).normal(size=(500, 2))
    true, shifted = x[:, 0] + np.random.default_rng(1).normal(0, 0.1, 500), x[:300, 1] > 0.8
    issues = Study(None, (x[:300], true[:300] - 3 * shifted), (x[300:], true[300:]), verified="test").label_issues()
    assert f1(issues["flagged"], shifted) > 0.8


def test_a_review_mends_rows_that_it_never_asked_about_and_is_saved(tmp_path):
    study = Study(None, GIVEN, TRUE_TEST, label="y")
    for _ in range(4):
        asked = study.to_review(20)
        assert len(set(asked) - set(study.decisions().index)) == 20
        study.decide(TRUE["y"][asked])
    issues, asked = study.label_issues(), study.decisions().index
    assert (issues["score"][asked] == WRONG[asked]).all()
    assert (issues["suggested"] != TRUE["y"]).sum() < (WRONG.sum() - WRONG[asked].sum()) / 2
    assert holds(issues, WRONG.sum()) and "random checks would make that ±" in issues.attrs["summary"]
    study.save(tmp_path / "s.datablame")
    again = Study.open(tmp_path / "s.datablame")
    pd.testing.assert_frame_equal(again.label_issues(), issues)
    assert again.to_review() == study.to_review()

    study.decide(TRUE["y"])
    assert study.label_issues().attrs["estimated_range"] == (WRONG.sum(), WRONG.sum())


def test_the_range_holds_the_count_even_where_the_features_say_nothing_of_the_mistakes():
    study, held = Study(None, GIVEN, TRUE_TEST, label="y"), []
    for seed in range(100, 120):
        wrong = pd.Series(np.random.default_rng(seed).random(400) < 0.25)
        truth = GIVEN["y"].mask(wrong, GIVEN["y"].map({"cat": "dog", "dog": "cat"}))
        study._context = study._context.reviewed(())
        study.decide(truth[study.to_review(80, order="random")])
        issues = study.label_issues()
        held.append(holds(issues, wrong.sum()))
        assert np.ptp(issues.attrs["estimated_range"]) < 100
    assert sum(held) >= 17


def test_random_flips_across_a_sharp_border_are_plain_and_a_few_careless_answers_do_not_undo_that():
    is_flipped = TRUE.index % 5 == 0
    given = TRUE.assign(y=TRUE["y"].mask(is_flipped, TRUE["y"].map({"cat": "dog", "dog": "cat"})))
    study = Study(None, given, TRUE_TEST, label="y")
    issues = study.label_issues()
    least, most = issues.attrs["estimated_range"]
    assert f1(issues["flagged"], is_flipped) > 0.9 and least > 40
    study.decide(given["y"][study.to_review(3, order="likeliest")])
    for _ in range(4):
        study.decide(TRUE["y"][study.to_review(3, order="random")])
        low, high = study.label_issues().attrs["estimated_range"]
        assert 0.6 * least < low <= is_flipped.sum() <= high <= most


def test_answering_only_the_wrong_rows_makes_no_sample():
    study = Study(None, GIVEN, TRUE_TEST, label="y")
    asked = pd.Index(study.to_review(100, order="random"))
    study.decide(TRUE["y"][asked[WRONG[asked]]])
    assert label_issues.issues(study._context).count.basis == "scores"


def test_accepting_in_bulk_is_no_evidence_but_is_honoured():
    context = verified_study()._context
    bulk = History(tuple(review.decisions_for(context.raw_rows, range(50), "relabel", ["cat"] * 50, bulk=True)))
    changed = History(tuple(one for one in bulk.decisions if one.action == "relabel"))
    before, after = true_labels.estimate(context), true_labels.estimate(context, history=changed)
    np.testing.assert_array_equal(after.wrong, before.wrong)
    assert (context.raw_rows.classes[after.labels()[[one.position for one in changed.decisions]]] == "cat").all()


def test_labels_keep_each_classes_expected_count_and_follow_only_the_given_targets():
    context = verified_study()._context
    estimate = true_labels.learned_from(context, targets=np.arange(100))
    np.testing.assert_allclose(np.bincount(estimate.labels()), estimate.probabilities.sum(axis=0), atol=1)
    other = Study(None, GIVEN, pd.concat([TRUE_TEST[:100], NOISY_TEST[100:]]), label="y", verified="test")
    alike = true_labels.learned_from(other._context, targets=np.arange(100))
    np.testing.assert_allclose(alike.wrong, estimate.wrong, atol=1e-5)


def crowd(votes_each):
    """Two of five annotators guess, and the classes overlap."""
    random = np.random.default_rng(0)
    truth = random.integers(2, size=400)
    rows = np.repeat(np.arange(400), votes_each)
    who = np.concatenate([random.permutation(5)[:votes_each] for _ in range(400)])
    said = np.where(random.random(len(rows)) < np.where(who < 2, 0.5, 0.03), 1 - truth[rows], truth[rows])
    votes = pd.DataFrame({"row": rows, "annotator": np.array(list("pqrst"))[who], "label": said})
    frame = pd.DataFrame(random.normal(size=(400, 2)) + 1.8 * truth[:, None], columns=["a", "b"])
    return frame.assign(y=said[::votes_each]), votes, truth


def test_votes_beat_their_majority_and_rank_the_annotators(tmp_path):
    frame, votes, truth = crowd(3)
    votes.to_csv(tmp_path / "votes.csv", index=False)
    Study(None, frame, label="y", votes=tmp_path / "votes.csv").save(tmp_path / "s.datablame")
    study = Study.open(tmp_path / "s.datablame")
    majority = votes.groupby("row")["label"].median()
    assert (study.label_issues()["consensus"] != truth).sum() < (majority != truth).sum() / 2
    real, found = (votes["label"] != truth[votes["row"]]).groupby(votes["annotator"]).mean(), study.annotators()
    assert set(found.index[:2]) == {"p", "q"} and "1 for 0" in found["confusions"]["p"]
    assert real[found.index].between(found["low"], found["high"]).all()
    assert study.corrected(drop=range(100)).annotators()["rows"].sum() == 900


@pytest.mark.parametrize("ignore", [None, ["worker_id"]])
def test_a_column_that_names_the_annotator_is_used(ignore):
    frame, votes, truth = crowd(1)
    study = Study(None, frame.assign(worker_id=votes["annotator"]), label="y", ignore=ignore)
    assert f1(study.label_issues()["flagged"], frame["y"] != truth) > 0.7
    assert set(study.annotators().index[:2]) == {"p", "q"}
    assert set(votes["annotator"][study.to_review(30, annotator="q")]) == {"q"}


def test_annotators_who_are_all_right_get_no_flags():
    frame, votes, truth = crowd(1)
    assert Study(None, frame.assign(y=truth, rater=votes["annotator"]), label="y").label_issues()["flagged"].sum() <= 4


def test_small_counts_and_labels_that_the_users_model_predicts_are_not_wrong():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 2))
    counts = random.poisson(np.exp(3.5 + 1.3 * x[:, 0])) + 1.0
    assert Study(None, (x, counts), task="regression").label_issues()["flagged"].sum() <= 1
    parts = random.lognormal(0, 2, size=(500, 2))
    model = LinearRegression().fit(parts, parts.sum(axis=1))
    assert Study(model, (parts, parts.sum(axis=1))).label_issues()["score"].max() < 0.1


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda: Study(None, GIVEN, label="y", verified="test"), OptionError, "no test rows"),
        (lambda: Study(None, GIVEN, label="y", verified="tset"), OptionError, "test, all"),
        (lambda: Study(None, GIVEN, label="y", verified=[999]), OptionError, "no row 999"),
        (lambda: Study(None, GIVEN, label="y", votes=[1]), OptionError, "give a table"),
        (lambda: Study(None, GIVEN, label="y", votes=GIVEN), DataError, "no column 'row'"),
        (lambda: Study(None, GIVEN, label="y", votes=crowd(1)[1]), OptionError, "no class"),
        (lambda: Study(None, GIVEN, label="y").annotators(), UnavailableError, "set votes"),
        (lambda: verified_study().to_review(-1), OptionError, "whole number"),
        (lambda: verified_study().to_review(order="best"), OptionError, "no order"),
        (lambda: verified_study().decide([1]), OptionError, "map row ids"),
        (lambda: verified_study().decide({0: "cat", 1: "owl"}), OptionError, "no class"),
        (lambda: verified_study().decide({0: "cat"}, drop=[0]), OptionError, "both"),
        (lambda: verified_study().decide(drop={"y": "cat"}), OptionError, "too few"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_recorded(act, error, words):
    with pytest.raises(error, match=words):
        act()
    assert verified_study().decisions().empty
