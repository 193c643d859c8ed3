import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from datablame import DataError, ModelError, Study
from datablame.data.splits import validation_splits
from tests import examples


def customers():
    frame = examples.frames(2, rows=100)[0]
    return frame.assign(
        customer=frame.index // 5, day=pd.date_range("2025-01-01", periods=100)[::-1].strftime("%d/%m/%Y"), note="n"
    )


def test_held_out_rows_are_seeded_and_keep_their_ids_and_order():
    frame = examples.penguins().set_axis(range(1000, 656, -1))
    first, again, other = (Study(None, frame, label="species", seed=seed).influence(joint=True) for seed in (0, 0, 1))
    assert first.target_ids.equals(again.target_ids)
    assert not first.target_ids.equals(other.target_ids)
    assert first.train_ids.is_monotonic_decreasing
    assert sorted([*first.train_ids, *first.target_ids]) == sorted(frame.index)


def test_a_group_is_never_split_and_role_columns_are_shown_but_are_not_features():
    frame = customers()
    study = Study(None, frame, label="y", group="customer", ignore=["note", "day"])
    scores, rows = study.influence(), study._context.model_inputs.train
    assert not set(frame["customer"][scores.train_ids]) & set(frame["customer"][scores.target_ids])
    assert all(not set(rows.groups[fit]) & set(rows.groups[judged]) for fit, judged in validation_splits(rows, 3, 0))
    assert {"customer", "note", "day"} < set(scores.helpful(1))
    assert list(study.parameter_change()) == ["f0", "f1", "f2", "intercept"]


def test_with_times_the_latest_rows_are_held_out_and_no_fold_sees_the_future():
    study = Study(None, customers(), label="y", time="day")
    rows = study._context.model_inputs.train
    assert study.predictions().index.tolist() == list(range(20))
    assert all(rows.times[fit].max() < rows.times[judged].min() for fit, judged in validation_splits(rows, 3, 0))


def test_columns_are_matched_by_name():
    train, test = (frame.rename(columns={"f0": "bill length"}) for frame in examples.frames("numbers"))
    model = Ridge().fit(train.drop(columns="y"), train["y"])
    reordered = Study(model, train.iloc[:, ::-1].assign(extra=1), test.iloc[:, [1, 3, 2, 0]], label="y")
    np.testing.assert_allclose(reordered.influence().values, Study(model, train, test, label="y").influence().values)
    with pytest.raises(ModelError, match="test data lacks the feature 'bill length'"):
        Study(model, train, test.drop(columns="bill length"), label="y")


def test_tables_arrays_and_sparse_matrices_agree():
    arrays = examples.problem(2)
    model = LogisticRegression().fit(*arrays[0])
    expected = Study(model, *arrays).influence().values
    for study in (
        Study(model, *examples.frames(2), label="y"),
        Study(model, *[(sparse.csr_matrix(x), list(y)) for x, y in arrays]),
    ):
        np.testing.assert_allclose(study.influence().values, expected, atol=1e-9)


def test_an_id_column_names_the_rows_and_a_guessed_one_is_no_feature():
    frame = examples.frames("numbers")[0].assign(patient_id=[f"p{row}" for row in range(50)])
    assert Study(None, frame, label="y", id="patient_id").self_influence().train_ids[0].startswith("p")
    guessed = Study(None, frame)
    assert guessed.notices[:2] == [
        "Took 'y' as the label.",
        "'patient_id' looks like a row id, so it is not a feature.",
    ]


def test_rows_with_no_label_or_an_unknown_class_are_left_out_and_counted():
    train, test = examples.frames(2)
    train.loc[3, "y"], test.loc[0, "y"] = np.nan, 5
    study = Study(None, train, test, label="y")
    assert 3 not in study.influence().train_ids
    assert study.influence().target_ids.tolist() == [1, 2, 3, 4, 5]
    assert len([notice for notice in study.notices if notice.startswith("Left out 1 row")]) == 2


def test_a_model_of_numbered_classes_takes_named_labels():
    train = examples.frames(3)[0]
    model = LogisticRegression().fit(train.drop(columns="y"), train["y"])
    study = Study(model, train.assign(y=np.array(["ant", "bee", "cat"])[train["y"]]), label="y")
    assert study.warnings == []
    assert "'ant' as 0" in study.notices[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.assign(w=[np.nan] + [1] * 49), {"weight": "w"}, "Row 0 .* weight nan"),
        (lambda frame: frame.assign(w=-1), {"weight": "w"}, "not negative"),
        (lambda frame: frame.set_axis([0] * 50), {}, "must be unique"),
        (lambda frame: frame, {"group": "f9"}, "no group column 'f9'"),
        (lambda frame: frame.assign(part="a"), {"split": "part"}, "holds 'a'"),
        (lambda frame: frame[["y"]], {}, "no columns besides the label"),
        (lambda frame: frame.head(2), {}, "Fewer than 3"),
        (lambda frame: frame.assign(y="high"), {"task": "regression"}, "'high'.*not a number"),
    ],
)
def test_bad_data_is_named_before_any_work(change, options, message):
    with pytest.raises(DataError, match=message):
        Study(None, change(examples.frames("numbers")[0]), label="y", **options)
