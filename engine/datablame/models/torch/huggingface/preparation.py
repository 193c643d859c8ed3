"""From a Hugging Face model and its tokenizer or image processor to a `Transformer`."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torch import nn

from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models.text_input import TextInput
from datablame.models.torch.huggingface import adapters
from datablame.models.torch.huggingface.transformer import Kind, PictureInput, Transformer, is_from
from datablame.models.torch.layers.parameter_layout import is_linear
from datablame.models.torch.loading import copying, weights
from datablame.store.digest import digest

MOST_PARAMETERS = 100_000_000
"""By default, gradients are taken in no more than this, which is all of a base-sized BERT."""

_KINDS: dict[str, Kind] = {
    "ForSequenceClassification": "text classifier",
    "ForImageClassification": "picture classifier",
    "ForCausalLM": "language model",
    "LMHeadModel": "language model",
}
_BY_OUTPUT: dict[str | None, TaskName] = {"regression": "regression", "multi_label_classification": "classification"}
"""The problem types whose loss takes each output on its own: squared error, and binary cross-entropy."""
_NOT_SETTINGS = {"architectures", "dtype", "torch_dtype", "transformers_version"}
_NO_LIMIT = 1_000_000
"""Stands for a length that nothing bounds."""
_TURN_MARK = re.compile(r"<\||<[^\s<>'\"]+>|\[[A-Z_]+\]")
"""Such as <|im_start|>, <start_of_turn> or [INST]. A template may put <|user|> together from its parts."""


def base_of(net: Any) -> Any:
    """The transformers model itself, which PEFT wraps."""
    return net.get_base_model() if is_from(net, "peft", "PeftModel") else net


def kind_of(class_names: Iterable[str]) -> Kind:
    names = list(class_names)
    for name in names:
        for ending, kind in _KINDS.items():
            if name.endswith(ending):
                return kind
    raise ModelError(
        f"The model is a {names[0] if names else 'transformer with no head'}; give one for sequence classification, "
        "image classification or causal language modelling, with its trained head."
    )


def prepared(net: Any, processor: Any) -> Transformer:
    """The default parameters are chosen. `net` becomes the transformer's own, and is changed."""
    base = base_of(net)
    kind = kind_of(parent.__name__ for parent in type(base).__mro__)
    _refuse_unsupported(net, base)
    weights.require_finite(net.state_dict(), {name for name, _ in net.named_parameters()}, "The model")
    net.cpu().float().eval()
    base.config.use_cache = False
    if kind == "language model":  # Its penalties and banned tokens would change what is most likely.
        base.generation_config = type(base.generation_config)(eos_token_id=base.generation_config.eos_token_id)
    base.set_attn_implementation("eager")  # The fused kernels have no second derivative, and some need a GPU.
    trained, in_words = adapters.parameters(net, base) or _linear_parameters(net)
    copying.freeze_others(net, set(trained))
    transformer = Transformer(
        net, "", kind, reader=None, trained=tuple(trained), trained_in_words=in_words, task=_task(kind, base.config)
    )
    return with_reader(transformer, None if processor is None else reader_for(transformer, processor))


def _task(kind: Kind, config: Any) -> TaskName | None:
    if kind == "language model":
        return "generation"
    return "classification" if config.num_labels > 1 else _BY_OUTPUT.get(getattr(config, "problem_type", None))


def with_parameters(transformer: Transformer, names: list[str], in_words: str) -> Transformer:
    copying.freeze_others(transformer.net, set(names))
    return replace(transformer, trained=tuple(names), trained_in_words=in_words)


def with_reader(transformer: Transformer, reader: TextInput | PictureInput | None) -> Transformer:
    config = base_of(transformer.net).config
    if isinstance(reader, TextInput):  # A decoder finds the end of a text by the padding.
        config.pad_token_id = config.get_text_config().pad_token_id = reader.padding_token
    settings = {name: value for name, value in config.to_dict().items() if name[0] != "_" and name not in _NOT_SETTINGS}
    classes = list(dict.fromkeys(type(part) for part in transformer.net.modules()))  # With their code or version.
    checksum = digest(
        json.dumps(settings, sort_keys=True, default=str),
        adapters.settings(transformer.net),
        classes,
        dict(transformer.net.state_dict()),
    )
    return replace(transformer, reader=reader, checksum=checksum)


def reader_for(transformer: Transformer, processor: Any) -> TextInput | PictureInput:
    if isinstance(processor, TextInput | PictureInput):
        return processor
    if transformer.kind != "picture classifier":
        tokenizer = getattr(processor, "tokenizer", processor)
        return _text_input(base_of(transformer.net), tokenizer, writes=transformer.kind == "language model")
    processor = getattr(processor, "image_processor", processor)
    if not is_from(processor, "transformers", "BaseImageProcessor"):
        raise ModelError(f"A {type(processor).__name__} is no image processor; give the model's own as processor.")
    return PictureInput(type(processor).__name__, processor.to_json_string())


def _text_input(base: Any, tokenizer: Any, *, writes: bool) -> TextInput:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"A {type(tokenizer).__name__} is no fast tokenizer; give the one that AutoTokenizer loads.")
    backend = tokenizer.backend_tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    truncation = backend.truncation or {}  # As it was saved, or as the tokenizer was last called.
    backend.no_padding()
    backend.no_truncation()
    config = base.config.get_text_config()
    paddings: tuple[Any, ...] = (
        getattr(config, "pad_token_id", None),
        tokenizer.pad_token_id,
        tokenizer.eos_token_id,
        0,
    )
    return TextInput(
        definition=backend.to_str(),
        max_tokens=int(min(truncation.get("max_length", _NO_LIMIT), tokenizer.model_max_length, _position_count(base))),
        padding_token=next(token for token in paddings if token in range(len(base.get_input_embeddings().weight))),
        end_token=tokenizer.eos_token_id,
        has_token_types="token_type_ids" in tokenizer.model_input_names and getattr(config, "type_vocab_size", 0) > 1,
        truncation_side=tokenizer.truncation_side,
        truncation_strategy=truncation.get("strategy", "longest_first"),
        own_starts=_own_starts(tokenizer, writes=writes),
        chat_template=tokenizer.get_chat_template() if writes and tokenizer.chat_template else None,
        named_tokens=[(name, token) for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)],
    )


def _own_starts(tokenizer: Any, *, writes: bool) -> list[str]:
    """The start mark and, under a chat template that has no such mark, those of its turns."""
    template, start = str(tokenizer.chat_template or ""), tokenizer.bos_token or tokenizer.cls_token
    starts = [start] if start and (writes or template) else []
    if start and ("bos_token" in template or start in template):
        return starts
    return sorted({*starts, *_TURN_MARK.findall(template)})


def _position_count(base: Any) -> int:
    """RoBERTa and its kin count positions from after the padding's index."""
    for name, part in base.named_modules():
        if name.endswith("position_embeddings") and isinstance(part, nn.Embedding) and part.padding_idx is not None:
            return part.num_embeddings - part.padding_idx - 1
    count = getattr(base.config.get_text_config(), "max_position_embeddings", None) or 0
    return count if count > 0 else _NO_LIMIT


def _refuse_unsupported(net: Any, base: Any) -> None:
    if getattr(base.config, "problem_type", None) in _BY_OUTPUT and base.config.num_labels > 1:
        raise ModelError("The model gives each row several labels at once; give one for a single class or number.")
    if getattr(base.config, "quantization_config", None):
        raise ModelError("The model is quantised, which gives no per-row gradients; load it in full or half precision.")
    if any(adapter.is_prompt_learning for adapter in getattr(net, "peft_config", {}).values()):
        raise ModelError(
            "The adapter learns a prompt, which is not supported; give one that adapts layers, as LoRA does."
        )


def _linear_parameters(net: Any) -> tuple[list[str], str]:
    """Embeddings and a language model's head are large, and their gradients say little more than which words occur."""
    vocabulary_head = net.get_output_embeddings()
    layers = [
        dict(part.named_parameters(prefix))
        for prefix, part in net.named_modules()
        if (is_linear(part) or type(part) is nn.Conv2d) and part is not vocabulary_head
    ]
    unfrozen = [layer for layer in layers if all(tensor.requires_grad for tensor in layer.values())] or layers
    chosen: list[dict[str, nn.Parameter]] = []
    count = 0
    for layer in reversed(unfrozen):
        count += sum(tensor.numel() for tensor in layer.values())
        if chosen and count > MOST_PARAMETERS:
            break
        chosen.insert(0, layer)
    which = "the" if len(chosen) == len(unfrozen) else "the last"
    kind = "linear layers" if len(unfrozen) == len(layers) else "linear layers that are not frozen"
    return [name for layer in chosen for name in layer], f"{which} {len(chosen)} {kind}"
