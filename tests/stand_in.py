"""A stand-in for a GPU, which computes on the CPU and notes what would be slow or vary on one.

Its tensors claim torch's `meta` device, and may not meet the host's in one operation.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
# The host must have the result, or its length, before it can go on.
_WAITING = {"_local_scalar_dense", "nonzero", "bincount", "masked_select", "equal", "_unique2"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_UNORDERED = {"index_add", "index_add_", "scatter_add", "scatter_add_", "scatter_reduce"}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        new = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        new.held = held
        torch._C._set_conj(new, held.is_conj())
        return new

    def __repr__(self):
        return f"OnDevice({self.held})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError("The stand-in device is not switched on.")


class StandIn(TorchDispatchMode):
    """`waits` and `unordered` name operations, and `uploads` has the bytes of each copy."""

    def __init__(self):
        super().__init__()
        self.pinned = []
        self.forget()

    def forget(self):
        self.waits, self.unordered, self.uploads = [], [], []

    def pinned_bytes(self, count):
        self.pinned.append(torch.empty(count, dtype=torch.uint8))
        return self.pinned[-1]

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        there = [x for x in tensors if isinstance(x, OnDevice)]
        assert len(there) == sum(x.is_meta for x in tensors), f"{name} of a blocking upload"
        target = kwargs.get("device") or (DEVICE if there else None)
        if target != DEVICE and not there:
            return operation(*args, **kwargs)
        self._note(name, args, kwargs, [x for x in tensors if x.is_cpu and x.dim()], target)

        originals = {id(x.held): x for x in there}
        args, kwargs = tree_map(lambda x: x.held if isinstance(x, OnDevice) else x, (args, kwargs))
        found = operation(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if target != DEVICE:
            return found

        def wrapped(x):
            if not isinstance(x, torch.Tensor):
                return x
            return originals[id(x)] if id(x) in originals else OnDevice(x)

        return tree_map(wrapped, found)

    def _note(self, name, args, kwargs, on_host, target):
        if name == "_to_copy" and on_host:
            self.uploads.append(args[0].nbytes)
            if not (kwargs.get("non_blocking") and any(args[0] is x for x in self.pinned)):
                self.waits.append("a blocking upload")
        elif on_host:
            assert name in _INDEXING | {"copy_"}, f"{name} mixes two devices"
            self.waits.append(f"a blocking copy in {name}")
        elif target != DEVICE or name in _WAITING:
            self.waits.append(name)
        elif name in _INDEXING and any(x is not None and x.dtype == torch.bool for x in args[1]):
            self.waits.append("indexing by a mask")
        if name in _UNORDERED and args[0].is_floating_point() and args[-1] != "amax":
            self.unordered.append(name)
