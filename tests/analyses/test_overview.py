"""The overview orders its findings by cost, and the report and the command line tell the same story."""

import html
import json
import runpy

import pandas as pd
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

from datablame import Study, _service
from datablame.analyses.diagnoses.causes.confirmation import Cause
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.overview import findings
from datablame.jobs.requests import FindingRequest
from datablame_app.cli import data_check
from datablame_app.cli.commands import app
from tests import planted


def test_one_story_in_python_the_report_and_the_commands(tmp_path):
    old, _ = planted.tables(rows=600, tests=3000)
    train, test, group = planted.flipped(rows=600, tests=3000)
    train = pd.concat([train, test[:10].round(4)]).replace({"region": {"south": "<b>south"}})
    for name, table in {"old": old, "train": train, "test": test}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    study = Study(None, tmp_path / "train.csv", tmp_path / "test.csv", label="y", ignore=["source", "region"])
    overview = study.overview()
    assert overview.index[0] == "causes" and overview["found"]["leaks"]
    assert overview["cost"].dropna().is_monotonic_decreasing and overview["rows"]["leaks"] == list(range(600, 610))
    assert planted.jaccard(overview["rows"]["causes"], group) > 0.95
    assert "source = C and region = <b>south" in overview["summary"]["causes"]

    study.report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert all(html.escape(sentence) in report for sentence in overview["summary"]) and "<b>" not in report

    def run(*words):
        flags = ["--label", "y", "--test", f"{tmp_path}/test.csv", "--ignore", "source", "--ignore", "region"]
        return CliRunner().invoke(app, [*words, *flags], catch_exceptions=False).stdout

    checked = json.loads(run("check", f"{tmp_path}/train.csv", "--json"))
    assert [finding["summary"] for finding in checked["findings"]] == overview["summary"].tolist()
    assert overview["summary"]["causes"] in run("check", f"{tmp_path}/train.csv")
    files = f"{tmp_path}/old.csv", f"{tmp_path}/train.csv"
    compared = json.loads(run("diff", *files, "--json", "--out", f"{tmp_path}/changes.csv"))
    assert compared["causes"][0]["rows"] == group.tolist() and compared["high"] < 0
    assert len(pd.read_csv(tmp_path / "changes.csv")) == len(group) + 10
    printed, worst = run("diff", *files), compared["worst"][0]
    assert compared["summary"] in printed and worst["edit"] in printed
    assert worst["edit"] == f"y: {1 - train['y'][worst['row']]} → {train['y'][worst['row']]}"


def test_gains_that_describe_another_model_say_so_once_in_each_front_end(tmp_path):
    train, test = (table.select_dtypes("number") for table in planted.tables(classes=False, rows=400, tests=300))
    train.iloc[::9, 0] = -999
    model = Ridge().fit(train.drop(columns="y"), train["y"])
    assert not Study(model, train, test, label="y").overview().attrs["warnings"]
    model.alpha = 300
    study = Study(model, train, test, label="y")
    overview = study.overview()
    assert overview["gain"]["values"] and overview["gain"]["causes"] is None
    [warning] = [one for one in overview.attrs["warnings"] if "does not reproduce" in one]

    study.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count(html.escape(warning)) == 1
    assert data_check.run(study, needs_test=False, counts_only=False).warnings.count(warning) == 1


def test_nothing_found_says_what_was_looked_for_and_what_could_not_be():
    train, test = planted.tables(classes=False, rows=300, tests=300)
    overview = planted.study(train, test).overview()
    assert overview.attrs["summary"].startswith("No fault was found. Looked for") and not overview["found"].any()
    without_test = planted.study(train, None).overview()
    assert without_test.attrs["summary"].endswith("cannot show: weak slices, harmful groups of rows, drift.")


def test_a_suspect_that_retraining_does_not_confirm_is_told_and_is_no_fault(monkeypatch):
    train, test, _ = planted.flipped(rows=600, tests=600)
    monkeypatch.setattr(Cause, "is_confirmed", False)
    suspect = findings.find(planted.study(train, test)._context, "causes")
    assert suspect.state == "observation" and "are suspect" in suspect.lead
    assert findings.Overview.of([suspect]).headline == f"No fault was confirmed. {suspect.lead}"


RECIPE = """
from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Drop
from datablame.analyses.diagnoses.finding import Diagnosis, Finding, Proposal


def find(context, metric):
    data = context.raw_rows
    is_blank = data.train.table.isna().any(axis=1).to_numpy()
    if not is_blank.any():
        return Finding(state="clear", summary="No row has a gap.")
    change, summary = Drop.in_training(data, is_blank), f"{is_blank.sum()} rows have a gap."
    gain = judge.propose(context, change, metric)
    rows = data.train.ids[is_blank].tolist()
    finding = Finding(state="fault", summary=summary, rows=rows, proposals=[Proposal(change, summary, gain)])
    return finding.with_cost_of(gain)


DIAGNOSIS = Diagnosis("gaps", "Gaps", "rows with gaps", find)
"""


def test_a_kind_of_finding_is_one_file_and_a_registry_line(tmp_path, monkeypatch):
    (tmp_path / "gaps.py").write_text(RECIPE)
    monkeypatch.setitem(DIAGNOSES, "gaps", runpy.run_path(str(tmp_path / "gaps.py"))["DIAGNOSIS"])
    train, test = planted.tables(rows=300, tests=200)
    train.loc[:39, "y"], train.loc[:39, "source"] = 1 - train["y"][:40], None
    files = [tmp_path / "train.csv", tmp_path / "test.csv"]
    for table, file in zip((train, test), files, strict=True):
        table.to_csv(file, index=False)
    study = Study(None, *files, label="y", ignore="source")
    assert study.overview()["rows"]["gaps"] == list(range(40)) and study.overview()["cost"]["gaps"] > 0
    study.report(tmp_path / "report.html")
    assert "40 rows have a gap." in (tmp_path / "report.html").read_text()
    words = ["check", str(files[0]), "--test", str(files[1]), "--label", "y", "--ignore", "source"]
    assert "- 40 rows have a gap." in CliRunner().invoke(app, words).stdout
    opened = _service.Draft.from_files("T", *files, label="y", ignore=["source"]).keep()
    finding = FindingRequest(kind="gaps").run(_service.OpenStudy.load(opened).context)
    assert finding.title == "Gaps" and len(finding.bars) == 2
