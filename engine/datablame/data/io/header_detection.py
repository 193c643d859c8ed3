"""Which row names a table's columns and where its rows end, judged by how each cell compares with its column."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from datablame.data.dates import DATE
from datablame.data.number_parsing import MISSING_WORDS

Row = list[str]

_NUMBER_OR_DATE = re.compile(r"[-+−$€£¥\s]*([.,]?\d[\d\s.,:/eET+%$€£¥'’-]*|inf)")
_USUAL_NAME = re.compile(r"(?i)labels?|class|target|category|text|id|name")
_MAX_SUBTITLES = 10
"""Further down, a line of words is a second table or a fault, and no header."""
_EDGE_COLUMNS = 50
"""Ids and labels lie at the ends of a wide table, and its middle only takes time."""
_LONGEST_NAME = 60
"""A longer cell is more likely a sentence of the data than the name of a column."""
_NARROW = 3
"""A subtitle may fill every column of a table that has no more than this many."""


@dataclass(frozen=True)
class _Evidence:
    """Counts of a row's cells. Of a wide row, only those near its ends are counted."""

    words: int
    """Words above a column of numbers, and usual names of columns that do not recur below."""
    unseen: int
    """Cells that are none of the categories below them."""
    surely_unseen: int
    """Those of them above a column in which no category is rare."""
    numbers: int
    """Numbers above a column of numbers."""
    recurring: int
    """Cells that are one of the categories below them."""


def filled_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def first_row(rows: list[Row]) -> int:
    """The position of the table's first row. Titles, subtitles and comments lie above it."""
    counts = sorted(count for count in map(filled_cells, rows) if count)
    full_width = counts[len(counts) * 3 // 4]
    start, *later = [
        position
        for position, row in enumerate(rows)
        if filled_cells(row) > full_width / 2 and not (row[0].startswith("#") and filled_cells(row) < full_width)
    ]
    for position in later[:_MAX_SUBTITLES]:
        evidence = _evidence(rows, position)
        if evidence.recurring or evidence.numbers > evidence.words:
            break
        if _is_better_header(rows, position, start, full_width=full_width):
            start = position
    return start


def _is_better_header(rows: list[Row], position: int, start: int, *, full_width: int) -> bool:
    row, evidence = rows[position], _evidence(rows, position)
    names = {cell.strip() for cell in row if _is_present(cell) and not is_number(cell)}
    unnamed_index = not row[0].strip()
    if len(names) + unnamed_index < full_width:
        return False
    if any(_USUAL_NAME.fullmatch(cell.strip()) for cell in rows[start]) and filled_cells(rows[start]) >= filled_cells(
        row
    ):
        return False
    follows_title = start > 0 or not filled_cells(rows[position - 1])
    if not (evidence.words or (evidence.surely_unseen and follows_title)):
        return False
    return filled_cells(rows[start]) != filled_cells(row) or full_width <= _NARROW


def end_of_rows(rows: list[Row], width: int) -> int:
    """The position of the footer, if any: last lines that are at least half empty, and unlike the columns above."""
    start = len(rows)
    while start > 0 and filled_cells(rows[start - 1]) <= width / 2:
        start -= 1
    end = len(rows)
    for position in reversed(range(start, len(rows))):
        evidence = _evidence([rows[position], *rows[:start]], 0)
        if evidence.recurring or evidence.numbers > evidence.words + evidence.surely_unseen:
            break
        if evidence.words or evidence.surely_unseen:
            end = position
    return end


def is_data(rows: list[Row], position: int) -> bool:
    """Whether the row is plainly one more of the rows below it."""
    evidence = _evidence(rows, position)
    if evidence.words or _heads_an_index(rows, position):
        return False
    return evidence.recurring > evidence.unseen or (evidence.numbers > 0 and evidence.unseen == 0)


def _heads_an_index(rows: list[Row], position: int) -> bool:
    """As pandas saves a table that has no names: a gap above the index, and then 0, 1 and so on."""
    gap, *names = rows[position]
    return (
        not gap and names == list(map(str, range(len(names)))) and all(row[:1] != [""] for row in rows[position + 1 :])
    )


def is_plain_header(rows: list[Row], position: int) -> bool:
    evidence = _evidence(rows, position)
    if not evidence.words and max(map(len, rows[position])) > _LONGEST_NAME:
        return False
    return evidence.words + evidence.surely_unseen > evidence.numbers + evidence.recurring


def _evidence(rows: list[Row], position: int) -> _Evidence:
    cells, below = rows[position], rows[position + 1 :]
    if below.count(cells) < 0.05 * len(below):  # Files that were joined repeat their header.
        below = [row for row in below if row != cells]
    words = unseen = surely_unseen = recurring = 0
    numbers = []
    for column, cell in enumerate(map(str.strip, cells)):
        if _EDGE_COLUMNS <= column < len(cells) - _EDGE_COLUMNS:
            continue
        values = Counter(row[column].strip() for row in below if column < len(row) and _is_present(row[column]))
        if not values or not _is_present(cell):
            continue
        is_numeric = sum(count for value, count in values.items() if is_number(value)) > 0.7 * values.total()
        is_categorical = sum(count == 1 for count in values.values()) <= 0.2 * values.total()
        if is_numeric and is_number(cell):
            numbers.append(cell)
        elif is_numeric:
            words += 1
        elif cell in values:
            recurring += 1
        elif _USUAL_NAME.fullmatch(cell):
            words += 1
        elif is_categorical:
            unseen += 1
            if min(values.values()) > 2:
                surely_unseen += 1
    return _Evidence(
        words=words,
        unseen=unseen,
        surely_unseen=surely_unseen,
        numbers=0 if _is_rising_sequence(numbers) else len(numbers),
        recurring=recurring,
    )


def _is_rising_sequence(cells: list[str]) -> bool:
    """Whether the numbers rise as names of columns do: 0, 1, 2, or years, or wavelengths."""
    try:
        steps = [later - earlier for earlier, later in pairwise(map(float, cells))]
    except ValueError:
        return False
    return set(steps) == {1} or (len(steps) >= 5 and min(steps) > 0)


def _is_present(cell: str) -> bool:
    return cell.strip().lower() not in MISSING_WORDS


def is_number(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell) or DATE.fullmatch(cell))
