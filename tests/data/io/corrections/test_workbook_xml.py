"""A workbook's export differs in the decided cells and rows alone, or is a new file that says why."""

import io
import zipfile
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from datablame import OptionError, Study
from datablame import _service as service

ROWS = [[f"page {row % 4}", row + 0.5, ["cat", "dog"][row % 2]] for row in range(30)]
DROP, RELABEL = [0, 7, 8, 29], {10: "dog"}
KEPT = [row for row in range(30) if row not in DROP]
CORRECTED = [[*ROWS[row][:2], RELABEL.get(row, ROWS[row][2])] for row in KEPT]
NOTES = "xl/worksheets/sheet2.xml"


def members(path):
    with zipfile.ZipFile(path) as book:
        return {name: book.read(name) for name in book.namelist()}


def saved(path, change=lambda book: None):
    """With links, a hidden row, a filter and a drop-down, and a formula with its value on another sheet."""
    book, stream = openpyxl.Workbook(), io.BytesIO()
    sheet = book.active
    sheet.title = "My pets"
    for row in [["page", "x", "kind"], *ROWS]:
        sheet.append(row)
    for row in range(30):
        sheet.cell(row + 2, 1).hyperlink = f"https://example.org/{row}"
    sheet.row_dimensions[20 + 2].hidden = True
    sheet.cell(10 + 2, 3).font = Font(bold=True)
    sheet.auto_filter.ref = "A1:C31"
    sheet.add_data_validation(DataValidation("list", formula1='"cat,dog"', sqref="C2:C31"))
    book.create_sheet("notes")["A1"] = "=6*7"
    change(book)
    book.save(stream)
    with zipfile.ZipFile(path, "w") as written:
        for name, content in members(stream).items():
            written.writestr(name, content.replace(b"6*7</f><v></v>", b"6*7</f><v>42</v>"))
    return path


def values(path):
    return pd.read_excel(path, "My pets", engine="calamine").to_numpy()[:, :3].tolist()


def test_all_that_belongs_to_a_row_moves_with_it(tmp_path):
    before, after = saved(tmp_path / "in.xlsx"), tmp_path / "out.xlsx"
    assert Study(None, before, label="kind").export(after, DROP, RELABEL).attrs["notes"] == []
    sheet = openpyxl.load_workbook(after)["My pets"]
    assert [list(row) for row in sheet.values][1:] == CORRECTED
    assert [cell.hyperlink.target for cell in sheet["A"][1:]] == [f"https://example.org/{row}" for row in KEPT]
    assert [number for number, row in sheet.row_dimensions.items() if row.hidden] == [KEPT.index(20) + 2]
    assert [cell.row for cell in sheet["C"] if cell.font.bold] == [KEPT.index(10) + 2]
    assert (sheet.auto_filter.ref, str(sheet.data_validations.dataValidation[0].sqref)) == ("A1:C27", "C2:C27")
    assert openpyxl.load_workbook(after, data_only=True)["notes"]["A1"].value == 42
    differing = {name for name, content in members(before).items() if members(after)[name] != content}
    assert differing == {"xl/worksheets/sheet1.xml", "xl/worksheets/_rels/sheet1.xml.rels", "xl/workbook.xml"}


def test_an_excel_table_shrinks(tmp_path):
    before = saved(tmp_path / "in.xlsx", lambda book: book.active.add_table(Table(displayName="Pets", ref="A1:C31")))
    Study(None, before, label="kind").export(tmp_path / "out.xlsx", DROP)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active.tables["Pets"].ref == "A1:C27"


def add_chart(book):
    chart = BarChart()
    chart.add_data(Reference(book.active, 2, 2, 2, 31))
    book["notes"].add_chart(chart)


def add_count(book):
    book["notes"]["A2"] = "=COUNTIF('My pets'!C2:C31,\"cat\")"


def add_sum_by_name(book):
    book.defined_names.add(DefinedName("xs", attr_text="'My pets'!$B$2:$B$9"))
    book["notes"]["A2"] = "=SUM(xs)"


UNSAFE = {
    "a formula on another sheet": (add_count, "formulas"),
    "a formula in the sheet": (lambda book: book.active.cell(5, 5, "=B5*2"), "formulas"),
    "a chart": (add_chart, "charts"),
    "a formula that goes by a name": (add_sum_by_name, "formulas"),
    "a named formula": (lambda book: book.defined_names.add(DefinedName("n", attr_text="MAX('My pets'!B:B)")), "named"),
}


@pytest.mark.parametrize(("change", "reason"), UNSAFE.values(), ids=UNSAFE)
def test_what_cannot_move_gives_a_new_file_and_the_reason(change, reason, tmp_path, caplog):
    before, after = saved(tmp_path / "in.xlsx", change), tmp_path / "out.xlsx"
    study = Study(None, before, label="kind")
    (note,) = study.export(after, DROP, RELABEL).attrs["notes"]
    assert "new file" in note and reason in note and note in caplog.text
    assert values(after) == CORRECTED
    with pytest.raises(OptionError, match="another name"):
        study.export(before, DROP)


def test_relabelling_keeps_formulas_and_has_them_recalculated(tmp_path):
    before, after = saved(tmp_path / "in.xlsx", add_count), tmp_path / "out.xlsx"
    assert "recalculates" in Study(None, before, label="kind").export(after, relabel=RELABEL).attrs["notes"][0]
    assert members(after)[NOTES] == members(before)[NOTES]
    assert values(after)[10][2] == "dog" and b'fullCalcOnLoad="1"' in members(after)["xl/workbook.xml"]


def test_a_corrected_workbook_can_be_corrected_again(tmp_path):
    for change in (lambda book: None, add_count):
        again = Study(None, saved(tmp_path / "in.xlsx", change), label="kind").corrected(drop=DROP[:2])
        again.export(tmp_path / "out.xlsx", DROP[2:], RELABEL)
        assert values(tmp_path / "out.xlsx") == CORRECTED


def test_a_new_file_declares_the_kind_that_its_name_says(tmp_path):
    Study(None, saved(tmp_path / "in.xlsm", add_count), label="kind").export(tmp_path / "out.xlsm", DROP, RELABEL)
    assert b"macroEnabled" in members(tmp_path / "out.xlsm")["[Content_Types].xml"]
    assert values(tmp_path / "out.xlsm") == CORRECTED


def test_the_dashboard_offers_a_workbook_for_text_that_looks_like_formulas(tmp_path):
    frame = pd.DataFrame({"x": range(12), "seen": pd.date_range("2024", periods=12), "y": ["=1+1", "b"] * 6})
    Study(None, frame, label="y").save(tmp_path / "study")
    upload = SimpleNamespace(name="study", getvalue=(tmp_path / "study").read_bytes)
    opened = service.OpenStudy.load(service.Draft.from_saved_study(upload, trust=False).keep())
    service.Review(opened).decide([11], "drop")
    review = service.Review(opened)
    assert review.export().file_name == "data-corrected.xlsx"
    found = pd.read_excel(io.BytesIO(review.export().content()), engine="calamine")
    pd.testing.assert_frame_equal(found, frame[:11], check_dtype=False)


def test_a_dataframes_text_comes_back_as_it_was(tmp_path):
    frame = pd.DataFrame({"x": range(12), "+tag": ["@ann", "'=b"] * 6, "y": ["=1+1", "-ve", "+ve"] * 4})
    study = Study(None, frame, label="y")
    assert "export to .xlsx" in study.export(tmp_path / "out.csv", drop=[11]).attrs["notes"][0]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), frame[:11])
    assert study.export(tmp_path / "out.xlsx", drop=[11]).attrs["notes"] == []
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["C"]} == {"s"}
    for name in ("out.csv", "out.xlsx"):
        assert Study(None, tmp_path / name, label="y").label_issues()["label"].tolist() == frame["y"][:11].tolist()
