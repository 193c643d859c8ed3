import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import examples

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_the_header_and_the_encoding_can_be_set(app, tmp_path):
    frame = examples.frames(2)[0].round(2)
    frame.assign(y=frame["y"].map({0: "crème", 1: "thé"})).to_csv(
        tmp_path / "bare.csv", index=False, header=False, encoding="cp1252"
    )
    app.upload("Training data", tmp_path / "bare.csv")
    app.wait_for("seems to have no header")
    app.wait_for("50 rows and")
    app.page.get_by_text("Header and encoding").click()
    app.choose("Header", "On line 3")
    app.wait_for("47 rows and")
    app.choose("Encoding", "utf-8")
    app.wait_for("is not in the encoding that it was read in")
    app.choose("Encoding", "windows-1252")
    app.choose("Header", "No header")
    app.wait_for("50 rows and")
    app.open_study()


def test_a_test_sheet_and_a_workbook_that_cannot_be_edited(app, tmp_path):
    frame = pd.read_csv(examples.SAMPLES / "tumours_train.csv")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        frame[:300].to_excel(book, sheet_name="old", index=False)
        frame[300:].to_excel(book, sheet_name="new", index=False)
        book.book.create_sheet("sums")["A1"] = "=SUM(old!B2:B301)"
    app.upload("Training data", tmp_path / "book.xlsx")
    app.choose("Test sheet", "new")
    app.open_study()
    expect(app.finding).to_contain_text("of 100 test rows")
    app.visit("Labels")
    app.wait_for("likely wrong")
    app.review("d")
    app.repair_by_decisions_alone()
    app.wait_for("cannot be edited safely")
    assert len(pd.read_excel(app.file("corrected"), engine="calamine")) == 299
