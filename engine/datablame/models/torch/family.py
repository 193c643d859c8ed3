"""The PyTorch family. Loading torch takes seconds, so the modules that need it are imported where they are used."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache as once
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier, MLPRegressor

from datablame.data import pictures
from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import OptionError
from datablame.models.capabilities import GRADIENTS, LAST_LAYER, LINEAR_HEAD, TRAINING, Predictor
from datablame.models.capabilities.linear_objective import LINEAR_OBJECTIVE
from datablame.models.definition import ModelDefinition
from datablame.models.family import Adapter, ConversionRequest, Definition, Family, FileFormat, LoadedModel, ModelFile
from datablame.models.image_input import PictureStep
from datablame.models.model import Model, Size
from datablame.models.pipeline import inputs
from datablame.models.pipeline.bound import PIPELINE
from datablame.models.pipeline.parts import WHY_NOT_RESAMPLED, Parts, linear_parameters, resamples, take_apart
from datablame.models.recipe import short_recipe
from datablame.models.torch.huggingface.transformer import is_transformer
from datablame.numerics import losses
from datablame.numerics.arrays import FLOPS
from datablame.numerics.objective import MAX_PARAMETERS
from datablame.store.cache import Cache

SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".pt2")


class TorchAdapter(Adapter):
    default_models = ("mlp",)
    is_network = True

    def recognises(self, model: Any) -> bool:
        return _is_module(model)

    def expectations(self, definition: ModelDefinition) -> Expectations:
        return inputs.feature_expectations(_take_apart(definition))

    def refitted(self, definition: ModelDefinition, model: Model) -> Any:
        from datablame.models.torch import adapter

        return adapter.with_weights_of(definition.model, model)

    def try_on(self, definition: ModelDefinition, data: Dataset, task: TaskName | None) -> Expectations:
        from datablame.models.torch import adapter

        parts = _parts_for(definition, data)
        return adapter.expectations(parts, self.expectations(definition), data, task, definition.device)

    def bind(self, definition: ModelDefinition, data: Dataset, *, seed: int, cache: Cache) -> Model:
        from datablame.models.torch import adapter

        if definition.model is None:
            parts = adapter.default_parts(definition.trained, definition.encoder, data)
        else:
            parts = _parts_for(definition, data)
        recipe = definition.settings.recipe
        network = adapter.bind(parts, data, recipe, cache=cache, device=definition.device)
        refit = definition.model is not None and definition.settings.refit
        return adapter.adapt(network, data, recipe=recipe, checkpoints=definition.checkpoints, seed=seed, refit=refit)

    def fit_again(
        self, definition: ModelDefinition, model: Model, data: Dataset, *, seed: int, reseed: bool, cache: Cache
    ) -> Predictor:
        if definition.model is not None:
            return super().fit_again(definition, model, data, seed=seed, reseed=reseed, cache=cache)
        trained = self.train_default(definition, data, seed=seed, cache=cache)
        return self.bind(trained, data, seed=seed, cache=cache).predictor

    def train_default(self, definition: Definition, data: Dataset, *, seed: int, cache: Cache) -> Definition:
        from datablame.models.torch import adapter

        recipe = definition.settings.recipe or adapter.default_recipe(data)
        encoder, net = adapter.train_default(
            data, recipe, seed=seed, cache=cache.within("default network"), device=definition.device
        )
        return replace(definition, trained=net, encoder=encoder, settings=replace(definition.settings, recipe=recipe))

    def dumps(self, model: Any) -> tuple[str, bytes] | None:
        from datablame.models.torch.loading import files

        return files.dumps_if_safe(model)


def _is_module(model: Any) -> bool:
    """By name, so that asking neither loads torch nor meets it half loaded by another thread."""
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(model).__mro__)


def _take_apart(definition: ModelDefinition) -> Parts:
    return take_apart(definition.model, definition.preprocessor, definition.settings)


def _parts_for(definition: ModelDefinition, data: Dataset) -> Parts:
    """The user's network, behind a step that prepares the pictures if they are files, or `image_input` says how."""
    parts, features, image_input = _take_apart(definition), data.train.features, definition.settings.image_input
    are_files = isinstance(features, pd.DataFrame) and "picture" in data.media.values()
    if not are_files and (image_input is None or not pictures.are_in(features) or features.dtype != np.uint8):
        return parts
    step = PictureStep.for_network(image_input, definition.model, features)
    return replace(parts, steps=(step, *parts.steps))


def _convert(request: ConversionRequest) -> LoadedModel:
    """A module or bare weights become a module of the study's own, with its checkpoints as arrays."""
    loaded, arguments = request.loaded, request.arguments
    if is_transformer(loaded.model, arguments.tokenizer):
        return loaded
    if not (_is_module(loaded.model) or isinstance(loaded.model, Mapping)):
        if arguments.parameters is not None:
            raise OptionError("parameters names the layers of a PyTorch network; give one, or leave it out.")
        if arguments.checkpoints or arguments.architecture is not None or arguments.activation is not None:
            raise OptionError(
                "checkpoints, architecture and activation describe a PyTorch network; give one, or leave them out."
            )
        return loaded
    from datablame.models.torch.loading import copying, weights

    net = weights.as_network(
        loaded.model, architecture=arguments.architecture, activation=arguments.activation, trust=request.trust
    )
    if arguments.parameters is not None:
        copying.freeze_others(net, copying.named(net, arguments.parameters))
    checkpoints = [weights.as_checkpoint(saved, net) for saved in weights.saved_checkpoints(request)]
    return replace(loaded, model=net, checkpoints=checkpoints)


def _is_torch_file(file: ModelFile) -> bool:
    is_safetensors = file.content[8:10] == b'{"'
    return bool(file.members) or is_safetensors or file.name.lower().endswith(".onnx")


def _load(file: ModelFile) -> Any:
    from datablame.models.torch.loading import files

    return files.load(file)


def _extend(model: Model) -> Model:
    """Offers the gradient methods for scikit-learn's linear models and MLPs."""
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    head = pipeline.parts.head
    is_mlp = type(head) in (MLPClassifier, MLPRegressor)
    reason = _why_no_mlp(pipeline.parts) if is_mlp else _why_no_linear(model)
    if reason is not None:
        return model.with_offers({GRADIENTS: reason, TRAINING: reason})

    @once
    def as_network() -> Any:
        from datablame.models.torch import from_sklearn

        return from_sklearn.mlp(pipeline) if is_mlp else from_sklearn.linear(pipeline, model.get(LINEAR_HEAD))

    offers: dict[Any, Any] = {GRADIENTS: lambda: as_network().gradients, TRAINING: lambda: as_network().training}
    matrices = head.coefs_ if is_mlp else [linear_parameters(head)]
    if is_mlp and matrices[-1].size + matrices[-1].shape[1] <= MAX_PARAMETERS:
        offers[LAST_LAYER] = once(lambda: as_network().last_layer.head())
    parameters, row_count = sum(matrix.size for matrix in matrices), len(pipeline.data.train)
    steps = (pipeline.recipe or short_recipe(row_count)).steps(row_count)
    size = Size(parameters=parameters, row_seconds=1e-6 + 6 * parameters / FLOPS, run_seconds=6e-4 * steps)
    return replace(model.with_offers(offers), size=size)


def _why_no_mlp(parts: Parts) -> str | None:
    if any(map(resamples, parts.steps)):
        return WHY_NOT_RESAMPLED
    return "the MLP has a Poisson loss" if parts.head.out_activation_ == "exp" else None


def _why_no_linear(model: Model) -> str | None:
    if not model.has(LINEAR_OBJECTIVE):
        return model.why_not(LINEAR_OBJECTIVE)
    objective = model.get(LINEAR_OBJECTIVE)
    output_count = linear_parameters(model.get(PIPELINE).parts.head).shape[1]
    is_binary_logistic = objective.loss is losses.LOGISTIC and output_count == 1
    has_network_loss = is_binary_logistic or isinstance(objective.loss, losses.SquaredError | losses.Softmax)
    if not has_network_loss or objective.l1_ratio * objective.strength > 0:
        return "gradient descent here covers only log loss and squared error with no L1 penalty"
    return None


TORCH = Family(
    # ONNX is listed so that it is refused with advice.
    file_formats=(FileFormat((*SUFFIXES, ".onnx"), _is_torch_file, _load),),
    convert=_convert,
    adapter=TorchAdapter(),
    extend=_extend,
)
