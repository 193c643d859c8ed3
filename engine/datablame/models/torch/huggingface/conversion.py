"""The forms in which a transformer is given and saved: an object, a pipeline, or a zip of its folder."""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from dataclasses import asdict, replace
from os import PathLike, fspath
from pathlib import Path, PurePosixPath
from typing import Any

import cloudpickle
import numpy as np

from datablame.errors import ModelError, OptionError, TrustError
from datablame.models.family import ConversionRequest, LoadedModel, ModelFile
from datablame.models.text_input import TextInput
from datablame.models.torch.huggingface import adapters, folders, preparation
from datablame.models.torch.huggingface.transformer import PictureInput, Transformer, is_pipeline
from datablame.models.torch.loading import copying, weights
from datablame.models.torch.loading.copying import copied
from datablame.models.torch.network import LOCK
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy

_MANIFEST = "datablame.json"
_ADAPTER = "adapter"
_DATA_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja")


def load_zip(file: ModelFile) -> Transformer:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary) / Path(file.name).name
        _unpack(file, folder)
        if (folder / _MANIFEST).is_file():
            with folders.loading(file.name):
                return _restored(folder, file.trust)
        if (folder / folders.ADAPTER_CONFIG).is_file() and not file.trust:
            raise TrustError(
                f"{file.name} is an adapter, which names a base model to fetch; save the merged model or, if you know "
                "where it came from, ",
                Remedy("trust", True),
                ".",
            )
        return folders.load(folder, file.trust)


def _unpack(file: ModelFile, folder: Path) -> None:
    """The files beside the topmost config, under their bare names, so that no name in the zip leads elsewhere."""
    paths = {member: PurePosixPath(member.replace("\\", "/")) for member in file.members}
    configs = [path for path in paths.values() if path.name in (folders.CONFIG, folders.ADAPTER_CONFIG)]
    top = min(configs, key=lambda path: len(path.parts)).parent
    places = {top: folder, top / _ADAPTER: folder / _ADAPTER}
    suffixes = (*_DATA_SUFFIXES, ".py") if file.trust else _DATA_SUFFIXES
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        for member, path in paths.items():
            if path.parent in places and path.suffix in suffixes and ":" not in path.name:
                places[path.parent].mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, (places[path.parent] / path.name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)


def _restored(folder: Path, trust: bool) -> Transformer:
    manifest = json.loads((folder / _MANIFEST).read_bytes())
    net = folders.whole_model(folder, trust)
    if manifest["adapter"] is not None:
        net = folders.with_adapter(net, folder / _ADAPTER, trust=trust, name=manifest["adapter"], is_restored=True)
    reader_class = PictureInput if manifest["kind"] == "picture classifier" else TextInput
    transformer = replace(preparation.prepared(net, reader_class(**manifest["reader"])), task=manifest.get("task"))
    return preparation.with_parameters(transformer, manifest["trained"], manifest["trained_in_words"])


def dumps(transformer: Transformer) -> bytes | None:
    """A zip that opens without trust and without a download. None for a model that has to be pickled."""
    net, base = transformer.net, preparation.base_of(transformer.net)
    configs = getattr(net, "peft_config", {})
    is_one_lora = net is not base and [adapter.peft_type for adapter in configs.values()] == ["LORA"]
    if not type(base).__module__.startswith("transformers.") or (configs and not is_one_lora):
        for name, module in list(sys.modules.items()):
            if name.startswith("transformers_modules."):  # A folder's own code, which no other process can import.
                cloudpickle.register_pickle_by_value(module)
        return None
    assert transformer.reader is not None
    manifest = {
        "kind": transformer.kind,
        "task": transformer.task,
        "adapter": next(iter(configs), None),
        "reader": asdict(transformer.reader),
        "trained": transformer.trained,
        "trained_in_words": transformer.trained_in_words,
    }
    stream = io.BytesIO()
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile(stream, "w") as archive:
        folder = Path(temporary)
        with LOCK, folders.loading("The model"):
            if configs:
                net.save_pretrained(folder / _ADAPTER, save_embedding_layers=False)
                base = adapters.base_model(copied(net))
            base.save_pretrained(folder)
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for path in sorted(folder.rglob("*.*")):
            archive.write(path, path.name if path.parent == folder else f"{_ADAPTER}/{path.name}")
    return stream.getvalue()


def convert(request: ConversionRequest) -> LoadedModel:
    arguments = request.arguments
    if not (arguments.architecture is None and arguments.activation is None and arguments.preprocessor is None):
        raise OptionError(
            "A transformer takes no architecture, activation or preprocessor; give tokenizer or processor."
        )
    transformer = _with_processor(request.loaded.model, arguments.tokenizer, request.trust)
    if transformer.reader is None:
        needed = "processor" if transformer.kind == "picture classifier" else "tokenizer"
        raise ModelError(
            f"The model comes without its {needed}; save that in the same folder, or ", Remedy(needed), "."
        )
    if arguments.parameters is not None:
        names = copying.named(transformer.net, arguments.parameters)
        transformer = preparation.with_parameters(transformer, names, "the layers that were named")
    checkpoints = [_changed_weights(saved, transformer) for saved in weights.saved_checkpoints(request)]
    return replace(request.loaded, model=transformer, checkpoints=checkpoints)


def _with_processor(model: Any, processor: Any, trust: bool) -> Transformer:
    """`processor` is a tokenizer, an image processor, the folder or name of one, or None for the model's own."""
    if is_pipeline(model):
        own = model.image_processor if model.tokenizer is None else model.tokenizer
        model, processor = model.model, own if processor is None else processor
    if isinstance(processor, str | PathLike):
        net = model.net if isinstance(model, Transformer) else model
        folder = Path(processor).expanduser()
        source = str(folder) if folder.is_dir() else fspath(processor)
        with folders.loading(source):
            processor = folders.processor_in(source, is_for_pictures=net.main_input_name == "pixel_values", trust=trust)
    if not isinstance(model, Transformer):
        return preparation.prepared(copied(model), processor)
    return model if processor is None else preparation.with_reader(model, preparation.reader_for(model, processor))


def _changed_weights(saved: Any, transformer: Transformer) -> dict[str, Array]:
    """A checkpoint without what it shares with the final weights, which for an adapter is nearly everything."""
    checkpoint = weights.as_checkpoint(saved.net if isinstance(saved, Transformer) else saved, transformer.net)
    final = transformer.net.state_dict()
    return {name: values for name, values in checkpoint.items() if not np.array_equal(values, final[name])}
