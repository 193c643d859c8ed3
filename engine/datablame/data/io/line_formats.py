"""Text with a row on each line that is not delimited: columns between spaces, fastText and libsvm.

No suffix tells these apart, so their first lines do. The first two are read and edited as the same cells in CSV.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TextIO

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.io.delimited_layout import HEAD_ROWS, SEPARATORS, commonest_width
from datablame.data.io.header_detection import is_data, is_number
from datablame.data.io.source import Source
from datablame.errors import DataError, first_line

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]?")
_LIBSVM_LINE = re.compile(r"\s*[-+\d.,eE]+(\s+qid:\d+)?(\s+\d+:[-+\w.]+)*\s*(#.*)?\s*")
_REGULAR_SHARE = 0.8
"""Of the first lines, those that must have the same number of words. It leaves room for titles, and rules out prose."""


class FastText:
    header = "label,text\n"

    def cells(self, line: str, number: int) -> list[str]:
        label, *others = _FASTTEXT_LABEL.findall(line) or [""]
        if others:
            raise DataError(f"Line {number:,} of the fastText file has several labels; give each row one.")
        return [label, _FASTTEXT_LABEL.sub("", line).strip()]

    def line(self, cells: list[str], old: str) -> str:
        """The label stays where it was, before or after the text."""
        label = f"__label__{'_'.join(cells[0].split())}" if cells[0] else ""
        before, *after = re.split(r"(?<!\S)__label__\S+", old)
        return label.join([before, *after]) if after and cells[-1] == self.cells(old, 0)[1] else f"{label} {cells[-1]}"


@dataclass(frozen=True)
class Spaced:
    in_runs: bool
    """Whether several spaces are one separator. If not, an empty cell lies between two."""
    width: int = 0
    header = ""

    def cells(self, line: str, number: int = 0) -> list[str]:
        """NumPy writes its header as a comment."""
        words = line.lstrip("# ") if line.startswith("#") else line
        words = words.replace("\t", " ").strip() if self.in_runs else words
        cells = next(csv.reader([words], delimiter=" ", skipinitialspace=self.in_runs), [])
        return [line] if line.startswith("#") and len(cells) != self.width else cells

    def line(self, cells: list[str], old: str) -> str:
        """Each cell keeps the spaces or tabs before it, and one that is unchanged keeps its quotes."""
        body = old.lstrip("# ") if old.startswith("#") else old
        gap, word = (r"[ \t]+", r"[^ \t]+") if self.in_runs else (" ", "[^ ]*")
        pieces, written = deque(re.findall(rf'({gap})("(?:[^"]|"")*"[^ \t]*|{word})', f" {body}")), ""
        for number, cell in enumerate(cells):
            quoted = '"' + cell.replace('"', '""') + '"'
            while len(pieces) > len(cells) - number and pieces[0][1] not in (cell, quoted):
                pieces.popleft()  # Its column is dropped.
            gap, word = pieces.popleft()
            if word not in (cell, quoted):
                word = quoted if re.search(r'[\s"]', cell) else cell or "NaN"
            written += gap + word
        return old.removesuffix(body) + written[1:]


def find(head: list[str]) -> FastText | Spaced | None:
    """The format of the file with these first lines, unless it is delimited."""
    lines = [line.rstrip("\r\n") for line in head if line.strip() and not line.startswith("#")]
    if not lines:
        return None
    if lines[0].startswith("__label__") or re.search(r"\s__label__\S+\s*$", lines[0]):
        return FastText()
    forms = {form: commonest_width(map(form.cells, lines)) for form in (Spaced(in_runs=True), Spaced(in_runs=False))}
    form = max(forms, key=lambda one: forms[one].row_count)
    spaced, words = forms[form], form.cells(lines[-1])
    # Tabs may separate some columns and spaces others, which shows if most words are numbers.
    are_numbers = sum(map(is_number, words)) > len(words) / 2
    for separator in SEPARATORS:
        as_typed = (line.split(separator) for line in lines)  # A stray quote would hide the lines after it.
        other = max(commonest_width(as_typed), commonest_width(csv.reader(lines, delimiter=separator)))
        is_as_regular = other >= spaced if separator == "\t" and are_numbers else other.row_count >= spaced.row_count
        if is_as_regular or (other.width > spaced.width and other.row_count >= _REGULAR_SHARE * spaced.row_count):
            return None
    is_regular = spaced.row_count >= _REGULAR_SHARE * (len(lines) - 1) and len(form.cells(lines[0])) > 1
    return replace(form, width=spaced.width) if is_regular else None


def as_csv(lines: Sequence[str], form: FastText | Spaced, name: str) -> TextIO:
    """Line for line, below the format's header."""
    rows = [form.cells(line.rstrip("\r\n"), number) for number, line in enumerate(lines, 1)]
    if isinstance(form, Spaced):
        first = next(number for number, row in enumerate(rows) if len(row) == form.width)
        # A longer line is a title if a header follows it, and otherwise a header with spaces in its names.
        has_long_header = first > 0 and len(rows[first - 1]) > form.width and is_data(rows[: first + HEAD_ROWS], first)
        for number in range(first - has_long_header, len(rows)):
            if len(row := rows[number]) != form.width and any(row) and not row[0].startswith("#"):
                raise DataError(
                    f"Line {number + 1:,} of {name} has {len(row)} cells between spaces, and most have {form.width}; "
                    "write ? for an empty cell, and put quotes around one with spaces."
                )
        rows[:first] = [row if len(row) < form.width else [" ".join(row)] for row in rows[:first]]
    table = io.StringIO(newline="")
    table.write(form.header)
    csv.writer(table, lineterminator="\n").writerows(rows)
    return table


def is_libsvm(head: list[str]) -> bool:
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    return all(map(_LIBSVM_LINE.fullmatch, lines)) and any(":" in line for line in lines)


def read_libsvm(text: str, name: str) -> tuple[Source, int]:
    """The rows, and the index of the first column: as in scikit-learn, it is 1 unless a row has a column 0."""
    from sklearn.datasets import load_svmlight_file  # It is slow to load.

    try:
        matrix, labels, queries = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, query_id=True)
    except ValueError as error:
        raise DataError(
            f"{name} is not valid libsvm ({first_line(error)}); give each line one label, and its indices in order."
        ) from error
    first_index = int(matrix.indices.min() > 0)
    columns = {"label": labels if (labels % 1).any() else labels.astype(int)} | (
        {"qid": queries} if len(queries) else {}
    )
    matrix = _moved(matrix, -first_index, matrix.shape[1] - first_index)
    return Source(pd.DataFrame(columns), matrix, label="label"), first_index


def with_the_same_columns(sources: Sequence[Source], model_width: int | None) -> list[Source]:
    """A libsvm file does not say how many columns it has, or whether it counts them from 0 or 1."""
    files = [source.original for source in sources if source.original is not None]
    firsts = [file.reading.first_index for file in files if file.reading.first_index is not None]
    if len(firsts) < len(sources):
        return list(sources)
    end = max(source.array.shape[1] + first for source, first in zip(sources, firsts, strict=True))
    start = 0 if model_width == end else min(firsts)
    width = max(end - start, model_width or 0)
    return [
        replace(
            source,
            array=_moved(source.array, first - start, width),
            original=replace(file, reading=replace(file.reading, first_index=start)),
        )
        for source, file, first in zip(sources, files, firsts, strict=True)
    ]


def _moved(matrix: sparse.csr_matrix, step: int, width: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((matrix.data, np.add(matrix.indices, step), matrix.indptr), (matrix.shape[0], width))
