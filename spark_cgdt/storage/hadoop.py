"""Files through the JVM of a classic session, with its settings and credentials."""

import contextlib
import sys
from typing import Any

from spark_cgdt.sessions import build_hadoop_conf
from spark_cgdt.storage.files import Files, as_os_errors

# Elsewhere, as on object stores, renaming a folder copies file after file, and can stop halfway.
ATOMIC_RENAME_SCHEMES = {"file", "hdfs", "maprfs", "o3fs", "ofs", "swebhdfs", "viewfs", "webhdfs"}
_CHUNK_BYTES = 16 << 20


class HadoopFiles(Files):
    """The file system of one path. `qualified` is that path in full."""

    def __init__(self, spark: Any, path: str) -> None:
        self._jvm = spark._jvm
        self._path = getattr(self._jvm, "org.apache.hadoop.fs.Path")
        with as_os_errors():
            self._conf = build_hadoop_conf(spark)
            parsed = self._path(path)
            self._system = parsed.getFileSystem(self._conf)
            self.qualified: str = self._system.makeQualified(parsed).toString()
            scheme = self.qualified.partition(":")[0]
            # Azure has access control lists just where it has real folders.
            self.swaps_folders = scheme in ATOMIC_RENAME_SCHEMES or (
                scheme in ("abfs", "abfss")
                and self._system.hasPathCapability(parsed, "fs.capability.paths.acls")
            )

    @property
    def plain_paths_are_local(self) -> bool:
        return self._conf.get("fs.defaultFS", "file:").startswith("file:")

    @as_os_errors()
    def exists(self, path: str) -> bool:
        return self._system.exists(self._path(path))

    @as_os_errors()
    def entries(self, path: str) -> dict[str, bool] | None:
        if not self._system.isDirectory(self._path(path)):
            return None
        return {
            one.getPath().getName(): one.isDirectory() for one in self._system.listStatus(self._path(path))
        }

    @as_os_errors()
    def size(self, path: str) -> int:
        return self._system.getFileStatus(self._path(path)).getLen()

    @as_os_errors()
    def read(self, path: str, limit: int | None = None, start: int = 0) -> bytes:
        size = min(self.size(path) - start, sys.maxsize if limit is None else limit)
        take = getattr(self._jvm, "org.apache.commons.io.IOUtils").toByteArray
        with contextlib.closing(self._system.open(self._path(path))) as stream:
            stream.seek(start)
            return b"".join(take(stream, min(_CHUNK_BYTES, size - at)) for at in range(0, size, _CHUNK_BYTES))

    @as_os_errors()
    def write(self, path: str, data: bytes) -> None:
        with contextlib.closing(self._system.create(self._path(path))) as stream:
            for start in range(0, len(data), _CHUNK_BYTES):
                stream.write(data[start : start + _CHUNK_BYTES])

    @as_os_errors()
    def make_folder(self, path: str) -> None:
        if not self._system.mkdirs(self._path(path)):
            raise OSError(f"{path} could not be made")

    @as_os_errors()
    def rename(self, source: str, target: str) -> None:
        # Hadoop would move the source into a folder that exists.
        if self.exists(target) or not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"{source} could not be renamed to {target}")

    @as_os_errors()
    def delete(self, path: str) -> None:
        if not self._system.delete(self._path(path), True) and self.exists(path):
            raise OSError(f"{path} could not be deleted")
