"""The command line."""

import io
import logging
import os
import sys
import traceback

import typer

import datablame
from datablame.errors import first_line
from datablame_app.cli import output
from datablame_app.cli.commands import app


def main() -> None:
    """Run a command. Bad input ends in one line. The exit status of any failure is 2, since 1 is a failed `check`."""
    # Idle threads of the numerical libraries would spin, and starve the processes that have work.
    for name, value in (("OPENBLAS_THREAD_TIMEOUT", "16"), ("GOMP_SPINCOUNT", "10000")):
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe or a file has a code page of few characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("datablame").addHandler(logging.NullHandler())  # The front ends show warnings themselves.
    try:
        status = app(prog_name="datablame", standalone_mode=False)
    except datablame.Error as error:
        message = output.as_flags(error)
    except MemoryError:
        message = "The work ran out of memory; use fewer rows or another method."
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BaseException as error:  # A model's own code may call `sys.exit`, and a compiled library may panic.
        if hasattr(error, "format_message"):  # Typer's own complaints about the arguments have one.
            message = f"{error.format_message()} See --help."
        elif isinstance(error.__context__, BrokenPipeError):
            message = "The output was closed before its end."
        else:
            typer.echo("\n".join(map(output.one_line, traceback.format_exc().rstrip().split("\n"))), err=True)
            message = f"The command failed ({first_line(error)}); the lines above have the details."
    else:
        sys.exit(status)
    typer.echo(f"datablame: {output.one_line(message)}", err=True)
    sys.exit(2)
