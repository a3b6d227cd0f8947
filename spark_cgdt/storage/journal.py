"""Commits several renames and deletions to a table. If a run is killed among them, the next completes them.

Meanwhile the table has `_REPLACING`, which lists the steps, instead of `_SUCCESS`.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from spark_cgdt.core.threads import in_threads
from spark_cgdt.storage.files import Files
from spark_cgdt.storage.guards import REPLACING

_THREAD_COUNT = 16  # a move on an object store is a copy by the server, for which we only wait


def run_in_threads(function: Callable[..., None], argument_lists: Sequence[Any]) -> None:
    in_threads(lambda arguments: function(*arguments), argument_lists, _THREAD_COUNT)


def is_pending(files: Files, table: str) -> bool:
    return files.exists(f"{table}/{REPLACING}")


def commit(
    files: Files, table: str, moves: Sequence[Sequence[tuple[str, str]]], deletions: Sequence[Sequence[str]]
) -> None:
    """Run each list of moves, and then each list of deletions. The steps within a list are independent."""
    files.write(
        f"{table}/{REPLACING}", json.dumps({"table": table, "moves": moves, "deletions": deletions}).encode()
    )
    _apply(files, table, moves, deletions, files.rename)


def recover(files: Files, table: str) -> None:
    """Complete the commit of a run that was killed, if there is one."""
    if not files.renames_files or not is_pending(files, table):
        return
    try:
        steps = json.loads(files.read(f"{table}/{REPLACING}"))
    except ValueError:  # the journal itself is incomplete, so no step has run
        if files.exists(f"{table}/_SUCCESS"):
            files.delete(f"{table}/{REPLACING}")
        return

    def move_once(source: str, destination: str) -> None:
        if not files.exists(destination):
            files.rename(source, destination)

    if steps["table"] == table:  # the journal of a copied table names the original's files
        _apply(files, table, steps["moves"], steps["deletions"], move_once)


def _apply(files: Files, table: str, moves: Any, deletions: Any, move: Callable[[str, str], None]) -> None:
    files.delete(f"{table}/_SUCCESS")
    for independent_moves in moves:
        run_in_threads(move, independent_moves)
    for paths in deletions:
        in_threads(files.delete, paths, _THREAD_COUNT)
    files.write(f"{table}/_SUCCESS", b"")
    files.delete(f"{table}/{REPLACING}")
