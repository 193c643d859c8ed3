"""In every format, another reader finds the edits and no other change, and nothing that was dropped is in the bytes."""

import csv
import datetime
import gzip
import io
import json
import shutil
import subprocess
import zipfile

import arff
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.comments import Comment
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.pagebreak import Break
from openpyxl.worksheet.table import Table
from PIL import Image
from pyarrow import parquet
from scipy import sparse

from datablame import OptionError, Study
from datablame.data.io.corrections import corrected_file
from datablame.data.io.corrections.edits import Edits, SameAs
from datablame.data.io.loading import as_source
from datablame.data.io.source import Reading

PEOPLE = pd.DataFrame(
    {
        "name": [f"Person{row:02}, O'X" for row in range(20)],
        "secret": [f"hush{row:02}" for row in range(20)],
        "level": [-200 if row in (4, 9) else row + 7 for row in range(20)],
        "town": ["Nowhere" if row == 6 else ["Ayr", "Hull"][row % 2] for row in range(20)],
        "size": np.arange(20) / 8 + 0.5,
        "kind": ["cat", "dog"] * 10,
    }
)
EDITS = Edits(
    drop=frozenset({0, 3, 19}),
    drop_columns=frozenset({"secret"}),
    cells={"kind": {2: SameAs(3), 5: "cat"}, "level": {4: None, 9: None}, "town": {6: None}},
)
GONE = (b"Person00", b"Person03", b"Person19", b"hush", b"Nowhere")


def expected():
    table = PEOPLE.astype(object)
    table.loc[[2, 5], "kind"] = ["dog", "cat"]
    table.loc[[4, 9], "level"] = table.loc[6, "town"] = None
    return as_texts(table.drop(index=[0, 3, 19], columns="secret").to_numpy())


def as_texts(rows):
    return [["" if pd.isna(cell) else str(cell).removesuffix(".0") for cell in row] for row in rows]


def exported(path, edits=EDITS, suffix=None):
    export = corrected_file.exported(as_source(path, "data"), edits, suffix)
    assert export.notes == []
    return export.content()


def unpacked(content):
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def write_arff(path):
    attributes = [(name, "STRING") for name in ("name", "secret")] + [("level", "INTEGER")]
    attributes += [("town", ["Ayr", "Nowhere", "Hull"]), ("size", "REAL"), ("kind", ["cat", "dog"])]
    path.write_text(arff.dumps({"relation": "r", "attributes": attributes, "data": PEOPLE.to_numpy().tolist()}))


def write_parquet(path):
    PEOPLE.astype({"name": "category", "town": "category"}).to_parquet(path, compression=None)


def in_duckdb(path):
    return duckdb.execute("SELECT * FROM read_parquet(?)", [str(path)]).fetchall()


def in_csv_reader(path, **dialect):
    return list(csv.reader(io.StringIO(unpacked(path.read_bytes()).decode()), **dialect))[1:]


FORMATS = {
    "csv": (lambda path: PEOPLE.to_csv(path, index=False), in_csv_reader),
    "tsv.gz": (lambda path: PEOPLE.to_csv(path, index=False, sep="\t"), lambda p: in_csv_reader(p, delimiter="\t")),
    "jsonl": (
        lambda path: PEOPLE.to_json(path, orient="records", lines=True),
        lambda path: [json.loads(line).values() for line in path.read_text().splitlines()],
    ),
    "arff": (write_arff, lambda path: arff.loads(path.read_text())["data"]),
    "parquet": (write_parquet, in_duckdb),
    "xlsx": (lambda path: PEOPLE.to_excel(path, index=False), lambda p: list(openpyxl.open(p).active.values)[1:]),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_another_reader_finds_the_edits_alone_and_the_bytes_hold_nothing_dropped(suffix, tmp_path):
    (write, read), before, after = FORMATS[suffix], tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    write(before)
    after.write_bytes(exported(before))
    assert as_texts(read(after)) == expected()
    assert [text for text in GONE if text in unpacked(before.read_bytes())] == list(GONE)
    assert [text for text in GONE if text in unpacked(after.read_bytes())] == []

    corrected = corrected_file.corrected(as_source(before, "data"), EDITS)
    assert as_texts(corrected.frame.to_numpy()) == expected()
    after.write_bytes(corrected_file.exported(corrected, Edits(drop_columns=frozenset({"name"}))).content())
    assert as_texts(read(after)) == [row[1:] for row in expected()]


def test_a_dataframe_keeps_its_whole_numbers_and_every_digit():
    table = PEOPLE.assign(key=2**62 + np.arange(20), size=0.1 + 0.2)
    edits = Edits(cells={"key": {1: None}})
    assert pd.read_csv(io.BytesIO(exported(table, edits)), dtype=str)["key"][2] == str(2**62 + 2)
    rows = list(openpyxl.open(io.BytesIO(exported(table, edits, ".xlsx"))).active.values)
    assert rows[3][4:] == (0.1 + 0.2, "cat", str(2**62 + 2)) and rows[2][6:] in ((), (None,))


TEXTS = {
    "row names as R writes them": (
        "csv",
        '"a","b","y"\r\n"r1",1,2,"u"\r\n"r2",3,4,"v"\r\n"r3",5,6,"u"\r\n',
        '"b","y"\r\n"r2",,"v"\r\n"r3",6,"u"\r\n',
    ),
    "a title, padding and an empty record": (
        "csv",
        'Survey\n\na, b, y\n1, 2, u\n3, 4, "v, w"\n,,\n5, 6, u',
        'Survey\n\nb, y\n, "v, w"\n,\n6, u',
    ),
    "numbers as they were typed": (
        "jsonl",
        '{"a":1,"b":2,"y":"u"}\n{ "a": [1,{"b":"}"}], "b": 4 , "y": "\\/", "z": 1.10 }\r\n\n{"b":6e0,"a":5,"y":"u"}',
        '{ "b": null, "y": "\\/", "z": 1.10 }\r\n\n{"b":6e0,"y":"u"}',
    ),
    "sparse records, weights and comments": (
        "arff",
        "@relation r\n@attribute a real\n@attribute b real\n@attribute y {u,v}\n@data\n"
        "{0 1}\n{0 3, 2 v}, {2.5} % odd\n% note\n5,6.0,u,{3}\n",
        "@relation r\n@attribute b real\n@attribute y {u,v}\n@data\n{0 ?,1 v}, {2.5} % odd\n% note\n6.0,u,{3}\n",
    ),
}


@pytest.mark.parametrize(("suffix", "before", "after"), TEXTS.values(), ids=TEXTS)
def test_text_keeps_every_other_byte(suffix, before, after, tmp_path):
    (tmp_path / f"in.{suffix}").write_bytes(before.encode())
    edits = Edits(frozenset({0}), frozenset({"a"}), {"b": {1: None}})
    assert exported(tmp_path / f"in.{suffix}", edits).decode() == after


def test_a_file_with_no_header_can_lose_one_column_after_another(tmp_path):
    (tmp_path / "in.csv").write_text("1,2,3,4,\n5,6,7,8,\n9,10,11,12,\n")
    source = as_source(tmp_path / "in.csv", "data", reading=Reading(header=None))
    once = corrected_file.corrected(source, Edits(drop_columns=frozenset({"0"})))
    assert corrected_file.exported(once, Edits(drop_columns=frozenset({"2"}))).content() == b"2,4,\n6,8,\n10,12,\n"


def test_arff_is_read_and_written_as_it_was_typed(tmp_path):
    head = (
        "% By hand\n@RELATION r\n@attribute 'the key' numeric\n@attribute x integer\n@attribute day date yyyy-MM-dd\n"
    )
    head += "@attribute y { no, 'y\\'s' }\n@data\n"
    lines = [f"{10**18 + row}, 0.6{row}, 2024-01-1{row}, " + ("no\n", "'y\\'s'\n")[row % 2] for row in range(10)]
    (tmp_path / "in.arff").write_text(head + "".join(lines))
    frame = as_source(tmp_path / "in.arff", "data").frame
    assert frame.loc[5].tolist() == [10**18 + 5, 0.65, "2024-01-15", "y's"]
    Study(None, tmp_path / "in.arff", label="y").export(tmp_path / "out.arff", [0], {2: "y's"})
    lines[2] = lines[2].replace("no", "'y\\'s'")
    assert (tmp_path / "out.arff").read_text() == head + "".join(lines[1:])


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1001, 1021, name="id"),
        pd.RangeIndex(20, name="id"),
        pd.RangeIndex(100, 60, -2),
        pd.MultiIndex.from_product([["a", "b"], range(10)], names=["site", None]),
    ],
)
def test_parquet_keeps_the_ids_that_pandas_stored(index, tmp_path):
    table = PEOPLE.astype({"level": "Int64"}).set_axis(index)
    table.to_parquet(tmp_path / "in.parquet")
    content = exported(tmp_path / "in.parquet", Edits(frozenset({3}), cells={"level": {0: 0.5}}))
    table["level"] = [0.5, *PEOPLE["level"][1:]]
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(content)), table.drop(index[3]))


def test_parquet_keeps_far_dates_views_and_its_compression(tmp_path):
    pytest.importorskip("pyarrow", minversion="21", reason="An older one cannot write this file.")
    times = [datetime.datetime(9999 if row % 2 else 2024, 12, 31) for row in range(20)]
    columns = {
        "until": pa.array(times, pa.timestamp("us")),
        "at": pa.array(10**18 + np.arange(20), pa.timestamp("ns")),
        "name": pa.array(PEOPLE["name"].tolist(), pa.string_view()),
        "size": PEOPLE["size"],
        "kind": pa.array(PEOPLE["kind"].tolist(), pa.string_view()),
    }
    before, after = tmp_path / "in.parquet", tmp_path / "out.parquet"
    parquet.write_table(pa.table(columns), before, use_deprecated_int96_timestamps=True, compression="zstd")
    assert as_source(before, "data").frame["until"].tolist() == times
    after.write_bytes(exported(before, Edits(frozenset({0}), cells={"kind": {1: "cat"}})))
    rows = in_duckdb(before)
    assert rows[1][0].year == 9999 and in_duckdb(after) == [(*rows[1][:-1], "cat"), *rows[2:]]
    assert parquet.read_schema(after) == parquet.read_schema(before)
    assert parquet.read_table(after)["at"] == parquet.read_table(before)["at"][1:]
    stored = parquet.read_metadata(after).row_group(0).column(0)
    assert (stored.physical_type, stored.compression) == ("INT96", "ZSTD")


def test_every_array_of_an_npz_loses_the_dropped_rows(tmp_path):
    x, y, ids = np.arange(60, dtype=np.int16).reshape(20, 3), np.arange(20, dtype=np.uint8) % 2, PEOPLE["secret"]
    splits = {"x_train": x[:10], "y_train": y[:10], "x_test": x[10:], "y_test": y[10:]}
    np.savez(tmp_path / "in.npz", **splits, test_ids=list(ids[10:]), ids=list(ids), classes=["u", "v"], version=3)
    edits = Edits(frozenset({1, 12}), frozenset({0}), {"label": {0: SameAs(1)}, 2: {3: None}})
    after = np.load(io.BytesIO(exported(tmp_path / "in.npz", edits)))
    train = x[:10].astype(float)
    train[3, 2] = np.nan
    wanted = {"x_train": np.delete(train, 1, 0)[:, 1:], "y_train": [1, *y[2:10]], "classes": ["u", "v"], "version": 3}
    wanted |= {"x_test": np.delete(x[10:], 2, 0)[:, 1:], "y_test": np.delete(y[10:], 2)}
    np.testing.assert_equal(dict(after), wanted | {"ids": list(ids.drop([1, 12])), "test_ids": list(ids[10:].drop(12))})
    assert (after["x_test"].dtype, after["y_train"].dtype) == (np.int16, np.uint8)
    content = exported((sparse.csr_matrix(x[:10]), y[:10]), Edits(frozenset({1}), edits.drop_columns, edits.cells))
    np.testing.assert_equal(sparse.load_npz(io.BytesIO(content)).toarray(), wanted["x_train"])


def test_a_zip_of_pictures_loses_every_trace_of_a_dropped_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for number, path in enumerate(["cat/Ann.png", "cat/b.png", "dog/c.png", "dog/d.png"]):
            with archive.open(path, "w") as member:
                Image.new("L", (8, 8), number).save(member, "PNG")
        archive.writestr("__MACOSX/cat/._Ann.png", "where it came from")
    content = exported(tmp_path / "in.zip", Edits(frozenset({0}), cells={"label": {2: "cat"}}))
    assert zipfile.ZipFile(io.BytesIO(content)).namelist() == ["cat/b.png", "cat/c.png", "dog/d.png"]
    with pytest.raises(OptionError, match="folder"):
        exported(tmp_path / "in.zip", Edits(cells={"label": {2: None}}))


def busy_workbook(path):
    """Under a title, with links, comments, a table, a filter, print titles, a page break, a name and a second sheet."""
    book = openpyxl.Workbook()
    sheet, notes = book.active, book.create_sheet("notes")
    sheet.title = "Our people"
    for row in [[None, "Staff"], [], list(PEOPLE), *PEOPLE.to_numpy().tolist()]:
        sheet.append(row)
    for row in range(20):
        sheet.cell(row + 4, 1).hyperlink = f"https://example.org/Person{row:02}"
    for place, text in {"A7": "about Person03", "B9": "hush", "E14": "measured twice"}.items():
        sheet[place].comment = Comment(text, "Person03" if place == "A7" else "Ann")
    sheet.add_table(table := Table(displayName="People", ref="A3:F23"))
    table._initialise_columns()
    for column, name in zip(table.tableColumns, PEOPLE, strict=True):
        column.name = name
    table.autoFilter.add_filter_column(3, ["Ayr", "Hull", "Nowhere"], blank=True)
    sheet.print_title_rows, sheet.print_title_cols, sheet.print_area = "3:3", "A:C", "A1:F23"
    sheet.row_breaks.append(Break(id=13))
    sheet.column_dimensions["E"].width = 33
    book.defined_names.add(DefinedName("sizes", attr_text="'Our people'!$E$4:$E$23"))
    sheet["E23"] = "=2.875"
    notes["A1"], notes["A2"] = "Hull", "=6*7"
    book.save(stream := io.BytesIO())
    chain = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/calcChain"
    with zipfile.ZipFile(stream) as plain, zipfile.ZipFile(path, "w") as written:
        written.writestr("xl/calcChain.xml", '<calcChain><c r="E23" i="1"/><c r="A2" i="2"/></calcChain>')
        for name in plain.namelist():
            link = f'<Relationship Id="c" Type="{chain}" Target="calcChain.xml"/>' * name.endswith("workbook.xml.rels")
            written.writestr(name, plain.read(name).replace(b"</Relationships>", f"{link}</Relationships>".encode()))
    return path


def test_all_that_a_workbook_says_about_a_cell_follows_it_or_goes_with_it(tmp_path):
    content = exported(busy_workbook(tmp_path / "in.xlsx"))
    assert [text for text in (*GONE, b"calcChain") if text in unpacked(content)] == []
    book = openpyxl.open(io.BytesIO(content))
    sheet, table = book["Our people"], book["Our people"].tables["People"]
    assert all(cell.hyperlink.target.endswith(cell.value[:8]) for cell in sheet["A"][3:])
    comments = {cell.coordinate: cell.comment.text for row in sheet for cell in row if cell.comment}
    assert comments == {"D12": "measured twice"}
    assert (table.ref, table.column_names) == ("A3:E20", ["name", "level", "town", "size", "kind"])
    assert [(rule.colId, rule.filters.filter) for rule in table.autoFilter.filterColumn] == [(2, ["Ayr", "Hull"])]
    assert (sheet.print_title_rows, sheet.print_title_cols) == ("$3:$3", "$A:$B")
    assert (sheet.print_area, sheet.row_breaks.brk[0].id) == ("'Our people'!$A$1:$E$20", 11)
    assert (book.defined_names["sizes"].value, sheet.column_dimensions["D"].width) == ("'Our people'!$D$4:$D$20", 33)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_finds_the_edits_alone(tmp_path):
    """It also saves one of the inputs, since it lists strings apart from their cells as Excel does."""

    def convert(target, *names):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", target, "--outdir", "saved", *names]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)

    convert("xlsx", busy_workbook(tmp_path / "in.xlsx"))
    for name, before in {"a": "in.xlsx", "b": "saved/in.xlsx"}.items():
        (tmp_path / f"{name}.xlsx").write_bytes(content := exported(tmp_path / before))
        assert [text for text in GONE if text in unpacked(content)] == []
    assert b"sharedStrings" in content
    convert("csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1", "a.xlsx", "b.xlsx")
    for name in "ab":
        title, _, header, *rows = csv.reader((tmp_path / f"saved/{name}-Our people.csv").read_text().splitlines())
        assert (title[:2], header, rows) == (["", "Staff"], ["name", "level", "town", "size", "kind"], expected())
        assert (tmp_path / f"saved/{name}-notes.csv").read_text().split() == ["Hull", "42"]


def test_an_ordered_category_keeps_a_step_that_no_row_is_left_on(tmp_path):
    sizes = pd.Categorical(["small"] * 9 + ["medium"] + ["large"] * 10, ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "x": np.arange(20) % 7, "y": ["a", "b"] * 10})
    frame.to_parquet(tmp_path / "in.parquet")
    Study(None, tmp_path / "in.parquet", label="y").export(tmp_path / "out.parquet", drop=[9])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.drop(9).reset_index(drop=True))
