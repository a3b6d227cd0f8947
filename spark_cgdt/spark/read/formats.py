"""Recognises Delta, Iceberg and Hudi tables. A log says which of their Parquet files count."""

import contextlib
import re
from collections.abc import Iterable

from pyspark.sql import SparkSession

from spark_cgdt.core.errors import PathError
from spark_cgdt.storage.files import Files, LocalFiles, local_form
from spark_cgdt.storage.guards import REPLACING
from spark_cgdt.storage.locating import locate

_MARKERS = {"_delta_log": "delta", ".hoodie": "hudi"}
_PATTERN = re.compile(r"[*?\[{]")


class TableFormats:
    """Looks at folders on the file system of `path`."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._path = path
        self._files, self._place = locate(path, spark)
        self._seen: set[str] = set()

    def of_path(self) -> str:
        """Return the format to read the path with, or raise PathError if it is a part of a table."""
        if not _PATTERN.search(self._place) and (found := _format_at(self._files, self._place)):
            return found
        self.check_outside([self._place])
        return "parquet"

    def check_outside(self, paths: Iterable[str]) -> None:
        """Raise PathError if any of the paths lies inside a table."""
        for place, path in enumerate(paths):
            names = ((local_form(path) or path) if local_form(self._place) else path).split("/")
            for depth in range(len(names) - 1, 3 if "://" in "/".join(names[:3]) + "/" else 1, -1):
                self._check_folder(names[:depth], names[depth], among_many=place > 0)

    def _check_folder(self, names: list[str], inner: str, among_many: bool) -> None:
        folder = "/".join(names)
        # A table may have thousands of partitions, and one of them speaks for all.
        if folder in self._seen or (among_many and "=" in names[-1]):
            return
        self._seen.add(folder)
        found = _format_at(self._files, folder)
        if found and (found != "iceberg" or inner == "data" or _PATTERN.search(inner)):
            raise PathError(
                f"{folder} is a {found} table, and its files in {self._path} would give wrong rows without "
                "its log. Give the table's own folder or its name in the catalog, or filter a DataFrame."
            )


def check_not_replacing(spark: SparkSession, directories: Iterable[str]) -> None:
    """Refuse data `directories` whose table has both old and new files, or lacks some, during a commit."""
    files_by_store: dict[str, Files] = {}
    for table in {re.sub(r"(/[^/]*=[^/]*)+$", "", directory) for directory in directories}:
        store = re.sub(r"(?<![:/])/.*", "", table) if "://" in table else "file"
        if store not in files_by_store:
            files_by_store[store] = locate(f"{table}/", spark)[0]
        files = files_by_store[store]
        marker = f"{local_form(table) if isinstance(files, LocalFiles) else table}/{REPLACING}"
        with contextlib.suppress(OSError):  # access may be limited to one partition
            if files.exists(marker):
                raise PathError(
                    f"{table} is marked {REPLACING}: a run is replacing its files, or was killed doing so. "
                    "Rows may be missing or repeated. Wait for that run, or run it again."
                )


def _format_at(files: Files, folder: str) -> str | None:
    with contextlib.suppress(OSError):  # the folders above one's own may be closed
        for marker, found in _MARKERS.items():
            if files.exists(f"{folder}/{marker}"):
                return found
        if any(name.endswith(".metadata.json") for name in files.entries(f"{folder}/metadata") or ()):
            return "iceberg"
    return None
