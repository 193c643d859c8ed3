"""Trying a user's module on a few rows, to find how it is called, what it returns and which shortcuts it allows."""

import copy
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from datablame.data.row_sources import RowSource
from datablame.errors import ModelError, first_line
from datablame.models.devices import has_double_precision
from datablame.models.torch import output_activations, private_names
from datablame.models.torch.initialization import seeded
from datablame.models.torch.tasks import Batch, candidate_tasks, first_tensor, index_batch
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics.matrix_products import ChannelsLast

DOUBLE_UP_TO = 20_000
"""Networks with no more parameters than this run in double precision, where it costs next to nothing."""

_SHIFTS = (3.0, -3.0, 30.0, -30.0)
"""How far the weights are moved to see whether outputs are probabilities by construction."""
_LOOKED_UP_SHARE = 0.75
"""A network may cut a text short. Of category codes that are offset into one table, at most half stay as they are."""


def wrap(net: nn.Module, source: RowSource, sample: Tensor) -> Wrapper:
    """A private copy of the network, in the first precision and task under which it takes this sample of the rows."""
    parameters = list(net.parameters())
    if not parameters:
        raise ModelError("The network has no parameters; give a trained one.")
    has_double = has_double_precision(sample.device)
    user_precision = torch.float64 if parameters[0].dtype == torch.float64 and has_double else torch.float32
    is_small = sum(tensor.numel() for tensor in parameters) <= DOUBLE_UP_TO and has_double
    failure = None
    for precision in dict.fromkeys([torch.float64 if is_small else user_precision, user_precision]):
        private = copy.deepcopy(net).to(precision).to(sample.device).eval()
        for task in candidate_tasks(private, source, precision):
            wrapper = Wrapper(private, task).eval()
            wrapper.writes_to_input = wrapper.needs_two_rows = True  # Until it is seen not to.
            try:
                with torch.no_grad():
                    if wrapper(task.batch(sample)).shape[1] == wrapper(task.batch(sample[:1])).shape[1]:
                        wrapper.preserve_tensor_attributes()
                        wrapper.writes_to_input = _writes_to_input(wrapper, task.batch(sample.clone()))
                        wrapper.needs_two_rows = _needs_two_rows(wrapper, task.batch(sample))
                        return wrapper
            except ModelError:
                raise
            except Exception as error:  # The user's own code runs here.
                if failure is None and precision == user_precision:
                    failure = error
    reason = "its outputs are not one for each row" if failure is None else first_line(failure)
    raise ModelError(
        f"The network cannot take rows of shape {tuple(sample.shape[1:])} ({reason}); give the features that it was "
        "trained on, its preprocessor, or the size of its pictures. Its forward must take one tensor of rows."
    )


def _writes_to_input(wrapper: Wrapper, batch: Batch) -> bool:
    """As `x /= 255` does, whether or not these rows' values change."""
    wrapper.writes_to_input, before = False, private_names.write_count(first_tensor(batch))
    wrapper.outputs(batch)
    return private_names.write_count(first_tensor(batch)) != before


def _needs_two_rows(wrapper: Wrapper, batch: Batch) -> bool:
    """Whether a single row loses its axis on the way, as it does in `squeeze()`."""
    wrapper.needs_two_rows = False

    def ranks(row_count: int) -> set[tuple[nn.Module, int]]:
        seen: set[tuple[nn.Module, int]] = set()

        def note(part: nn.Module, arguments: tuple[object, ...]) -> None:
            seen.update((part, one.ndim) for one in arguments[:1] if isinstance(one, Tensor))

        with ExitStack() as hooks:
            for part in wrapper.modules():
                hooks.enter_context(part.register_forward_pre_hook(note))
            wrapper.outputs(index_batch(batch, slice(row_count)))
        return seen

    try:
        return not ranks(1) <= ranks(len(first_tensor(batch)))
    except Exception:  # The user's own code runs here.
        return True


class _TensorsInUse(TorchFunctionMode):
    """While this is entered, it notes the id of each tensor from which another is computed."""

    def __init__(self) -> None:
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(one, Tensor) for one in (result if isinstance(result, tuple) else [result])):
            for one in (*args, *(kwargs or {}).values()):
                self.ids.update(map(id, one if isinstance(one, list | tuple) else [one]))
        return result


def freeze_cut_off(wrapper: Wrapper, batches: Iterable[Batch]) -> None:
    """Freeze what is used behind `no_grad` or `detach`, since training leaves it as it is.

    A network may choose its path by the row or by its mode, so no gradient must reach it in any of these batches, nor
    in training mode.
    """
    trained = {name: tensor for name, tensor in wrapper.named_parameters() if tensor.requires_grad}
    unreached, in_use = list(trained), _TensorsInUse()
    for batch in batches:
        unreached = _unreached(wrapper, batch, unreached, in_use)
        suspects = [name for name in unreached if id(trained[name]) in in_use.ids]
        if len(suspects) in (0, len(trained)):
            return
    with seeded(0, first_tensor(batch).device), suppress(Exception):  # The user's own code runs here.
        suspects = _unreached(copy.deepcopy(wrapper).train(), batch, suspects, _TensorsInUse())
    for name in suspects:
        trained[name].requires_grad_(False)


def _unreached(wrapper: Wrapper, batch: Batch, names: list[str], in_use: _TensorsInUse) -> list[str]:
    """Those of these parameters whose gradient does not reach the batch's outputs. `in_use` watches the pass."""
    with torch.enable_grad(), in_use:
        total = wrapper.outputs(batch).sum()
    if not names or not total.requires_grad:
        return []
    gradients = torch.autograd.grad(total, list(map(wrapper.get_parameter, names)), allow_unused=True)
    return [name for name, gradient in zip(names, gradients, strict=True) if gradient is None]


def takes_token_ids(wrapper: Wrapper, sample: Batch) -> bool:
    """Whether most ids are looked up as they are in one vocabulary. With few entries, a code's place tells most."""
    ids = first_tensor(sample)
    looked_up: list[Tensor] = []
    with torch.no_grad(), ExitStack() as hooks:
        for part in wrapper.modules():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag) and part.num_embeddings > ids[0].numel():
                hooks.enter_context(part.register_forward_pre_hook(lambda _, given: looked_up.extend(given[:1])))
        wrapper.outputs(sample)
    own, *others = (Counter(one.flatten().tolist()) for one in (ids, *looked_up))
    return any((own & other).total() >= _LOOKED_UP_SHARE * own.total() for other in others)


def can_take_channels_last(wrapper: Wrapper, sample: Batch) -> bool:
    """Whether that order is faster here, and the module's own code does not depend on the usual one."""
    weights = [part.weight for part in wrapper.modules() if type(part) is nn.Conv2d]
    if not weights or not weights[0].is_cpu or weights[0].dtype != torch.float32:
        return False
    with torch.no_grad(), suppress(RuntimeError):
        expected = wrapper.outputs(sample)
        with ChannelsLast():
            return bool((wrapper.outputs(sample) - expected).abs().max() <= 1e-4 * expected.abs().max())
    return False


def pool_before_relu(wrapper: Wrapper, sample: Batch) -> None:
    """The two commute, and the ReLU then has a fraction of the numbers. Undone if the module's own code can tell."""
    places = [
        (part, place)
        for part in wrapper.modules()
        if type(part) is nn.Sequential
        for place, pair in enumerate(pairwise(part))
        if tuple(map(type, pair)) == (nn.ReLU, nn.MaxPool2d)
    ]

    def swap() -> None:
        for part, place in places:
            part[place], part[place + 1] = part[place + 1], part[place]

    if not places:
        return
    with torch.no_grad():
        expected = wrapper.outputs(sample)
        swap()
        with suppress(Exception):  # The user's own code runs here.
            if torch.equal(wrapper.outputs(sample), expected):
                return
    swap()


def find_activation(wrapper: Wrapper, sample: Batch) -> output_activations.OutputActivation:
    """The activation that explains the module's outputs at the user's weights, and at others far from those."""
    with torch.no_grad():
        probes = [wrapper.probe(sample), wrapper.probe(index_batch(sample, slice(1)))]
        if output_activations.find(probes).returns == "logits":
            return output_activations.OutputActivation()
        moved = copy.deepcopy(wrapper)
        random = torch.Generator().manual_seed(0)
        for shift in _SHIFTS:
            for tensor, original in zip(moved.parameters(), wrapper.parameters(), strict=True):
                noise = torch.rand(original.shape, generator=random).to(original)
                tensor.copy_(original + shift * noise / math.prod(original.shape[1:]))
            with suppress(RuntimeError, ValueError):  # The module cannot run at such weights.
                probes.append(moved.probe(sample))
    return output_activations.find(probes)
