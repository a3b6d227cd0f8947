"""Scores a table into a directory of Parquet files."""

import contextlib
import logging
import pickle
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation, functions
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import BinaryType, StructField, StructType

from spark_cgdt.core.data.blocks import block_rows
from spark_cgdt.core.errors import DataError, ParamError
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.params import NAMES, OVERWRITE_MODE
from spark_cgdt.sessions import setting
from spark_cgdt.spark.parquet_settings import has_default_umask
from spark_cgdt.spark.read.crossing import in_sql
from spark_cgdt.spark.read.file_scans import Scan
from spark_cgdt.spark.read.tables import Table
from spark_cgdt.spark.run import jobs, paths, tasks
from spark_cgdt.spark.run.interrupts import interruptible
from spark_cgdt.spark.score.layout import TableLayout
from spark_cgdt.spark.score.outputs import OutputColumns, ScoreSummary, own_label_type
from spark_cgdt.spark.score.transform import batch_rows, get_output_type, make_scorer, transform
from spark_cgdt.spark.score.watching import DriftCheck
from spark_cgdt.spark.score.writer_options import UnhandledSettingError, read_writer_options
from spark_cgdt.spark.score.writing import PARQUET_ENDING, ScoredFiles, Unwritable, Written
from spark_cgdt.storage import guards, replacing
from spark_cgdt.storage.files import literal, local_form
from spark_cgdt.storage.swap import Draft
from spark_cgdt.storage.targets import beside

_LOGGER = logging.getLogger("spark_cgdt")


@dataclass(frozen=True)
class Writing:
    """How a scored table is to be written."""

    overwrite: bool = False
    overwrite_mode: str | None = None
    keep_cols: Sequence[str] | None = None
    partition_by: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("keep_cols", "partition_by"):
            NAMES.check(getattr(self, name) or (), name)
        if self.overwrite_mode is not None:
            object.__setattr__(
                self, "overwrite_mode", OVERWRITE_MODE.check(self.overwrite_mode, "overwrite_mode")
            )
        if self.overwrite_mode == "partitions" and not self.partition_by:
            raise ParamError(
                "overwrite_mode='partitions' needs partition_by (--partition-by). Name the columns."
            )


def score_to_parquet(
    model: Model,
    table: Table,
    output: str,
    columns: OutputColumns,
    options: Writing,
    drift_check: DriftCheck,
    protected: Sequence[str] = (),
) -> ScoreSummary:
    """Write the table's columns and the outputs. `protected` are paths that the output must not replace."""
    spark, columns = table.spark, columns.for_model(model)
    is_dynamic = setting(spark, "spark.sql.sources.partitionOverwriteMode") == "dynamic"
    if options.overwrite_mode is None and options.partition_by and is_dynamic:
        options = replace(options, overwrite_mode="partitions")
    drift_check = drift_check.exempt([*table.filter_columns, *options.partition_by])
    inputs = [*protected, *_list_input_files(table)]
    with (
        replacing(output, options.overwrite, spark, inputs, overwrite_mode=options.overwrite_mode) as draft,
        interruptible(spark),
    ):
        if draft.claim is None:
            return _score_without_renames(model, table.whole(), draft, columns, options, drift_check)
        summary = drift_check.apply(table.with_every_column(partial(_score, model, draft, columns, options)))
        _check_empty_result(spark, draft, summary, options)
        return summary


def _check_empty_result(spark: Any, draft: Draft, summary: ScoreSummary, options: Writing) -> None:
    if summary.rows or next(guards.list_data_files(draft.files, draft.target), None) is None:
        return
    if options.overwrite_mode == "partitions":
        _LOGGER.warning("The input has no rows, so no partition of %s was written.", draft.target)
    elif not spark.read.parquet(literal(draft.target)).isEmpty():
        raise DataError(
            f"The input has no rows, so the rows in {draft.target} were not replaced. "
            "Check the input and any filter on it."
        )


def _score(
    model: Model, draft: Draft, columns: OutputColumns, options: Writing, table: Table
) -> ScoreSummary:
    """Let executors encode the Parquet files if that gives what Spark's writer would."""
    added = columns.wanted
    layout = TableLayout.of(table.schema, list(added.values()), options.keep_cols, options.partition_by)
    scorer, names = make_scorer(model, table.schema, own_label_type(model), *layout.kept)
    columns.check_free(names)
    fields = {name: table.frame.schema[name] for name in layout.kept}
    fields |= {name: StructField(name, get_output_type(role, scorer)) for role, name in added.items()}
    partition_fields = [fields.pop(name) for name in layout.partition_by]
    try:
        writer_options = read_writer_options(table.spark, list(fields.values()), partition_fields)
    except UnhandledSettingError as cause:
        _LOGGER.info("Using Spark's Parquet writer, because of %s", cause)
    else:
        row_count = batch_rows(model, columns, block_rows(len(names) + 1))
        scored_files = ScoredFiles(scorer, columns, layout, row_count, writer_options)
        summary = table.with_files(names, partial(_write_files, scored_files, partition_fields, draft))
        if summary and summary.rows:  # Spark writes the schema of an empty table
            return summary
    draft.accepted = None
    frame, observation = _transform(model, table.whole(), columns, options)
    _write_with_spark(frame, draft.folder, options.partition_by)
    return _get_summary(observation)


def _write_files(
    scored_files: ScoredFiles, partition_fields: list[StructField], draft: Draft, scan: Scan
) -> ScoreSummary:
    """Executors write to a local disk themselves. Elsewhere Spark's credentials and committer apply."""
    directory, claim = local_form(draft.folder), local_form(str(draft.claim))
    if directory and claim and has_default_umask(scan.frame.sparkSession):
        work = partial(tasks.apply, scan.read, partial(scored_files.write, directory, claim))
        with contextlib.suppress(Unwritable):
            written = jobs.reduced(scan.frame, scan.n_partitions, work, Written.merged, "score and write")
            draft.accepted = written.files
            return written.summary
    return _carry_files(scored_files, partition_fields, draft, scan)


def _carry_files(
    scored_files: ScoredFiles, partition_fields: list[StructField], draft: Draft, scan: Scan
) -> ScoreSummary:
    """Spark has no writer for bytes, but its text writer passes them through and adds a line separator."""
    spark, observation = scan.frame.sparkSession, Observation()
    paths.check_executors_see(spark, draft.folder)
    # The fields have neutral names until the text is written, as a partition column may have any name.
    keys = [StructField(f"key{index}", field.dataType) for index, field in enumerate(partition_fields)]
    schema = StructType([StructField("content", BinaryType()), StructField("outcome", BinaryType()), *keys])
    partition_names = [field.name for field in partition_fields]
    with contextlib.ExitStack() as cleanup, jobs.labelled(spark, "score and write"):
        carry = partial(scored_files.carry, scan.read, [to_arrow_type(key.dataType) for key in keys])
        rows = jobs.map_in_arrow(scan.frame, carry, schema, cleanup)
        rows = rows.observe(observation, _collect_as_string("outcome")).where("content IS NOT NULL")
        texts = rows.selectExpr("CAST(content AS STRING)", *(key.name for key in keys))
        writer = texts.toDF(f"cgdt_{uuid.uuid4().hex}", *partition_names).write.mode("overwrite")
        writer = writer.partitionBy(partition_names) if partition_names else writer
        if not draft.files.swaps_folders:
            # This saves an object store one copy of each file. A retried task writes the same files again.
            writer = writer.option("mapreduce.fileoutputcommitter.algorithm.version", 2)
        writer.options(maxRecordsPerFile=1, partitionOverwriteMode="static").text(
            draft.folder, compression="none", lineSep=PARQUET_ENDING
        )
    # Without partitions, Spark makes a file for its first task even if that has no rows.
    for name in draft.files.entries(draft.folder) or ():
        if name.startswith("part-00000") and draft.files.size(f"{draft.folder}/{name}") == 0:
            draft.files.delete(f"{draft.folder}/{name}")
    return _get_summary(observation)


def _score_without_renames(
    model: Model,
    table: Table,
    draft: Draft,
    columns: OutputColumns,
    options: Writing,
    drift_check: DriftCheck,
) -> ScoreSummary:
    """Only Spark reaches the target. If a check may fail, it first writes a complete copy."""
    frame, observation = _transform(model, table, columns, options)
    if drift_check.max_drift is None and not draft.files.exists(draft.target):
        _write_with_spark(frame, draft.target, options.partition_by)
        return drift_check.apply(_get_summary(observation))
    copy = beside(draft.target, "new")
    _write_with_spark(frame, copy, options.partition_by)
    summary = drift_check.apply(_get_summary(observation))
    _check_empty_result(table.spark, draft, summary, options)
    new_paths = guards.list_data_files(draft.files, copy)
    guards.check_overwritten_partitions(draft.files, draft.target, new_paths, options.overwrite_mode)
    rows = table.spark.read.schema(frame.schema).parquet(literal(copy))
    mode = "dynamic" if options.overwrite_mode == "partitions" else "static"
    _write_with_spark(rows, draft.target, options.partition_by, mode)
    draft.files.delete(copy)
    return summary


def _transform(
    model: Model, table: Table, columns: OutputColumns, options: Writing
) -> tuple[DataFrame, Observation]:
    """Return the rows to write, and an observation that has their summary once they are written."""
    added = list(columns.wanted.values())
    layout = TableLayout.of(table.schema, added, options.keep_cols, options.partition_by)
    frame = table.frame
    if options.keep_cols is not None:
        frame = frame.selectExpr(*map(in_sql, make_scorer(model, table.schema, pa.null(), *layout.kept)[1]))
    name, observation = f"cgdt_{uuid.uuid4().hex}", Observation()
    scored = transform(model, frame, replace(columns, summary=name), for_ml=False)
    scored = scored.observe(observation, _collect_as_string(name)).drop(name)
    if options.keep_cols is not None:
        scored = scored.selectExpr(*map(in_sql, [*layout.kept, *added]))
    return scored, observation


def _write_with_spark(
    frame: DataFrame, directory: str, partition_by: Sequence[str], mode: str = "static"
) -> None:
    paths.check_executors_see(frame.sparkSession, directory)
    writer = frame.write.option("partitionOverwriteMode", mode)
    with jobs.labelled(frame.sparkSession, "score and write"):
        writer.parquet(
            directory, "overwrite", list({name.lower(): name for name in partition_by}.values()) or None
        )


def _collect_as_string(name: str) -> Column:
    """One string is all that PySpark 3.5 can bring from an observation."""
    return functions.expr(f"concat_ws(' ', collect_list(hex({name})))").alias("parts")


def _get_summary(observation: Observation) -> ScoreSummary:
    parts = [pickle.loads(bytes.fromhex(part)) for part in (observation.get.get("parts") or "").split()]
    if error := next((part for part in parts if isinstance(part, Exception)), None):
        raise error
    return ScoreSummary.merged(parts)


def _list_input_files(table: Table) -> list[str]:
    """Return a file from each of the table's directories. A catalog table or a pattern does not name them."""
    files = table.listed or map(unquote, table.frame.inputFiles())
    return list({file.rpartition("/")[0]: file for file in files}.values())
