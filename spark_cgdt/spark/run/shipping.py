"""Gets a function to the executors' Python, and says what is wrong if it cannot run there."""

import contextlib
import functools
import hashlib
import importlib
import os
import pickle
import re
import site
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import SparkSession

import spark_cgdt
from spark_cgdt.core import errors
from spark_cgdt.sessions import is_classic
from spark_cgdt.source_digest import compute_source_digest

# Above 1 MB PySpark makes a broadcast itself, which nobody could then destroy.
MOST_INLINE_BYTES = 900_000
_MOST_CONNECT_BYTES = 120 << 20
_REMEDY = (
    "Install the driver's own wheel and its dependencies on every executor, or send them with the job: "
    "see scripts/submit and docs/clusters.md."
)
# The interpreter and the warning filters belong to the whole process, and CrossValidator fits in threads.
_DEFINING = threading.RLock()


class ExecutorError(errors.CGDTError):
    """Executors lack this package or one that it needs, or have another version."""


def is_local(spark: SparkSession) -> bool:
    """Whether the executor is part of this process's own JVM."""
    return is_classic(spark) and re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master)) is not None


@functools.lru_cache(maxsize=16)
def _recent(context: Any, digest: bytes) -> list[Any]:
    """Return the place for the broadcast of one content."""
    return []


def _broadcast(context: Any, parcel: bytes, cleanup: contextlib.ExitStack | None) -> Any:
    if cleanup is not None:
        broadcast = context.broadcast(parcel)
        cleanup.callback(broadcast.destroy)
        return broadcast
    # A lazy plan has no known end. Reuse keeps a model that scores batch after batch from filling the disk.
    place = _recent(context, hashlib.sha256(parcel).digest())
    if not place:
        place.append(context.broadcast(parcel))
    return place[0]


def shipped(
    spark: SparkSession, function: Callable[[Any], Any], cleanup: contextlib.ExitStack | None = None
) -> Callable[[Any], Any]:
    """Return a stand-in that checks the executor's package before it unpacks and calls `function`.

    A large function is broadcast. `cleanup` destroys that; without it, the broadcast is left to Spark.
    """
    parcel: Any = cloudpickle.dumps(function, pickle.HIGHEST_PROTOCOL)
    if is_classic(spark) and len(parcel) > MOST_INLINE_BYTES:
        parcel = _broadcast(spark.sparkContext, parcel, cleanup)
    elif len(parcel) > _MOST_CONNECT_BYTES:
        raise errors.LimitError(
            f"The model takes {len(parcel) >> 20} MB, and Spark Connect carries at most "
            f"{_MOST_CONNECT_BYTES >> 20}. Limit it with maxDepth or maxLeaves, or use a classic session."
        )
    expected_digest = compute_source_digest()
    version = f"{spark_cgdt.__version__} (source digest {expected_digest})"

    # A nested function is pickled with its code, so this much runs without the package.
    def stand_in(batches: Any) -> Any:
        try:
            actual_digest = importlib.import_module("spark_cgdt.source_digest").compute_source_digest()
            if actual_digest != expected_digest:
                raise ImportError(f"it has another build, with source digest {actual_digest}")
            if isinstance(parcel, bytes):
                unpacked = pickle.loads(parcel)
            elif (unpacked := getattr(parcel, "unpacked", None)) is None:
                # A worker keeps a broadcast from task to task.
                unpacked = parcel.unpacked = pickle.loads(parcel.value)
        except ImportError as error:
            cause = " ".join(str(error).split())[:300]
            place = f"An executor's Python ({sys.executable})"
            raise ImportError(f"{place} cannot run spark_cgdt {version}: {cause}. {_REMEDY}") from None
        return unpacked(batches)

    return stand_in


@contextlib.contextmanager
def executor_errors() -> Iterator[None]:
    """Raise a user's mistake that failed a job as itself, without the stacks of Spark."""
    try:
        yield
    except errors.CGDTError:
        raise
    except Exception as error:
        if found := re.search(r"ImportError: (An executor's Python .*)", text := str(error)):
            raise ExecutorError(found[1]) from None
        if found := re.search(rf"{re.escape(errors.__name__)}\.(\w+Error): (.*)", text):
            raise getattr(errors, found[1], errors.CGDTError)(found[2]) from None
        raise


@contextlib.contextmanager
def defining_udfs(spark: SparkSession) -> Iterator[None]:
    """In local mode, let the UDFs that are defined and applied in this block run on this interpreter.

    PySpark would run `python3` from the PATH. A UDF copies these settings, so the session gets its own back.
    """
    with _DEFINING, warnings.catch_warnings():
        # PySpark warns of pandas 3 even for functions that, like ours, see only Arrow.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
        if not is_local(spark):
            yield
            return
        context = spark.sparkContext
        before = context.pythonExec, context.environment
        if context.pythonExec == "python3" and "PYSPARK_PYTHON" not in os.environ:
            context.pythonExec = sys.executable
        home = Path(spark_cgdt.__file__).resolve().parents[1]
        if home not in (Path(folder).resolve() for folder in site.getsitepackages()):
            folders = filter(None, (context.environment.get("PYTHONPATH"), str(home)))
            context.environment = {**context.environment, "PYTHONPATH": os.pathsep.join(folders)}
        try:
            yield
        finally:
            context.pythonExec, context.environment = before
