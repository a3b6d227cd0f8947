"""Tells what may be overwritten from what would be lost."""

import contextlib
import fnmatch
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spark_cgdt.core.errors import PathError
from spark_cgdt.sessions import is_classic
from spark_cgdt.storage.files import Files, local_form
from spark_cgdt.storage.locating import locate

TREE_FILE, METADATA = "tree.json", "metadata"
# What Spark ML's own writers put beside the metadata, so that their models can be replaced too.
_MODEL_ENTRIES = {
    TREE_FILE,
    METADATA,
    "data",
    "treesMetadata",
    "stages",
    "bestModel",
    "estimator",
    "evaluator",
    "subModels",
}
REPLACING = "_REPLACING"  # stands in for _SUCCESS while a table's files are exchanged
WORK_PREFIX = ".spark_cgdt-partial-"  # of a directory inside a table, in which new partitions are staged
PARTITIONED_TABLE = "partitioned Parquet table"
_MARKER = re.compile(
    rf"_SUCCESS|{REPLACING}|_temporary|_(common_)?metadata|_(started|committed)_[^=]*|\..*\.crc|\.DS_Store"
    rf"|({re.escape(WORK_PREFIX)}|\.spark-staging-).*"
)


def content(entries: dict[str, bool]) -> dict[str, bool]:
    return {name: is_folder for name, is_folder in entries.items() if not _MARKER.fullmatch(name)}


def holds_only_a_model(files: Files, folder: str) -> bool:
    names = content(files.entries(folder) or {}).keys()
    if not names <= _MODEL_ENTRIES:
        return False
    metadata = files.entries(f"{folder}/{METADATA}")
    parts = content(metadata or {})
    if not all(name.startswith("part-") for name in parts):
        return False
    # A save that was stopped may have left an empty folder for its metadata.
    return bool(parts) or names <= ({TREE_FILE} if metadata is None else {TREE_FILE, METADATA})


def holds_only_a_table(files: Files, folder: str, committed: bool = False) -> bool:
    """A folder of Parquet files with names of their own, such as train.parquet, is many tables, not one."""
    entries = files.entries(folder) or {}
    committed = committed or "_SUCCESS" in entries or REPLACING in entries
    return all(
        "=" in name and holds_only_a_table(files, f"{folder}/{name}", committed)
        if is_folder
        else name.endswith(".parquet") and (committed or name.startswith("part"))
        for name, is_folder in content(entries).items()
    )


def holds_only_partitions(files: Files, directory: str) -> bool:
    """Only the top level is listed, as a table may have thousands of partitions."""
    return all(
        is_directory and "=" in name for name, is_directory in content(files.entries(directory) or {}).items()
    )


def list_data_files(files: Files, directory: str) -> Iterator[str]:
    """Yield the relative paths of a table's files, without markers and work directories."""
    for name, is_directory in content(files.entries(directory) or {}).items():
        if is_directory:
            yield from (f"{name}/{path}" for path in list_data_files(files, f"{directory}/{name}"))
        else:
            yield name


def list_ancestors(paths: Iterable[str]) -> list[str]:
    """Return the directories that lead to relative `paths`, each before those inside it."""
    return sorted({path[: slash.start()] for path in paths for slash in re.finditer("/", path)})


def check_overwritten_partitions(
    files: Files, table: str, new_paths: Iterable[str], mode: str | None
) -> None:
    """Refuse to write files at `new_paths` if that loses a partition by accident, or mixes two layouts."""
    if mode == "partitions":
        _check_partition_layout(files, table, {path.rpartition("/")[0] for path in new_paths})
    elif mode is None and (
        lost := set(list_ancestors(list_data_files(files, table))) - set(list_ancestors(new_paths))
    ):
        raise PathError(
            f"Replacing {table} would delete its partition {min(lost)}, so nothing was published. Set "
            "--overwrite-mode (overwrite_mode) to 'partitions' to keep the partitions that this run does not "
            "write, or to 'table' to delete them."
        )


def _check_partition_layout(files: Files, table: str, partitions: set[str]) -> None:
    old_path = next(list_data_files(files, table), None)
    for partition in partitions if old_path else ():
        old_keys, new_keys = (
            re.findall(r"([^/=]+)=[^/]*/", path) for path in (str(old_path), f"{partition}/")
        )
        if old_keys != new_keys:
            raise PathError(
                f"{table} is partitioned by {old_keys}, but this run by {new_keys}, so nothing was "
                "published. Use the same --partition-by, or replace the table with --overwrite-mode table."
            )
        if not holds_only_a_table(files, f"{table}/{partition}", committed=True):
            raise PathError(f"{table}/{partition} holds other files than Parquet. Move them, then run again.")


def check_apart(path: str, place: str, other: str, spark: Any) -> None:
    """Refuse a target at `place` that equals, contains or lies in `other`, which may be a pattern."""
    # Asking Hadoop is slow, and a table may have thousands of folders, whose URIs are complete already.
    other_place, is_complete = other, re.match(r"file:/|[\w+.-]+://[^/]", other)
    if spark is not None and is_classic(spark) and not is_complete:
        with contextlib.suppress(PathError):  # the name of a catalog table need not be a path
            other_place = locate(other, spark)[1]
    mine, theirs = _resolved(place), _resolved(other_place)
    pairs = zip(mine.split("/"), theirs.split("/"), strict=False)
    if all(
        own == part or fnmatch.fnmatchcase(own, re.sub(r"\{.*\}", "*", part)) for own, part in pairs if own
    ) or (local_form(place) and _contains_by_identity(mine, theirs)):
        raise PathError(f"{path} overlaps {other}, which this run reads. Choose a path apart from it.")


def _resolved(place: str) -> str:
    """Return one spelling of a path, whatever its links, its port and its S3 connector."""
    if (plain := local_form(place)) is not None:
        return os.path.realpath(plain).replace(os.sep, "/")
    scheme, _, rest = place.partition(":")
    host, _, path = rest.removeprefix("//").partition("/")
    root = f"{re.sub(r'^s3[an]$', 's3', scheme.lower())}:{host.partition(':')[0].lower()}"
    return f"{root}{posixpath.normpath('/' + path.lstrip('/'))}".rstrip("/")


def _contains_by_identity(folder: str, inner: str) -> bool:
    """One folder has many names where letter case is ignored, or where it is mounted twice."""
    ancestors = (Path(inner), *Path(inner).parents) if os.path.isabs(inner) and os.path.exists(folder) else ()
    return any(os.path.exists(one) and os.path.samefile(one, folder) for one in ancestors)
