"""Lazy, cached compilation of functions with numba."""

import functools
import hashlib
from collections.abc import Callable
from enum import EnumType
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. NaN and division by zero behave as in NumPy.

    numba is not imported before then, so a command that only checks a model does not wait for it.
    """
    lazy = _Kernel(lambda *arguments, **keywords: lazy.compiled(*arguments, **keywords))
    lazy.py_func = function
    lazy.targetoptions = {"nogil": True, "error_model": "numpy"}
    return cast(Function, lazy)


def kernel_no_alloc(function: Function) -> Function:
    """Compile a kernel that allocates no array, without reference counting.

    Reference counts are atomic, and would cost more than the arithmetic of a small model.
    """
    lazy = kernel(function)
    cast(_Kernel, lazy).targetoptions["_nrt"] = False
    return lazy


def kernel_inline(function: Function) -> Function:
    """Compile as `kernel_no_alloc` does, and inline the result into its callers."""
    lazy = kernel_no_alloc(function)
    cast(_Kernel, lazy).targetoptions["forceinline"] = True
    return lazy


class _Kernel(functools.partial[Any]):
    """A lazy kernel. As a `partial`, it forwards calls without a Python frame."""

    py_func: Callable[..., Any]
    targetoptions: dict[str, Any]

    @functools.cached_property
    def digest(self) -> bytes:
        return _compute_digest(self.py_func)

    @functools.cached_property
    def compiled(self) -> Any:
        from numba import njit

        compiled = njit(cache=True, **self.targetoptions)(self.py_func)
        # numba looks only at the kernel's own file. After an upgrade of another one, it would go on
        # running the kernels and constants that it had compiled in from there.
        compiled._cache._cache_file._source_stamp = self.digest
        compiled._cache.load_overload = functools.partial(_load_overload, compiled._cache)
        self.__setstate__((compiled, (), {}, self.__dict__))  # type: ignore[attr-defined]
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """The type that numba infers when another kernel calls this one."""
        return self.compiled._numba_type_


def _load_overload(cache: Any, signature: Any, context: Any) -> Any:
    """Load cached machine code without initialising numba's compiler, which imports SciPy.

    Machine code over numbers and arrays needs only the allocator; hashing text would need more.
    """
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def _compute_digest(function: Callable[..., Any]) -> bytes:
    """Hash the source file of `function` and every global that numba compiles into it.

    Globals are followed by value, so the result does not depend on how an import is spelled.
    """
    digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
    names = _list_names(function.__code__)
    pending = [function.__globals__.get(name) for name in names]
    visited_modules = set()
    for value in pending:
        if isinstance(value, ModuleType) and value not in visited_modules:
            visited_modules.add(value)
            if value is not np:  # its lazily imported submodules would vary the digest
                pending += [vars(value).get(name) for name in names]
        elif isinstance(value, _Kernel):
            digest.update(value.digest)
        elif isinstance(value, EnumType):
            digest.update(repr(value.__members__).encode())
        elif isinstance(value, tuple):
            pending += value
        elif isinstance(value, int | float | str | np.generic | np.ndarray):
            digest.update(np.asarray(value).tobytes() if np.ndim(value) else repr(value).encode())
    return digest.digest()


def _list_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that `code` and its nested functions refer to."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _list_names(inner))]
