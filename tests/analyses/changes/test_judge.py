"""Who judges a change, the control, leaks, and that every front end shows the one verdict."""

import html
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, make_scorer, precision_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

from datablame import Gain, Study, _service
from datablame.analyses.changes import judge, refits
from datablame.analyses.changes.change import Drop, as_arguments
from datablame.context import measures
from datablame.jobs.requests import FindingRequest, WhatIfRequest
from datablame.wording import Scale
from datablame_app.cli.commands import app
from tests import examples, planted


def flipped_penguins():
    table = pd.read_csv(examples.SAMPLES / "penguins.csv")
    truth, names = table["species"].copy(), sorted(table["species"].unique())
    wrong = table.sample(24, random_state=0).index
    table.loc[wrong, "species"] = truth[wrong].map(dict(zip(names, np.roll(names, 1), strict=True)))
    return table, truth[wrong]


@pytest.mark.parametrize("action", ["relabel", "drop"])
def test_held_out_rows_are_not_judged_by_the_labels_that_were_corrected(action):
    table, truth = flipped_penguins()
    study = Study(None, table, label="species")
    change = {"relabel": truth} if action == "relabel" else {"drop": truth.index}
    gain = study.what_if(**change).attrs["gain"]
    assert gain.after < gain.before / 2 and gain.verdict in ("better", "optimistic")
    labels = study.corrected(**change).predictions()["label"]
    held_out = truth.index.intersection(study.predictions().index)
    assert len(held_out) and labels.reindex(held_out).dropna().to_dict() == (
        truth[held_out].to_dict() if action == "relabel" else {}
    )


def test_a_models_own_suggestions_do_not_vouch_for_it():
    table, _ = planted.tables(rows=1500, tests=0)
    study = Study(None, table[[*planted.FEATURES, "y"]], label="y")
    predicted = pd.concat([study.predictions(), study.predictions("train")])["predicted"]
    assert study.what_if(relabel=predicted).attrs["gain"].verdict == "optimistic"


def test_with_nothing_left_to_judge_by_it_says_so():
    table, _ = planted.tables(rows=60, tests=0)
    gain = Study(None, table[[*planted.FEATURES, "y"]], label="y").what_if(relabel=1 - table["y"]).attrs["gain"]
    assert gain.verdict == "too few rows to tell" and str(gain).startswith("Too few")


def test_dropping_a_sound_kind_of_row_is_still_judged_by_its_held_out_rows():
    table = pd.read_csv(examples.SAMPLES / "penguins.csv")
    study = Study(None, table, label="species")
    assert study.what_if(drop={"species": "Gentoo"}).attrs["gain"].verdict == "worse"


@pytest.mark.parametrize("leaked", [40, 200])
def test_dropping_a_leak_makes_the_score_honest(leaked):
    train, test = planted.tables(rows=300, tests=200)
    leaky = pd.concat([train, test[:leaked].set_axis(range(1000, 1000 + leaked))])
    model = ExtraTreesClassifier(20, min_samples_leaf=2, random_state=0)
    study = planted.study(leaky, test, model)
    gain = study.what_if(drop=leaky.index[300:]).attrs["gain"]
    honest = log_loss(test["y"], planted.fit(train, model).predict_proba(test[planted.FEATURES]))
    assert gain.verdict == "honest" and gain.before < gain.after == pytest.approx(honest)
    assert str(gain).startswith("The old score was flattered, and this one is honest")
    assert "flatter" not in str(replace(gain, metrics=gain.metrics.assign(gain=0.1)))

    spoiled = study.what_if(drop=leaky.index[300:], relabel=1 - train["y"][:120]).attrs["gain"]
    assert spoiled.verdict == "worse" and "Without the leak, the honest" in str(spoiled)


def test_no_score_is_honest_while_a_column_still_leaks():
    train, test = (part.assign(answer=part["y"], copy=1 - part["y"]) for part in planted.tables(rows=300, tests=200))
    study = Study(None, train, test, "y")
    part, whole = (study.what_if(drop_columns=names).attrs["gain"] for names in (["answer"], ["answer", "copy"]))
    assert part.verdict != "honest" and "flattered" not in str(part) and "still leaks from 'copy'" in str(part)
    assert str(whole).startswith("The old score was flattered")
    assert "flattered" not in replace(whole, metrics=whole.metrics.assign(gain=0.0)).opening


def test_a_clear_but_slight_gain_is_told_the_same_everywhere():
    metrics = pd.DataFrame({"gain": [0.001]})
    gain = Gain("log loss", 1.0, 0.999, 0.0005, 0.0015, 9000, False, "better", Scale("loss"), metrics=metrics)
    assert str(gain).startswith("The gain is clear but small") and gain.outcome == "the gain is clear but small"


def test_a_gain_that_random_rows_share_is_called_so():
    """The training rows have too few positives, so dropping any negatives helps."""
    train, test = planted.tables(rows=2000, tests=1500)
    train = train.drop(train.index[train["y"] == 1][200:])
    negatives = train.index[(train["y"] == 0) & (train["source"] != "A")]
    study = planted.study(train, test)
    gain = study.what_if(drop=negatives).attrs["gain"]
    assert gain.low > 0 and gain.verdict == "no better than random"
    assert gain.control == pytest.approx(gain.size, rel=0.3)
    assert not study.causes()["confirmed"].any()


def test_the_control_still_runs_where_a_leaking_column_goes_too():
    train, test = (part.assign(answer=part["y"]) for part in planted.tables(rows=2000, tests=1500))
    train = train.drop(train.index[train["y"] == 1][200:])
    study = Study(None, train, test, "y", ignore=list(train.columns.difference([*planted.FEATURES, "answer", "y"])))
    negatives = train.index[(train["y"] == 0) & (train["source"] != "A")]
    assert study.what_if(drop=negatives, drop_columns=["answer"]).attrs["gain"].verdict == "no better than random"


def test_dropping_labels_that_are_a_code_for_missing_is_no_mere_shift_of_the_balance():
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600)})
    table["y"] = 20 + 3 * table["x"] + np.random.default_rng(1).normal(size=600)
    table.loc[:59, "y"] = -999
    assert Study(None, table[:400], table[400:], "y").what_if(drop=range(60)).attrs["gain"].verdict == "better"


def test_a_verdict_that_is_kept_serves_only_its_own_scorer_and_positive_class():
    train, test = planted.tables(rows=300, tests=200)
    columns = [*planted.FEATURES, "y"]
    questions = [(None, make_scorer(recall_score)), (None, make_scorer(precision_score)), (1, "recall"), (0, "recall")]
    figures = []
    for positive, measure in questions:
        study = Study(None, train[columns], test[columns], "y", positive=positive)
        metric, change = measures.sliced_metric(study._context, measure), Drop(np.arange(20))
        figures.append(judge.judge(study._context, change, metric).rows)
        judge.propose(study._context, change, metric)
    assert figures == [100] * 4  # A proposal's verdict is on all 200.


def test_a_gain_that_costs_another_metric_is_mixed():
    train, test = planted.tables()
    missed = train.index[(train["source"] == "C") & (train["y"] == 1)]
    study = planted.study(train.assign(y=train["y"].mask(train.index.isin(missed), 0)), test)
    gain = study.what_if(relabel=train["y"][missed]).attrs["gain"]
    assert gain.verdict == "mixed" and "precision from" in str(gain)


def test_the_card_what_if_the_repair_the_report_and_check_give_one_verdict(tmp_path):
    train, test, group = planted.flipped()
    files = [tmp_path / "train.csv", tmp_path / "test.csv"]
    for table, file in zip((train, test), files, strict=True):
        table.to_csv(file, index=False)
    opened = _service.OpenStudy.load(
        _service.Draft.from_files("T", *files, label="y", ignore=["source", "region"]).keep()
    )
    card = FindingRequest(kind="causes").run(opened.context)
    assert card.rows == group.tolist() and card.gain.verdict == "better" and card.gain.rows == len(test)

    study = Study.open(opened.path)
    study.influence(joint=True)  # It had no part in choosing this change.
    assert study.what_if(drop=group).attrs["gain"] == card.gain
    _service.Review(opened).decide(group.tolist(), "drop")
    review = _service.Review(opened)
    assert WhatIfRequest(**as_arguments(review.decided)).run(opened.context).gain == card.gain
    repair = study.repair(skip="labels", take="causes")
    assert repair.data.index.equals(train.index.drop(group)) and str(repair.gain) == str(card.gain)
    study.report(tmp_path / "report.html", drop=group)
    report = (tmp_path / "report.html").read_text("utf-8")
    assert report.count(html.escape(str(card.gain))) == 2  # Under the card and under the changes.

    words = f"check {files[0]} --test {files[1]} --label y --ignore source --ignore region".split()
    checked = json.loads(
        CliRunner().invoke(app, [*words, "--json"], env={"DATABLAME_HOME": str(tmp_path / "other")}).stdout
    )
    assert next(one for one in checked["findings"] if one["kind"] == "causes")["gain"]["summary"] == str(card.gain)


@pytest.mark.parametrize(("max_features", "seeds"), [(1.0, 1), (0.5, 3)])
def test_a_booster_is_refitted_under_other_seeds_only_if_they_change_it(max_features, seeds):
    train, test = examples.problem("numbers", rows=80)
    model = HistGradientBoostingRegressor(max_iter=5, max_features=max_features, random_state=0).fit(*train)
    assert len(refits.refitted(Study(model, train, test)._context, Drop([3])).by_seed) == seeds


def test_a_column_of_text_that_the_test_file_leaves_empty_does_not_stop_a_verdict(tmp_path):
    train, test = examples.frames("numbers", rows=60)
    train["worker"] = [f"w{row % 5}" for row in train.index]
    test.assign(worker=np.nan).to_csv(tmp_path / "test.csv", index=False)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["worker"]), remainder="passthrough")
    model = make_pipeline(encoder, HistGradientBoostingRegressor(max_iter=5)).fit(train.drop(columns="y"), train["y"])
    assert np.isfinite(Study(model, train, tmp_path / "test.csv", label="y").what_if(drop=[3]).estimated).all()
