import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import examples
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_from_upload_through_review_to_an_export_with_only_the_decided_cells(app, server):
    source = examples.SAMPLES / "tumours_train.csv"
    app.upload("Training data", source)
    app.open_study()
    app.visit("Labels")
    app.wait_for("likely wrong")
    app.choose("Order", "Likeliest mistakes")
    relabelled, kept, dropped, undone = (app.review(key) for key in "akda")
    app.page.keyboard.press("u")
    app.wait_for("3 checked")

    server.stop()
    server.start()
    app.page.reload()
    app.wait_for("hit rate 67%")
    other = Dashboard(app.page.context.new_page())
    other.page.goto(app.page.url)
    other.wait_for("hit rate 67%")
    assert other.review("d") == undone
    app.repair_by_decisions_alone()
    app.wait_for("had no part")

    lines = source.read_text().splitlines(keepends=True)
    label, rest = lines[int(relabelled) + 1].split(",", 1)
    lines[int(relabelled) + 1] = f"{'benign' if label == 'malignant' else 'malignant'},{rest}"
    lines[int(dropped) + 1] = lines[int(undone) + 1] = ""
    assert app.file("corrected").read_text() == "".join(lines)
    assert set(app.download("changes").index) == {int(relabelled), int(dropped), int(undone)}
    assert {int(relabelled), int(kept)} < set(pd.read_csv(examples.SAMPLES / "tumours_planted.csv")["row"])
    assert "Relabelled 1 row and dropped 2 rows." in app.file("report").read_text("utf-8")

    app.press("Continue with the repaired data")
    app.visit("Labels")
    expect(app.finding).to_contain_text("398 labels")
