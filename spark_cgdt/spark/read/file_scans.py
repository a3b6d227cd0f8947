"""Brings Parquet files to the executors' Python: local ones by path, and remote ones through Spark."""

import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from spark_cgdt.core.table.columns import Batch
from spark_cgdt.sessions import setting
from spark_cgdt.spark.read.parquet import HandOver, ParquetReader
from spark_cgdt.spark.read.partitions import shared_folder
from spark_cgdt.spark.read.splits import cut_into_tasks
from spark_cgdt.spark.run import jobs
from spark_cgdt.spark.run.shipping import is_local
from spark_cgdt.spark.run.tasks import Batches, Reader
from spark_cgdt.storage.direct import build_file_opener
from spark_cgdt.storage.files import literal, local_form

# A task's own work, and the summaries that it sends back, grow with the columns. So its rows must too.
# Local mode has all the cores that it will ever have. A cluster grows only while tasks wait.
_LOCAL_TASK_BYTES = 256 << 20
_CLUSTER_TASK_BYTES = 64 << 20
_TASK_BYTES_PER_COLUMN = 1 << 20
_MIN_TASK_BYTES = 1 << 20
_OPENING_BYTES = 100_000  # opening a file takes about as long as decoding this much
# The JVM holds many copies of a file that it fetches whole. A ratio of 16 is too low for a 1 GB heap.
_HEAP_BYTES_PER_FETCHED_BYTE = 24
_MAX_FETCHED_BYTES = 512 << 20
_DEFAULT_TASK_HEAP_BYTES = 512 << 20
_DEFAULT_EXECUTOR_CORES = 4  # a standalone executor takes all of a worker's
# Where files are fewer than tasks, up to this many tasks fetch each file and decode a part of it.
_MAX_TASKS_PER_FILE = 8


@dataclass(frozen=True, eq=False)
class Scan:
    """In an executor, `read` turns the batches of `frame` into batches of the requested columns."""

    frame: DataFrame
    read: Reader
    n_partitions: int | None = None

    @property
    def read_lazily(self) -> Callable[[Batches], Iterator[Batch]]:
        """The same, for a caller that asks for each column of a batch once."""
        return self.read.lazily if isinstance(self.read, ParquetReader) else self.read


def plan_file_scan(spark: SparkSession, paths: Sequence[str], reader: ParquetReader) -> Scan:
    """Raises HandOver if the files need Spark's reader."""
    if local_form(paths[0]) is None:
        return _plan_remote_scan(spark, paths, reader)
    try:
        sizes = [os.path.getsize(str(local_form(path))) for path in paths]
    except OSError:  # only a Spark Connect server sees them
        sizes = [_CLUSTER_TASK_BYTES] * len(paths)
    return _plan_direct_scan(spark, paths, sizes, reader)


def list_data_files(frame: DataFrame) -> list[str]:
    """Return Hadoop's paths. The summaries that some writers add are listed too, and hold no rows."""
    return [path for path in _list_files(frame) if not path.endswith(("/_metadata", "/_common_metadata"))]


def _list_files(frame: DataFrame) -> list[str]:
    try:  # in one call, where inputFiles() makes two for each file
        jvm: Any = frame.sparkSession._jvm
        writer = getattr(jvm, "com.fasterxml.jackson.databind.ObjectMapper")()
        # Unlike the frame's own list, this has a file as often as Spark reads it.
        relation = frame._jdf.queryExecution().analyzed().collectLeaves().head().relation()
        uris = json.loads(writer.writeValueAsString(relation.inputFiles()))
    except Exception:  # there is no JVM at hand, or it is barred
        uris = frame.inputFiles()
    return sorted(map(unquote, uris))


def _count_tasks(spark: SparkSession, total_bytes: int, file_count: int, column_count: int) -> int:
    total_bytes += file_count * _OPENING_BYTES
    parallelism = jobs.parallelism(spark)
    task_bytes = _LOCAL_TASK_BYTES if is_local(spark) else _CLUSTER_TASK_BYTES
    wave_count = -(-total_bytes // (parallelism * max(task_bytes, _TASK_BYTES_PER_COLUMN * column_count)))
    return min(parallelism * wave_count, 1 + total_bytes // _MIN_TASK_BYTES)


def _plan_direct_scan(
    spark: SparkSession, paths: Sequence[str], sizes: list[int], reader: ParquetReader
) -> Scan:
    task_count = _count_tasks(spark, sum(sizes), len(paths), len(reader.schema))
    tasks = cut_into_tasks(paths, np.add(sizes, _OPENING_BYTES).tolist(), task_count)
    return Scan(spark.range(0, task_count, 1, task_count), replace(reader, tasks=tasks), task_count)


def _plan_remote_scan(spark: SparkSession, paths: Sequence[str], reader: ParquetReader) -> Scan:
    """Spark fetches the files, with its own credentials and retries, unless one is too large for that."""
    files = _load_binary_files(spark, paths)
    total_bytes = _get_total_bytes(files)
    max_fetched_bytes = min(
        _MAX_FETCHED_BYTES, _estimate_task_heap_bytes(spark) // _HEAP_BYTES_PER_FETCHED_BYTE
    )
    if total_bytes is not None and total_bytes <= max_fetched_bytes:
        return _plan_fetched_scan(files, len(paths), total_bytes, reader)
    # A filter on _metadata is applied to the listing, so no file is opened for it.
    is_large = f"_metadata.file_size > {max_fetched_bytes}"
    with jobs.labelled(spark, "list the large files"):
        large_sizes = dict(sorted(map(tuple, files.where(is_large).select("path", "length").collect())))
    if not large_sizes:
        return _plan_fetched_scan(files, len(paths), total_bytes, reader)
    try:
        open_file = build_file_opener(spark, shared_folder(paths))
    except Exception as error:
        raise HandOver(f"{min(large_sizes)}, which is too large to fetch whole: {error!s:.200}") from None
    reader = replace(reader, open_remote_file=open_file)
    direct = _plan_direct_scan(spark, list(large_sizes), list(large_sizes.values()), reader)
    if len(large_sizes) == len(paths):
        return direct
    small_bytes = total_bytes and total_bytes - sum(large_sizes.values())
    fetched = _plan_fetched_scan(
        files.where(f"NOT {is_large}"), len(paths) - len(large_sizes), small_bytes, reader
    )
    task_ids = direct.frame.select("id")  # a range is typed as numbers, and takes no other columns
    return Scan(task_ids.unionByName(fetched.frame, allowMissingColumns=True), direct.read)


def _estimate_task_heap_bytes(spark: Any) -> int:
    try:
        if is_local(spark):
            heap_bytes = getattr(spark._jvm, "java.lang.Runtime").getRuntime().maxMemory()
            return heap_bytes // jobs.parallelism(spark)
        heap_bytes = spark.sparkContext._jsc.sc().executorMemory() << 20
        return heap_bytes // int(setting(spark, "spark.executor.cores") or _DEFAULT_EXECUTOR_CORES)
    except Exception:  # there is no JVM at hand, or it is barred
        return _DEFAULT_TASK_HEAP_BYTES


def _load_binary_files(spark: SparkSession, paths: Sequence[str]) -> DataFrame:
    """Listing a directory takes one request, where naming its files takes one for each."""
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
    directories = sorted({path.rpartition("/")[0] + "/" for path in paths})
    if len(paths) > 2 * len(directories):
        files = reader.load(list(map(literal, directories)))
        if _list_files(files) == list(paths):
            return files
    return reader.load(list(map(literal, paths)))


def _get_total_bytes(files: DataFrame) -> int | None:
    try:
        return files._jdf.queryExecution().analyzed().relation().location().sizeInBytes()
    except Exception:  # there is no JVM at hand, or it is barred
        return None


def _plan_fetched_scan(
    files: DataFrame, file_count: int, total_bytes: int | None, reader: ParquetReader
) -> Scan:
    def select_part(index: int, part_count: int) -> DataFrame:
        bounds = f"{index / part_count!r}D AS start", f"{(index + 1) / part_count!r}D AS stop"
        return files.selectExpr("path", "content", *bounds)

    if total_bytes is None:
        return Scan(select_part(0, 1), reader)
    task_count = _count_tasks(files.sparkSession, total_bytes, file_count, len(reader.schema))
    part_count = min(max(1, task_count // file_count), _MAX_TASKS_PER_FILE)
    parts = [select_part(index, part_count) for index in range(part_count)]
    # Spark's own partitions hold at most 32 small files, too few to outweigh the cost of a Python task.
    return Scan(functools.reduce(DataFrame.union, parts).coalesce(task_count), reader, task_count)
