"""What a repair owes to the user's decisions, and who may judge it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import datablame
from datablame.analyses.diagnoses.labels import review, true_labels
from datablame.analyses.overview import findings
from tests import planted


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), [f"r{seed}-{n}" for n in range(rows)], ["a", "b", "c"])
    return frame.assign(y=np.where(frame.a + frame.b + 0.3 * random.normal(size=rows) > 0, "yes", "no"))


TRUE, TEST = table(200, 1), table(60, 2)


def test_a_label_that_was_decided_stays_decided_in_the_repaired_study():
    study = datablame.Study(None, TRUE, TEST, label="y")
    odd, kept, dropped = (TRUE.a + TRUE.b).idxmax(), TRUE.index[150], TRUE.index[0]
    study.decide({odd: "no", kept: TRUE.y[kept]}, drop=[dropped])
    again = study.repair().study
    assert set(again.decisions().index) == {odd, kept}
    assert not again.label_issues().at[odd, "flagged"]


def test_a_verified_label_does_not_shield_a_copy_of_a_test_row():
    train = pd.concat([TRUE, TEST.head(30).rename("copy of {}".format)])
    repair = datablame.Study(None, train, TEST, label="y", verified=train.index).repair()
    assert repair.data.equals(TRUE)


def test_accepting_suggestions_in_bulk_does_not_let_verified_rows_judge_what_they_taught():
    noisy = TRUE.assign(y=TRUE.y.where(TRUE.c < 0.4, "no"))
    study = datablame.Study(None, noisy, TEST, label="y", verified="test")
    context, issues = study._context, study.label_issues().loc[noisy.index]
    rows = np.flatnonzero(issues["flagged"])
    accepted = review.decisions_for(context.raw_rows, rows, "relabel", issues["suggested"].iloc[rows], bulk=True)

    folds = findings.find(context.reviewed(tuple(accepted)), "labels").proposals[0].folds
    data = context.raw_rows
    is_changed = [fold.change.corrections(data).touched(data)[rows] for fold in folds]
    others = [np.delete(np.arange(len(TEST)), fold.judges) for fold in folds]
    is_flagged = [true_labels.learned_from(context, targets=targets).wrong[rows] > 0.5 for targets in others]
    assert not np.all(is_flagged)
    assert np.array_equal(is_changed, is_flagged)


def fitted(frame):
    return LinearRegression().fit(frame.drop(columns="y"), frame.y)


def test_test_rows_whose_label_is_a_code_for_missing_do_not_judge():
    train, test = (rows.assign(y=rows.a + rows.b + np.sin(7 * rows.c)) for rows in (TRUE, table(200, 2)))
    train.iloc[::5, -1] = test.iloc[::5, -1] = -999
    repair = datablame.Study(fitted(train), train, test, label="y").repair()
    train, test = (rows[rows.y != -999] for rows in (train, test))
    assert repair.data.equals(train)
    assert repair.gain.rows == len(test)
    assert repair.gain.after == pytest.approx(np.mean((fitted(train).predict(test[["a", "b", "c"]]) - test.y) ** 2))


@pytest.mark.parametrize("leak", ["rows", "columns"])
def test_a_leak_whose_mending_would_leave_nothing_is_left_out(leak):
    if leak == "rows":
        train = test = TEST.assign(y=TEST.a + np.sin(7 * TEST.c))
    else:
        train, test = (pd.DataFrame({"inches": x.a, "cm": 2.54 * x.a, "y": 3 * x.a}) for x in (TRUE, TEST))
    repair = datablame.Study(fitted(train), train, test, label="y").repair()
    assert repair.steps.at["leaks", "state"] == "left out"
    assert repair.data.shape[1] == train.shape[1]


def test_a_handful_of_rows_that_were_ranked_for_verified_rows_gain_only_optimistically():
    train, test = (rows.assign(y=np.sin(99 * rows.c)) for rows in (TRUE.head(20), table(150, 2)))
    study = datablame.Study(fitted(train), train, test, label="y", verified="test")
    study.decide(drop=study.influence(joint=True).harmful(3).index)
    assert study.what_if().attrs["gain"].verdict == "optimistic"
    assert study.repair().gain.optimistic


@pytest.mark.parametrize(("zeros", "states"), [(2, []), (4, ["offered"]), (40, ["taken"])])
def test_zeros_are_emptied_unasked_only_if_the_overview_calls_them_a_fault(zeros, states):
    table = planted.tables(rows=900, tests=0)[0].assign(calls=np.random.default_rng(3).poisson(100, 900))
    table.loc[: zeros - 1, "calls"] = 0
    study = datablame.Study(None, table, label="y")
    assert study.repair().steps["state"].filter(like="values").tolist() == states
    assert study.overview()["fault"]["values"] == (states == ["taken"])
