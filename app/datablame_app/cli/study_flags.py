"""The flags that describe a study, which every command shares. They are named as `Study` names its arguments."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import datablame
from datablame_app import keyword_text
from datablame_app.cli import output

Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address, to retrain on its cluster.")]


def _declared_flags(
    *,
    label: Annotated[str | None, Option(help="The column that the model predicts.")] = None,
    test: Annotated[Path | None, Option(help="The test rows.")] = None,
    model: Annotated[
        Path | None, Option(help="A fitted model, or a Hugging Face folder. Without one, a default is trained.")
    ] = None,
    task: Annotated[str | None, Option(help="classification, regression or generation. Guessed if left out.")] = None,
    id: Annotated[str | None, Option(help="The column of row ids. Without one, rows are numbered from 0.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column that is not a feature. Repeat for more.")] = None,
    categories: Annotated[
        list[str] | None, Option("--category", help="A column of codes, not numbers. Repeat for more.")
    ] = None,
    weight: Annotated[str | None, Option(help="The column of sample weights.")] = None,
    group: Annotated[str | None, Option(help="A column whose groups are never split.")] = None,
    time: Annotated[str | None, Option(help="A column of times: the latest rows are held out.")] = None,
    split: Annotated[str | None, Option(help="A column that marks each row as train or test.")] = None,
    metric: Annotated[str, Option(help="What is explained and judged, such as auc, f1 or mae.")] = "loss",
    positive: Annotated[str | None, Option(help="The positive class. Default: the second of two.")] = None,
    classes: Annotated[
        list[str] | None,
        Option("--classes", help="The labels in the order of the model's outputs: a,b or one at a time."),
    ] = None,
    verified: Annotated[
        str | None,
        Option(help="The labels that are known to be right: test, all, or a file with one row id on each line."),
    ] = None,
    votes: Annotated[
        Path | None, Option(help="Annotators' labels: a table with the columns row, annotator and label.")
    ] = None,
    probabilities: Annotated[
        list[Path] | None,
        Option(help="Out-of-sample probabilities, as .npy or a table, in place of a model. Repeat for --test."),
    ] = None,
    embeddings: Annotated[
        list[Path] | None, Option(help="The rows' vectors, as .npy or a table. Repeat for --test.")
    ] = None,
    sheet: Annotated[
        str | None, Option(help="The sheet of a workbook. Default: one named train, or the largest.")
    ] = None,
    test_sheet: Annotated[
        str | None, Option(help="The sheet with the test rows, in --test or else in the same workbook.")
    ] = None,
    header: Annotated[
        str, Option(help="How many lines lie above the header, or none if there is no header.")
    ] = "infer",
    encoding: Annotated[
        str | None, Option(help="The encoding of text files, such as cp1252. Default: detected.")
    ] = None,
    images: Annotated[Path | None, Option(help="The folder or zip with the pictures that a table names.")] = None,
    encoder: Annotated[
        str | None, Option(help="What embeds texts or pictures: a Hugging Face name, a folder, or none.")
    ] = None,
    image_input: Annotated[
        str | None, Option(help="How a network takes pictures, such as resize=224,mean=0.5,std=0.5.")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(help="A transformer's tokenizer or image processor, if not in its folder.")
    ] = None,
    parameters: Annotated[
        str | None, Option(help="The layers to take gradients in, such as layer.5,classifier, or all.")
    ] = None,
    preprocessor: Annotated[Path | None, Option(help="A fitted transformer that the model sits behind.")] = None,
    label_transform: Annotated[
        str | None, Option(help="log, log1p or log10, if the model predicts that of the label.")
    ] = None,
    refit: Annotated[bool, Option("--refit", help="Fit the model's settings again on these rows.")] = False,
    default_model: Annotated[
        str, Option(help="What to train if there is no model: linear, forest, boosting, neighbours or mlp.")
    ] = "linear",
    architecture: Annotated[Path | None, Option(help="A model.py that defines the network. It needs --trust.")] = None,
    activation: Annotated[
        str | None, Option(help="What comes between the layers of bare weights, such as relu.")
    ] = None,
    checkpoints: Annotated[
        list[Path] | None, Option("--checkpoint", help="Weights saved in training. Repeat for more.")
    ] = None,
    learning_rates: Annotated[
        list[float] | None, Option("--learning-rate", help="One, or one for each checkpoint.")
    ] = None,
    recipe: Annotated[
        str | None, Option(help="How a network is trained, such as optimizer=adam,lr=0.001,epochs=20.")
    ] = None,
    hyperparameters: Annotated[
        str | None, Option(help="What a booster's own file lost, such as max_depth=4,eta=0.1.")
    ] = None,
    device: Annotated[str | None, Option(help="cpu or cuda. Default: cuda if there is one.")] = None,
    scheduler: Scheduler = None,
    seed: Annotated[int, Option(help="The seed of every random choice.")] = 0,
    trust: Annotated[
        bool, Option("--trust", help="Let the model file run code, as joblib and pickle files do.")
    ] = False,
) -> None:
    """Only the signature is used."""


def add_to(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags in place of its `**flags`."""
    command_parameters = list(inspect.signature(command).parameters.values())[:-1]
    flag_parameters = inspect.signature(_declared_flags).parameters.values()
    vars(command)["__signature__"] = inspect.Signature([*command_parameters, *flag_parameters])
    command.__annotations__ = _declared_flags.__annotations__ | command.__annotations__
    return command


def inputs(train: Path, flags: dict[str, Any]) -> list[Path | None]:
    values = [one for value in flags.values() for one in (value if isinstance(value, list) else [value])]
    return [train, Path(flags["verified"] or train), *(value for value in values if isinstance(value, Path))]


def build_study(train: Path, out: Path | None, flags: dict[str, Any]) -> "datablame.Study":
    if out is not None:
        output.check_format(out)
        output.check_path(out, inputs(train, flags))
    parsed: dict[str, Any] = {
        "hyperparameters": keyword_text.parse(flags["hyperparameters"], "hyperparameters"),
        "recipe": keyword_text.build(datablame.Recipe, flags["recipe"], "recipe"),
        "image_input": keyword_text.build(datablame.ImageInput, flags["image_input"], "image input"),
        "learning_rates": flags["learning_rates"] or None,
        "classes": _listed(flags["classes"]),
        "header": _header(flags["header"]),
        "probabilities": _one_or_pair(flags["probabilities"]),
        "embeddings": _one_or_pair(flags["embeddings"]),
    }
    return datablame.Study(train=train, **flags | parsed)


def old_rows(path: Path, sheet: str | None, flags: dict[str, Any]) -> object:
    """An older version of the training rows, for `Study.diff`, read as the flags say."""
    from datablame import _service as service

    if flags["header"] == "infer" and flags["encoding"] is None and flags["images"] is None:
        return path
    reading = service.Reading(sheet or flags["sheet"], _header(flags["header"]), flags["encoding"])  # type: ignore[arg-type]
    return service.as_source(path, "old training data", reading=reading, images=flags["images"])


def _listed(names: list[str] | None) -> list[str] | None:
    """A name with a comma in it is given by repeating the flag."""
    return names[0].split(",") if names and len(names) == 1 else names


def _header(text: str) -> int | str | None:
    if text.isdecimal():
        return int(text)
    return None if text.lower() == "none" else text


def _one_or_pair(paths: list[Path] | None) -> Path | list[Path] | None:
    return paths[0] if paths and len(paths) == 1 else paths or None
