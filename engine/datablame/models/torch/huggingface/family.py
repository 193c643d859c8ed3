"""The family of Hugging Face transformers. The modules that load torch are imported where they are used."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from datablame.data.io.source import Source
from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import OptionError
from datablame.models.definition import ModelDefinition
from datablame.models.family import Adapter, ConversionRequest, Family, FileFormat, LoadedModel, ModelFile
from datablame.models.model import Model
from datablame.models.text_input import TextInput
from datablame.models.torch.huggingface import chats, token_ids, transformer
from datablame.models.torch.huggingface.transformer import Transformer, is_pipeline, is_transformer
from datablame.store.cache import Cache

SUFFIXES = (".zip",)


class TransformerAdapter(Adapter):
    is_network = True

    def recognises(self, model: Any) -> bool:
        return isinstance(model, Transformer)

    def expectations(self, definition: ModelDefinition) -> Expectations:
        kind = definition.model.kind
        task: TaskName | None = "generation" if kind == "language model" else definition.model.task
        return Expectations(task, has_tokenizer=kind != "picture classifier")

    def readable(self, definition: ModelDefinition, source: Source) -> Source:
        reader, writes = definition.model.reader, definition.model.kind == "language model"
        if not isinstance(reader, TextInput):
            return source
        return token_ids.as_texts(chats.as_texts(source, reader) if writes else source, reader, writes=writes)

    def try_on(self, definition: ModelDefinition, data: Dataset, task: TaskName | None) -> Expectations:
        settings = definition.settings
        if settings.refit or settings.label_transform or settings.image_input or definition.preprocessor is not None:
            raise OptionError(
                "refit, label_transform, image_input and preprocessor do not apply to a transformer; leave them out."
            )
        return transformer.expectations(definition.model, self.expectations(definition), data, task)

    def bind(self, definition: ModelDefinition, data: Dataset, *, seed: int, cache: Cache) -> Model:
        from datablame.models.torch.huggingface import adapter

        return adapter.adapt(definition, data, cache)

    def unwrapped(self, model: Transformer) -> Any:
        return model.net

    def dumps(self, model: Transformer) -> tuple[str, bytes] | None:
        from datablame.models.torch.huggingface import conversion

        content = conversion.dumps(model)
        return None if content is None else (SUFFIXES[0], content)


def _convert(request: ConversionRequest) -> LoadedModel:
    if is_transformer(request.loaded.model, request.arguments.tokenizer):
        from datablame.models.torch.huggingface import conversion

        return conversion.convert(request)
    if request.arguments.tokenizer is not None:
        raise OptionError("tokenizer and processor go with a Hugging Face model; give one, or leave them out.")
    return request.loaded


def _has_config(paths: Iterable[str]) -> bool:
    names = {PurePosixPath(path.replace("\\", "/")).name for path in paths}
    return not names.isdisjoint(("config.json", "adapter_config.json"))


def _load_zip(file: ModelFile) -> Transformer:
    from datablame.models.torch.huggingface import conversion

    return conversion.load_zip(file)


def _load_folder(folder: Path, trust: bool) -> Transformer | None:
    if not _has_config(path.name for path in folder.iterdir()):
        return None
    from datablame.models.torch.huggingface import folders

    return folders.load(folder, trust)


TRANSFORMERS = Family(
    file_formats=(FileFormat(SUFFIXES, lambda file: _has_config(file.members), _load_zip),),
    load_folder=_load_folder,
    convert=_convert,
    copies=is_pipeline,
    adapter=TransformerAdapter(),
)
