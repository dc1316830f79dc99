"""How kernels are compiled: cached on disk, and specialised on a `Plan` of formulas and sizes.

Numba has no public way to skip a pass, drop reference counts or lock its cache. This module alone
uses its private names for those, and `setup.cfg` caps its version at the last that was tested.
"""

import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from filelock import FileLock
from numba import njit, types
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skipped, to compile a fifth sooner: the passes over the whole module do it all again."""
        module.data_layout = self._codegen._data_layout


class _Compiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_OPTIONS["pipeline_class"] = _Compiler
_REORDERED: set[Callable[..., Any]] = set()


def reordered[F: Callable[..., Any]](function: F) -> F:
    """Let this helper's sums be reordered, so that its loops vectorise. No other arithmetic is."""
    _REORDERED.add(function)
    return function


@cache
def _digest(*paths: Path) -> str:
    return hashlib.sha1(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))


class _SharedCache(FunctionCache):
    """Without a lock, two processes that compile at once can swap each other's entries."""

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path, "kernels.lock"))

    def load_overload(self, *args: Any) -> Any:
        with suppress(OSError), self._lock():  # such as another user's cache
            return super().load_overload(*args)

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError), self._lock():  # a full disk costs only the cache
            super().save_overload(*args)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point. It makes no arrays of its own, so it needs no reference counts."""
    # Numba notices edits only in the entry point's own file, so all the sources name the cache.
    function.__qualname__ += f"_{_digest(*_SOURCES)}"
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles anew
        compiled._cache = _SharedCache(function)
    return cast(F, compiled)


@cache
def _inlined(function: Callable[..., Any]) -> Any:
    fastmath = {"reassoc", "contract", "nsz", "arcp", "nnan"} if function in _REORDERED else False
    return njit(forceinline=True, no_cpython_wrapper=True, fastmath=fastmath, **_OPTIONS)(function)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that only kernels call."""
    return cast(F, _inlined(function))


class Plan:
    """Sizes, and classes of formulas, that a kernel reads as compile-time constants.

    In a kernel `plan.width` is a literal, and `plan.operator.query(h, r)` inlines that static
    method. Only the formulas that a plan names are ever compiled.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        self._numba_type_ = _constant(self, [(k, _describe(v)) for k, v in sorted(fields.items())])

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


class _Constant(types.Dummy):
    """The Numba type of one plan or class of formulas. It is only a name, so it caches safely."""


_VALUES: dict[str, Any] = {}


def _describe(value: Any) -> Any:
    if isinstance(value, Plan):
        return value._numba_type_.name
    if isinstance(value, type):
        return value.__qualname__, _digest(Path(inspect.getfile(value)))
    return value


def _constant(value: Any, description: Any) -> _Constant:
    name = "plan_" + hashlib.sha1(repr(description).encode()).hexdigest()[:16]
    _VALUES[name] = value
    return _Constant(name)


def constant_value(kind: types.Type) -> Any:
    """The plan or class that a Numba type stands for, or None."""
    return _VALUES[kind.name] if isinstance(kind, _Constant) else None


register_model(_Constant)(models.OpaqueModel)
unbox(_Constant)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Constant

    def generic_resolve(self, owner: _Constant, name: str) -> types.Type:
        value = getattr(_VALUES[owner.name], name)
        if isinstance(value, int):
            return types.IntegerLiteral(int(value))
        if isinstance(value, Plan):
            return value._numba_type_
        if isinstance(value, type):
            return _constant(value, _describe(value))
        return types.Dispatcher(_inlined(value))


@lower_getattr_generic(_Constant)
def _field(context: Any, builder: Any, owner: _Constant, _: Any, name: str) -> Any:
    value = getattr(_VALUES[owner.name], name)
    if isinstance(value, int):
        return context.get_constant(types.intp, int(value))
    return context.get_dummy_value()


class _Announcer(event.Listener):
    """Explains the pause, the first time that a kernel is missing from the cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        compiled = started.data["dispatcher"]
        if not self.said and compiled.py_func.__module__.startswith("dglwa"):
            self.said = True
            logging.getLogger(__name__).info(
                "Compiling kernels. Later runs will reuse them."
                if compiled.stats.cache_path
                else "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
