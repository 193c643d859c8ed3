"""The command line. The engine is imported inside each command, so that `--help` is instant."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import datablame
from datablame_app import flags, terminal

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Train = Annotated[
    Path, Argument(help="The training rows: a table, an .npz, or a zip or folder of pictures.", show_default=False)
]
Out = Annotated[Path, Option(help="The CSV file to write.", show_default=False)]


@app.callback(invoke_without_command=True)
def dashboard(
    context: typer.Context,
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free one from 8501.")] = None,
    host: Annotated[
        str, Option(help="The address to listen on. Beyond loopback, visitors need a token.")
    ] = "127.0.0.1",
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser tab.")] = False,
    scheduler: flags.Scheduler = None,
    attached: Annotated[bool, Option("--attached", hidden=True)] = False,
) -> None:
    """git blame for training data. With no command, opens the dashboard."""
    if scheduler is not None:
        os.environ["DATABLAME_SCHEDULER"] = scheduler  # The dashboard's workers inherit it.
    if context.invoked_subcommand is None:
        from datablame_app.server import serve

        serve(host, port, not no_browser, attached)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@flags.shared
def explain(
    context: typer.Context,
    train: Train,
    out: Out,
    method: Annotated[str | None, Option(help="The estimator. Default: the best one for the model.")] = None,
    **described: Any,
) -> None:
    """Score each training row's influence on the mean test loss. Positive means that it helps.

    A method's own options, such as --k 10, follow the others. `datablame methods` lists them.
    """
    options = terminal.method_options(method, context.args)
    with terminal.progress_bar():
        study = flags.study(train, out, described)
        scores = study.influence(method, joint=True, **options)
    table = scores.ranking().to_frame()
    terminal.write(out, table if scores.stderr is None else table.assign(stderr=scores.stderr[0]), study.warnings)
    terminal.remark(study.notices + scores.notes, scores.warnings)
    typer.echo(f"Wrote {len(scores.train_ids):,} {scores.method} scores ({scores.unit}) to {out}.")


@app.command()
@flags.shared
def audit(
    train: Train,
    out: Annotated[Path | None, Option(help="The CSV file to write. Default: NAME-issues.csv, here.")] = None,
    report: Annotated[Path | None, Option(help="An HTML report to write as well.")] = None,
    **described: Any,
) -> None:
    """Find the wrong labels. Each row gets a suggested label, the chance that its own is wrong, and a reason."""
    out = out or Path(f"{train.resolve().name.partition('.')[0]}-issues.csv")
    if report is not None:
        terminal.check_output(report, [train, described["test"], described["model"]])
    with terminal.progress_bar():
        study = flags.study(train, out, described)
        issues, twins = study.label_issues(), study.duplicates()
        terminal.write(out, issues, study.warnings)
        if report is not None:
            study.report(report)
    terminal.remark(study.notices + issues.attrs["notes"] + twins.attrs["notes"], study.warnings)
    typer.echo(f"{issues.attrs['summary']} Wrote {out}.")


@app.command()
def methods() -> None:
    """List the estimators and their options."""
    from datablame import _service as service

    for estimator in service.ESTIMATORS.values():
        typer.echo(f"{estimator.name}\n    {estimator.idea}")
        for option in estimator.declared_options():
            values = "|".join(option.allowed) or option.kind.__name__.upper()
            default = "automatic" if option.default is None else option.default
            typer.echo(f"    --{option.name.replace('_', '-')} {values}  {option.help} Default: {default}.")


@app.command()
def studies(
    delete: Annotated[list[str] | None, Option(help="The id of a study to delete for good. Repeat for more.")] = None,
) -> None:
    """List the studies that the dashboard keeps, or delete some with their review decisions."""
    from datablame import _service as service

    listings = {listing.id: listing for listing in service.saved_studies()}
    for unknown in set(delete or ()) - listings.keys():
        raise datablame.OptionError(f"There is no study {unknown!r}; `datablame studies` lists their ids.")
    for study_id in delete or ():
        service.delete_study(study_id)
    for one in [listings[study_id] for study_id in delete] if delete else listings.values():
        about = f"{one.id}  {one.saved:%Y-%m-%d %H:%M}  {one.size / 1e6:7,.1f} MB  {terminal.one_line(one.title)}"
        typer.echo(f"Deleted {about}" if delete else about)
    if not listings:
        typer.echo("No study is kept yet.")


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete them. Studies and decisions stay.")] = False) -> None:
    """Show how much room the cached results take."""
    from datablame import _service as service

    if clear:
        service.clear_cache()
    typer.echo(f"Cached results take {service.cache_size() / 1e6:,.1f} MB.")


def main() -> None:
    # Idle threads of the numerical libraries would spin, and starve the processes that have work.
    for name, value in (("OPENBLAS_THREAD_TIMEOUT", "16"), ("GOMP_SPINCOUNT", "10000")):
        os.environ.setdefault(name, value)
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
    typer.echo(f"datablame: {terminal.one_line(terminal.as_flags(message))}", err=True)
    sys.exit(2)
