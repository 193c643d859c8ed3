import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

from datablame import OptionError, Study
from datablame.data.splits import validation_splits

CASES = {
    "two classes": lambda: datasets.make_classification(300, 60, n_informative=5, random_state=0),
    "three classes": lambda: datasets.load_wine(return_X_y=True),
    "numbers": lambda: datasets.make_regression(200, 80, noise=150, bias=1e4, random_state=0),
}


@pytest.mark.parametrize("case", CASES)
def test_the_penalty_is_as_good_as_the_best_that_scikit_learn_finds_on_the_same_folds(case):
    context = Study(None, CASES[case]())._context
    rows, pipeline = context.model_inputs.train, context.user_model.trained
    x, folds = pipeline[0].transform(rows.features), validation_splits(rows, 3, 0)
    if case == "numbers":
        rivals, scoring = [Ridge(alpha) for alpha in (1000, 100, 10, 1, 0.1)], "neg_mean_squared_error"
    else:
        rivals, scoring = [LogisticRegression(C=C, max_iter=1000) for C in (0.01, 0.1, 1, 10)], "neg_log_loss"
    own, *others = (
        -cross_val_score(model, x, rows.labels, cv=folds, scoring=scoring).mean() for model in (pipeline[-1], *rivals)
    )
    assert own <= 1.01 * min(others) < np.median(others)


@pytest.mark.parametrize("written", ["{}", "about {}"], ids=["numbers", "categories"])
def test_a_row_keeps_its_fold_when_others_are_dropped_or_relabelled(written):
    """Otherwise each refit would draw its penalty anew, and a gain could be that draw's."""
    table = datasets.load_wine(as_frame=True).frame
    table = table.drop(columns="target").map(written.format).assign(target=table["target"])
    changed = table.iloc[7:, ::-1].assign(target=table["target"].clip(1).where(table.index > 20, 0))

    def folds(frame):
        rows = Study(None, frame, label="target")._context.raw_rows.labelled
        return [set(rows.ids[judged]) for _, judged in validation_splits(rows, 3, 0)]

    assert folds(changed) == [ids - set(range(7)) for ids in folds(table)]
    assert min(map(len, folds(table))) > 40


def test_dropping_every_row_that_has_weight_gets_a_clear_error():
    table = datasets.load_wine(as_frame=True).frame
    train, test = table[::2].assign(weight=(np.arange(89) % 9 == 0) * 1.0), table[1::2].assign(weight=1.0)
    study = Study(None, train, test, label="target", weight="weight")
    with pytest.raises(OptionError, match="Too few rows"):
        study.what_if(drop=train.index[::9])
