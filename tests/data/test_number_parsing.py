"""Numbers as accounts and spreadsheets write them."""

import pandas as pd
import pytest

from datablame.data.number_parsing import typed


@pytest.mark.parametrize("cell", ["(1,200.5)", "1,200.5-", "-$1,200.5", "$-1200.5", "($1,200.50)", "$ (1,200.5)"])
def test_negatives(cell):
    assert typed(pd.Series([cell, "$3", "-"])).fillna(0).tolist() == [-1200.5, 3, 0]
    assert typed(pd.Series([cell.translate(str.maketrans(",.", ".,"))]), ",").tolist() == [-1200.5]


@pytest.mark.parametrize("cell", ["(-5)", "-5-", "(5", "5-6", "(a)", "(5) 6"])
def test_what_only_looks_like_one_stays_text(cell):
    assert typed(pd.Series([cell, "3"])).tolist() == [cell, "3"]


def test_a_code_that_would_overflow_as_a_number_stays_text():
    assert typed(pd.Series(["12E456", "12E3"])).tolist() == ["12E456", "12E3"]
