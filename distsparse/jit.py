"""The one way to compile: GIL-free numba functions with a disk cache that ranks can share.

Kernels run without numba's runtime, so they cannot allocate and pay for no reference counts.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, types
from numba.extending import overload, overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "_nrt": False}
_INLINED = {**_OPTIONS, "forceinline": True}
_method_names: set[str] = set()


@functools.cache
def _source_hash() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        source = file.read_bytes()
        if b"jit import" in source:
            digest.update(source)
    return digest.hexdigest()


def _is_ours(argument: types.Type) -> bool:
    if not isinstance(argument, types.BaseNamedTuple):
        return True
    is_ours = argument.instance_class.__module__.startswith("distsparse.")
    return is_ours and all(map(_is_ours, argument.types))


class _SharedCache(caching.FunctionCache):
    """One pair of files per signature and package source.

    numba numbers a function's data files without a lock, so ranks that compile different
    signatures at once can swap them; it also misses edits to a callee in another file.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        key = super()._index_key(sig, codegen)
        digest = hashlib.sha256(repr((_source_hash(), key)).encode()).hexdigest()[:24]
        name = f"{self._impl.filename_base}-{digest}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, _source_hash())
        return key

    # A user's own loss or penalty is compiled afresh: edits to it would go unseen.
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, target_context) if all(map(_is_ours, sig)) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        if all(map(_is_ours, sig)):
            with contextlib.suppress(OSError):  # a full disk costs the cache, not the fit
                super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher._cache = _SharedCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Let kernels call a plain function."""
    return cast(Function, register_jitable(**_INLINED)(function))


def method(function: Function) -> Function:
    """Let kernels call a method of a NamedTuple. Methods of one name share one signature."""
    name = function.__name__
    if name not in _method_names:
        _method_names.add(name)

        @functools.wraps(function)
        def resolve(instance: Any, *_: Any) -> Any:
            return getattr(instance.instance_class, name, None)

        overload_method(types.BaseNamedTuple, name, strict=False, jit_options=_INLINED)(resolve)
    return function


def entry(values: Any, index: Any) -> float:
    """`values[index]`, where one number may stand for a constant vector."""
    return values if isinstance(values, float) else values[index]


@overload(entry, strict=False, jit_options=_INLINED)
def _entry(values: Any, index: Any) -> Any:
    if isinstance(values, types.Float):
        return lambda values, index: values
    return lambda values, index: values[index]
