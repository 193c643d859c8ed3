"""A transformer as a study holds it. Importing this loads neither torch nor transformers."""

from dataclasses import dataclass, field
from typing import Any, Literal

from datablame.data.target_types.protocol import TaskName
from datablame.models.text_input import TextInput
from datablame.models.torch import private_names
from datablame.models.torch.huggingface.picture_input import PictureInput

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
