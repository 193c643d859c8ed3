import os

import joblib
import pytest
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

from tests import examples

pytestmark = [pytest.mark.browser, pytest.mark.slow]


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_trust_in_one_file_does_not_carry_over_to_another(app, tmp_path):
    train = examples.frames(2)[0]
    train.to_csv(tmp_path / "train.csv", index=False)
    joblib.dump(LogisticRegression().fit(train.drop(columns="y"), train["y"]), tmp_path / "model.joblib")
    joblib.dump(LeavesAMark(tmp_path / "mark"), tmp_path / "other.joblib")
    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Model", tmp_path / "model.joblib")
    app.page.get_by_text("I trust this file", exact=True).click()
    app.page.get_by_text("If the model was fitted on scaled").click()
    app.upload("Preprocessor", tmp_path / "other.joblib")
    expect(app.page.get_by_test_id("stAlert")).to_contain_text("trust")
    expect(app.page.get_by_text("I trust this file", exact=True)).to_have_count(2)
    assert not (tmp_path / "mark").exists()
