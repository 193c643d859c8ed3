"""ARFF, the format of Weka and OpenML."""

import io
from typing import Any, TextIO

import arff
import pandas as pd

from datablame.errors import DataError, first_line, listing


def load(text: TextIO, name: str) -> dict[str, Any]:
    """The file's `relation`, `attributes` and `data`."""
    try:
        return dict(arff.load(text))
    except arff.BadAttributeType as error:
        raise DataError(
            f"Line {error.line} of {name} declares a type that cannot be read, such as a date; declare it as string."
        ) from error
    except arff.ArffException as error:
        raise DataError(f"{name} is not valid ARFF ({first_line(error)}); correct that line.") from error


def as_csv(text: TextIO, name: str) -> tuple[TextIO, list[str]]:
    """The rows as CSV text, so that both give the same table, and notices."""
    content = load(text, name)
    types = dict(content["attributes"])
    frame = pd.DataFrame(content["data"], columns=list(types), dtype=object)
    # Nominal columns of digits, apart from the last, which is usually the label.
    codes = [
        column
        for column, values in list(types.items())[:-1]
        if isinstance(values, list) and len(values) > 2 and all(str(value).isdigit() for value in values)
    ]
    notices = []
    if codes:
        notices.append(f"{name}: read the nominal {listing(codes, 3)} as numbers; list codes under categories.")
    return io.StringIO(frame.to_csv(index=False), newline=None), notices
