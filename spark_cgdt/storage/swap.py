"""Replaces a directory, or some partitions of a table, so that a kill or a full disk loses nothing.

New content is written in a hidden work directory and then swapped in. If a swap takes two renames, the old
directory first moves to a fixed hidden name, from which the next run restores it. Any other commit of
several steps is listed in a journal first, and the next run completes it.
"""

import contextlib
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from spark_cgdt.core.errors import PathError
from spark_cgdt.storage import guards, journal
from spark_cgdt.storage.files import Files, LocalFiles, explained
from spark_cgdt.storage.guards import list_ancestors
from spark_cgdt.storage.targets import beside, checked_target, restore, set_aside

_DISK_FULL = ("No space left on device", "Disk quota exceeded", "QuotaExceededException", "File too large")


@dataclass
class Draft:
    """An empty directory for the new content of `target`."""

    files: Files
    folder: str
    target: str
    claim: str | None = None  # a file that shows an executor that it has reached the same directory
    # By name, each file's partition in the table. If set, other files are those of failed attempts.
    accepted: dict[str, str] | None = None

    def __fspath__(self) -> str:
        return self.folder


@contextlib.contextmanager
def replacing(
    path: str,
    overwrite: bool,
    spark: Any = None,
    protected: Sequence[str] = (),
    kind: str = "Parquet table",
    overwrite_mode: str | None = None,
) -> Iterator[Draft]:
    """Yield a draft, which replaces `path` if the block succeeds. `overwrite_mode` is for tables."""
    by_partition = overwrite_mode == "partitions"
    kind = guards.PARTITIONED_TABLE if by_partition else kind
    files, target = checked_target(path, overwrite, spark, protected, kind)
    with explained("write", path), _disk_full_as_os_error():
        if not files.renames_files:  # the caller lets Spark write the target
            yield Draft(files, target, target)
            return
        by_partition = by_partition and files.exists(target)
        with _create_work_directory(files, target, by_partition) as work:
            draft = Draft(files, f"{work}/new", target, f"{work}/claim")
            if files.swaps_folders:
                files.make_folder(draft.folder)
            yield draft
            if not files.exists(f"{work}/claim"):
                raise PathError(f"Another run began to write {path} meanwhile. Run one at a time.")
            checked_target(path, overwrite, spark, (), kind)  # hours may have passed
            new_paths = _map_new_files(draft) if kind != "model" else {}
            partitions = {path.rpartition("/")[0] for path in new_paths.values()}
            if kind != "model":
                guards.check_overwritten_partitions(files, target, new_paths.values(), overwrite_mode)
            if not files.swaps_folders:
                _move_files(draft, work, new_paths, partitions if by_partition else None)
            elif by_partition:
                _swap_partitions(files, work, _arrange_files(draft, work, new_paths), target, partitions)
            else:
                _swap(files, work, _arrange_files(draft, work, new_paths), target)


@contextlib.contextmanager
def _disk_full_as_os_error() -> Iterator[None]:
    """An executor's full disk reaches the driver as the text of a failed job."""
    try:
        yield
    except Exception as error:
        if cause := next((cause for cause in _DISK_FULL if cause in str(error)), None):
            raise OSError(cause) from error
        raise


@contextlib.contextmanager
def _create_work_directory(files: Files, target: str, by_partition: bool) -> Iterator[str]:
    """Yield a new work directory, and free the space of those that killed runs left."""
    outside, inside = beside(target, "partial-"), f"{target}/{guards.WORK_PREFIX}"
    # As in Spark, new partitions are staged inside their table, for its ACLs and its encryption zone.
    # On a local disk they are not, as DuckDB's patterns match hidden directories.
    work = (inside if by_partition and not isinstance(files, LocalFiles) else outside) + uuid.uuid4().hex
    try:
        leftovers = [
            f"{parent}/{name}"
            for parent, _, prefix in (outside.rpartition("/"), inside.rpartition("/"))
            for name in files.entries(f"{parent}/") or ()
            if name.startswith(prefix)
        ]
        if files.swaps_folders:
            files.make_folder(work)
        files.write(f"{work}/claim", b"")
        # If that run is still alive, it misses its claim or its files, and publishes nothing.
        for index, leftover in enumerate(leftovers):
            with contextlib.suppress(OSError):
                if files.swaps_folders:
                    files.rename(leftover, leftover := f"{work}/leftover-{index}")
                files.delete(f"{leftover}/claim")
                files.delete(leftover)
        yield work
    finally:
        with contextlib.suppress(OSError):
            if not journal.is_pending(files, target):
                files.delete(work)


def _map_new_files(draft: Draft) -> dict[str, str]:
    """Return, by its path in the draft, each data file's path in the table."""
    if draft.accepted is not None:
        return {name: partition + name for name, partition in draft.accepted.items()}
    # Spark's text writer names the Parquet files that it carries .txt.
    return {
        path: re.sub(r"[.]txt$", ".parquet", path)
        for path in guards.list_data_files(draft.files, draft.folder)
    }


def _arrange_files(draft: Draft, work: str, new_paths: dict[str, str]) -> str:
    """Return a directory with the new files at their paths. No failed attempt can still write to it."""
    directory = draft.folder if draft.accepted is None else f"{work}/accepted"
    if draft.accepted is not None:
        for partition in ("", *list_ancestors(new_paths.values())):
            draft.files.make_folder(f"{directory}/{partition}")
        draft.files.write(f"{directory}/_SUCCESS", b"")
    moves = [(f"{draft.folder}/{source}", f"{directory}/{path}") for source, path in new_paths.items()]
    journal.run_in_threads(draft.files.rename, [move for move in moves if move[0] != move[1]])
    return directory


def _move_files(
    draft: Draft, work: str, new_paths: dict[str, str], partitions: Collection[str] | None
) -> None:
    """Commit on an object store. File names are unique, so old files stay until all new ones are in."""
    files, target = draft.files, draft.target
    directories = [""] if partitions is None else [f"{partition}/" for partition in partitions]
    old_paths = [
        name + path for name in directories for path in guards.list_data_files(files, f"{target}/{name}")
    ]
    emptied = sorted(set(list_ancestors(old_paths)) - set(list_ancestors(new_paths.values())), reverse=True)
    for partition in ("", *list_ancestors(new_paths.values())):
        files.make_folder(f"{target}/{partition}")
    moves = [(f"{draft.folder}/{source}", f"{target}/{path}") for source, path in new_paths.items()]
    deletions = [[f"{target}/{path}" for path in old_paths], *([f"{target}/{path}"] for path in emptied)]
    journal.commit(files, target, [moves], deletions)


def _swap_partitions(files: Files, work: str, new: str, target: str, partitions: Collection[str]) -> None:
    for parent in list_ancestors(partitions):
        files.make_folder(f"{target}/{parent}")
    backups, moves = [], []
    for index, partition in enumerate(sorted(partitions)):
        source, destination = f"{new}/{partition}", f"{target}/{partition}"
        if not files.exists(destination):
            files.rename(source, destination)
        elif not files.exchange(source, destination):
            backups.append((destination, f"{work}/old-{index}"))
            moves.append((source, destination))
    if moves:
        journal.commit(files, target, [backups, moves], [])


def _swap(files: Files, work: str, new: str, target: str) -> None:
    # Directories are deleted only inside the work directory, so that a half-deleted one is never restored.
    old = set_aside(target)
    if files.exists(old):
        files.rename(old, f"{work}/older")
    if not files.exists(target):
        files.rename(new, target)
    elif not files.exchange(new, target):
        try:
            files.rename(target, old)
            files.rename(new, target)
        finally:
            restore(files, target)
        files.rename(old, f"{work}/old")
