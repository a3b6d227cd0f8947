"""Translates the settings of Spark's Parquet writer into pyarrow's options."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.parquet as pq
from pyspark.sql import SparkSession, types

from spark_cgdt.sessions import setting
from spark_cgdt.spark.parquet_settings import find_unhandled_write_setting

_CODECS = {"none": "none", "uncompressed": "none", "snappy": "snappy", "gzip": "gzip", "zstd": "zstd"}
_TIME_TYPES = (types.DateType(), types.TimestampType(), types.TimestampNTZType())
# The types whose partition directories are surely named as Spark names them.
_PARTITION_TYPES = (
    *(types.ByteType(), types.ShortType(), types.IntegerType(), types.LongType()),
    *(types.StringType(), types.DateType(), types.BooleanType()),
)
CAN_WRITE_METADATA = hasattr(pq.ParquetWriter, "add_key_value_metadata")  # from pyarrow 17


class UnhandledSettingError(Exception):
    """Only Spark's writer gives the files that the session asks for."""


@dataclass(frozen=True)
class WriterOptions:
    compression: str
    max_rows_per_file: int | None
    uses_int96: bool
    footer_metadata: dict[str, str]


def read_writer_options(
    spark: SparkSession, fields: Sequence[types.StructField], partition_fields: Sequence[types.StructField]
) -> WriterOptions:
    """`fields` are the columns inside the files. Raises UnhandledSettingError."""
    if cause := find_unhandled_write_setting(spark):
        raise UnhandledSettingError(cause)
    for field in partition_fields:
        if field.dataType not in _PARTITION_TYPES:
            raise UnhandledSettingError(f"the type of partition column {field.name!r}")
    codec = setting(spark, "spark.sql.parquet.compression.codec") or "snappy"
    if codec not in _CODECS:
        raise UnhandledSettingError(f"the codec {codec}")
    max_rows = int(setting(spark, "spark.sql.files.maxRecordsPerFile") or 0)
    schema = types.StructType(
        [types.StructField(field.name, field.dataType, True, field.metadata) for field in fields]
    )
    return WriterOptions(
        compression=_CODECS[codec],
        max_rows_per_file=max_rows if max_rows > 0 else None,
        uses_int96=_choose_int96(spark, [field.dataType for field in fields]),
        # Without the version, Spark takes old dates for ambiguous, and may refuse to read them.
        footer_metadata={
            "org.apache.spark.version": spark.version,
            "org.apache.spark.sql.parquet.row.metadata": schema.json(),
        },
    )


def _choose_int96(spark: SparkSession, data_types: Sequence[types.DataType]) -> bool:
    """Return whether timestamps are stored as INT96. Raises UnhandledSettingError for other time formats."""
    if not any(data_type in _TIME_TYPES for data_type in data_types):
        return False
    if not CAN_WRITE_METADATA:
        raise UnhandledSettingError("dates or timestamps, for which pyarrow 17 or later is needed")
    for key in ("spark.sql.parquet.datetimeRebaseModeInWrite", "spark.sql.parquet.int96RebaseModeInWrite"):
        if setting(spark, key) == "legacy":
            raise UnhandledSettingError(f"the setting {key}")
    timestamp_type = setting(spark, "spark.sql.parquet.outputTimestampType") or "int96"
    if types.TimestampType() not in data_types or timestamp_type == "timestamp_micros":
        return False
    # pyarrow's INT96 option applies to timestamps without a time zone too.
    if timestamp_type != "int96" or types.TimestampNTZType() in data_types:
        raise UnhandledSettingError(f"the timestamp type {timestamp_type.upper()}")
    return True
