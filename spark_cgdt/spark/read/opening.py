"""Opens a path of Parquet files as a table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from spark_cgdt.core.errors import CGDTError, PathError
from spark_cgdt.core.model.base import Model
from spark_cgdt.sessions import is_classic
from spark_cgdt.spark.read import nanoseconds
from spark_cgdt.spark.read.file_scans import list_data_files
from spark_cgdt.spark.read.formats import TableFormats, check_not_replacing
from spark_cgdt.spark.read.partitions import partitions_of, table_root
from spark_cgdt.spark.read.schemas import merge_file_schemas
from spark_cgdt.spark.read.tables import Table, log_fallback
from spark_cgdt.spark.run import jobs


def open_parquet(
    spark: SparkSession, path: str | os.PathLike[str], model: Model | None = None, merge: bool = False
) -> Table:
    """With a `model`, the columns that folders name are read as it learned them.

    Without `merge`, use the table through `with_every_column` or `whole`.
    """
    path = os.fspath(path)
    formats = TableFormats(spark, path)
    table_format = formats.of_path()
    try:
        with jobs.labelled(spark, "read the schema"):
            if table_format != "parquet":
                return Table(_analysed(spark.read.format(table_format).load(path)))
            table = _open_files(spark, path, model, merge)
    except CGDTError:
        raise
    except Exception as error:
        if mistake := _path_error(error, path, table_format):
            raise mistake from None
        raise
    formats.check_outside(table.listed)
    is_whole = merge or len(table.listed) == 1
    return table if is_whole else replace(table, reopen=partial(open_parquet, spark, path, model, merge=True))


def _open_files(spark: SparkSession, path: str, model: Model | None, merge: bool) -> Table:
    try:
        frame = _read(spark, path, model, merge)
        files = list_data_files(frame)
    except Exception as error:
        if not nanoseconds.caused(error):
            raise
        frame = _read(nanoseconds.session_like(spark), path, model, merge)
        files = list_data_files(frame)
        frame = nanoseconds.as_timestamps(frame, files)
    table = table_of_files(frame, files)
    path_keys = [key for key, _ in partitions_of(path)]
    if "{" in path and not is_classic(spark):  # Spark Connect lists a file once, however often it matches
        log_fallback(f"the alternatives in {path}")
        return replace(table, files_are_the_table=False, filter_columns=path_keys)
    return replace(table, filter_columns=path_keys)


def table_of_files(frame: DataFrame, files: Sequence[str]) -> Table:
    check_not_replacing(frame.sparkSession, _folders(files))
    # Spark lists a file that lies beside partitions, but does not read it.
    layouts = {tuple(key for key, _ in partitions_of(folder)) for folder in _folders(files)}
    is_plain = len(layouts) == 1 and len(set(files)) == len(files)
    if not is_plain:
        log_fallback("repeated paths, or files at different partition levels")
    return Table(frame, files, files_are_the_table=is_plain)


def _read(spark: SparkSession, path: str, model: Model | None, merge: bool) -> DataFrame:
    frame = _inferred(spark, path, merge)
    if model is None:
        return frame
    absent = {feature.column.source.lower() for feature in model.used_features}
    root = table_root(path, absent - {name.lower() for name in frame.columns})
    options = {"basePath": root} if root else {}
    frame = _inferred(spark, path, merge, **options) if root else frame
    # Spark would take the codes 01 and 02 for the numbers 1 and 2.
    texts = {one.name.lower() for one in (*model.features, model.label) if one.column.kind == "string"}
    texts &= {key for folder in _folders(list_data_files(frame)) for key, _ in partitions_of(folder)}
    fields = [StructField(f.name, StringType()) if f.name.lower() in texts else f for f in frame.schema]
    return spark.read.schema(StructType(fields)).options(**options).parquet(path) if texts else frame


def _inferred(spark: SparkSession, path: str, merge: bool, **options: str) -> DataFrame:
    """Left alone, Spark reads the columns of one file, and drops those that only others have."""
    try:
        return _analysed(spark.read.options(**options).parquet(path, mergeSchema=merge))
    except Exception as error:
        if not merge or not any(sign in str(error) for sign in ("CANNOT_MERGE", "COLUMN_ALREADY_EXISTS")):
            raise
    frame = _analysed(spark.read.options(**options).parquet(path))
    fields = merge_file_schemas(spark, list_data_files(frame))
    merged_names = {field.name.lower() for field in fields}
    partition_fields = [field for field in frame.schema if field.name.lower() not in merged_names]
    return _analysed(
        spark.read.schema(StructType([*fields, *partition_fields])).options(**options).parquet(path)
    )


def _analysed(frame: DataFrame) -> DataFrame:
    frame.schema  # noqa: B018 (Spark Connect opens the path only now)
    return frame


def _folders(files: Sequence[str]) -> set[str]:
    return {file.rpartition("/")[0] for file in files}


def _path_error(error: Any, path: str, table_format: str) -> PathError | None:
    message = str(error)
    if "PATH_NOT_FOUND" in message:
        return PathError(f"There is nothing at {path}. Check the path.")
    if "DATA_SOURCE_NOT_FOUND" in message:
        return PathError(
            f"{path} is a {table_format} table, whose Parquet files alone would give wrong rows, "
            "and this Spark cannot read that format. Add its connector (--packages), "
            "or export the table to Parquet."
        )
    if table_format == "iceberg":
        return PathError(f"Spark cannot open the iceberg table {path} by its path. Give its catalog name.")
    if "UNABLE_TO_INFER_SCHEMA" in message:
        return PathError(f"There are no Parquet files in {path}. Check the path.")
    if "CANNOT_READ_FILE_FOOTER" in message or "is not a Parquet file" in message:
        return PathError(f"{path} is not Parquet, or is cut short. Check the path and the format.")
    if isinstance(error, AnalysisException):
        return PathError(f"Spark cannot read {path}: {message.splitlines()[0]}")
    return None
