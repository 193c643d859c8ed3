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
    expect(app.finding).to_contain_text("lab = D hurt most")
    app.wait_for("prediction is mended: malignant in place of benign")
    app.wait_for("The gain is real")
    app.step("Fewest rows to flip")
    expect(app.finding).to_contain_text("from 'benign' to 'malignant', as a refit confirms")

    app.visit("Explain")
    app.step("A slice")
    app.press("Try other seeds")
    app.wait_for("Expected influence")
    app.page.locator(".st-key-without-harmful a").click()
    app.wait_for("rows that had no part in choosing the change")
    app.visit("Compare")
    expect(app.finding).to_contain_text("predicts real retraining")
