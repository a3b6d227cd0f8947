"""A table on Spark, and the fastest route from its columns to Arrow batches in executors."""

import contextlib
import functools
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as sql_types
from pyspark.sql.pandas.types import to_arrow_type

from spark_cgdt.core.data.blocks import block_rows
from spark_cgdt.core.errors import SchemaError
from spark_cgdt.core.table.columns import NUMBER_KINDS, Column, kind_of
from spark_cgdt.core.table.schema import VALUE_NAMES_KEY
from spark_cgdt.core.threads import Result
from spark_cgdt.sessions import setting
from spark_cgdt.spark import parquet_settings
from spark_cgdt.spark.read.crossing import Crossing, in_sql
from spark_cgdt.spark.read.file_scans import Scan, plan_file_scan
from spark_cgdt.spark.read.matching import Matching
from spark_cgdt.spark.read.parquet import HandOver, ParquetReader


class _NeedsEveryFooter(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Table:
    frame: DataFrame
    listed: Sequence[str] = ()  # the paths of its Parquet files, if it was opened from some
    files_are_the_table: bool = False  # whether it has exactly the rows of those
    # Set if the columns are those of one file. It reads every footer, which takes long for many files.
    reopen: Callable[[], "Table"] | None = None
    filter_columns: Sequence[str] = ()  # the columns by which the caller chose its rows
    wanted: pa.Table | None = None  # if set, of the files' rows it has those with these values

    def whole(self) -> "Table":
        """Return the table with the columns of all its files."""
        return self.reopen() if self.reopen else self

    def with_every_column(self, job: Callable[["Table"], Result]) -> Result:
        """Run a job, and run it again if the table turns out to have more columns than its first file."""
        if self.reopen:
            with contextlib.suppress(_NeedsEveryFooter, SchemaError):
                return job(self)
        return job(self.whole())

    @property
    def spark(self) -> SparkSession:
        return self.frame.sparkSession

    @functools.cached_property
    def schema(self) -> pa.Schema:
        fields = self.frame.schema.fields
        has_zone = any(isinstance(field.dataType, sql_types.TimestampType) for field in fields)
        zone = _time_zone(self.spark) if has_zone else "UTC"
        return pa.schema([_arrow_field(field, zone) for field in fields])

    def vector_slots(self, names: Sequence[str]) -> dict[str, list[Column]]:
        """Describe the slots of the named ML vector columns, from their metadata or their first row."""
        return {field.name: self._slots(field) for field in self.frame.schema if field.name in names}

    def _slots(self, field: sql_types.StructField) -> list[Column]:
        described = field.metadata.get("ml_attr", {})
        attributes = {
            attribute["idx"]: {**attribute, "categorical": kind != "numeric" and not attribute.get("ord")}
            for kind, group in described.get("attrs", {}).items()
            for attribute in group
        }
        slots = [
            attributes.get(slot, {})
            for slot in range(described.get("num_attrs") or self._vector_size(field.name))
        ]
        # One-hot slots are named after values, which may differ in letter case alone.
        clash = len({str(one.get("name")).lower() for one in slots}) < len(slots)
        return [
            Column(
                one["name"] if one.get("name") and not clash else f"{one.get('name') or field.name}_{slot}",
                "float",
                one.get("categorical", False),
                field.name,
                slot,
                value_names=tuple(one.get("vals", ())) if one.get("categorical") else (),
            )
            for slot, one in enumerate(slots)
        ]

    def _vector_size(self, name: str) -> int:
        first = self.frame.selectExpr(in_sql(name)).where(f"{in_sql(name)} IS NOT NULL").head()
        if first is None:
            raise SchemaError(f"The table has no rows with a vector in column {name!r}. Check the input.")
        return len(first[0])

    def crossing(self, names: Sequence[str]) -> Crossing:
        """Plan the columns' way to Python, or raise SchemaError if Spark finds a name ambiguous."""
        spellings = Counter(name.lower() for name in self.schema.names)
        twins = [name for name in names if spellings[name.lower()] > 1]
        if twins and setting(self.spark, "spark.sql.caseSensitive") != "true":
            raise SchemaError(
                f"Several columns are named {twins[0]!r} (letter case aside). Rename or drop all but one."
            )
        return Crossing.of(self.schema, names)

    def with_scan(self, names: Sequence[str], job: Callable[[Scan], Result]) -> Result:
        """Run `job` on the named columns: from the files themselves if that reads what Spark would."""
        if (result := self.with_files(names, job)) is not None:
            return result
        crossing = self.crossing(names)
        sent = self.frame.selectExpr(
            *(f"{sql} AS c{place}" for place, sql in enumerate(crossing.expressions()))
        )
        return job(Scan(sent, functools.partial(crossing.batches, n_rows=block_rows(len(names) + 1))))

    def with_files(self, names: Sequence[str], job: Callable[[Scan], Result]) -> Result | None:
        """Run `job` on files that executors decode, or return None if Spark's reader must serve."""
        try:
            if self.files_are_the_table and names:
                return job(self.plan_scan(names))
        except HandOver as cause:
            if not self.reopen:
                log_fallback(cause)
        if self.reopen:
            raise _NeedsEveryFooter
        return None

    def plan_scan(self, names: Sequence[str]) -> Scan:
        """Plan to decode the named columns of the files. Raises HandOver for anything off the allowlist."""
        tested_names = [] if self.wanted is None else self.wanted.column_names
        schema = pa.schema([self.schema.field(name) for name in dict.fromkeys([*names, *tested_names])])
        for field in schema:
            if kind_of(field.type) in (None, "vector", "null"):
                raise HandOver(f"the type of column {field.name!r}")
        spark_schema = self.frame.schema
        spark_fields = [spark_schema[name] for name in schema.names]
        if cause := self._unhandled_setting or parquet_settings.find_unhandled_metadata(spark_fields):
            raise HandOver(cause)
        has_times = any(pa.types.is_temporal(field.type) for field in schema)
        plain_times = not has_times or parquet_settings.reads_times_as_stored(self.spark)
        known = frozenset(name.lower() for name in self.schema.names) if self.reopen else None
        scan = plan_file_scan(self.spark, self.listed, ParquetReader(schema, plain_times, known))
        return (
            scan if self.wanted is None else replace(scan, read=Matching(scan.read, self.wanted, len(names)))
        )

    @functools.cached_property
    def _unhandled_setting(self) -> str | None:
        return parquet_settings.find_unhandled_read_setting(self.spark)


def log_fallback(cause: object) -> None:
    logging.getLogger("spark_cgdt").info("Using Spark's Parquet reader, because of %s", cause)


def _time_zone(spark: SparkSession) -> str:
    try:
        return str(spark.conf.get("spark.sql.session.timeZone"))
    except Exception:  # a platform may hide its settings
        return spark.sql("SELECT current_timezone()").collect()[0][0]


def _arrow_field(field: sql_types.StructField, zone: str) -> pa.Field:
    data_type, indexed = _arrow_type(field.dataType, zone), field.metadata.get("ml_attr", {})
    names = indexed.get("vals") if kind_of(data_type) in NUMBER_KINDS and not indexed.get("ord") else None
    return pa.field(field.name, data_type, metadata={VALUE_NAMES_KEY: json.dumps(names)} if names else None)


def _arrow_type(data_type: sql_types.DataType, zone: str) -> pa.DataType:
    if isinstance(data_type, sql_types.CharType | sql_types.VarcharType):
        return pa.string()
    if isinstance(data_type, sql_types.TimestampType):
        return pa.timestamp("us", zone)
    if isinstance(data_type, sql_types.YearMonthIntervalType):
        return pa.month_day_nano_interval()
    try:
        return to_arrow_type(data_type)
    except (TypeError, NotImplementedError, AssertionError):  # the last for a nested timestamp
        return pa.struct([(data_type.simpleString(), pa.null())])  # no feature, but errors can name it
