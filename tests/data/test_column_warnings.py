import numpy as np
import pandas as pd
import pytest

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
