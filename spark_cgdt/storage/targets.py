"""Refuses a path at which writing would fail, or lose something."""

import hashlib
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spark_cgdt.core.errors import PathError
from spark_cgdt.sessions import is_classic, setting
from spark_cgdt.storage import guards, journal
from spark_cgdt.storage.files import Files, explained, local_form
from spark_cgdt.storage.locating import locate

_KINDS = {
    "model": guards.holds_only_a_model,
    "Parquet table": guards.holds_only_a_table,
    guards.PARTITIONED_TABLE: guards.holds_only_partitions,
}
_UNLISTED = ("_delta_log", ".hoodie")  # Spark's own listing leaves these out


def beside(place: str, suffix: str) -> str:
    """Return a hidden name next to `place`, which readers of the parent folder skip."""
    parent, _, name = place.rpartition("/")
    if len(name.encode(errors="replace")) > 150:  # the suffix must fit too
        name = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{parent}{'/' * ('/' in place)}.{name}.spark_cgdt-{suffix}"


def set_aside(place: str) -> str:
    """Return where a whole copy lies while `place` is being replaced."""
    return beside(place, "old")


def restore(files: Files, place: str) -> None:
    """Undo a swap that was stopped between its two renames."""
    if files.swaps_folders and not files.exists(place) and files.exists(set_aside(place)):
        files.rename(set_aside(place), place)


def check_target(
    path: str, overwrite: bool, spark: Any = None, protected: Sequence[str] = (), kind: str | None = None
) -> None:
    """Refuse, before any work is done, a path at which a model or a table could not be written."""
    files, place = checked_target(path, overwrite, spark, protected, kind)
    if files.renames_files:
        with explained("write", path):
            while files.swaps_folders and not files.exists(_parent(place)):
                place = _parent(place)
            files.make_folder(probe := beside(place, f"probe-{uuid.uuid4().hex}"))
            files.delete(probe)


def _parent(place: str) -> str:
    """The root keeps its slash, as HDFS refuses a URI without a path."""
    parent = place.rpartition("/")[0]
    return f"{parent}/" if re.fullmatch(r"([\w+.-]+:(//[^/]*)?)?", parent) else parent


def checked_target(
    path: str, overwrite: bool, spark: Any, protected: Sequence[str], kind: str | None
) -> tuple[Files, str]:
    files, place = locate(path, spark, to_write=True)
    kinds = [kind] if kind else ["model", "Parquet table"]
    _check_lasting(path, place, spark)
    for other in protected:
        guards.check_apart(path, place, other, spark)
    with explained("write", path):
        restore(files, place)
        if not files.exists(place):
            return files, place
        if not overwrite:
            raise PathError(
                f"{path} exists. Choose another path, or replace it with --overwrite (in Python, overwrite)."
            )
        journal.recover(files, place)
        if kind == guards.PARTITIONED_TABLE and journal.is_pending(files, place):
            raise PathError(
                f"{path} is marked {guards.REPLACING}. Write it again with --overwrite-mode table."
            )
        if not files.renames_files and any(files.exists(f"{place}/{name}") for name in _UNLISTED):
            raise PathError(
                f"{path} is a Delta or Hudi table, so it is not overwritten. Choose another path."
            )
        if os.path.ismount(place):
            raise PathError(f"{path} is a mounted disk, which cannot be replaced. Name a folder inside it.")
        if files.entries(place) is None or not any(_KINDS[kind](files, place) for kind in kinds):
            raise PathError(
                f"{path} is not a folder that holds just a {' or a '.join(kinds)}, so it is not overwritten. "
                "Choose another path, or delete it yourself."
            )
    return files, place


def _check_lasting(path: str, place: str, spark: Any) -> None:
    """A driver on the cluster loses its working folder as it ends, and a pod all that is not a volume."""
    if spark is None or not is_classic(spark) or (plain := local_form(place)) is None:
        return
    in_pod = setting(spark, "spark.kubernetes.submitInDriver") == "true"
    if not in_pod and setting(spark, "spark.submit.deployMode") != "cluster":
        return
    folders = (Path(plain), *Path(plain).parents)
    volume = next(folder for folder in folders if os.path.ismount(folder))
    if (volume == folders[-1]) if in_pod else (Path.cwd() in folders):
        raise PathError(
            f"{path} is on the driver's own disk, which is deleted when the job ends. "
            "Give a path on shared storage, such as s3a:// or hdfs://, or on a mounted volume."
        )
