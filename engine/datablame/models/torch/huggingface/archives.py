"""A transformer in a zip: a `save_pretrained` folder as the user packed it, or as a saved study holds it."""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

import cloudpickle

from datablame.errors import TrustError
from datablame.models.family import ModelFile
from datablame.models.text_input import TextInput
from datablame.models.torch.huggingface import adapters, folders, preparation
from datablame.models.torch.huggingface.picture_input import PictureInput
from datablame.models.torch.huggingface.transformer import Transformer
from datablame.models.torch.loading.copying import copied
from datablame.models.torch.network import LOCK
from datablame.remarks import Remedy

_MANIFEST = "datablame.json"
_ADAPTER = "adapter"
_DATA_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja")


def load(file: ModelFile) -> Transformer:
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
