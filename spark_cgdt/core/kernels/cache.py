"""Keeps kernels' machine code between processes.

numba's own cache notices edits to one file only, starts cold for each copy of the package, fails where
nothing is writable and races between workers. Here a kernel is one file, named by a hash of all the
kernels' source and of the compiler's target, and written atomically. Such a file may also come from the
driver, or lie in the package. On any error, the kernel is simply compiled.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numba

PACKED_FOLDER = "compiled"  # beside this file
# The instructions of x86-64-v3, which servers have had since 2013.
_X86_FEATURES = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_MOST_WAITING_SECONDS = 60  # the other process may have been suspended

_RECEIVED: dict[str, bytes] = {}
_KERNELS: list[Any] = []

Target = tuple[str, str, str]  # LLVM's triple, the processor's name, and its features


def cached(compiled: Any) -> Any:
    with contextlib.suppress(Exception):
        from numba.core.caching import NullCache

        # What a later numba asks of a cache is answered by its own empty one.
        compiled._cache = type("Cache", (_KernelCache, NullCache), {})(compiled.__qualname__)
        compiled.compile = functools.partial(_in_turn, compiled.__qualname__, compiled.compile)
        _KERNELS.append(compiled)
    return compiled


def machine_code(*kernels: Any) -> dict[str, bytes]:
    """Return the files of some kernels that have run here, or of all, to spare others the compilation."""
    caches = (getattr(one, "_cache", None) for one in kernels or _KERNELS)
    return {name: content for cache in caches for name, content in getattr(cache, "files", {}).items()}


def receive(files: dict[str, bytes]) -> None:
    """Take another process's machine code. What was made for another processor or version is never used."""
    _RECEIVED.update(files)


def is_kept(compiled: Any) -> bool:
    """Whether a kernel has been compiled for this machine, here or earlier."""
    starts = tuple(_stem(compiled.__qualname__, target) for target in _usable_targets())
    files = (file for folder in _folders() if folder.is_dir() for file in folder.iterdir())
    return bool(compiled.signatures) or any(file.name.startswith(starts) for file in files)


def portable_target() -> Target:
    """Return a target that nearly all processors of this one's family can run, and this one surely."""
    triple, _, features = _own_target()
    common = [f"+{name}" for name in _X86_FEATURES.split()] if triple.startswith("x86_64") else []
    return triple, "generic", ",".join(common if set(common) <= set(features.split(",")) else [])


def _own_target() -> Target:
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()


def _usable_targets() -> list[Target]:
    triple, *_ = own = _own_target()
    return [own, portable_target(), (triple, "generic", "")]


def _stem(name: str, target: Target) -> str:
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
    compiler = numba.__version__, python, target, bool(numba.config.BOUNDSCHECK)
    return f"{name}-{_digest(_source_digest(), compiler)}"


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _source_digest() -> str:
    folders = resources.files(__package__), resources.files(__package__) / "rows"
    files = sorted((f for folder in folders for f in folder.iterdir() if f.name.endswith(".py")), key=str)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _folders() -> list[Any]:
    return [folder for folder in (cache_folder(), resources.files(__package__) / PACKED_FOLDER) if folder]


@functools.cache
def cache_folder() -> Path | None:
    """Return the first writable folder of the usual ones, or None to compile in memory."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    user = os.getuid() if hasattr(os, "getuid") else 0
    folders = [Path(base, "spark_cgdt") for base in (os.environ.get("NUMBA_CACHE_DIR"), user_cache) if base]
    with contextlib.suppress(OSError):
        folders.append(Path(tempfile.gettempdir(), f"spark_cgdt-kernels-{user}"))
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The files are code: a folder that another user could have filled is not trusted.
            status = folder.lstat()
            private = status.st_uid == user and not status.st_mode & 0o022
            if (private or os.name == "nt") and os.access(folder, os.W_OK):
                return folder
    return None


def _in_turn(name: str, compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """A machine's workers all need a kernel at once. One compiles it, and the others wait and load it."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(Exception):  # not every system has locks
            import fcntl

            lock = held.enter_context(open(cache_folder() / f".{_stem(name, _own_target())}.lock", "ab"))  # type: ignore[operator]
            deadline = time.monotonic() + _MOST_WAITING_SECONDS
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
        return compile_or_load(signature)


@functools.cache
def announce_compilation() -> None:
    kept = f"They are kept in {folder}" if (folder := cache_folder()) else "Set NUMBA_CACHE_DIR to keep them"
    logging.getLogger("spark_cgdt").info("Compiling the kernels, which takes about 20 seconds. %s.", kept)


class _KernelCache:
    def __init__(self, name: str) -> None:
        self._name = name
        self.files: dict[str, bytes] = {}

    def _file_name(self, signature: Any, target: Target) -> str:
        return f"{_stem(self._name, target)}-{_digest(signature)}"

    def _candidates(self, signature: Any) -> Iterator[tuple[str, bytes]]:
        for name in (self._file_name(signature, target) for target in _usable_targets()):
            if name in _RECEIVED:
                yield name, _RECEIVED[name]
            yield from ((name, (one / name).read_bytes()) for one in _folders() if (one / name).is_file())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            from numba.core.compiler import CompileResult

            name, content = next(self._candidates(sig))
            result = CompileResult._rebuild(target_context, *pickle.loads(zlib.decompress(content)))
        except Exception:
            announce_compilation()
            return None
        self.files[name] = content
        return result

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(Exception):
            from numba.core.serialize import dumps

            name = self._file_name(sig, _own_target())
            self.files[name] = zlib.compress(dumps(cres._reduce()))
            if folder := cache_folder():
                partial = folder / f".{name}.{os.getpid()}"
                partial.write_bytes(self.files[name])
                partial.replace(folder / name)
