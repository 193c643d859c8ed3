"""One table as people save it."""

import io
import re
from contextlib import suppress
from functools import cache, partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datablame import DataError, Error, Study, TooLargeError
from datablame.data.io.table_files import read_table
from tests import examples

TABLE = examples.penguins().iloc[::5].reset_index(drop=True).replace("Dream", "Île Dream")
CLEAN = TABLE.to_csv(index=False)
HEADER, FIRST, *REST = CLEAN.splitlines(keepends=True)

SAME = {
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "decimal comma": TABLE.to_csv(index=False, sep=";", decimal=","),
    "decimal comma, quoted": TABLE.to_csv(index=False, decimal=","),
    "thousands": TABLE.assign(body_mass_g=TABLE["body_mass_g"].map("{:,.0f}".format)).to_csv(index=False),
    "thousands with points": TABLE.assign(
        body_mass_g=TABLE["body_mass_g"].map("{:,.0f}".format).str.replace(",", ".")
    ).to_csv(index=False, sep=";", decimal=","),
    "title": "Field report,,,,,,,\n,,,,,,,\n" + CLEAN,
    "comments": "# Exported today, by hand\n# Source: station\n" + CLEAN,
    "a footer": CLEAN + "\nSource: Palmer Station\nRows:,69\n",
    "a total of one column": CLEAN + f"Total,,{TABLE['bill_length_mm'].sum():.1f},,,,,\n",
    "sep line": "sep=,\r\n" + CLEAN,
    "empty rows": HEADER + "\n" + FIRST + "   \n,,,,,,,\n" + "".join(REST) + "\n\n",
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": HEADER + (FIRST + "".join(REST)).replace("\n", ",\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 30),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.encode("cp1252"),
    "a word for missing": TABLE.to_csv(index=False, na_rep="?"),
    "upper-case header": HEADER.upper() + FIRST + "".join(REST),
    "saved index": TABLE.to_csv(),
    "several trailing separators": HEADER + "".join(line.rstrip() + ",, \n" for line in (FIRST, *REST)),
    "a label in capitals": HEADER + FIRST.replace("Adelie", "ADELIE ") + "".join(REST),
    "a label with a full stop": HEADER + FIRST.replace("Adelie", "Adelie.") + "".join(REST),
    "a label with a null byte": HEADER + FIRST.replace("Adelie", "Adelie\0") + "".join(REST),
    "a decomposed accent": CLEAN.replace("Î", "I\u0302", 1),
    "a value in capitals": HEADER + FIRST.replace("male", " Male") + "".join(REST),
}
NAMED = {
    "stray word": (
        HEADER + FIRST.replace("39.1", "about 39.1") + "".join(REST),
        "Row 0 .*'about 39.1'.*'bill_length_mm'",
    ),
    "spreadsheet error": (
        HEADER + FIRST.replace("39.1", "#DIV/0!") + "".join(REST),
        "Row 0 .*'#DIV/0!'.*'bill_length_mm'",
    ),
    "units": (HEADER + ",,mm,mm,mm,g,,\n" + FIRST + "".join(REST), "Row 0 .*'mm'.*'bill_length_mm'"),
    "total": (CLEAN + f"Total,,{TABLE['bill_length_mm'].sum():.1f},1,2,3,,\n", "Row 69 .*'Total'.*'species'"),
    "infinite": (HEADER + FIRST.replace("39.1", "inf") + "".join(REST), "Row 0 .*infinite.*'bill_length_mm'"),
    "a late cell past the header": ("species,x\n" + "a,1,\nb,2,\n" * 150 + "a,3,4\n", "Line 302 .*more cells"),
    "empty": ("", "is empty"),
    "only blanks": ("\n \n", "is empty"),
    "only a header": (HEADER, "no rows"),
    "not text": (bytes(range(256)) * 9, "not text"),
    "one class": (TABLE.assign(species="Adelie").to_csv(index=False), "second class"),
    "no label": (TABLE.drop(columns="species").to_csv(index=False), "no label column 'species'"),
    "ambiguous comma": ("species;mass\na;1,234\nb;2,345\na;3,456\n", "decimals or thousands"),
    "ambiguous date": ("species,seen\na,01/02/2024\nb,03/04/2024\na,05/06/2024\n", "day-first or month-first"),
}


def written(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def scores(path, model=None):
    return Study(model, path, label="species").influence(joint=True).ranking()


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_scores_of_the_clean_table(content, tmp_path):
    pd.testing.assert_series_equal(scores(written(tmp_path, content)), scores(TABLE))


@pytest.mark.parametrize(
    "name", ["spaces after commas", "a value in capitals", "upper-case header", "a word for missing"]
)
def test_a_users_model_gets_the_spellings_that_it_knows(name, tmp_path):
    from sklearn.linear_model import LogisticRegression

    model = examples.pipeline(TABLE, "species", LogisticRegression())
    pd.testing.assert_series_equal(scores(written(tmp_path, SAME[name]), model), scores(TABLE, model))


@pytest.mark.parametrize(("content", "message"), NAMED.values(), ids=NAMED)
def test_names_what_is_wrong(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        scores(written(tmp_path, content))


def test_merged_spellings_are_noted(tmp_path):
    assert (
        "In 'sex', took ' Male' as 'male'."
        in Study(None, written(tmp_path, SAME["a value in capitals"]), label="species").notices
    )


def test_parquet_and_workbooks(tmp_path):
    TABLE.set_axis(TABLE.index * 3).to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Penguins"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Birds", index=False, startrow=2, startcol=1)
        book.sheets["Birds"]["A1"] = "Field report"
    for name in ("table.parquet", "table.xlsx"):
        pd.testing.assert_series_equal(scores(tmp_path / name), scores(TABLE))


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%Y", "%Y/%m/%d %H:%M"]
)
def test_date_spellings(layout, tmp_path):
    dated = TABLE.assign(seen=pd.date_range("2024-01-02", periods=len(TABLE), freq="5D"))
    pd.testing.assert_series_equal(
        scores(written(tmp_path, dated.to_csv(index=False, date_format=layout))), scores(dated)
    )


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from('ab1.,;\t"\n\r #-'), max_size=60))
def test_any_text_gives_a_table_or_one_sentence(tmp_path_factory, text):
    try:
        assert len(read_table(written(tmp_path_factory.mktemp("any"), text)).frame) > 0
    except Error as error:
        assert re.fullmatch(r"[^\n]+\.", str(error))


def test_duplicate_and_empty_headers_lose_no_column(tmp_path):
    header = HEADER.replace("bill_depth_mm", "bill_length_mm").replace("sex", "")
    path = written(tmp_path, header + FIRST + "".join(REST))
    pd.testing.assert_series_equal(scores(path), scores(TABLE))
    assert any("bill_length_mm" in notice for notice in Study(None, path, label="species").notices)


WORDS = st.text(st.sampled_from('abcé ,;\t|"\n='), max_size=6).map(lambda middle: f"x{middle}z")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(-(10**6), 10**6), WORDS, st.floats(-1e6, 1e6)), min_size=3, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_comes_back_from_any_dialect(tmp_path_factory, rows, separator, encoding, line_end):
    frame = pd.DataFrame(rows, columns=["count", "name", "size"])
    content = frame.to_csv(index=False, sep=separator, lineterminator=line_end).encode(encoding)
    found = read_table(written(tmp_path_factory.mktemp("any"), content)).frame
    pd.testing.assert_frame_equal(found, frame, check_dtype=False)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["parquet", "xlsx", "jsonl", "json", "feather", "csv.gz"]),
    st.floats(0, 1),
    st.integers(0, 40),
    st.binary(max_size=8),
)
def test_a_damaged_file_gives_a_table_or_an_error_of_ours(tmp_path_factory, kind, share, lost, inserted):
    whole, path = saved_as(kind), tmp_path_factory.mktemp("any") / f"table.{kind}"
    position = int(share * len(whole))
    path.write_bytes(whole[:position] + inserted + whole[position + lost :])
    with suppress(DataError, TooLargeError):
        assert len(read_table(path).frame) > 0


@cache
def saved_as(kind):
    stream = io.BytesIO()
    {
        "parquet": TABLE.to_parquet,
        "xlsx": TABLE.to_excel,
        "jsonl": partial(TABLE.to_json, orient="records", lines=True),
        "json": TABLE.to_json,
        "feather": TABLE.to_feather,
        "csv.gz": partial(TABLE.to_csv, compression="gzip"),
    }[kind](stream)
    return stream.getvalue()
