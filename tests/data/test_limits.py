import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from datablame import Study, TooLargeError
from datablame.data import limits
from tests import examples

TABLE = examples.frames(2, rows=200)[0]
WRITERS = {
    "csv": lambda path: TABLE.to_csv(path, index=False),
    "parquet": TABLE.to_parquet,
    "jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "xlsx": lambda path: TABLE.to_excel(path, index=False),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("limit", "most"), [("MAX_ROWS", 199), ("MAX_COLUMNS", 3), ("MAX_BYTES", 1000)])
def test_each_limit_holds_in_each_format(kind, limit, most, tmp_path, monkeypatch):
    WRITERS[kind](tmp_path / f"table.{kind}")
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(TooLargeError):
        Study(None, tmp_path / f"table.{kind}", label="y")


def test_a_small_file_that_unpacks_to_too_much(tmp_path, monkeypatch):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 3_000_000))
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(TooLargeError, match="sample of its rows"):
        Study(None, tmp_path / "table.csv.gz", label="y")


def test_a_stray_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "y", 1
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(TooLargeError, match="column XFD and row 1,048,576"):
        Study(None, tmp_path / "table.xlsx", label="y")


def test_too_many_classes():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 3003), "y": [f"c{row % 1001}" for row in range(3003)]})
    with pytest.raises(TooLargeError, match="1,001"):
        Study(None, frame, label="y")
