"""The steps of docs/tutorial-dashboard.md, for its test and for making its pictures."""

WINDOW = {"width": 1280, "height": 720}


def steps(app):
    """From the start page. It yields a name wherever the tutorial stops to look, which is that of its picture."""
    page = app.page
    app.wait_for("Open a saved study")
    yield "start"

    page.get_by_role("button", name="Open").first.click()
    app.leave_overview("Data and model")
    app.wait_for("Labels in training")
    yield "metrics"

    app.visit("Overview")
    app.wait_for("Go to Repair")
    app.settle()
    yield "overview"

    page.get_by_text("See the rows").click()
    app.wait_for("Retraining confirms")
    yield "cause"

    app.visit("Versions")
    app.press("Compare with last month's version")
    app.wait_for("By kind of change")
    yield "versions"

    app.visit("Overview")
    app.wait_for("Retraining confirms")
    page.get_by_text("What if they go?").click()
    app.wait_for("The gain is real")
    yield "what-if"

    app.visit("Repair")
    app.wait_for("Repaired data")
    yield "repair"

    app.press("Continue with the repaired data")
    app.wait_for("Labels in training")
    yield "corrected"
