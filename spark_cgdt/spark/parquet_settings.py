"""The allowlist for reading and writing Parquet files without Spark's own reader and writer.

A setting that is neither at its default nor listed here sends that part of a job to Spark.
"""

import contextlib
import re
from typing import Any

from pyspark.sql import SparkSession

from spark_cgdt.sessions import build_hadoop_conf, is_classic, setting

UMASK = "fs.permissions.umask-mode"
_CHECKED_KEYS = rf"^(parquet\.|spark\.sql\.(legacy\.)?parquet\.|spark\.sql\.files\.|{re.escape(UMASK)}$)"
# Spark Connect cannot list the server's Hadoop settings, but can look these up.
_PROBED_HADOOP_KEYS = ("parquet.crypto.factory.class", "parquet.private.read.filter.predicate")

# These change how fast Spark reads, or which schema it infers. Files are checked against that schema.
_HANDLED_READER_KEYS = (
    r"spark\.sql\.files\.(maxPartitionBytes|openCostInBytes|(min|max)PartitionNum)",
    r"spark\.sql\.parquet\.(mergeSchema|respectSummaryFiles|binaryAsString|int96AsTimestamp)",
    r"spark\.sql\.parquet\.(inferTimestampNTZ\.enabled|filterPushdown.*|aggregatePushdown)",
    r"spark\.sql\.parquet\.(enable(NestedColumn)?VectorizedReader|columnarReaderBatchSize)",
    r"spark\.sql\.legacy\.parquet\.nanosAsLong",
    # `reads_times_as_stored` handles these.
    r"spark\.sql\.parquet\.((datetime|int96)RebaseModeInRead|int96TimestampConversion)",
)
_OTHER_READER_KEYS = (
    r"spark\.sql\.files\.ignore(Corrupt|Missing)Files",
    r"spark\.sql\.parquet\.fieldId\.read\..*",
    r"parquet\.(read|filter)\..*",
)
# score/writer_options.py handles these, and `has_default_umask` the last.
_HANDLED_WRITER_KEYS = (
    r"spark\.sql\.files\.maxRecordsPerFile",
    r"spark\.sql\.parquet\.(compression\.codec|outputTimestampType|(datetime|int96)RebaseModeInWrite)",
    re.escape(UMASK),
)
_OTHER_WRITER_KEYS = (
    r"spark\.sql\.parquet\.(writeLegacyFormat|output\.committer\.class|fieldId\.write\.enabled)",
    r"parquet\.((block|page|dictionary\.page)\.size|enable\.dictionary|compression|writer\.version|bloom\..*)",
)
# What a column's metadata may hold without changing the values that Spark reads.
_HANDLED_FIELD_METADATA = {"comment", "ml_attr", "spark_cgdt.classes"}


def find_unhandled_read_setting(spark: SparkSession) -> str | None:
    return _find_unhandled_key(spark, (*_HANDLED_READER_KEYS, *_HANDLED_WRITER_KEYS, *_OTHER_WRITER_KEYS))


def find_unhandled_write_setting(spark: SparkSession) -> str | None:
    return _find_unhandled_key(spark, (*_HANDLED_WRITER_KEYS, *_HANDLED_READER_KEYS, *_OTHER_READER_KEYS))


def find_unhandled_metadata(fields: Any) -> str | None:
    """Describe the first annotation of `fields` that may change their values, such as a default."""
    for field in fields:
        if unhandled := field.metadata.keys() - _HANDLED_FIELD_METADATA:
            return f"the metadata {min(unhandled)} of column {field.name!r}"
    return None


def reads_times_as_stored(spark: SparkSession) -> bool:
    keys = ("datetimeRebaseModeInRead", "int96RebaseModeInRead", "int96TimestampConversion")
    return not {"legacy", "true"} & {setting(spark, f"spark.sql.parquet.{key}") for key in keys}


def has_default_umask(spark: SparkSession) -> bool:
    return not is_classic(spark) or build_hadoop_conf(spark).get(UMASK, "022") == "022"


def _find_unhandled_key(spark: SparkSession, handled_patterns: tuple[str, ...]) -> str | None:
    handled = re.compile("|".join(handled_patterns))
    try:
        keys = _list_set_keys(spark)
    except Exception:
        return "settings that this platform hides"
    unhandled = (key for key in sorted(keys) if not handled.fullmatch(key) and not _is_default(spark, key))
    return next((f"the setting {key}" for key in unhandled), None)


def _list_set_keys(spark: SparkSession) -> list[str]:
    """Only names are fetched: a value may be an encryption key, and Py4J logs every response."""
    if is_classic(spark):
        with contextlib.suppress(Exception):  # a platform may bar the JVM
            return list(build_hadoop_conf(spark).getValByRegex(_CHECKED_KEYS).keySet())
    keys = [row.key.removeprefix("spark.hadoop.") for row in spark.sql("SET").select("key").collect()]
    for key in _PROBED_HADOOP_KEYS:
        keys += [
            row.key for row in spark.sql(f"SET {key}").where("value != '<undefined>'").select("key").collect()
        ]
    return [key for key in keys if re.match(_CHECKED_KEYS, key)]


def _is_default(spark: Any, key: str) -> bool:
    if not key.startswith("spark."):
        return False
    try:
        defaults = getattr(spark._jvm, "org.apache.spark.sql.internal.SQLConf")()
        return setting(spark, key) == defaults.getConfString(key).lower()
    except Exception:  # there is no JVM, or Spark does not know the key
        return False
