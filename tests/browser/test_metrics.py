import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import cross_val_predict

from tests import examples

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_stored_probabilities_with_another_positive_class_and_leaks_to_drop(app, tmp_path):
    train, test = examples.frames(2, rows=150, tests=80)
    leaks = pd.concat([test[:2], test[2:5].assign(f0=test["f0"][2:5] + 1e-4)])
    train = pd.concat([train, leaks], ignore_index=True)
    x, y = train.drop(columns="y"), train["y"]
    chances = LogisticRegression().fit(x, y).predict_proba(test.drop(columns="y"))
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    np.save(tmp_path / "train.npy", cross_val_predict(LogisticRegression(), x, y, method="predict_proba")[:, 1])
    pd.DataFrame({"p": chances[:, 1]}).to_csv(tmp_path / "chances.csv", index=False)

    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Test data", tmp_path / "test.csv")
    app.page.get_by_text("In place of a model").click()
    app.upload("Training probabilities", tmp_path / "train.npy")
    app.wait_for("both the training and the test rows")
    app.upload("Test probabilities", tmp_path / "chances.csv")
    app.open_study()
    expect(app.finding).to_contain_text("stored predictions get y right")

    app.choose("Metric", "recall")
    app.page.get_by_text("Settings: label").click()
    app.choose("Positive class", "0")
    app.press("Apply")
    recall = recall_score(test["y"], chances.argmax(axis=1), pos_label=0)
    expect(app.finding).to_contain_text(f"recall {recall:.3g}")

    app.visit("Labels")
    app.step("Duplicates")
    app.wait_for("5 rows have a copy in the test data")
    app.wait_for(f"recall is {recall:.3g} with them")
    app.press("Drop the 5 rows")
    app.repair_by_decisions_alone()
    assert app.download("changes").index.tolist() == list(range(150, 155))
