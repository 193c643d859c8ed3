import io
from functools import partial

import pandas as pd
import pytest

from datablame import OptionError
from datablame.data.io.result_files import table_file


def test_exports_keep_formulas_as_text_and_carry_warnings():
    table = pd.DataFrame({"=name": ["=1+1", "-3", "@x", "plain"], "row": [-1.5, 2, 3, 4]}, index=["+a", "b", "c", "d"])
    read = pd.read_csv(io.BytesIO(table_file(table, ["Careful."])))
    assert list(read) == ["row", "'=name", "row (data)", "warning"]
    assert read.iloc[0].tolist() == ["'+a", "'=1+1", -1.5, "Careful."]
    assert read["'=name"].tolist()[1:] == ["-3", "'@x", "plain"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("x.TSV", partial(pd.read_csv, sep="\t")),
        ("x.csv.gz", pd.read_csv),
        ("x.tsv.xz", partial(pd.read_csv, sep="\t")),
        ("x.json", pd.read_json),
        ("x.jsonl.bz2", partial(pd.read_json, lines=True)),
        ("x.pq", pd.read_parquet),
        ("x.xlsx", partial(pd.read_excel, engine="calamine")),
        ("scores.v2", pd.read_csv),
    ],
)
def test_a_file_is_what_its_name_says(tmp_path, name, read):
    table = pd.DataFrame({"label": ["a,b", "é\tc"], "score": [0.25, None]}, index=[7, 3])
    (tmp_path / name).write_bytes(table_file(table, name=name))
    pd.testing.assert_frame_equal(read(tmp_path / name), table.reset_index(names="row"))


@pytest.mark.parametrize("name", ["x.xls", "x.pkl.gz", "x.csv.zip"])
def test_a_format_that_is_not_written_is_refused(name):
    with pytest.raises(OptionError, match="not written as"):
        table_file(pd.DataFrame({"score": [1.0]}), name=name)
