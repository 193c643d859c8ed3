import json
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from datablame import Study
from datablame import _service as service
from datablame_app.cli import main
from tests import examples
from tests.oracles import refits


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    train, test = examples.frames("numbers")
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    joblib.dump(Ridge().fit(train.drop(columns="y"), train["y"]), tmp_path / "model.joblib")
    pd.concat([train.assign(part="train"), test.assign(part="test")]).to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "empty.csv").touch()
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["datablame", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return command


@pytest.mark.parametrize("data", ["train.csv --test test.csv", "all.csv --split part"])
def test_explain_writes_the_influence_on_the_mean_test_loss(run, data):
    assert run(f"explain {data} --label y --model model.joblib --trust --out scores.csv")[0] == 0
    scores = pd.read_csv("scores.csv")
    assert (list(scores), scores["row"].tolist()) == (["row", "score"], list(range(50)))
    np.testing.assert_allclose(
        scores["score"], refits.leave_one_out(Ridge(), *examples.problem("numbers")).mean(axis=0), atol=1e-10
    )


def test_the_wrong_rows_are_warned_of_on_screen_and_in_the_file(run):
    code, _, errors = run("explain all.csv --label y --model model.joblib --trust --out scores.csv")
    assert code == 0
    assert "pass --split part" in errors
    assert pd.read_csv("scores.csv")["warning"].str.contains("does not look fitted").all()


def test_a_methods_options_are_flags(run):
    for k in (1, 9):
        assert run(f"explain train.csv --label y --method knn-shapley --k={k} --utility original --out {k}.csv")[0] == 0
    assert not pd.read_csv("1.csv").equals(pd.read_csv("9.csv"))
    assert "--utility soft-label|original" in run("methods")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain train.csv --label z --out s.csv", "no label column 'z'"),
        ("explain empty.csv --label y --out s.csv", "is empty"),
        ("explain absent.csv --label y --out s.csv", "no file"),
        ("explain train.csv --label y --model model.joblib --out s.csv", "--trust"),
        ("explain train.csv --label y --model test.csv --out s.csv", "not a model file"),
        ("explain train.csv --label y --out train.csv", "overwrite an input"),
        ("explain train.csv --label y --out nowhere/s.csv", "existing folder"),
        ("explain train.csv --label y --method knn-shapley --k many --out s.csv", "whole number"),
        ("explain train.csv --label y --colour red --out s.csv", "no option --colour"),
        ("explain train.csv --label y", "--out"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(run, line, message):
    code, _, errors = run(line)
    assert (code, errors.count("\n")) == (2, 1)
    assert message in errors


def test_help_loads_no_heavy_library():
    code = "import sys, datablame_app.cli; print({'torch', 'pandas', 'sklearn', 'streamlit'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_audit_writes_a_verdict_for_every_row(run):
    frame = pd.read_csv("train.csv")
    frame.loc[7, "y"] += 30
    frame.to_csv("shifted.csv", index=False)
    assert run("audit shifted.csv --label y --report report.html")[0] == 0
    issues = pd.read_csv("shifted-issues.csv")
    assert list(issues)[:5] == ["row", "label", "suggested", "score", "flagged"]
    assert (len(issues), issues["row"][issues["flagged"]].tolist()) == (50, [7])


def test_audit_takes_verified_rows_votes_and_answers(run):
    frame = examples.frames(2)[0]
    frame.to_csv("two.csv", index=False)
    pd.concat([pd.DataFrame({"row": frame.index, "annotator": who, "label": frame["y"]}) for who in "pq"]).to_csv(
        "votes.csv", index=False
    )
    Path("right.txt").write_text("1\n2\n")
    Path("answers.csv").write_text(f"row,label\n3,{1 - frame['y'][3]}\n4,\n")
    flags = "--verified right.txt --votes votes.csv --answers answers.csv"
    status, printed, _ = run(f"audit two.csv --label y {flags} --annotators who.csv --ask 99")
    issues, asked = pd.read_csv("two-issues.csv"), printed.partition("Check next: ")[2].split(", ")
    assert (status, issues["score"][1:4].tolist()) == (0, [0, 0, 1])
    assert set(map(int, asked)) == set(frame.index) - {1, 2, 3}
    assert pd.read_csv("who.csv").set_index("annotator")["rows"].to_dict() == {"p": len(frame), "q": len(frame)}
    assert run(f"audit two.csv --label y {flags} --out answers.csv")[0] == 2


def test_audit_says_when_the_features_say_too_little(run):
    pd.DataFrame({"x": 1, "y": ["a", "b"] * 20}).to_csv("constant.csv", index=False)
    assert "The features say too little" in run("audit constant.csv --label y")[1]


def test_studies_and_the_cache_are_listed_and_deleted(run):
    study = service.OpenStudy.load(service.Draft.from_files("Mine", Path("train.csv"), label="y").keep())
    service.Review(study).decide([0], "drop")
    assert re.fullmatch(rf"{study.id} .* Mine\n", run("studies")[1])
    assert run("studies --delete nothing")[0] == 2
    Study.open(study.path).self_influence()
    assert service.cache.size() > 0
    assert (run("cache --clear")[0], service.cache.size(), len(service.list_studies())) == (0, 0, 1)
    assert run(f"studies --delete {study.id}")[1].startswith("Deleted")
    assert list(Path(study.path).parent.iterdir()) == []


def test_a_files_header_encoding_and_test_sheet_are_flags(run):
    train, test = examples.frames("numbers")
    train.to_csv("bare.csv", index=False, header=False, encoding="utf-16-le")
    bare = f"explain bare.csv --label {train.columns.get_loc('y')} --encoding utf-16-le --out a.csv"
    assert "pass --header 0" in run(bare)[2]
    assert "header" not in run(f"{bare} --header none")[2]
    with pd.ExcelWriter("book.xlsx") as book:
        train.to_excel(book, sheet_name="old", index=False)
        test.to_excel(book, sheet_name="new", index=False)
    assert "set --test-sheet" in run("explain book.xlsx --test book.xlsx --label y --out b.csv")[2]
    run("explain book.xlsx --test-sheet new --label y --out b.csv")
    run("explain train.csv --test test.csv --label y --out c.csv")
    pd.testing.assert_frame_equal(pd.read_csv("b.csv"), pd.read_csv("c.csv"))


@pytest.mark.parametrize(("name", "read"), [("s.json", pd.read_json), ("s.parquet", pd.read_parquet)])
def test_the_file_is_in_the_format_that_its_name_says(run, name, read):
    for out in ("s.csv", name):
        assert run(f"explain train.csv --test test.csv --label y --metric mae --out {out}")[0] == 0
    pd.testing.assert_frame_equal(read(name), pd.read_csv("s.csv"))


def test_check_exits_with_one_past_a_limit(run):
    train, test = examples.frames(2, rows=200, width=5, tests=40)
    opposites = train[:3].assign(y=1 - train["y"])
    leaks = train[10:14].assign(f0=train["f0"] + 1e-4)
    for name, table in (("train", pd.concat([train, opposites])), ("test", pd.concat([test, leaks]))):
        table.to_csv(f"{name}.csv", index=False)
    command = "check train.csv --test test.csv --label y"

    status, printed, _ = run(f"{command} --json --max-leaks 3 --max-conflicts 6 --max-wrong 0.2")
    found = json.loads(printed)
    assert (status, found["conflicts"], found["leaks"], found["failures"]) == (1, 6, 4, ["4 is over --max-leaks 3"])
    assert run(command)[0] == run(f"{command} --max-leaks 4")[0] == 0
    assert run(f"{command} --max-conflicts 0")[0] == 1
    assert run("check train.csv --label z")[0] == 2
    pd.concat([train] * 2).to_csv("twice.csv", index=False)
    train.to_csv("once.csv", index=False)
    held_out = [run(f"check {name}.csv --label y --counts-only --max-leaks 0")[0] for name in ("once", "twice")]
    assert held_out == [0, 1]

    with pd.ExcelWriter("both.xlsx") as book:
        for name in ("train", "test"):
            pd.read_csv(f"{name}.csv").to_excel(book, sheet_name=name, index=False)
    assert "4 is over --max-leaks 3" in run("check both.xlsx --label y --counts-only --max-leaks 3")[1]

    train.assign(outcome=train["y"] * 10 + train["f0"] / 10).to_csv("leaky.csv", index=False)
    assert "Leaking columns:  outcome" in run("check leaky.csv --label y")[1]


@pytest.mark.parametrize("crash", [ValueError("a \x1b[2J cell"), SystemExit(1), SystemExit("stop")])
def test_a_crash_is_never_taken_for_a_failed_gate(run, crash, monkeypatch):
    def fail(*arguments, **keywords):
        raise crash

    monkeypatch.setattr(Study, "__init__", fail)
    status, _, err = run("check train.csv --label y")
    assert status == 2 and "Traceback" in err and "\x1b" not in err
    assert err.splitlines()[-1].startswith("datablame: The command failed")


@pytest.mark.parametrize("command", ["labels --out out.csv", "explain --out out.csv", "check", "labels --id nope"])
def test_a_users_escape_codes_do_not_reach_the_terminal(run, command):
    steer = "\x1b[31m\x9b\x07"
    train = examples.frames(2)[0]
    train = train.assign(y=train["y"].map({0: f"a{steer}", 1: f"b{steer}"}))
    train.assign(**{f"copy{steer}": train["y"]}).to_csv(f"t{steer}.csv", index=False)
    _, out, err = run(f"{command} t{steer}.csv --label y")
    assert err and not re.search("[\x1b\x9b\x07]", out + err)
