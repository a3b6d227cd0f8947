"""Runs tasks as ordinary DataFrame jobs, so that retries, autoscaling and Spark Connect all work."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from spark_cgdt.core.data.store import Merge
from spark_cgdt.core.threads import Result
from spark_cgdt.sessions import is_classic
from spark_cgdt.spark.run import shipping, tasks, wire
from spark_cgdt.spark.run.spool import read_before_writing

# The driver receives at most this many results of a job, and an executor merges at most FAN_IN.
MOST_RESULTS, FAN_IN = 4, 16


def parallelism(spark: SparkSession) -> int:
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    # Spark Connect has no word for it, but a range is cut into that many partitions. EXPLAIN runs no job.
    plan = spark.sql("EXPLAIN SELECT * FROM range(65536)").collect()[0][0]
    if found := re.search(r"splits=(\d+)", plan):
        return int(found[1])
    return spark.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()


@contextlib.contextmanager
def labelled(spark: SparkSession, label: str) -> Iterator[None]:
    """Name the jobs that this thread starts, for the Spark UI, and shorten the errors that we know."""
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(shipping.executor_errors())
        if is_classic(spark):
            context, key = spark.sparkContext, "spark.job.description"
            cleanup.callback(context.setLocalProperty, key, context.getLocalProperty(key))  # type: ignore[arg-type]
            context.setLocalProperty(key, f"spark_cgdt: {label}")
        yield


def map_in_arrow(
    frame: DataFrame,
    function: Callable[[tasks.Batches], tasks.Batches],
    schema: str | StructType,
    cleanup: contextlib.ExitStack | None = None,
) -> DataFrame:
    """`cleanup` must stay open as long as the result is in use."""
    on_executor = shipping.shipped(frame.sparkSession, partial(read_before_writing, function), cleanup)
    with shipping.defining_udfs(frame.sparkSession):
        return frame.mapInArrow(on_executor, schema)


def mapped(
    frame: DataFrame, work: tasks.Work, cleanup: contextlib.ExitStack, whole: bool = False
) -> DataFrame:
    return map_in_arrow(frame, partial(tasks.run_task, work, whole), wire.SCHEMA, cleanup)


def collected(frame: DataFrame, label: str) -> Iterator[Any]:
    with labelled(frame.sparkSession, label):
        if hasattr(type(frame), "toArrow"):
            return tasks.values_of(iter(frame.toArrow().to_batches()))
        return (value for _, value in wire.from_rows(frame.collect()))


def reduced(
    frame: DataFrame, n_partitions: int | None, work: tasks.Work, merge: Merge[Result], label: str
) -> Result:
    """Merge the results of `work`, on executors until few enough are left for the driver."""
    n_partitions = n_partitions or FAN_IN * MOST_RESULTS  # if unknown, one round of merging
    with contextlib.ExitStack() as cleanup:
        while n_partitions > MOST_RESULTS:
            n_partitions = max(MOST_RESULTS, -(-n_partitions // FAN_IN))
            frame = shuffled(
                frame, partial(tasks.rekey, work, shuffle_keys(n_partitions)), n_partitions, cleanup
            )
            work = partial(tasks.apply, tasks.values_of, merge)
        return merge(collected(mapped(frame, work, cleanup), label))


def shuffled(
    frame: DataFrame, work: tasks.Work, n_partitions: int, cleanup: contextlib.ExitStack
) -> DataFrame:
    """Return what `work` yields, with equal keys in one partition."""
    return mapped(frame, work, cleanup, whole=True).repartition(n_partitions, "key")


@functools.lru_cache(maxsize=16)
def shuffle_keys(n_partitions: int) -> list[int]:
    """Return a key for each partition, by Spark's hash of an int (Murmur3). Only balance depends on it."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    keys = np.arange(64 * n_partitions, dtype=np.uint32)
    state = rotated(keys * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593) ^ np.uint32(42)
    state = (rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return np.unique(state.view(np.int32) % n_partitions, return_index=True)[1].tolist()
