"""Merges the schemas of Parquet files that differ in a type or in letter case, which Spark refuses."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, types

from spark_cgdt.core.threads import in_threads
from spark_cgdt.storage.files import Files, explained, literal
from spark_cgdt.storage.locating import locate

_THREAD_COUNT = 8
# Spark 4 reads a column of one of these types as any later type of the same list.
_WIDENINGS: tuple[list[types.DataType], ...] = (
    [types.ByteType(), types.ShortType(), types.IntegerType(), types.LongType()],
    [types.ByteType(), types.ShortType(), types.IntegerType(), types.FloatType(), types.DoubleType()],
)


def read_footer(files: Files, path: str) -> pq.FileMetaData:
    with explained("read", path):
        end = files.size(path) - 8
        length = int.from_bytes(files.read(path, 4, end), "little")
        return pq.read_metadata(pa.BufferReader(files.read(path, None, end - length)))


def merge_file_schemas(spark: SparkSession, paths: Sequence[str]) -> list[types.StructField]:
    """Return the columns of all files. Each has the spelling and type of its first file, or a wider type."""

    def describe_schema(path: str) -> str:
        return str(read_footer(*locate(path, spark)).schema.to_arrow_schema())

    first_paths: dict[str, str] = {}
    for path, description in zip(paths, in_threads(describe_schema, paths, _THREAD_COUNT), strict=True):
        first_paths.setdefault(description, path)
    fields: dict[str, types.StructField] = {}
    for path in first_paths.values():
        for field in spark.read.parquet(literal(path)).schema:
            merged = fields.setdefault(field.name.lower(), field)
            for order in _WIDENINGS:
                if merged.dataType in order and field.dataType in order:
                    merged.dataType = max(merged.dataType, field.dataType, key=order.index)
    return list(fields.values())
