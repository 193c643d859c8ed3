"""The overview orders its findings by cost, and the report and the command line tell the same story."""

import html
import json

import pandas as pd
from typer.testing import CliRunner

from datablame import Study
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
    assert compared["summary"] in run("diff", *files)


def test_nothing_found_says_what_was_looked_for_and_what_could_not_be():
    train, test = planted.tables(classes=False, rows=300, tests=300)
    overview = planted.study(train, test).overview()
    assert overview.attrs["summary"].startswith("No fault was found. Looked for") and not overview["found"].any()
    without_test = planted.study(train, None).overview()
    assert without_test.attrs["summary"].endswith("cannot show: weak slices, harmful groups of rows.")
