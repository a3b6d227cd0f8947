"""Fits a model on Spark."""

import logging
import time
from collections.abc import Collection

from spark_cgdt.compiling import compile_in_background
from spark_cgdt.core.errors import SchemaError
from spark_cgdt.core.grow.observer import Observer, Step
from spark_cgdt.core.learn.training import train
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.profiler import Profiler
from spark_cgdt.core.table.columns import kind_of
from spark_cgdt.core.table.schema import choose_columns
from spark_cgdt.spark.read.tables import Scan, Table
from spark_cgdt.spark.run.checkpoint import Checkpoints
from spark_cgdt.spark.run.interrupts import interruptible
from spark_cgdt.spark.run.store import encoded


class LoggingObserver(Observer):
    def on_step(self, step: Step) -> None:
        logging.getLogger("spark_cgdt").info("%s", step)


def fit(
    table: Table,
    params: TreeParams,
    observer: Observer | None = None,
    outputs: Collection[str] = (),
    staging_dir: str | None = None,
    checkpoint_dir: str | None = None,
    cross_validates: bool = False,
) -> Model:
    """`outputs` are the columns that scoring will add, which are no features by default."""
    if table.frame.isStreaming:
        raise SchemaError("A stream cannot be trained on. Write it to a table, and train on that.")
    compile_in_background()
    params, observer = params.resolved(), observer or LoggingObserver()
    return table.with_every_column(
        lambda whole: _fit(whole, params, observer, outputs, staging_dir, checkpoint_dir, cross_validates)
    )


def _fit(
    table: Table,
    params: TreeParams,
    watcher: Observer,
    outputs: Collection[str],
    staging_dir: str | None,
    checkpoint_dir: str | None,
    cross_validates: bool,
) -> Model:
    asked = {name.lower() for name in params.feature_cols or table.schema.names}
    skipped = set() if params.feature_cols else {name.lower() for name in outputs}
    vectors = [
        f.name for f in table.schema if kind_of(f.type) == "vector" and f.name.lower() in asked - skipped
    ]
    spec = choose_columns(table.schema, params, outputs, table.vector_slots(vectors))
    profiler = Profiler(spec, params, cross_validates)
    checkpoints = Checkpoints(table.spark, checkpoint_dir, params, watcher) if checkpoint_dir else None

    def fit_scan(scan: Scan) -> Model:
        started = time.monotonic()
        with encoded(scan, profiler, staging_dir) as (store, profile):
            watcher.on_step(Step("read", 0, profile.n_rows, time.monotonic() - started))
            return train(store, profile, profiler, checkpoints or watcher)

    with interruptible(table.spark):
        model = table.with_scan(spec.sources, fit_scan)
    if checkpoints:
        checkpoints.discard()
    return model
