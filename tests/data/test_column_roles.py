import numpy as np
import pandas as pd
import pytest

from datablame import DataError, Error, Study

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.normal(size=60).round(2),
        "z": RANDOM.normal(size=60).round(2),
        "note": [f"note {row % 7}" for row in range(60)],
        "kind": RANDOM.choice(["cat", "dog"], 60),
    }
)


@pytest.mark.parametrize(
    "ids", [[0, 0, 0, *range(3, 60)], [None, *range(1, 60)], [f"r{max(row, 9)}" for row in range(60)]]
)
def test_an_id_with_repeats_or_gaps_is_no_feature(ids):
    study = Study(None, TABLE.assign(id=ids, order_id=RANDOM.permutation(60) * 7), label="kind")
    pd.testing.assert_frame_equal(study.predictions(), Study(None, TABLE, label="kind").predictions())
    assert "'id' looks like a row id, so it is not a feature." in study.notices


def test_a_saved_model_that_was_trained_on_an_id_keeps_it(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("datablame.data.building.feature_columns.is_like_id", lambda column: False)
        study = Study(None, TABLE.assign(id=[0, 0, *range(2, 60)]), label="kind")
        study.save(tmp_path / "study")
    pd.testing.assert_frame_equal(Study.open(tmp_path / "study").predictions(), study.predictions())


def test_an_id_that_many_rows_share_is_named_and_a_musical_key_is_not():
    notices = Study(None, TABLE.assign(shop_id=np.arange(60) % 5, key=np.arange(60) % 12), label="kind").notices
    assert [notice.split()[0] for notice in notices if " id" in notice] == ["'shop_id'"]


def test_a_column_named_0_can_be_ignored():
    frame = TABLE.set_axis(range(4), axis=1)
    pd.testing.assert_frame_equal(
        Study(None, frame, label=3, ignore=0).predictions(), Study(None, frame.drop(columns=0), label=3).predictions()
    )


@pytest.mark.parametrize("kind", [list, tuple, set, np.array, dict.fromkeys])
def test_labels_that_are_lists_are_named(kind):
    with pytest.raises(DataError, match="list"):
        Study(None, TABLE.assign(kind=[kind([label, "pet"]) for label in TABLE["kind"]]), label="kind")


@pytest.mark.parametrize("role", ["id", "weight", "group", "time", "split"])
def test_lists_in_any_other_role_are_named(role):
    with pytest.raises(DataError, match=f"several values in the {role} column"):
        Study(None, TABLE.assign(tags=[[row] for row in range(60)]), label="kind", **{role: "tags"})


ODD_VALUES = [
    0,
    -1,
    1.5,
    "",
    "\0",
    b"x",
    [],
    [["x"]],
    ("x", ["z"]),
    {"x": 1},
    object(),
    np.zeros((2, 2)),
    TABLE["x"],
    TABLE,
]
ODD_VALUES += ["x" * 5000, "~nobody-at-all/x", pd.NA, dict]
ARGUMENTS = ["model", "train", "test", "label", *Study.__init__.__wrapped__.__kwdefaults__]


@pytest.mark.parametrize("name", [name for name in ARGUMENTS if name != "scheduler"])
def test_any_value_of_any_argument_gives_a_study_or_an_error_of_ours(name):
    raw = []
    for value in ODD_VALUES:
        try:
            Study(**{"model": None, "train": TABLE, "label": "kind", name: value})
        except Error:
            pass
        except Exception as error:
            raw.append(f"{value!r:.20}: {error!r:.80}")
    assert raw == []
