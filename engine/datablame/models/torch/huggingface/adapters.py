"""A model's PEFT adapters: their parameters, what they stand for in the cache, and switching them off."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datablame.errors import ModelError
from datablame.models.torch.huggingface.transformer import is_from

_SETTINGS = ("peft_type", "r", "lora_alpha", "alpha_pattern", "use_rslora", "init_lora_weights")
_INTACT_STARTS = (True, False, "gaussian", "eva", "orthogonal")
"""The values of `init_lora_weights` that leave the base weights alone. PiSSA, OLoRA and LoftQ rewrite them."""


def layers_of(net: Any) -> list[Any]:
    return [part for part in net.modules() if is_from(part, "peft", "BaseTunerLayer")]


def parameters(net: Any, base: Any) -> tuple[list[str], str] | None:
    """Their names, and what they are in words. By name, since PEFT freezes an adapter that was loaded for inference."""
    layers = layers_of(net)
    if not layers:
        return None
    if any(layer.merged or layer.disable_adapters for layer in layers):
        raise ModelError("The adapter is merged or switched off, so it has no gradient; unmerge it, or switch it on.")
    active = {name for layer in layers for name in layer.active_adapters}
    names = [name for name, tensor in net.named_parameters() if tensor.requires_grad or active & {*name.split(".")}]
    # Embeddings are trained for added tokens. They are large, and their gradients say only which words occur.
    vocabularies = [part for part in (base.get_input_embeddings(), base.get_output_embeddings()) if part is not None]
    left_out = {id(tensor) for part in vocabularies for tensor in part.parameters()}
    names = [name for name in names if id(net.get_parameter(name)) not in left_out] or names
    has_head = any("modules_to_save" in name for name in names)
    return names, "the adapter and the head" if has_head else "the adapter"


def settings(net: Any) -> list[Any]:
    """All that decides what the adapters do, apart from their weights."""
    configs = getattr(net, "peft_config", {}).values()
    return [
        [[str(getattr(config, name, None)) for name in _SETTINGS] for config in configs],
        [(list(layer.active_adapters), getattr(layer, "scaling", None)) for layer in layers_of(net)],
    ]


def leaves_base_intact(net: Any) -> bool:
    """Whether there is an adapter, and switching it off gives the model as it was before fine-tuning."""
    return bool(layers_of(net)) and all(
        getattr(config, "init_lora_weights", True) in _INTACT_STARTS and getattr(config, "bias", "none") == "none"
        for config in getattr(net, "peft_config", {}).values()
    )


def base_model(net: Any) -> Any:
    """Takes the adapter out of `net`. `unload` alone would keep the trained copies of whole layers."""
    for name, part in list(net.named_modules()):
        if is_from(part, "peft", "AuxiliaryTrainingWrapper"):
            net.set_submodule(name, part.original_module)
    return net.unload()


@contextmanager
def switched_off(net: Any) -> Iterator[None]:
    """Layers that were saved with the adapter go back to the base model's too."""
    switches = [part for part in net.modules() if type(part).__module__.startswith("peft.") and _has_switch(part)]
    is_trained = [(tensor, tensor.requires_grad) for tensor in net.parameters()]
    try:
        for part in switches:
            part.enable_adapters(False)
        yield
    finally:
        for part in switches:
            part.enable_adapters(True)
        for tensor, flag in is_trained:  # The switch changes these.
            tensor.requires_grad_(flag)


def _has_switch(part: Any) -> bool:
    """On its class, since PEFT's outer modules hand any other name to the model inside."""
    return hasattr(type(part), "enable_adapters")
