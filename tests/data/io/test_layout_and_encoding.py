"""No row is lost without a word, and text is read as it was written."""

import gzip

import numpy as np
import pandas as pd
import pytest

from datablame import DataError, OptionError, Study
from datablame.data.io.source import Reading
from datablame.data.io.table_files import read_table

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.normal(size=60).round(2),
        "z": RANDOM.normal(size=60).round(2),
        "note": [f"note {row % 7}" for row in range(60)],
        "kind": RANDOM.choice(["cat", "dog"], 60),
    }
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def typed(frame, separator):
    """As a program writes it that knows nothing of quoting."""
    return "".join(separator.join(map(str, row)) + "\n" for row in [frame.columns, *frame.to_numpy()])


def with_notes(notes):
    return TABLE.assign(note=[notes.get(row, note) for row, note in enumerate(TABLE["note"])])


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("notes", [{10: '"oh'}, {59: '"oh'}, {10: '"oh', 30: 'a "b" c'}, {0: '"oh', 1: '"ah'}])
def test_an_unclosed_quote_loses_no_row(notes, separator, saved):
    table = read_table(saved(typed(with_notes(notes), separator)))
    pd.testing.assert_frame_equal(table.frame, with_notes(notes))
    assert f"line {min(notes) + 2} opens a quote" in table.notices[0]


def test_a_quote_that_an_inch_mark_closes(saved):
    frame = with_notes({10: '"oh', 30: 'a 5"'})
    pd.testing.assert_frame_equal(read_table(saved(typed(frame, "\t"))).frame, frame)
    assert "line 12 makes one row of 21 lines" in read_table(saved(typed(frame, ","))).notices[0]


def test_an_unclosed_quote_among_real_ones_is_refused_by_line(saved):
    with pytest.raises(DataError, match=r"Line 12 .* opens a quote"):
        read_table(saved(typed(with_notes({10: '"oh', 30: '"a, b"'}), ",")))


def test_text_over_several_lines_gets_no_notice(saved):
    frame = with_notes({10: 'Dear "all",\nwell, well\n\nbye', 30: "a\nb"})
    table = read_table(saved(frame.to_csv(index=False)))
    pd.testing.assert_frame_equal(table.frame, frame)
    assert table.notices == []


def test_a_file_with_a_stray_quote_is_exported_byte_for_byte(saved, tmp_path):
    frame = with_notes({10: '"oh', 30: 'a "b" c'})
    other = "cat" if frame["kind"][10] == "dog" else "dog"
    Study(None, saved(typed(frame, "\t")), label="kind").export(tmp_path / "out.csv", [20], {10: other})
    frame.loc[10, "kind"] = other
    assert (tmp_path / "out.csv").read_text() == typed(frame.drop(20), "\t")


@pytest.mark.parametrize("columns", [["x", "z", "kind"], ["x", "z"], ["note", "kind"], ["kind", "x"], ["kind"]])
def test_a_file_with_no_header_keeps_its_first_row(columns, saved):
    table = read_table(saved(TABLE[columns].to_csv(index=False, header=False)))
    assert table.frame.to_numpy().tolist() == TABLE[columns].to_numpy().tolist()
    assert "no header" in table.notices[0]


@pytest.mark.parametrize("columns", [["kind"], ["note", "kind"], list(TABLE)])
def test_a_plain_header_gets_no_notice(columns, saved):
    table = read_table(saved(TABLE[columns].to_csv(index=False)))
    pd.testing.assert_frame_equal(table.frame, TABLE[columns])
    assert table.notices == []


def test_numbered_columns_can_be_named_explained_and_exported(saved, tmp_path):
    lines = TABLE.to_csv(index=False, header=False).splitlines(keepends=True)
    path = saved("".join(lines))
    with pytest.raises(DataError, match="no header"):
        Study(None, path, label="kind")
    Study(None, path, label=3).save(tmp_path / "study")
    Study.open(tmp_path / "study").export(tmp_path / "out.csv", drop=[0, 5])
    assert (tmp_path / "out.csv").read_text() == "".join(lines[1:5] + lines[6:])


@pytest.mark.parametrize("names", [["0", "1", "note", "kind"], ["2019", "2020", "note", "kind"]])
def test_numbers_can_name_columns(names, saved):
    table = read_table(saved(TABLE.set_axis(names, axis=1).to_csv(index=False)))
    assert (table.frame.columns.tolist(), len(table.frame), table.notices) == (names, 60, [])


def test_a_header_that_may_be_data_is_named_and_can_be_overruled(saved):
    path = saved("0,1\n" + TABLE[["x", "z"]].to_csv(index=False, header=False))
    assert "header=None" in read_table(path).notices[0]
    lengths = [len(read_table(path, Reading(header=header)).frame) for header in ("infer", None, False, True, 0, 3)]
    assert lengths == [60, 61, 61, 60, 60, 57]


@pytest.mark.parametrize("columns", [["x", "kind"], ["x", "z", "kind"], ["note", "kind"], list(TABLE)])
@pytest.mark.parametrize(
    "above", ["Survey\nNorth, spring\n", "Survey\nExported,2024-01-05\n\n", "Survey\nBy Ann, Bob, and Cy\n"]
)
def test_a_subtitle_is_not_the_header(above, columns, saved):
    table = read_table(saved(above + TABLE[columns].to_csv(index=False)))
    pd.testing.assert_frame_equal(table.frame, TABLE[columns])
    assert "skipped" in table.notices[0]


@pytest.mark.parametrize("word", ["Łódź", "5 €", "naïve", "東京"])
def test_utf_8_with_one_accented_word_at_its_end(word, saved):
    frame = pd.concat([TABLE] * 200 + [with_notes({59: word})], ignore_index=True)
    for rows in (frame, frame.tail(60)):
        table = read_table(saved(rows.to_csv(index=False)))
        assert (table.frame["note"].iloc[-1], table.notices) == (word, [])


def test_another_encoding_is_named_and_can_be_set(saved, tmp_path):
    cities = ["Москва", "Санкт-Петербург", "Новосибирск", "Казань"]
    content = TABLE.assign(kind=cities * 15).to_csv(index=False).encode("cp1251")
    found = Study(None, saved(content), label="kind")
    assert set(found.predictions("train")["label"]) == set(cities)
    assert any("1251" in notice for notice in found.notices)
    told = Study(None, saved(content), label="kind", encoding="koi8_r")
    assert set(told.predictions("train")["label"]) == {city.encode("cp1251").decode("koi8_r") for city in cities}
    told.export(tmp_path / "out.csv", drop=[59])
    assert (tmp_path / "out.csv").read_bytes() == b"".join(content.splitlines(keepends=True)[:-1])
    with pytest.raises(DataError, match="set encoding to another"):
        Study(None, saved(content), label="kind", encoding="utf-8")


@pytest.mark.parametrize("form", ["£{:,}", "{} €", "¥{}"])
def test_amounts_are_numbers_or_the_encoding_is_asked_for(saved, form):
    amounts = [1234 * row for row in range(60)]
    path = saved(TABLE.assign(price=list(map(form.format, amounts))).to_csv(index=False).encode("cp1252"))
    try:
        table = read_table(path, Reading())
    except DataError as error:
        assert "windows-1252" in str(error)
        table = read_table(path, Reading(encoding="windows-1252"))
    assert table.frame["price"].tolist() == amounts


def test_a_byte_order_mark_is_no_part_of_a_name(saved):
    path = saved(TABLE.to_csv(index=False, quoting=2).encode("utf-8-sig"))
    pd.testing.assert_frame_equal(read_table(path, Reading(encoding="utf-8")).frame, TABLE)


GAPPED = TABLE.assign(x=TABLE["x"].mask(TABLE.index == 4))
ARFF = (
    "% Pets\n@relation pets\n@attribute x numeric\n@ATTRIBUTE z\tREAL\n@attribute note string\n"
    "@attribute kind {cat, dog}\n\n@data\n% A remark\n"
) + GAPPED.to_csv(index=False, header=False, na_rep="?").replace("note ", "'note ").replace(",cat", "',cat").replace(
    ",dog", "',dog"
)


def test_arff_gives_the_table_of_its_csv(saved, tmp_path):
    for path in (saved(ARFF, "pets.arff"), saved(gzip.compress(ARFF.encode()), "pets.arff.gz")):
        pd.testing.assert_frame_equal(read_table(path).frame, GAPPED)
    Study(None, tmp_path / "pets.arff", label="kind").export(tmp_path / "out.arff", [1], {0: "cat", 2: "dog"})
    expected = GAPPED.assign(kind=["cat", "", "dog", *GAPPED["kind"][3:]]).drop(1).reset_index(drop=True)
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.arff").frame, expected)
    with pytest.raises(DataError, match="line 70"):
        read_table(saved(ARFF + "1,2,a,bird\n", "pets.arff"))


def test_the_test_sheet_is_never_the_training_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE[:40].to_excel(book, sheet_name="2023", index=False)
        TABLE[40:].to_excel(book, sheet_name="2024", index=False)
    for test in (path, None):
        study = Study(None, path, test, label="kind", test_sheet="2024")
        assert study.predictions()["label"].tolist() == TABLE["kind"][40:].tolist()
    with pytest.raises(DataError, match="test_sheet"):
        Study(None, path, path, label="kind")
    with pytest.raises(DataError, match="both the sheet '2023'"):
        Study(None, path, label="kind", test_sheet="2023")
    with pytest.raises(OptionError, match="no workbook"):
        Study(None, TABLE, label="kind", test_sheet="2024")


def test_sheets_named_train_and_test_are_found(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        TABLE[20:].to_excel(book, sheet_name="Test", index=False)
        TABLE[:20].to_excel(book, sheet_name="Training data", index=False)
    assert "20 training rows, 40 test rows" in repr(Study(None, path, path, label="kind"))
