"""An export differs from its input in the decided cells and nowhere else."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import datablame
from datablame import Study
from tests import examples

TYPED = (
    'Survey of 2024\r\n\r\ncode;size;kind;note\r\n007;1,50;cat;"a;b"\r\n'
    '008;2,0;dög;=1+1\r\n\r\n009;1,25;cat;"two\r\nlines"\r\n'
    "010;3,75;dög;\r\n011;4,00;;NA\r\n012;1,10;cat; x \r\n013;5,5;dög;y"
)
CHANGES = {"drop": [1], "relabel": {2: "dög", 6: "cat"}}


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("a.csv", "utf-8"), ("a.csv", "utf-8-sig"), ("a.txt", "utf-16"), ("a.csv", "cp1252"), ("a.csv.gz", "utf-8")],
)
def test_delimited_text_keeps_every_other_byte(name, encoding, tmp_path):
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith("gz") else (bytes, bytes)
    (tmp_path / name).write_bytes(pack(TYPED.encode(encoding)))
    Study(None, tmp_path / name, label="kind").save(tmp_path / "study")
    (tmp_path / name).unlink()
    log = Study.open(tmp_path / "study").export(tmp_path / name, **CHANGES)
    expected = TYPED.replace("008;2,0;dög;=1+1\r\n", "").replace("1,25;cat", "1,25;dög").replace("5,5;dög", "5,5;cat")
    assert unpack((tmp_path / name).read_bytes()) == expected.encode(encoding)
    assert log["action"].to_dict() == {1: "drop", 2: "relabel", 6: "relabel"}


@pytest.mark.parametrize("spelling", [("cat", "dog"), (False, True), (-1, 1), (3, 7)])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_each_format_comes_back_with_its_own_spelling(suffix, spelling, tmp_path):
    frame = examples.frames(2, rows=20)[0].round(3)
    frame["y"] = np.array(spelling)[frame["y"]]
    write, read = {
        "csv": (lambda path: frame.to_csv(path, index=False), pd.read_csv),
        "parquet": (frame.to_parquet, pd.read_parquet),
        "jsonl": (
            lambda path: frame.to_json(path, orient="records", lines=True),
            lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
        ),
        "xlsx": (lambda path: frame.to_excel(path, index=False), pd.read_excel),
    }[suffix]
    write(tmp_path / f"in.{suffix}")
    other = spelling[int(frame["y"][5] == spelling[0])]
    Study(None, tmp_path / f"in.{suffix}", label="y").export(tmp_path / f"out.{suffix}", [0, 19], {5: other})
    frame.loc[5, "y"] = other
    pd.testing.assert_frame_equal(read(tmp_path / f"out.{suffix}"), frame[1:19].reset_index(drop=True))


def test_a_workbook_keeps_its_title_and_its_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "notes"
    sheet = book.create_sheet("data")
    for row in [["Survey"], [], ["a", "b", "y"], *([number, number % 3, number * 1.5] for number in range(10))]:
        sheet.append(row)
    book.save(tmp_path / "in.xlsx")
    Study(None, tmp_path / "in.xlsx", label="y").export(tmp_path / "out.xlsx", [1], {2: 99.5})
    after = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (after.worksheets[0]["A1"].value, after["data"]["A1"].value) == ("notes", "Survey")
    assert list(after["data"].values)[3:6] == [(0, 0, 0), (2, 2, 99.5), (3, 0, 4.5)]


def test_a_corrected_study_keeps_its_ids_and_can_be_corrected_again(tmp_path):
    (tmp_path / "a.csv").write_bytes(TYPED.encode())
    again = Study(None, tmp_path / "a.csv", label="kind").corrected(drop=[0])
    assert again.label_issues().index.tolist() == [1, 2, 3, 5, 6]
    again.export(tmp_path / "b.csv", relabel={5: "dög"})
    assert (tmp_path / "b.csv").read_bytes().decode() == TYPED.replace('007;1,50;cat;"a;b"\r\n', "").replace(
        "1,10;cat", "1,10;dög"
    )


@pytest.mark.parametrize(
    "changes", [{"drop": [99]}, {"relabel": {1: "bird"}}, {"drop": [1], "relabel": {1: 0}}, {"relabel": [1]}]
)
def test_a_bad_change_is_refused_and_writes_nothing(changes, tmp_path):
    with pytest.raises(datablame.OptionError):
        Study(None, examples.frames(2)[0], label="y").export(tmp_path / "out.csv", **changes)
    assert not (tmp_path / "out.csv").exists()


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    train, test = examples.frames(2, tests=30)
    train, test = (part.assign(y=np.array(["<script>a</script>", "<img src=x>"])[part["y"]]) for part in (train, test))
    Study(None, train, test, label="y").report(tmp_path / "report.html", drop=[1])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "had no part" in page
    assert not any(part in page for part in ("<script", "<img", "http:", "https:"))
