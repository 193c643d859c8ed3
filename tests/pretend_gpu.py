"""A stand-in for a GPU, which computes on the CPU and is as strict as Apple's.

Its tensors report the meta device. They cannot be mixed with the CPU's, be read by NumPy, or hold doubles.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_MAY_MIX = (aten.copy_.default, aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)


class OnDevice(torch.Tensor):
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def __deepcopy__(self, memo):
        copied = self.detach().clone()
        return torch.nn.Parameter(copied, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copied

    def tolist(self):
        return self.on_cpu.tolist()


def _dispatch(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    has_ours = any(isinstance(tensor, OnDevice) for tensor in tensors)
    if has_ours and func not in _MAY_MIX and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
        raise TypeError(f"{func} got tensors on two devices.")
    stays = kwargs["device"] == DEVICE if kwargs.get("device") else has_ours
    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.on_cpu, (args, kwargs))
    result = func(*plain_args, **plain_kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))
    if not stays or (func is aten.copy_.default and args[0].is_cpu):
        return result
    result = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(func, args, kwargs, result) if has_ours else result


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.tensor, torch.as_tensor) and (kwargs or {}).get("device") == DEVICE:
            return func(*args, **kwargs | {"device": None}).to(DEVICE)
        return func(*args, **kwargs or {})


@contextmanager
def pretend_gpu(monkeypatch):
    monkeypatch.setattr("datablame.models.devices._WITHOUT_DOUBLE_PRECISION", (DEVICE.type,))
    with _Constructors(), _Operations():
        yield DEVICE.type
