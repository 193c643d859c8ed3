import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from datablame import Study
from tests import examples

RANDOM = np.random.default_rng(0)
CLASSES, NUMBERS = (examples.frames(kind, rows=300)[0] for kind in (3, "numbers"))


def column_warnings(frame, label="y", **roles):
    return Study(None, frame, label=label, **roles)._context.column_warnings


@pytest.mark.parametrize(
    ("frame", "column", "words"),
    [
        (CLASSES, np.array(["paid", "late", "lost"])[CLASSES["y"]], "may leak"),
        (CLASSES, CLASSES["y"] * 10 + RANDOM.random(300), "may leak"),
        (NUMBERS, np.exp(NUMBERS["y"]), "may leak"),
        (CLASSES, RANDOM.permutation(300) + 5000, "counts the rows"),
        (CLASSES, [str(row % 40) if row % 4 else "under 5" for row in range(300)], "mostly numbers"),
        (CLASSES, [f"{row % 40}.5 mm" for row in range(300)], "mostly numbers"),
    ],
)
def test_a_suspect_column_is_named_until_it_is_ignored(frame, column, words):
    (found,) = column_warnings(frame.assign(extra=column))
    assert found.startswith("'extra'")
    assert words in found
    assert column_warnings(frame.assign(extra=column), ignore="extra") == []


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("penguins.csv", "species"),
        ("concrete.csv", "compressive_strength"),
        ("tumours_train.csv", "diagnosis"),
        ("adult_train.csv.gz", "income"),
    ],
)
def test_real_tables_get_no_warning(name, label):
    assert column_warnings(examples.SAMPLES / name, label) == []


def test_a_class_of_one_row_is_named():
    assert "label 'fin'" in column_warnings(CLASSES.assign(y=[*np.array(list("abc"))[CLASSES["y"][1:]], "fin"]))[0]


def test_codes_can_be_taken_as_categories():
    codes = RANDOM.integers(6, size=300)
    frame = NUMBERS.assign(code=codes, y=NUMBERS["y"] + 9 * (codes % 2))
    as_codes, as_words = (
        Study(None, frame, label="y", categories="code"),
        Study(None, frame.assign(code=np.array(list("abcdef"))[codes]), label="y"),
    )
    pd.testing.assert_frame_equal(as_codes.predictions(), as_words.predictions())


def leaking(frame):
    return Study(None, frame, label="y").duplicates(near=True).attrs["leaking_columns"]


PART = np.random.default_rng(1).normal(size=300)
PRICES = NUMBERS.assign(y=np.exp(NUMBERS["y"] / NUMBERS["y"].std() + 6).round())
IS_FIRST = CLASSES.assign(y=CLASSES["y"] == 0)


@pytest.mark.parametrize(
    ("frame", "first", "second"),
    [
        (NUMBERS, 3 * PART, NUMBERS["y"] - 3 * PART),
        (NUMBERS, np.where(np.arange(300) % 40, 3 * PART, np.nan), NUMBERS["y"] - 3 * PART),
        (PRICES, np.exp(PART), (PRICES["y"] / np.exp(PART)).round(1)),
        (IS_FIRST, 3 * PART, 3 * PART + np.where(IS_FIRST["y"], 1, -1) * RANDOM.exponential(size=300)),
    ],
    ids=["sum", "sum with gaps", "rounded product", "comparison"],
)
def test_columns_that_give_the_label_together_are_named(frame, first, second):
    assert leaking(frame.assign(first=first, second=second)) == ["first", "second"]
    assert leaking(frame.assign(first=first)) == []


def test_easy_labels_are_no_leak():
    penguins = pd.read_csv(examples.SAMPLES / "penguins.csv").rename(columns={"species": "y"})
    iris, wine = (load(as_frame=True).frame.rename(columns={"target": "y"}) for load in (load_iris, load_wine))
    simulated = NUMBERS.assign(y=NUMBERS["f0"] - NUMBERS["f1"])
    for frame in (iris, iris[:100], wine, penguins.assign(y=penguins["y"] == "Gentoo"), simulated):
        assert leaking(frame) == []
    assert leaking(wine.assign(code=wine["y"] * 7)) == ["code"]


def test_classes_that_a_small_sample_parts_by_luck_are_no_leak():
    table = load_iris(as_frame=True).frame.sample(frac=1, random_state=0)
    assert not Study(None, table[:105], table[105:], label="target").duplicates(near=True).attrs["leaking_columns"]
