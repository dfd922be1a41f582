"""The one way in which kernels are compiled and cached."""

import hashlib
import logging
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted
from numpy.typing import NDArray

from methylod.files import cache_folder

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., object])

_choosing_folder = threading.Lock()


class _Announcer(event.Listener):
    """Says once why the first run is slow."""

    is_said = False

    def on_start(self, compilation: event.Event) -> None:
        compiled = compilation.data["dispatcher"]
        if not self.is_said and compiled.py_func.__module__.startswith("methylod."):
            self.is_said = True
            uncached = "no cache is writable, so every run does. Set METHYLOD_CACHE to a writable folder"
            outlook = "later runs reuse them" if compiled.stats.cache_path else uncached
            logging.getLogger("methylod").info("Compiling numerical kernels for this machine; %s.", outlook)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _source_files(function: Callable[..., object]) -> set[str]:
    """The file of a function, and those of all kernels that it could call."""
    own = function.__code__.co_filename
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    return {own}.union(*(_source_files(callee) for callee in callees if callee.__code__.co_filename != own))


@cache
def _folder(sources: frozenset[str]) -> str:
    """numba's cache ignores changes to callees in other files, so the folder's name covers them."""
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in sorted(sources))).hexdigest()
    folder = cache_folder() / "kernels" / digest[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"numba would stop the run on a full disk.")
        for path in folder.glob("*/*.nb[ic]"):
            if not path.read_bytes().endswith(b"."):  # A pickle that a power cut left unfinished.
                path.unlink(missing_ok=True)
    except OSError:
        return ""  # numba then tries its usual places.
    return str(folder)


def kernel(function: Function) -> Function:
    """Compile on first call: serial, without the GIL, with vectorised sums and with NaN intact."""
    jit = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True)
    compiled = jit(function)
    if is_jitted(compiled):  # NUMBA_DISABLE_JIT gives the plain function back.
        with _choosing_folder:
            usual = numba.config.CACHE_DIR
            numba.config.CACHE_DIR = _folder(frozenset({__file__, *_source_files(function)}))
            with suppress(RuntimeError):  # Raised if there is nowhere to write.
                compiled.enable_caching()
            numba.config.CACHE_DIR = usual
    return compiled
