import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_from_a_wrong_prediction_to_the_bad_source_and_a_mended_model(app):
    app.open_sample("tumours")
    expect(app.finding).to_contain_text("is malignant, and the model predicts benign")
    assert (app.download("most-harmful")["lab"][1:] == "D").mean() > 0.5
    app.press("Check by retraining")
    app.wait_for("The ranking holds")
    app.visit("What if")
    expect(app.finding).to_contain_text("lab is D hurt most")
    app.wait_for("prediction is mended: malignant in place of benign")
    app.wait_for("The gain is real")
    app.step("Fewest rows to flip")
    expect(app.finding).to_contain_text("from 'benign' to 'malignant', as a refit confirms")

    app.visit("Explain")
    app.step("A slice")
    app.press("Try other seeds")
    app.wait_for("Expected influence")
    app.page.locator(".st-key-without-harmful a").click()
    app.wait_for("rows that may have helped to choose the change")
    app.visit("Compare")
    expect(app.finding).to_contain_text("predicts real retraining")


@pytest.mark.slow
def test_the_lessons_answer_to_clicks(app):
    app.visit("Learn")
    for lesson, gesture in (
        ("One outlier", lambda: app.click_chart(0.85, 0.15)),
        ("Who moves", lambda: app.press("Remove 3 most helpful")),
    ):
        app.step(lesson)
        before = app.finding.inner_text()
        gesture()
        expect(app.finding).not_to_have_text(before)
    app.click_mark("A classifier's boundary", 5)
    expect(app.finding).to_contain_text("the 4 removed rows")
    app.drag("A classifier's boundary", (0.02, 0.02), (0.3, 0.98))
    expect(app.finding).not_to_contain_text("the 4 removed rows")
    for lesson, words in (
        ("The tangent", "tangent says"),
        ("An overlooked row", "ranks 1 by real"),
        ("The family tree", "15 methods"),
    ):
        app.step(lesson)
        expect(app.finding).to_contain_text(words)
