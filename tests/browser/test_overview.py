"""From the first sample's overview to its cause, to What if, and to last month's version."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
RULE = "region = south and source = C"


def test_the_first_sample_names_its_planted_cause(app):
    app.page.get_by_role("button", name="Open").first.click()
    expect(app.page.locator("[class*=st-key-card-]")).to_have_count(7)
    expect(app.finding).to_contain_text(f"rows with {RULE} raise your test loss")
    app.settle()
    app.click_mark("Causes at a glance", 0)
    rows = app.download("cause-rows")
    assert set(rows["region"] + rows["source"]) == {"southC"}
    app.page.get_by_text("What if they go?").click()
    expect(app.finding).to_contain_text(f"Dropping {len(rows)} rows helps")


@pytest.mark.slow
def test_weak_slices_and_last_months_version(app):
    app.page.get_by_role("button", name="Open").first.click()
    app.page.get_by_text("See the slices").click()
    app.wait_for("Its test rows")
    app.visit("Versions")
    app.press("Compare with last month")
    expect(app.finding).to_contain_text(f"new labels of rows with {RULE}")
    app.click_mark("The harm of each kind of change", 1)
    assert set(app.download("changes")["change"]) == {"removed"}
