"""From the ways in which a transformer is given to a `Transformer`."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from datablame.errors import ModelError, OptionError
from datablame.models.family import ConversionRequest, LoadedModel
from datablame.models.torch.huggingface import folders, preparation
from datablame.models.torch.huggingface.transformer import Transformer, is_pipeline
from datablame.models.torch.loading import copying, weights
from datablame.models.torch.loading.copying import copied
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy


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
    sources = arguments.checkpoints or ()
    if isinstance(sources, Mapping | str | PathLike):
        sources = [sources]
    checkpoints = [
        _changed_weights(source if isinstance(source, Mapping) else request.load_other(source), transformer)
        for source in sources
    ]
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
