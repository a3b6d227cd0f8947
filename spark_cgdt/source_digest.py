"""Identifies the package's code. Two builds with one version number can differ."""

import functools
import hashlib
from collections.abc import Iterator
from importlib import resources
from typing import Any


@functools.cache
def compute_source_digest() -> str:
    """Return a hash of the Python sources that is the same in a checkout, a wheel and a zip file."""
    digest = hashlib.sha256()
    for path, source in _read_sources(resources.files(__package__), ""):
        digest.update(path.encode())
        digest.update(source.replace(b"\r\n", b"\n"))  # Git converts line endings on Windows
    return digest.hexdigest()[:12]


def _read_sources(directory: Any, path: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        # Editors leave backup copies under names that Python cannot import.
        if not entry.name.removesuffix(".py").isidentifier():
            continue
        if entry.is_dir():
            yield from _read_sources(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry.read_bytes()
