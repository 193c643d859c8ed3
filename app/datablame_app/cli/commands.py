"""The commands. The engine is imported inside each command, so that `--help` is instant."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import datablame
from datablame.progress_display import shown
from datablame_app.cli import data_check, diff_text, method_flags, output, study_flags

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Train = Annotated[
    Path, Argument(help="The training rows: a table, an .npz, or a zip or folder of pictures.", show_default=False)
]
Out = Annotated[Path, Option(help="A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.", show_default=False)]


@app.callback(invoke_without_command=True)
def dashboard(
    context: typer.Context,
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free one from 8501.")] = None,
    host: Annotated[
        str, Option(help="The address to listen on. Beyond loopback, visitors need a token.")
    ] = "127.0.0.1",
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser tab.")] = False,
    scheduler: study_flags.Scheduler = None,
    attached: Annotated[bool, Option("--attached", hidden=True)] = False,
) -> None:
    """git blame for training data. With no command, opens the dashboard."""
    if scheduler is not None:
        os.environ["DATABLAME_SCHEDULER"] = scheduler  # The dashboard's workers inherit it.
    if context.invoked_subcommand is None:
        from datablame_app.server import serve

        serve(host, port, browser=not no_browser, attached=attached)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@study_flags.add_to
def explain(
    context: typer.Context,
    train: Train,
    out: Out,
    method: Annotated[str | None, Option(help="The estimator. Default: the best one for the model.")] = None,
    **flags: Any,
) -> None:
    """Score each training row's influence on the mean test loss, or on --metric. Positive means that it helps.

    A method's own options, such as --k 10, follow the others. `datablame methods` lists them.
    """
    with shown("Starting"):
        options = method_flags.parse(method, context.args)
        study = study_flags.build_study(train, out, flags)
        scores = study.influence(method, joint=True, **options)
    output.write_table(out, scores.to_frame(), study.warnings)
    output.print_remarks(study.notices + scores.notes, scores.warnings)
    typer.echo(f"Wrote {len(scores.train_ids):,} {scores.method} scores ({scores.unit}) to {out}.")


@app.command()
@study_flags.add_to
def audit(
    train: Train,
    out: Annotated[Path | None, Option(help="The file, as for explain. Default: NAME-issues.csv.")] = None,
    report: Annotated[Path | None, Option(help="An HTML report to write as well.")] = None,
    answers: Annotated[Path | None, Option(help="Checked labels to learn from: a table with row and label.")] = None,
    ask: Annotated[int, Option(min=0, help="Print the ids of this many rows to check next.")] = 0,
    annotators: Annotated[Path | None, Option(help="A file to write each annotator's reliability to.")] = None,
    **flags: Any,
) -> None:
    """Find the wrong labels. Each row gets a suggested label, the chance that its own is wrong, and a reason."""
    out = out or Path(f"{train.resolve().name.partition('.')[0]}-issues.csv")
    for path in filter(None, (out, report, annotators)):
        output.check_path(path, [*study_flags.inputs(train, flags), answers])
    with shown("Starting"):
        study = study_flags.build_study(train, out, flags)
        from datablame._service import answer
        from datablame.jobs.requests import ExactDuplicatesRequest, LabelIssuesRequest

        study.decide(answers)
        if annotators is not None:
            output.write_table(annotators, study.annotators().reset_index(), study.warnings)
        issues = answer(study, LabelIssuesRequest(flags["metric"]))
        duplicates = answer(study, ExactDuplicatesRequest())
        output.write_table(out, issues.table, study.warnings)
        if report is not None:
            study.report(report)
    warnings = issues.warnings if issues.can_judge else []  # Otherwise the warning is the summary.
    output.print_remarks([*study.notices, *issues.notes, *duplicates.notes], [*study.warnings, *warnings])
    typer.echo(output.one_line(f"{issues.summary} Wrote {out}."))
    if ask:
        typer.echo(output.one_line(f"Check next: {', '.join(map(str, study.to_review(ask))) or 'no row is left'}"))


@app.command()
@study_flags.add_to
def repair(
    train: Train,
    out: Annotated[Path, Option(help="The file for the repaired data, in its own format.", show_default=False)],
    report: Annotated[Path | None, Option(help="An HTML report to write as well.")] = None,
    skip: Annotated[list[str] | None, Option(help="A step to switch off. Repeat for more.")] = None,
    take: Annotated[list[str] | None, Option(help="An offered or left-out step to take. Repeat for more.")] = None,
    **flags: Any,
) -> None:
    """Mend the training data with the changes that earn their place, and say what that gains.

    Every old and new value is listed in NAME.changes.csv, beside the repaired data.
    """
    from datablame._service import log_beside, write_repair

    for path in filter(None, (out, log_beside(out), report)):
        output.check_path(path, study_flags.inputs(train, flags))
    if report is not None and report.resolve() == out.resolve():
        raise datablame.OptionError("--report would overwrite --out; choose another name.")
    with shown("Starting"):
        study = study_flags.build_study(train, None, flags)
        result = study.repair(skip=skip, take=take)
        _, notes = write_repair(result, out)
        if report is not None:
            result.report(report)
    output.print_remarks([*study.notices, *result.notes, *notes], result.warnings)
    typer.echo(output.one_line(result.summary))
    for name, step in result.steps.iterrows():
        why = f"{step['reason']} {step['question']}".strip()
        typer.echo(output.one_line(f"- {name} ({step['state']}): {step['action']}. {why}"))
    for name, figures in result.baselines.iterrows():
        assert result.gain is not None
        ours, theirs = result.gain.scale.figures(result.gain.after, figures["after"])
        typer.echo(f"By {name}, the {result.gain.scale.title} would be {theirs}, against {ours}.")
    typer.echo(output.one_line(f"Wrote {out} and {log_beside(out)}."))


@app.command()
@study_flags.add_to
def check(
    train: Train,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    max_wrong: Annotated[float | None, Option(min=0, max=1, help="The share of labels that may be flagged.")] = None,
    max_conflicts: Annotated[
        int | None, Option(min=0, help="How many rows may have a copy with another label.")
    ] = None,
    max_leaks: Annotated[int | None, Option(min=0, help="How many test rows may have a copy in training.")] = None,
    counts_only: Annotated[bool, Option("--counts-only", help="Skip the findings, which need retraining.")] = False,
    **flags: Any,
) -> None:
    """Say what is wrong, and count wrong labels, conflicts, leaks and leaking columns.

    The exit status is 1 if a limit is passed.
    """
    with shown("Starting"):
        study = study_flags.build_study(train, None, flags)
        findings = data_check.run(study, needs_test=max_leaks is not None, counts_only=counts_only)
    failures = data_check.failures(findings, max_wrong=max_wrong, max_conflicts=max_conflicts, max_leaks=max_leaks)
    if as_json:
        typer.echo(data_check.as_json(findings, failures))
    else:
        told = {one["summary"] for one in findings.findings}
        output.print_remarks(findings.notes, [one for one in findings.warnings if output.as_flags(one) not in told])
        typer.echo(data_check.as_text(findings, failures))
    if failures:
        raise typer.Exit(1)


@app.command()
@study_flags.add_to
def diff(
    old: Annotated[Path, Argument(help="The older training rows.", show_default=False)],
    new: Annotated[Path, Argument(help="The newer ones.", show_default=False)],
    out: Annotated[Path | None, Option(help="A file for every changed row, with its score.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    old_sheet: Annotated[
        str | None, Option(help="The old workbook's sheet. Default: the same as the new one's.")
    ] = None,
    **flags: Any,
) -> None:
    """Show what changed between two versions of the training data, and which changes made the model worse."""
    if out is not None:
        output.check_path(out, [old])
    with shown("Starting"):
        study = study_flags.build_study(new, out, flags)
        result = study.diff(study_flags.old_rows(old, old_sheet, flags), sheet=old_sheet)
    if out is not None:
        output.write_table(out, result.to_frame(), result.warnings)
    if as_json:
        typer.echo(diff_text.as_json(result))
    else:
        output.print_remarks(study.notices + result.notes, result.warnings)
        typer.echo(diff_text.as_text(result))


@app.command()
@study_flags.add_to
def ask(
    train: Train,
    prompt: Annotated[str, Option(help="What to put to the language model.", show_default=False)],
    completion: Annotated[str | None, Option(help="The answer to explain. Default: the model's own.")] = None,
    out: Annotated[Path | None, Option(help="A file for every row's score, as for explain.")] = None,
    top: Annotated[int, Option(min=1, help="How many rows to print.")] = 5,
    **flags: Any,
) -> None:
    """Show the training rows behind a language model's answer to a prompt."""
    with shown("Starting"):
        study = study_flags.build_study(train, out, flags)
        answer = study.ask(prompt, completion)
    if out is not None:
        output.write_table(out, answer.influence.to_frame(), study.warnings)
    output.print_remarks(study.notices + answer.influence.notes, answer.influence.warnings)
    typer.echo(f"Answer: {output.one_line(answer.completion.strip())}")
    for row_id, score, text, *others in answer.influence.helpful(top).itertuples(name=None):
        typer.echo(output.one_line(f"{score:+.3g}  row {row_id}: {' | '.join(map(str, [*others, text]))}"))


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

    listings = {listing.id: listing for listing in service.list_studies()}
    unknown = [study_id for study_id in delete or () if study_id not in listings]
    if unknown:
        raise datablame.OptionError(f"There is no study {unknown[0]!r}; `datablame studies` lists their ids.")
    for study_id in delete or listings:
        listing = listings[study_id]
        title = output.one_line(listing.title)
        line = f"{study_id}  {listing.opened:%Y-%m-%d %H:%M}  {listing.size / 1e6:7,.1f} MB  {title}"
        if delete:
            service.OpenStudy.delete(study_id)
            line = f"Deleted {line}"
        typer.echo(line)
    if not listings:
        typer.echo("No study is kept yet.")


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete them. Studies and decisions stay.")] = False) -> None:
    """Show how much room the cached results take."""
    from datablame import _service as service

    if clear:
        service.cache.clear()
    typer.echo(f"Cached results take {service.cache.size() / 1e6:,.1f} MB.")
