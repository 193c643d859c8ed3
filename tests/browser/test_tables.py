import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import skops.io
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

from tests import examples, processes
from tests.oracles.refits import usual_loss

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_adult_and_a_pipeline_on_all_four_pages(app, tmp_path):
    train, test = examples.adult()
    model = examples.pipeline(train, "income", LogisticRegression())
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_parquet(tmp_path / "test.parquet")
    skops.io.dump(model, tmp_path / "model.skops")
    x, x_test, y, y_test = (
        model[0].transform(train),
        model[0].transform(test),
        train["income"].to_numpy(),
        test["income"].to_numpy(),
    )

    def converged(without=()):
        kept = ~train.index.isin(without)
        return LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(x[kept], y[kept])

    whole = converged()

    def real_change(row, features, labels):
        return (usual_loss(converged([row]), features, labels) - usual_loss(whole, features, labels))[0]

    for label, name in (("Training data", "train.csv"), ("Test data", "test.parquet"), ("Model", "model.skops")):
        app.upload(label, tmp_path / name)
    app.open_study()
    expect(app.finding).to_contain_text(f"income right on {model.score(test, y_test):.1%} of 16,281 test rows")
    expect(app.page.get_by_test_id("stAlert")).to_have_count(0)  # 23 test rows repeat by chance.

    app.visit("Explain")
    app.press("Find")
    app.type("Search", "4021")
    app.click_row(-1, 0)
    expect(app.finding).to_contain_text("Test row 4021")
    ranking = app.download("ranking")
    assert len(ranking) == 32_561
    expect(app.finding).to_contain_text(f"row {ranking.index[0]} helps most and row {ranking.index[-1]} hurts most")
    for row in ranking.index[[0, -1]]:
        assert ranking["score"][row] == pytest.approx(real_change(row, x_test[[4021]], y_test[[4021]]), rel=0.1)

    app.visit("Memorization")
    memorised = app.download("most-memorised")
    row = memorised.index[0]
    expect(app.finding).to_contain_text(f"row {row}.")
    assert memorised["self-influence"][row] == pytest.approx(real_change(row, x[[row]], y[[row]]), rel=0.1)

    app.visit("Cook's distance")
    row = app.download("cooks-distance").index[0]
    without = converged([row])
    expect(app.finding).to_contain_text(f"Row {row} moves")
    moved = np.r_[(whole.coef_ - without.coef_)[0], whole.intercept_ - without.intercept_]
    np.testing.assert_allclose(app.download("parameter-change").loc[row], moved, atol=1e-5)


@pytest.mark.slow
def test_a_selection_follows_and_a_link_survives_a_restart(app, server):
    app.open_sample("concrete")
    app.press("Next")
    app.choose("Estimator", "kNN-Shapley")
    sentence, link = app.finding.inner_text(), app.page.url
    app.page.get_by_text("Show the whole ranking").click()
    app.drag("All training rows by score", (0.01, 0.01), (0.12, 0.99))
    selected = app.download("selected-rows")
    assert set(selected.index) == set(app.download("ranking").index[: len(selected)])
    app.visit("Memorization")
    expect(app.page.get_by_role("heading", name=f"{len(selected)} selected rows")).to_be_visible()
    app.step("Distribution")
    app.drag("Every row's self-influence", (0.5, 0.5), (0.99, 0.5))
    assert set(app.download("selected-rows").index) < set(app.download("most-memorised").index[:30])

    server.stop()
    server.start()
    app.page.goto(link)
    expect(app.finding).to_have_text(sentence)


@pytest.mark.slow
def test_a_job_survives_a_reload_can_be_cancelled_and_ends_with_its_server(app, server):
    app.open_sample("adult")
    app.visit("Memorization")
    app.choose("Estimator", "kNN-Shapley", settle=False)
    job = app.page.locator("[class*=st-key-job-]")
    expect(job).to_contain_text("left")
    app.page.reload()
    expect(job).to_contain_text("Ranking neighbours")
    app.press("Stop")
    expect(job).to_contain_text("Stopped")

    job.get_by_role("button").first.click()
    expect(job).to_contain_text("left")
    workers = psutil.Process(server.process.pid).children(recursive=True)
    server.stop()
    assert workers
    assert processes.survivors(workers) == []
    server.start()
    app.page.reload()
    expect(job).to_contain_text("was restarted")


@pytest.mark.slow
def test_bad_uploads_get_a_sentence_and_the_wrong_rows_get_a_remedy(app, tmp_path):
    train, test = examples.frames(2, rows=80, tests=30)
    joblib.dump(LogisticRegression().fit(train.drop(columns="y"), train["y"]), tmp_path / "model.joblib")
    pd.concat([train.assign(part="train"), test.assign(part="test")]).to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "empty.csv").write_text("\n")
    alert = app.page.get_by_test_id("stAlert")
    app.upload("Training data", tmp_path / "empty.csv")
    expect(alert).to_contain_text("empty.csv is empty")
    app.upload("Training data", tmp_path / "all.csv")
    app.upload("Model", tmp_path / "model.joblib")
    expect(alert).to_contain_text("runs code when it is opened")
    app.page.get_by_text("I trust this file", exact=True).click()
    app.open_study()
    expect(alert).to_contain_text('set "Split" to part')
    assert "warning" in app.download("metrics")

    app.page.get_by_text("Settings: label").click()
    app.page.get_by_text("Ignored columns, categories").click()
    app.choose("Split", "part")
    app.press("Apply")
    expect(app.finding).to_contain_text("of 30 test rows")
    expect(alert).to_have_count(0)


def test_a_users_text_stays_text(app, server, tmp_path):
    lures = [f"![x]({server.address}/lure)", "<b>**no** :smile: $x$ www.a.test"]
    frame = examples.frames(2)[0].rename(columns={"y": "*y*", "f0": "<a href='/lure'>f</a>"})
    frame.assign(**{"*y*": np.array(lures)[frame["*y*"]]}).to_csv(tmp_path / "[a](b).csv", index=False)
    fetched = []
    app.page.on("request", lambda request: fetched.append(request.url))
    app.upload("Training data", tmp_path / "[a](b).csv")
    app.open_study()
    expect(app.finding).to_contain_text("*y*")
    for title in ("Explain", "Memorization", "Cook's distance"):
        app.visit(title)
        if title == "Explain":
            assert any(lure in " ".join(app.finding.inner_text().split()) for lure in lures)
        assert app.main.locator("a:not([data-testid=stPageLink-NavLink]), img").count() == 0
    assert not [url for url in fetched if "lure" in url or not url.startswith((server.address, "blob:", "data:"))]
