"""The command line. The engine is imported inside each command, so that `--help` is instant."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import datablame
from datablame_app import pairs, terminal

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Train = Annotated[Path, Argument(help="The training rows: CSV, TSV, Parquet or Excel.", show_default=False)]
Out = Annotated[Path, Option(help="The CSV file to write.", show_default=False)]
Label = Annotated[str | None, Option(help="The column that the model predicts.")]
Test = Annotated[Path | None, Option(help="The test rows.")]
ModelFile = Annotated[Path | None, Option(help="A fitted model. Without one, a default is trained.")]
Task = Annotated[str | None, Option(help="classification or regression. Guessed if left out.")]
Id = Annotated[str | None, Option(help="The column of row ids. Without one, rows are numbered from 0.")]
Ignore = Annotated[list[str] | None, Option(help="A column that is not a feature. Repeat for more.")]
Weight = Annotated[str | None, Option(help="The column of sample weights.")]
Group = Annotated[str | None, Option(help="A column whose groups are never split.")]
Time = Annotated[str | None, Option(help="A column of times: the latest rows are held out.")]
Split = Annotated[str | None, Option(help="A column that marks each row as train or test.")]
Preprocessor = Annotated[Path | None, Option(help="A fitted transformer that the model sits behind.")]
LabelTransform = Annotated[str | None, Option(help="log, log1p or log10, if the model predicts that of the label.")]
Refit = Annotated[bool, Option("--refit", help="Fit the model's settings again on these rows.")]
DefaultModel = Annotated[
    str, Option(help="What to train if there is no model: linear, forest, boosting, neighbours or mlp.")
]
Architecture = Annotated[Path | None, Option(help="A model.py that defines the network. It needs --trust.")]
Activation = Annotated[str | None, Option(help="What comes between the layers of bare weights, such as relu.")]
Checkpoints = Annotated[list[Path] | None, Option("--checkpoint", help="Weights saved in training. Repeat for more.")]
LearningRates = Annotated[list[float] | None, Option("--learning-rate", help="One, or one for each checkpoint.")]
RecipeText = Annotated[str | None, Option(help="How a network is trained, such as optimizer=adam,lr=0.001,epochs=20.")]
Hyperparameters = Annotated[str | None, Option(help="What a booster's own file lost, such as max_depth=4,eta=0.1.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address, to retrain on its cluster.")]
Device = Annotated[str | None, Option(help="cpu or cuda. Default: cuda if there is one.")]
Seed = Annotated[int, Option(help="The seed of every random choice.")]
Trust = Annotated[bool, Option("--trust", help="Let the model file run code, as joblib and pickle files do.")]


@app.callback(invoke_without_command=True)
def dashboard(
    context: typer.Context,
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free one from 8501.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser tab.")] = False,
    scheduler: Scheduler = None,
    attached: Annotated[bool, Option("--attached", hidden=True)] = False,
) -> None:
    """git blame for training data. With no command, opens the dashboard."""
    if scheduler is not None:
        os.environ["DATABLAME_SCHEDULER"] = scheduler  # The dashboard's workers inherit it.
    if context.invoked_subcommand is None:
        from datablame_app.server import serve

        serve(port, not no_browser, attached)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def explain(
    context: typer.Context,
    train: Train,
    out: Out,
    label: Label = None,
    test: Test = None,
    model: ModelFile = None,
    method: Annotated[str | None, Option(help="The estimator. Default: the best one for the model.")] = None,
    task: Task = None,
    id: Id = None,
    ignore: Ignore = None,
    weight: Weight = None,
    group: Group = None,
    time: Time = None,
    split: Split = None,
    preprocessor: Preprocessor = None,
    label_transform: LabelTransform = None,
    refit: Refit = False,
    default_model: DefaultModel = "linear",
    architecture: Architecture = None,
    activation: Activation = None,
    checkpoints: Checkpoints = None,
    learning_rates: LearningRates = None,
    recipe: RecipeText = None,
    hyperparameters: Hyperparameters = None,
    device: Device = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    trust: Trust = False,
) -> None:
    """Score each training row's influence on the mean test loss. Positive means that it helps.

    A method's own options, such as --k 10, follow the others. `datablame methods` lists them.
    """
    terminal.check_output(out, [train, test, model, preprocessor])
    options = terminal.method_options(method, context.args)
    with terminal.progress_bar():
        study = _study(context)
        scores = study.influence(method, joint=True, **options)
    table = scores.ranking().to_frame()
    terminal.write(out, table if scores.stderr is None else table.assign(stderr=scores.stderr[0]), study.warnings)
    terminal.remark(study.notices + scores.notes, scores.warnings)
    typer.echo(f"Wrote {len(scores.train_ids):,} {scores.method} scores ({scores.unit}) to {out}.")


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


def _study(context: typer.Context) -> "datablame.Study":
    """The study that a command's arguments describe. They are named as `Study` names them."""
    arguments: dict[str, Any] = {name: value for name, value in context.params.items() if name not in ("out", "method")}
    arguments |= {
        "hyperparameters": pairs.read(arguments.get("hyperparameters"), "hyperparameters"),
        "recipe": terminal.recipe(arguments.get("recipe")),
        "learning_rates": arguments.get("learning_rates") or None,
    }
    return datablame.Study(**arguments)


def main() -> None:
    logging.getLogger("datablame").addHandler(logging.NullHandler())  # The front ends show warnings themselves.
    try:
        sys.exit(app(prog_name="datablame", standalone_mode=False))
    except datablame.Error as error:
        message = str(error)
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's own complaints about the arguments have one.
            raise
        message = f"{error.format_message()} See --help."
    typer.echo(f"datablame: {terminal.one_line(terminal.as_flags(message))}", err=True)
    sys.exit(2)
