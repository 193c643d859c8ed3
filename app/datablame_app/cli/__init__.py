"""The command line."""

import io
import logging
import os
import sys

import typer

import datablame
from datablame_app.cli import output
from datablame_app.cli.commands import app


def main() -> None:
    """Run a command. Bad input ends in one line and the exit status 2."""
    # Idle threads of the numerical libraries would spin, and starve the processes that have work.
    for name, value in (("OPENBLAS_THREAD_TIMEOUT", "16"), ("GOMP_SPINCOUNT", "10000")):
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe or a file has a code page of few characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("datablame").addHandler(logging.NullHandler())  # The front ends show warnings themselves.
    try:
        sys.exit(app(prog_name="datablame", standalone_mode=False))
    except datablame.Error as error:
        message = str(error)
    except MemoryError:
        message = "The work ran out of memory; use fewer rows or another method."
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's own complaints about the arguments have one.
            raise
        message = f"{error.format_message()} See --help."
    typer.echo(f"datablame: {output.one_line(output.as_flags(message))}", err=True)
    sys.exit(2)
