"""The options that every kernel is compiled with."""

import contextlib
import hashlib
import pickle
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError(
        "sepspline cannot run with NUMBA_DISABLE_JIT set: its kernels use vector instructions "
        "that exist only when compiled. Unset it"
    )

# Without Numba's runtime there is no reference counting in the hot loops. Full fastmath would
# break the tests for NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


class _ChecksummedCode(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process. zlib's checksum finds it first."""

    def reduce(self, cres: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(cres)), level=0)

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _DispensableCache(caching.FunctionCache):
    """A cache only saves time. Whatever is wrong with it, the kernel is compiled instead."""

    _impl_class = _ChecksummedCode

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], **changes: Any) -> Callable[..., Any]:
    """Compile a loop that Python calls, and cache it on disk where a folder is writable."""
    # Numba's cache would not notice an edit to a helper in another file.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS | changes)(function)
    with contextlib.suppress(RuntimeError):
        compiled._cache = _DispensableCache(function)
    return compiled


def helper(function: Callable[..., Any], **changes: Any) -> Callable[..., Any]:
    """Compile a function that is inlined into kernels."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**options | changes)(function)


# For arithmetic that counts on every rounding.
strict_kernel, strict_helper = partial(kernel, fastmath=False), partial(helper, fastmath=False)
