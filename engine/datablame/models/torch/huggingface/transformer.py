"""A transformer as a study holds it, and the rows as it takes them. This loads neither torch nor transformers."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from datablame.data import pictures
from datablame.data.label_parsing import class_indices
from datablame.data.row_sources import RowSource, Selection
from datablame.data.rows import Dataset, Expectations, Rows
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError, first_line
from datablame.models.text_input import TextInput, TokenSource
from datablame.models.torch import private_names
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy
from datablame.row_display import picture_column


@dataclass(frozen=True)
class PictureInput:
    """How a transformer wants its pictures: through its own image processor, which is kept as plain data."""

    class_name: str
    settings: str
    """In JSON."""

    @cached_property
    def processor(self) -> Any:
        import transformers

        kind = getattr(transformers, self.class_name, None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
            raise ModelError(f"transformers has no image processor {self.class_name!r}; give one of its own.")
        return kind(**json.loads(self.settings))


class ProcessedPictures:
    """A `RowSource` of pictures, which processes the rows that are read."""

    def __init__(self, picture_input: PictureInput, cells: Array) -> None:
        self._picture_input = picture_input
        self._cells = cells

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return len(self._cells), *self.read(slice(1)).shape[1:]

    def read(self, positions: Selection) -> Array:
        processor = self._picture_input.processor
        opened = [pictures.with_alpha(cell) for cell in self._cells[positions]]
        if not getattr(processor, "do_convert_rgb", False):  # Then its user converts them, as a pipeline does.
            opened = [picture.convert("RGB") for picture in opened]
        try:
            return np.asarray(processor(opened, return_tensors="pt")["pixel_values"].float())
        except (ValueError, TypeError, RuntimeError) as error:
            raise ModelError(
                f"The image processor cannot take these pictures ({first_line(error)}); give one that resizes them."
            ) from error

    def select(self, positions: Selection) -> "ProcessedPictures":
        return ProcessedPictures(self._picture_input, self._cells[positions])


Kind = Literal["text classifier", "picture classifier", "language model"]


@dataclass(frozen=True, eq=False)
class Transformer:
    net: Any = field(compare=False)
    """A private copy, in evaluation mode, in which only the `trained` parameters require gradients."""
    checksum: str
    """Of its weights, settings and code. It stands for `net` in the cache, wherever that was loaded from."""
    kind: Kind
    reader: TextInput | PictureInput | None
    """None only until the study's `tokenizer` has been looked at."""
    trained: tuple[str, ...]
    trained_in_words: str
    """What those parameters are, for a sentence."""
    task: TaskName | None = None
    """As its config says. None leaves it to the user and the labels, as for one output with no `problem_type`."""


def is_from(value: object, package: str, class_name: str) -> bool:
    """Whether it is an instance of that library's class, told by name so that nothing is imported."""
    return any(
        kind.__name__ == class_name and kind.__module__.partition(".")[0] == package for kind in type(value).__mro__
    )


def is_pipeline(model: object) -> bool:
    return is_from(model, "transformers", "Pipeline")


def is_transformer(model: object, tokenizer: object) -> bool:
    """A module that comes without a tokenizer is a plain network, whose rows are token ids or pixels."""
    if isinstance(model, Transformer) or is_pipeline(model):
        return True
    module = private_names.without_compilation(model)
    is_module = is_from(module, "transformers", "PreTrainedModel") or is_from(module, "peft", "PeftModel")
    return is_module and tokenizer is not None


def encode_rows(transformer: Transformer, label: Hashable, rows: Rows) -> RowSource:
    reader, features = transformer.reader, rows.features
    if isinstance(reader, PictureInput):
        if isinstance(features, pd.DataFrame) and (column := picture_column(features)) is not None:
            return ProcessedPictures(reader, features[column].to_numpy())
        if pictures.are_in(features) and features.dtype == np.uint8:
            return ProcessedPictures(reader, features)
        raise ModelError(
            "The model takes pictures, and the rows hold none; give a folder or a zip of them. Pixels that are "
            "processed already go with the model alone, without its processor."
        )
    assert isinstance(reader, TextInput)
    if transformer.kind != "language model":
        return TokenSource(reader, features.to_numpy(object), writes=False)
    prompts = np.full(len(rows), "", object) if label in features else features.iloc[:, 0].to_numpy(object)
    return TokenSource(reader, np.column_stack([prompts, rows.labels]), writes=True)


def expectations(transformer: Transformer, known: Expectations, data: Dataset, task: TaskName | None) -> Expectations:
    """With the task and the classes of the config, and notices of what the model reads and is differentiated in."""
    sizes = {name: tensor.numel() for name, tensor in transformer.net.named_parameters()}
    count = sum(sizes[name] for name in transformer.trained)
    words = f"Gradients are taken in {transformer.trained_in_words}: {count:,} of the model's {sum(sizes.values()):,}"
    notices = [Remark.notice("model", words, " parameters. To choose others, ", Remedy("parameters"), ".")]
    parts = {"training": data.train, "test": data.targets} if data.has_test else {"training": data.train}
    for name, rows in parts.items():
        if isinstance(source := encode_rows(transformer, data.label, rows), TokenSource):
            notices += _token_notices(transformer, source, name)
    if transformer.kind == "language model":
        return replace(known, notices=notices)

    config = transformer.net.config
    if config.num_labels == 1:
        return _of_one_output(replace(known, notices=notices), data, task or known.task, config)
    names = np.array([config.id2label[number] for number in range(config.num_labels)], object)
    numbers = np.arange(len(names))
    labels = data.labelled.table[data.label].drop_duplicates()
    if (class_indices(labels, names) >= 0).all() or (
        names[0] != "LABEL_0" and (class_indices(labels, numbers) < 0).any()
    ):
        return replace(known, task="classification", classes=names, notices=notices)
    if names[0] != "LABEL_0":
        pairs = ", ".join(f"{number} is {name!r}" for number, name in enumerate(names[:10]))
        ending = ", …" if len(names) > 10 else "."
        notices.append(Remark.notice("label", f"The model's config names the classes: {pairs}{ending}"))
    return replace(known, task="classification", classes=numbers, notices=notices)


def _of_one_output(known: Expectations, data: Dataset, task: TaskName | None, config: Any) -> Expectations:
    """A number, or the logit of the class that the config names, or else of the second class."""
    if task is None and config.problem_type is None and len(data.classes) == 2:
        words = "The model's config has no problem_type, so its one output is read as a logit; if it is a number, "
        notice = Remark.notice("model", words, Remedy("task", "regression"), ".")
        known, task = replace(known, notices=[*known.notices, notice]), "classification"
    if task != "classification":
        return replace(known, task="regression")
    if len(data.classes) > 2:
        raise ModelError(f"The model has one logit and there are {len(data.classes)} classes; check the label.")
    is_reversed = len(data.classes) == 2 and data.classes[0] == config.id2label[0]
    return replace(known, task=task, classes=data.classes[::-1] if is_reversed else None)


def _token_notices(transformer: Transformer, source: TokenSource, table_name: str) -> list[Remark]:
    known_count = len(transformer.net.get_input_embeddings().weight)
    if source.census.largest_ids.max() >= known_count:
        raise ModelError(
            f"The tokenizer gives ids up to {source.census.largest_ids.max():,} and the model knows {known_count:,} "
            "tokens; give the tokenizer that it was trained with."
        )
    if not (count := int(source.census.is_truncated.sum())):
        return []
    words = f"Truncated {count:,} of the {len(source.lengths):,} {table_name} texts to {source.text_input.max_tokens:,}"
    return [Remark.notice("model", words, " tokens, which is the most that the model or its tokenizer takes.")]
