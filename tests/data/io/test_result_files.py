import io

import pandas as pd

from datablame.data.io.result_files import table_file


def test_exports_keep_formulas_as_text_and_carry_warnings():
    table = pd.DataFrame({"=name": ["=1+1", "-3", "@x", "plain"], "row": [-1.5, 2, 3, 4]}, index=["+a", "b", "c", "d"])
    read = pd.read_csv(io.BytesIO(table_file(table, ["Careful."])))
    assert list(read) == ["row", "'=name", "row (data)", "warning"]
    assert read.iloc[0].tolist() == ["'+a", "'=1+1", -1.5, "Careful."]
    assert read["'=name"].tolist()[1:] == ["-3", "'@x", "plain"]
