import zipfile

import pytest
from playwright.sync_api import expect

from tests import examples

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_pictures_from_upload_to_review(app, tmp_path):
    app.upload("Training data", examples.zipped(tmp_path / "photos.zip", examples.photos()))
    app.open_study()
    app.visit("Explain")
    before = app.finding.inner_text()
    app.press("Find")
    app.page.get_by_test_id("stPopoverBody").get_by_role("button", name="Choose row").nth(2).click()
    expect(app.finding).not_to_have_text(before)
    app.settle()
    app.click_mark("The rows that help and hurt most", 0)
    expect(app.page.locator(".target.beside img")).to_have_count(2)
    app.visit("Map")
    app.drag("A map", (0.01, 0.01), (0.99, 0.99))
    expect(app.page.locator(".card img")).to_have_count(20)
    assert list(app.download("selected-rows")) == ["loss", "predicted", "label"]
    app.visit("Labels")
    expect(app.page.locator(".st-key-suspect img")).to_have_count(11)
    assert app.review("a") == "red/0.png"
    app.repair_by_decisions_alone()
    assert "blue/0-red.png" in zipfile.ZipFile(app.file("corrected")).namelist()


@pytest.mark.slow
def test_texts_from_upload_to_review_stay_literal(app, tmp_path):
    frame = examples.texts()
    frame.loc[0, "text"] += " <img src=x> **b**"
    frame.to_json(tmp_path / "texts.jsonl", orient="records", lines=True)
    app.upload("Training data", tmp_path / "texts.jsonl")
    app.open_study()
    app.visit("Labels")
    expect(app.page.locator(".deck .this p")).to_have_text(frame["text"][0])
    assert app.review("d") == "0"
    app.repair_by_decisions_alone()
    assert app.file("corrected").read_text().splitlines() == (tmp_path / "texts.jsonl").read_text().splitlines()[1:]
