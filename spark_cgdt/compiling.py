"""Compiles the kernels before a fit needs them: beside the start of a job, or once for an archive or image.

numba compiles one kernel at a time and for one processor, so each of these takes a process of its own.
"""

import atexit
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from spark_cgdt.core.errors import PathError
from spark_cgdt.core.kernels import cache, subtree
from spark_cgdt.core.learn import rehearsal
from spark_cgdt.core.threads import available_cores

IN_PACKAGE = Path(cache.__file__).with_name(cache.PACKED_FOLDER)


@functools.cache
def compile_in_background() -> None:
    """On a machine that has compiled nothing, start on it. Whoever needs a kernel then waits for its file."""
    try:
        if available_cores() == 1 or not cache.cache_folder() or cache.is_kept(subtree.split_nodes):
            return
        cache.announce_compilation()
        for part in ("of_subtrees", "of_levels"):
            process = _started(f"rehearsal.{part}()", stderr=subprocess.DEVNULL)
            atexit.register(process.wait)
            atexit.register(process.kill)
    except Exception:  # the fit compiles whatever it lacks
        return


def compile_into(folder: Path) -> int:
    """Fill a folder with every kernel, for any processor of this one's family. Return their number."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    except OSError as error:
        raise PathError(
            f"Cannot write {folder}: {error.strerror}. Run this as the package's owner."
        ) from None
    _, name, features = cache.portable_target()
    process = _started(f"_write_all({str(folder)!r})", NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    if process.wait():
        raise PathError(f"The kernels were not written to {folder}. The lines above say why.")
    return len(os.listdir(folder))


def _started(call: str, stderr: int | None = None, **variables: str) -> "subprocess.Popen[bytes]":
    code = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import {__name__} as module; module.{call}"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        env={**os.environ, **variables},
    )


def _write_all(folder: str) -> None:
    rehearsal.of_everything()
    for name, content in cache.machine_code().items():
        Path(folder, name).write_bytes(content)
