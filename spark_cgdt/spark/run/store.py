"""Keeps a table's blocks on the cluster for the length of a fit."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from spark_cgdt.core.data.first_pass import Encoder
from spark_cgdt.core.data.store import Merge, OnGroup, Task, ToGroups
from spark_cgdt.core.errors import LimitError
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.threads import Result
from spark_cgdt.spark.read.tables import Scan
from spark_cgdt.spark.run import jobs, keeping, tasks
from spark_cgdt.spark.run.shipping import is_local

# PySpark 3.5 hands a whole partition of staged blocks to Python as one batch.
_MOST_TASK_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class SparkStore:
    blocks: DataFrame
    n_tasks: int
    parallelism: int
    keep: keeping.Keep

    def reduce(self, label: str, task: Task[Result], merge: Merge[Result]) -> Result:
        return jobs.reduced(
            self.blocks, self.n_tasks, partial(tasks.apply, tasks.blocks_of, task), merge, label
        )

    def exchange(self, label: str, n_groups: int, scatter: ToGroups, gather: OnGroup[Result]) -> list[Result]:
        with contextlib.ExitStack() as cleanup:
            send = partial(tasks.send, scatter, jobs.shuffle_keys(n_groups))
            pieces = jobs.shuffled(self.blocks, send, n_groups, cleanup)
            results = jobs.mapped(pieces, partial(tasks.receive, gather), cleanup)
            try:
                return list(jobs.collected(results, label))
            except Exception as error:
                if "spark.driver.maxResultSize" not in str(error):
                    raise
                raise LimitError(
                    "The model is too large for spark.driver.maxResultSize. Set maxDepth or "
                    "minInstancesPerNode, prune with algorithm='auto', or raise that setting."
                ) from None

    def mapped(self, change: Callable[[Any], Any]) -> "SparkStore":
        return replace(
            self, blocks=self.keep(self.blocks, partial(tasks.change_each, tasks.blocks_of, change))
        )


@contextlib.contextmanager
def encoded(scan: Scan, profiler: Profiler, staging_dir: str | None) -> Iterator[tuple[SparkStore, Profile]]:
    """Encode a table. Its blocks are dropped on leaving, whatever happened."""
    with contextlib.ExitStack() as cleanup:
        spark = scan.frame.sparkSession
        keep = keeping.in_folder(spark, staging_dir, cleanup) if staging_dir else keeping.in_cache(cleanup)
        encoder = Encoder(profiler)
        if scan.n_partitions and encoder.gains_from_survey:
            # Files at hand decode faster than Spark moves the finer codes that unknown bins would need.
            survey = partial(tasks.apply, scan.read_lazily, encoder.survey)
            profile = jobs.reduced(scan.frame, scan.n_partitions, survey, profiler.merge, "survey the table")
            encoder.settle(profile)
            encode = partial(encoder.encode_surveyed, profile.settled)
            kept = keep(scan.frame, partial(tasks.change_each, scan.read_lazily, encode))
        else:
            kept = keep(scan.frame, partial(tasks.encode, scan.read_lazily, profiler))
            profile = _kept_profile(kept, None if staging_dir else scan.n_partitions, profiler)
        lanes = jobs.parallelism(spark)  # only now, as the cluster may have grown
        n_tasks = lanes * max(1, -(-profile.n_bytes // (lanes * _MOST_TASK_BYTES)))
        n_tasks = n_tasks if staging_dir else min(n_tasks, scan.n_partitions or n_tasks)
        yield SparkStore(kept.coalesce(n_tasks), n_tasks, lanes, keep), profile


def _kept_profile(kept: DataFrame, n_partitions: int | None, profiler: Profiler) -> Profile:
    profiles, label = kept.where(f"key != {tasks.BLOCK}"), "read and encode the table"
    if n_partitions and n_partitions <= jobs.MOST_RESULTS:
        return profiler.merge(jobs.collected(profiles, label))
    merge = partial(tasks.apply, tasks.values_of, profiler.merge)
    # This job reads the table. Fewer tasks are quicker, but would keep a cluster from growing.
    if is_local(kept.sparkSession):
        n_partitions = jobs.parallelism(kept.sparkSession)
        profiles = profiles.coalesce(n_partitions)
    return jobs.reduced(profiles, n_partitions, merge, profiler.merge, label)
