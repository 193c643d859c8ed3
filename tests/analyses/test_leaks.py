import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from datablame import Study
from datablame.analyses.overview import findings

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(600, 6))).add_prefix("f")
NOISE = RANDOM.normal(size=600)


def leaks(table):
    train, test = table[:450], table[450:]
    model = LinearRegression().fit(train.drop(columns="y"), train["y"])
    return findings.find(Study(model, train, test, "y")._context, "leaks")


def test_a_sum_of_two_columns_is_a_fault_with_the_honest_error():
    table = TABLE.assign(y=TABLE.sum(axis=1) + NOISE, members=3 * RANDOM.normal(size=600))
    finding = leaks(table.assign(guests=table["y"] - table["members"]))
    errors = LinearRegression().fit(TABLE[:450], table["y"][:450]).predict(TABLE[450:]) - table["y"][450:]
    assert (finding.state, finding.columns, finding.gain.verdict) == ("fault", ["members", "guests"], "honest")
    assert finding.gain.after == pytest.approx(np.mean(errors**2))
    assert f"honest test error (RMSE) is {np.mean(errors**2) ** 0.5:.3g}" in finding.summary


def test_a_score_that_rests_on_one_column_is_a_question():
    table = TABLE.assign(y=0.3 * TABLE["f0"] + NOISE)
    finding = leaks(table.assign(duration=table["y"] + 0.6 * RANDOM.normal(size=600)))
    assert (finding.state, finding.columns) == ("observation", ["duration"])
    assert "is it known when you predict?" in finding.proposals[0].question


def test_a_nearly_perfect_score_rests_on_a_column_and_its_stand_in():
    table = pd.concat([TABLE, TABLE[::-1].reset_index(drop=True).add_prefix("g")], axis=1)
    table["y"] = 1.3 * TABLE["f0"] + NOISE
    table["spent"] = table["y"] + 0.2 * RANDOM.normal(size=600)
    finding = leaks(table.assign(share=table["spent"] + 0.2 * RANDOM.normal(size=600)))
    assert (finding.state, finding.columns) == ("observation", ["spent", "share"])


def test_copies_are_a_fault_only_if_the_model_was_fitted_on_them():
    table = TABLE.assign(y=TABLE.sum(axis=1) + NOISE)
    table.iloc[:7] = table.iloc[-7:].to_numpy()
    spared = findings.find(Study(None, table[:450], table[450:], "y")._context, "leaks")
    assert (leaks(table).state, spared.state, spared.rows) == ("fault", "observation", list(range(7)))


@pytest.mark.parametrize(
    ("label", "state", "words"),
    [
        (TABLE.sum(axis=1) + NOISE, "clear", "no column gives the label away"),
        (TABLE.sum(axis=1) + 0.1 * NOISE, "observation", "too good to be true"),
        (NOISE, "observation", "no better than a constant"),
    ],
)
def test_the_score_is_held_against_a_constant(label, state, words):
    finding = leaks(TABLE.assign(y=label))
    assert finding.state == state and words in finding.summary and not finding.proposals


def test_of_columns_that_shuffling_cannot_tell_apart_the_one_that_a_refit_misses_is_named():
    """The model leans hardest on two columns that nearly cancel, and loses little without either."""
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 15))).add_prefix("f")
    table["y"] = table["f0"] + 0.3 * table["f1"] + 0.3 * NOISE
    table["f2"] *= 1.12
    table["f1"] = table["f2"] + 0.3 * table["f1"]
    assert leaks(table).columns == ["f0"]


def test_a_model_that_is_no_better_than_a_constant_is_not_called_a_leak():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcy"))
    finding = findings.find(Study(None, table, label="y")._context, "leaks")
    assert "no better than a constant" in finding.summary
    assert findings.Overview([finding]).coverage() == ["Worth a look: the score."]
