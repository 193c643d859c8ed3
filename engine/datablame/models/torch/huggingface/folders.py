"""Loading what `save_pretrained` wrote. Without trust no code from the folder runs, and nothing is ever converted."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from datablame.errors import Error, ModelError, TrustError, UnavailableError, first_line, listing
from datablame.models.pipeline.parts import quietly
from datablame.models.torch.huggingface import preparation
from datablame.models.torch.huggingface.transformer import Kind, Transformer
from datablame.progress import expect
from datablame.remarks import Remedy

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"

_AUTO_CLASSES: dict[Kind, str] = {
    "text classifier": "AutoModelForSequenceClassification",
    "picture classifier": "AutoModelForImageClassification",
    "language model": "AutoModelForCausalLM",
}
_ADAPTER_KINDS: dict[str, Kind] = {"SEQ_CLS": "text classifier", "CAUSAL_LM": "language model"}
_HEADS = ("classifier", "classifier.out_proj", "score")


def load(folder: Path, trust: bool) -> Transformer:
    """A whole model, or an adapter, whose base model is found in the folder or under the name that it gives."""
    with loading(folder.name):
        source, revision = str(folder), None
        if (folder / ADAPTER_CONFIG).is_file():
            net, source, revision = _with_named_base(folder, trust)
        else:
            net = whole_model(folder, trust)
        is_for_pictures = preparation.base_of(net).main_input_name == "pixel_values"
        processor = processor_in(str(folder), is_for_pictures=is_for_pictures, trust=trust)
        if processor is None and source != str(folder):
            processor = processor_in(source, is_for_pictures=is_for_pictures, trust=trust, revision=revision)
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
    kind = preparation.kind_of(config.architectures or ())
    net, missing = _model(str(folder), config, kind, trust_remote_code=trust, local_files_only=True)
    _refuse_missing(missing)
    return net


def with_adapter(base: Any, folder: Path, *, trust: bool, name: str = "default", is_restored: bool = False) -> Any:
    """A base that `is_restored` from a study has been through the adapter's initialisation already."""
    import peft

    settings = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    if not trust and (settings.get("peft_type") != "LORA" or settings.get("megatron_config")):
        raise TrustError(
            "Only a plain LoRA adapter is sure to run no code; if you know where it came from, ",
            Remedy("trust", True),
            ".",
        )
    _refuse_missing_weights(folder)
    config = peft.PeftConfig.from_pretrained(str(folder))
    if is_restored:
        vars(config)["init_lora_weights"] = True
    net = peft.PeftModel.from_pretrained(base, str(folder), adapter_name=name, config=config, torch_device="cpu")
    if is_restored:
        vars(net.peft_config[name])["init_lora_weights"] = settings["init_lora_weights"]
    return net


def processor_in(source: str, *, is_for_pictures: bool, trust: bool, revision: str | None = None) -> Any:
    """The tokenizer or image processor of a folder or a model's name. None if it has none."""
    import transformers

    folder = Path(source)
    names = (
        ("preprocessor_config.json",) if is_for_pictures else ("tokenizer.json", "tokenizer_config.json", "vocab.txt")
    )
    if folder.is_dir() and not any((folder / name).is_file() for name in names):
        return None
    auto_class = transformers.AutoImageProcessor if is_for_pictures else transformers.AutoTokenizer

    def load(local: bool) -> Any:
        found = auto_class.from_pretrained(source, revision=revision, trust_remote_code=trust, local_files_only=local)
        # Where its files are missing, transformers builds a tokenizer that knows no word.
        return found if is_for_pictures or len(found) > len(found.added_tokens_decoder) else None

    return _from_disk_or_hub(source, load)


def _config_in(folder: Path, trust: bool) -> Any:
    """Without the private settings and the names of kernels, by which a config can have code fetched."""
    import transformers

    settings = json.loads((folder / CONFIG).read_bytes(), object_hook=_plain_settings)
    if settings.get("quantization_config"):
        raise ModelError("The model is quantised, which gives no per-row gradients; save it in full or half precision.")
    if "auto_map" in settings and trust:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
    if "auto_map" in settings:
        raise TrustError(
            f"{folder.name} comes with its own code; if you know where it came from, ", Remedy("trust", True), "."
        )
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any] | float:
    if settings.keys() == {"__float__"}:  # How a config writes infinity and NaN.
        return float(settings["__float__"])
    return {
        name: value
        for name, value in settings.items()
        if not name.startswith("_") and not name.endswith("_implementation") and name != "transformers_weights"
    }


def _model(source: str, config: Any, kind: Kind, **options: Any) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its files lack."""
    import transformers

    net, report = getattr(transformers, _AUTO_CLASSES[kind]).from_pretrained(
        source,
        config=config,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        **options,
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


def _with_named_base(folder: Path, trust: bool) -> tuple[Any, str, str | None]:
    """The adapted model, and the name and revision of its base."""
    import peft
    import transformers

    settings = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    source, revision = settings.get("base_model_name_or_path"), settings.get("revision")
    if not source:
        raise ModelError(f"The adapter in {folder.name} names no base model; load the two with PEFT, and give that.")
    kind = _ADAPTER_KINDS.get(settings.get("task_type"))
    if kind is None:
        kind = preparation.kind_of(filter(None, [(settings.get("auto_mapping") or {}).get("base_model_class")]))

    _refuse_adapter_in(Path(source))
    _refuse_missing_weights(folder)
    shapes = {name: tensor.shape for name, tensor in peft.load_peft_weights(str(folder), device="cpu").items()}

    def base_model(local: bool) -> tuple[Any, list[str]]:
        options = {"revision": revision, "trust_remote_code": trust, "local_files_only": local}
        if (folder / CONFIG).is_file() or Path(source).is_dir():
            config = _config_in(folder if (folder / CONFIG).is_file() else Path(source), trust)
        else:
            config = transformers.AutoConfig.from_pretrained(source, **options)
        if (count := _saved_rows(shapes, _HEADS)) not in (None, config.num_labels):
            config.num_labels = count
        return _model(source, config, kind, **options)

    base, missing = _from_disk_or_hub(source, base_model)
    embedding = [name for name, part in base.named_modules() if part is base.get_input_embeddings()]
    if (count := _saved_rows(shapes, embedding)) not in (None, len(base.get_input_embeddings().weight)):
        # Added tokens get random rows, which are in use while the adapter is switched off.
        torch.default_generator.manual_seed(0)
        base.resize_token_embeddings(count)
    net = with_adapter(base, folder, trust=trust)
    saved_layers = net.active_peft_config.modules_to_save or ()
    _refuse_missing([name for name in missing if not any(f"{layer}." in name for layer in saved_layers)])
    return net, source, revision


def _refuse_missing_weights(folder: Path) -> None:
    """PEFT would take the folder's path for a name on the hub."""
    if not any(folder.glob("adapter_model.*")):
        raise ModelError(f"{folder.name} has no adapter_model.safetensors; save the adapter again.")


def _saved_rows(shapes: Mapping[str, torch.Size], layers: Iterable[str]) -> int | None:
    """How many classes or tokens such a layer has, if it was saved with an adapter."""
    inner = ("", ".base_layer", ".token_adapter.base_layer")
    endings = tuple(f".{layer}{wrapper}.weight" for layer in layers for wrapper in inner)
    return next((shape[0] for name, shape in shapes.items() if name.endswith(endings)), None)


def _from_disk_or_hub(source: str, load: Callable[[bool], Any]) -> Any:
    """What was downloaded before is used without asking the hub. `load` gives None for files that are not all there."""
    if Path(source).is_dir():
        return load(True)
    with suppress(OSError, ValueError, TypeError):  # A download that is there in part fails in each of these ways.
        if (found := load(True)) is not None:
            return found
    expect(f"Downloading {source}")
    try:
        return load(False)
    except Error:
        raise
    except Exception as error:  # The network, the hub and the files can each fail.
        raise ModelError(
            f"{source} is not on this computer, and could not be downloaded from Hugging Face; check the name and "
            "the network, and try again."
        ) from error
