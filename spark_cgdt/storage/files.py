"""What is asked of a file system, and this machine's own."""

import contextlib
import ctypes
import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator

from spark_cgdt.core.errors import PathError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def local_form(path: str) -> str | None:
    """Return a plain path or a file: URI as a plain path, and None for any other URI."""
    plain = re.sub(r"^file:(//(localhost)?(?=/))?", "", path)
    return None if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", plain) else plain


def literal(path: str) -> str:
    """Return a path in which Spark's readers find no pattern."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)


@contextlib.contextmanager
def explained(verb: str, path: object) -> Iterator[None]:
    """Turn a file system's failure into a PathError."""
    try:
        yield
    except OSError as error:
        remedy = (
            "Check the path." if verb == "read" else "Check the path, its permissions and the free space."
        )
        raise PathError(f"Cannot {verb} {path}: {error.strerror or error}. {remedy}") from None


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Turn a failure that Spark or the JVM reports into an OSError."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        raise OSError((cause.getMessage() or cause.toString()).splitlines()[0]) from None
    except PySparkException as error:
        if "PATH_NOT_FOUND" in str(error):
            raise FileNotFoundError("Spark finds no such path") from None
        raise OSError(str(error).splitlines()[0]) from None


class Files(ABC):
    """Paths are text with forward slashes. Every failure is an OSError."""

    swaps_folders = True  # whether a folder is renamed in one step
    renames_files = True

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def entries(self, path: str) -> dict[str, bool] | None:
        """Return the names in a folder and whether each is a folder, or None if `path` is no folder."""

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def read(self, path: str, limit: int | None = None, start: int = 0) -> bytes: ...

    @abstractmethod
    def write(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def make_folder(self, path: str) -> None: ...

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Move a file or folder to a free path."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    def write_text_table(self, folder: str, line: bytes) -> None:
        """Write a folder that `spark.read.text` reads as one line."""
        self.make_folder(folder)
        self.write(f"{folder}/part-00000", line + b"\n")

    def exchange(self, first: str, second: str) -> bool:
        """Swap two folders in one step, or return False if that cannot be done."""
        return False


class LocalFiles(Files):
    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def entries(self, path: str) -> dict[str, bool] | None:
        if not os.path.isdir(path):
            return None
        with os.scandir(path) as found:
            return {entry.name: entry.is_dir() for entry in found}

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def read(self, path: str, limit: int | None = None, start: int = 0) -> bytes:
        with open(path, "rb") as file:
            if start:  # a pipe cannot seek
                file.seek(start)
            return file.read(limit)

    def write(self, path: str, data: bytes) -> None:
        with open(path, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # a network disk may report that it is full only now

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (shutil.rmtree if os.path.isdir(path) else os.remove)(path)

    def exchange(self, first: str, second: str) -> bool:
        rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
        if rename is None:
            return False
        return rename(_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE) == 0
