"""A changed population is told from changed labelling, and neither is found in a random split."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from datablame import Study
from datablame.analyses.diagnoses.drift.finding import _is_a_period
from datablame.analyses.overview import findings
from tests import planted


def drift(train, test, **options):
    return findings.find(planted.study(train, test, **options)._context, "drift")


@pytest.mark.parametrize("classes", [True, False])
def test_a_random_split_has_no_drift(classes):
    finding = drift(*planted.tables(classes=classes, rows=400, tests=400))
    assert finding.state == "clear" and "time column" in finding.blind_spot


def test_labels_that_differ_among_like_rows_are_changed_labelling():
    train, test = planted.tables(rows=600, tests=600)
    train["y"] *= np.arange(600) % 2
    finding = drift(train, test)
    assert f"{train['y'].mean():.0%} in the training rows and {test['y'].mean():.0%} in the test" in finding.summary
    assert (
        finding.state == "fault" and finding.summary.remedy.setting == "verified" and "labels" not in finding.explains
    )

    weights = train["y"].map(test["y"].value_counts(normalize=True) / train["y"].value_counts(normalize=True))
    models = planted.fit(train), LogisticRegression().fit(train[planted.FEATURES], train["y"], weights)
    before, after = (log_loss(test["y"], model.predict_proba(test[planted.FEATURES])) for model in models)
    assert finding.cost == pytest.approx(before - after, rel=0.05)


def test_rows_that_differ_only_in_who_labelled_them_do_not_explain_wrong_labels_away():
    train, test = planted.tables(rows=600, tests=600)
    train["y"] *= np.arange(600) % 2
    train, test = train.assign(worker=np.tile(list("pqr"), 200)), test.assign(worker="expert")
    columns = [*planted.FEATURES, "worker", "y"]
    finding = findings.find(Study(None, train[columns], test[columns], label="y")._context, "drift")
    assert "labelled differently" in finding.summary and "labels" not in finding.explains


def test_a_population_that_moves_over_time_explains_the_other_findings():
    table = planted.tables(rows=1600, tests=0)[0]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1600) // 4, "D")
    table["a"] += np.linspace(-1.5, 1.5, 1600)
    table["y"] = (table["a"] * np.linspace(0, 3, 1600) + table["b"] > np.random.default_rng(0).logistic(size=1600)) * 1
    train, test = table[:1200], table[1200:]
    overview = planted.study(train, test, time="day").overview()
    assert overview.index[0] == "drift" and overview["found"].sum() - overview["found"]["leaks"] == 1
    assert "rose from" in overview.attrs["summary"] and overview["columns"]["drift"] == ["a"]
    later = train[train["day"] >= train["day"].median()]
    chances = planted.fit(later).predict_proba(test[planted.FEATURES])
    assert overview["gain"]["drift"].after == pytest.approx(log_loss(test["y"], chances), rel=1e-3)


def test_a_shift_that_one_faulty_group_makes_is_that_groups():
    train, test = planted.tables(rows=900, tests=900)
    train.loc[train["source"] == "C", "y"] = 0
    overview = planted.study(train, test).overview()
    assert (
        overview.index[0] == "causes"
        and not overview["found"]["drift"]
        and "source = C" in overview["summary"]["drift"]
    )


def test_a_rule_that_picks_a_span_of_time_is_a_period_wherever_it_lies():
    train, test = planted.tables(rows=400, tests=40)
    train["day"], test["day"] = np.arange(400), 400
    context = planted.study(train, test, time="day")._context
    spans = {"early": range(100), "middle": range(150, 250), "spread": range(0, 400, 4)}
    periods = [name for name, rows in spans.items() if _is_a_period(context, SimpleNamespace(rows=list(rows)))]
    assert periods == ["early", "middle"]
