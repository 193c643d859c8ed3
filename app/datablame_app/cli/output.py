"""What a command puts out: its remarks and its file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datablame import OptionError, StorageError
from datablame.errors import one_line as one_line
from datablame.progress_display import shown
from datablame_app import remedies

if TYPE_CHECKING:
    import pandas as pd


def check_path(out: Path, sources: list[Path | None]) -> None:
    """Refuse before the work, not after it."""
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise OptionError(f"--out {out} is not a file in an existing folder; choose another place.")
    if out.exists() and any(source is not None and source.exists() and source.samefile(out) for source in sources):
        raise OptionError(f"--out {out} would overwrite an input; choose another name.")


def check_format(out: Path) -> None:
    from datablame import _service as service

    service.writer_for(out.name)


def write_table(out: Path, table: "pd.DataFrame", warnings: Sequence[str]) -> None:
    from datablame import _service as service

    with shown("Writing the table"):
        content = service.table_file(table, warnings, name=out.name)
    try:
        with service.atomic_write(out) as stream:
            stream.write(content)
    except OSError as error:
        raise StorageError(f"{out} could not be written ({error.strerror}); choose another place.") from error


def print_remarks(notices: Sequence[str], warnings: Sequence[str]) -> None:
    for kind, remarks in (("Note", notices), ("Warning", warnings)):
        for text in remarks:
            print(f"{kind}: {as_flags(text)}", file=sys.stderr)


def as_flags(message: object) -> str:
    """Remedies name Python's arguments, and here they are flags."""
    return one_line(remedies.in_words(message, remedies.as_flag))
