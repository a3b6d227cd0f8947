"""Saves a fit after each level from counts and each wave of trees, so that a rerun goes on from there."""

import contextlib
import hashlib
import io
import json
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.store import BlockStore, add_arrays
from spark_cgdt.core.errors import PathError
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.observer import Growth, Observer, Step
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.params import TreeParams, camel_case
from spark_cgdt.core.profile.hashing import hashes_and_keys
from spark_cgdt.source_digest import compute_source_digest
from spark_cgdt.storage.files import explained
from spark_cgdt.storage.locating import locate

_PREFIX = "_spark_cgdt-checkpoint-"  # Spark's readers skip names that start with an underscore
_NAME = re.compile(rf"{_PREFIX}(\d+)(\.partial)?")
# These never change the tree, and are what one lowers after running out of memory.
_FREE_PARAMS = ("handoff_rows", "max_memory_in_mb")


def _digest(binner: Binner, blocks: Iterator[Any]) -> int:
    """Add up a hash of each row, so that neither order nor partitioning matters modulo 2^64."""
    total = 0
    for rows in binner.rows_of(blocks):
        hashes = rows.hashes()
        for values in (rows.labels, rows.weights, rows.groups, rows.targets):
            if values is not None:
                hashes = hashes_and_keys(hashes.view(np.int64) ^ values.astype(np.float64).view(np.int64), 0)[
                    0
                ]
        total += int(hashes.sum())
    return total


class Checkpoints(Observer):
    """Keeps the newest level in `folder` as NumPy arrays, and passes progress on to `inner`."""

    def __init__(self, spark: SparkSession, folder: str, params: TreeParams, inner: Observer) -> None:
        self._given, self._inner = folder, inner
        self._files, self._folder = locate(folder, spark, to_write=True)
        if not self._files.renames_files:
            raise PathError(
                f"Under Spark Connect, the checkpoint folder {folder} must be one that both this machine and "
                "the server see. Choose such a folder, or train without checkpoints."
            )
        self._identity = {
            "build of spark_cgdt": compute_source_digest(),
            **{
                camel_case(k): _spelled(value) for k, value in asdict(params).items() if k not in _FREE_PARAMS
            },
        }
        with explained("write", folder):
            self._files.make_folder(self._folder)
        self._saved = self._load()
        self._check_identity()

    def on_step(self, step: Step) -> None:
        self._inner.on_step(step)

    def resume(self, store: BlockStore, binner: Binner) -> Growth | None:
        rows = store.reduce("digest the rows", partial(_digest, binner), add_arrays) % 2**64
        described = repr((rows, binner.features, binner.label))
        self._identity["table"] = hashlib.sha256(described.encode()).hexdigest()
        self._check_identity()
        if self._saved is None:
            return None
        growth = self._saved[1]
        done = f", with {len(growth.grafts[0][0]):,} subtrees finished" if growth.grafts else ""
        logging.getLogger("spark_cgdt").info("Resuming at depth %s%s", len(growth.tree.levels) - 1, done)
        return growth

    def on_level(self, growth: Growth) -> None:
        parts = {"tree": growth.tree.to_arrays(), "open": vars(growth.open), "parked": vars(growth.parked)}
        if growth.grafts:
            parts["grafts"] = Nodes.joined([nodes for _, nodes in growth.grafts]).to_arrays()
        arrays: dict[str, Any] = {
            f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()
        }
        arrays["grafted"] = np.concatenate([np.zeros(0, np.int64), *(leaves for leaves, _ in growth.grafts)])
        buffer = io.BytesIO()
        np.savez(buffer, identity=np.array(json.dumps(self._identity)), **arrays)
        with explained("write", self._given):
            earlier = self._names()
            path = f"{self._folder}/{_PREFIX}{max(earlier.values(), default=0) + 1}"
            self._files.write(f"{path}.partial", buffer.getvalue())
            self._files.rename(f"{path}.partial", path)
            self._delete(earlier)
        self._inner.on_level(growth)

    def discard(self) -> None:
        """Delete the checkpoint of a finished fit, so that the folder can serve the next one."""
        with contextlib.suppress(OSError):
            self._delete(self._names())

    def _names(self) -> dict[str, int]:
        found = map(_NAME.fullmatch, self._files.entries(self._folder) or ())
        return {match[0]: int(match[1]) for match in found if match}

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._files.delete(f"{self._folder}/{name}")

    def _load(self) -> tuple[dict[str, str], Growth] | None:
        with explained("read", self._given):
            whole = {name: number for name, number in self._names().items() if not name.endswith(".partial")}
            if not whole:
                return None
            data = self._files.read(f"{self._folder}/{max(whole, key=whole.__getitem__)}")
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:

                def read_part(part: str) -> dict[str, np.ndarray]:
                    keys = (key for key in arrays if key.startswith(f"{part}."))
                    return {key.removeprefix(f"{part}."): arrays[key] for key in keys}

                leaves = arrays["grafted"]
                grafts = ((leaves, Nodes.from_arrays(read_part("grafts"))),) if len(leaves) else ()
                tree = Nodes.from_arrays(read_part("tree"))
                growth = Growth(tree, Frontier(**read_part("open")), Frontier(**read_part("parked")), grafts)
                return json.loads(arrays["identity"].item()), growth
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, OSError, NotImplementedError):
            raise PathError(
                f"The checkpoint in {self._given} is damaged. Delete the folder to start again."
            ) from None

    def _check_identity(self) -> None:
        for key, value in self._identity.items():
            if self._saved and self._saved[0].get(key) != value:
                raise PathError(
                    f"The checkpoint in {self._given} is from a fit with another {key}. "
                    "Use the same table and Params, or choose another folder, or delete this one."
                )


def _spelled(value: Any) -> str:
    return repr(sorted((str(key), one) for key, one in value.items()) if isinstance(value, dict) else value)
