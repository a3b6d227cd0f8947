"""Reads Parquet timestamps in nanoseconds, which pandas writes and Spark refuses, to the microsecond."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from spark_cgdt.core.errors import PathError
from spark_cgdt.sessions import is_classic
from spark_cgdt.spark.read.crossing import in_sql
from spark_cgdt.spark.read.schemas import read_footer
from spark_cgdt.storage.locating import locate

_REMEDY = "Write them in microseconds, as with to_parquet(coerce_timestamps='us') in pandas."


def caused(error: Exception) -> bool:
    return "TIMESTAMP(NANOS" in str(error)


def session_like(spark: SparkSession) -> SparkSession:
    """Return a session that reads them as whole numbers. The caller's own settings must not change."""
    if not is_classic(spark):
        raise PathError(f"Spark Connect cannot read timestamps in nanoseconds. {_REMEDY}")
    own = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    own.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    return own


def as_timestamps(frame: DataFrame, files: Sequence[str]) -> DataFrame:
    """Turn those whole numbers into timestamps. The files' footers say which columns they are."""
    moments = {}
    for file in {files[0], files[-1]}:
        for column in read_footer(*locate(file, frame.sparkSession)).schema:
            if "timeUnit=nanoseconds" in (stored := str(column.logical_type)) and "Timestamp" in stored:
                if column.name != column.path:
                    raise PathError(f"{file} has timestamps in nanoseconds inside {column.path}. {_REMEDY}")
                moments[column.name] = "isAdjustedToUTC=true" in stored

    def converted(name: str) -> str:
        if name not in moments:
            return in_sql(name)
        micros = f"({in_sql(name)} DIV 1000 - CAST({in_sql(name)} % 1000 < 0 AS INT))"
        unzoned = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL 1 MICROSECOND * {micros}"
        return f"timestamp_micros({micros})" if moments[name] else unzoned

    return frame.selectExpr(*map(converted, frame.columns)).toDF(*frame.columns)
