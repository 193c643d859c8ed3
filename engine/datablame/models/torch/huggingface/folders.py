"""Loading what `save_pretrained` wrote. Without trust no code from the folder runs, and nothing is ever converted."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from datablame.errors import HOW_TO_TRUST, Error, ModelError, TrustError, UnavailableError, first_line, listing
from datablame.models.pipeline.parts import quietly
from datablame.models.torch.huggingface import preparation
from datablame.models.torch.huggingface.transformer import Kind, Transformer
from datablame.progress import expect

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"

_AUTO_CLASSES: dict[Kind, str] = {
    "text classifier": "AutoModelForSequenceClassification",
    "picture classifier": "AutoModelForImageClassification",
    "language model": "AutoModelForCausalLM",
}
_ADAPTER_KINDS: dict[str, Kind] = {"SEQ_CLS": "text classifier", "CAUSAL_LM": "language model"}
_HEAD_WEIGHTS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")


def load(folder: Path, trust: bool) -> Transformer:
    """A whole model, or an adapter, whose base model is found in the folder or under the name that it gives."""
    with loading(folder.name):
        if (folder / ADAPTER_CONFIG).is_file():
            net, source = _with_named_base(folder, trust)
        else:
            net, source = whole_model(folder, trust), str(folder)
        is_for_pictures = preparation.base_of(net).main_input_name == "pixel_values"
        processor = processor_in(str(folder), is_for_pictures=is_for_pictures, trust=trust)
        if processor is None and source != str(folder):
            processor = processor_in(source, is_for_pictures=is_for_pictures, trust=trust)
        return preparation.prepared(net, processor)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keeps transformers quiet, and turns its failures into ours."""
    try:
        import transformers
    except ImportError:
        raise UnavailableError("This model needs transformers; install datablame[transformers].") from None
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    verbosity, has_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with quietly(), torch.random.fork_rng(devices=[]):
            yield
    except Error:
        raise
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{name} needs {error.name}; install that, or datablame[transformers].") from error
    except Exception as error:  # A damaged or foreign folder can fail in any way at all.
        raise ModelError(
            f"{name} could not be loaded ({first_line(error)}); save it again with save_pretrained."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if has_bars:
            transformers.logging.enable_progress_bar()


def whole_model(folder: Path, trust: bool) -> Any:
    _refuse_adapter_in(folder)
    config = _config_in(folder, trust)
    for index in folder.glob("*.index.json"):
        if any(Path(name).name != name for name in json.loads(index.read_bytes())["weight_map"].values()):
            raise ModelError(f"{index.name} names weights outside the model's folder; save the model again.")
    net, missing = _model(str(folder), config, preparation.kind_of(config.architectures or ()), trust=trust, local=True)
    _refuse_missing(missing)
    return net


def with_adapter(base: Any, folder: Path, *, trust: bool, name: str = "default", is_restored: bool = False) -> Any:
    """A base that `is_restored` from a study has been through the adapter's initialisation already."""
    import peft

    settings = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    if not trust and (settings.get("peft_type") != "LORA" or settings.get("megatron_config")):
        raise TrustError(
            f"Only a plain LoRA adapter is sure to run no code; if you know where it came from, {HOW_TO_TRUST}."
        )
    config = peft.PeftConfig.from_pretrained(str(folder))
    if is_restored:
        vars(config)["init_lora_weights"] = True
    if not any(folder.glob("adapter_model.*")):
        raise ModelError(f"{folder.name} has no adapter_model.safetensors; save the adapter again.")
    return peft.PeftModel.from_pretrained(base, str(folder), adapter_name=name, config=config, torch_device="cpu")


def processor_in(source: str, *, is_for_pictures: bool, trust: bool) -> Any:
    """The tokenizer or image processor of a folder or a model's name. None if it has none."""
    import transformers

    folder = Path(source)
    names = (
        ("preprocessor_config.json",) if is_for_pictures else ("tokenizer.json", "tokenizer_config.json", "vocab.txt")
    )
    if folder.is_dir() and not any((folder / name).is_file() for name in names):
        return None
    auto_class = transformers.AutoImageProcessor if is_for_pictures else transformers.AutoTokenizer
    processor = _from_disk_or_hub(
        source, lambda local: auto_class.from_pretrained(source, trust_remote_code=trust, local_files_only=local)
    )
    # Where its files are missing, transformers builds a tokenizer that knows no word.
    return processor if is_for_pictures or len(processor) > len(processor.all_special_ids) else None


def _config_in(folder: Path, trust: bool) -> Any:
    """Without the private settings and the names of kernels, by which a config can have code fetched."""
    import transformers

    settings = json.loads((folder / CONFIG).read_bytes(), object_hook=_plain_settings)
    if settings.get("quantization_config"):
        raise ModelError("The model is quantised, which gives no per-row gradients; save it in full or half precision.")
    if "auto_map" in settings and trust:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
    if "auto_map" in settings:
        raise TrustError(f"{folder.name} comes with its own code; if you know where it came from, {HOW_TO_TRUST}.")
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in settings.items()
        if not name.startswith("_") and not name.endswith("_implementation") and name != "transformers_weights"
    }


def _model(source: str, config: Any, kind: Kind, *, trust: bool, local: bool) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its files lack."""
    import transformers

    net, report = getattr(transformers, _AUTO_CLASSES[kind]).from_pretrained(
        source,
        config=config,
        dtype=torch.float32,
        attn_implementation="eager",
        trust_remote_code=trust,
        local_files_only=local,
        output_loading_info=True,
    )
    for tensor in net.parameters():  # They may be views of the files, which can change or go.
        tensor.data = tensor.data.clone()
    return net, sorted(report["missing_keys"])


def _refuse_adapter_in(folder: Path) -> None:
    """transformers would load it by itself, past the checks of `with_adapter`."""
    if (folder / ADAPTER_CONFIG).is_file():
        raise ModelError(f"{folder.name} holds an adapter beside a whole model; save the two in separate folders.")


def _refuse_missing(names: list[str]) -> None:
    if names:
        raise ModelError(f"The saved model lacks {listing(names, 3)}, which would be random; save the fine-tuned one.")


def _with_named_base(folder: Path, trust: bool) -> tuple[Any, str]:
    """The adapted model, and where its base came from."""
    import transformers

    settings = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    source = settings.get("base_model_name_or_path")
    if not source:
        raise ModelError(f"The adapter in {folder.name} names no base model; load the two with PEFT, and give that.")
    kind = _ADAPTER_KINDS.get(settings.get("task_type"))
    if kind is None:
        kind = preparation.kind_of(filter(None, [(settings.get("auto_mapping") or {}).get("base_model_class")]))

    _refuse_adapter_in(Path(source))

    def base_model(local: bool) -> tuple[Any, list[str]]:
        if (folder / CONFIG).is_file() or Path(source).is_dir():
            config = _config_in(folder if (folder / CONFIG).is_file() else Path(source), trust)
        else:
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trust, local_files_only=local)
        if (count := _label_count(folder)) not in (None, config.num_labels):
            config.num_labels = count
        return _model(source, config, kind, trust=trust, local=local)

    base, missing = _from_disk_or_hub(source, base_model)
    net = with_adapter(base, folder, trust=trust)
    saved_layers = net.active_peft_config.modules_to_save or ()
    _refuse_missing([name for name in missing if not any(f"{layer}." in name for layer in saved_layers)])
    return net, source


def _label_count(folder: Path) -> int | None:
    """From the head that was saved with an adapter."""
    if not (path := folder / "adapter_model.safetensors").is_file():
        return None
    with safe_open(path, "pt") as tensors:
        heads = [name for name in tensors.keys() if name.endswith(tuple(f".{head}" for head in _HEAD_WEIGHTS))]  # noqa: SIM118
        return int(tensors.get_slice(heads[0]).get_shape()[0]) if heads else None


def _from_disk_or_hub(source: str, load: Callable[[bool], Any]) -> Any:
    """What was downloaded before is used without asking the hub."""
    try:
        return load(True)
    except OSError:
        if Path(source).is_dir():
            raise
    expect(f"Downloading {source}", 30.0)
    try:
        return load(False)
    except Error:
        raise
    except Exception as error:  # The network, the hub and the files can each fail.
        raise ModelError(
            f"{source} is not on this computer, and could not be downloaded from Hugging Face; check the name and "
            "the network, and try again."
        ) from error
