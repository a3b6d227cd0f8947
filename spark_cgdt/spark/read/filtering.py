"""Keeps the rows that meet an SQL condition.

Only Spark knows what the condition means. So that executors can still decode files themselves, it lists the
values that meet it, if they are few. Files and rows are then chosen by those.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, functions, types

from spark_cgdt.core.errors import ParamError
from spark_cgdt.spark.read.crossing import in_sql
from spark_cgdt.spark.read.partitions import partition_value, partitions_of, shared_folder
from spark_cgdt.spark.read.tables import Table, log_fallback
from spark_cgdt.spark.run import jobs

# A star that follows no operand stands for all columns. A variable may hide one.
_READS_UNNAMED_COLUMNS = re.compile(r"(?<![\w)`\s])\s*\*|\$\{|_metadata", re.IGNORECASE)
_STRING_LITERAL = re.compile(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""")
_MOST_COMBINATIONS, _FIRST_ROWS = 10_000, 15_000
# Not text with a collation, in which Spark lists one spelling for several.
_LISTED_TYPES = (
    *(types.ByteType(), types.ShortType(), types.IntegerType(), types.LongType()),
    *(types.StringType(), types.DateType(), types.BooleanType()),
)


def filtered(table: Table, condition: str | None) -> Table:
    if condition is None:
        return table
    try:
        frame = table.frame.where(condition)
        frame.schema  # noqa: B018 (Spark Connect looks at it only now)
    except (AnalysisException, ParseException) as error:
        if table.reopen:  # another file may have the column
            return filtered(table.whole(), condition)
        cause = " ".join(str(error).split("SQLSTATE")[0].split())[:300]
        raise ParamError(f"Spark cannot use the condition {condition!r}: {cause} Mend it.") from None
    reopen = table.reopen and (lambda: filtered(table.whole(), condition))
    filter_columns = [*table.filter_columns, *_find_named_columns(table, _STRING_LITERAL.sub("", condition))]
    tested = _find_tested_columns(table, condition)
    return narrowed(replace(table, reopen=reopen, filter_columns=filter_columns), frame, tested)


def narrowed(table: Table, frame: DataFrame, tested: Sequence[str]) -> Table:
    """Return the table with just the rows of `frame`, which the `tested` columns decide, if any are named."""
    wanted = _combinations(table, frame, tested) if tested and table.files_are_the_table else None
    if wanted is None or not (listed := _files_with(table.listed, wanted)):
        if table.files_are_the_table:
            log_fallback("the filter")
        return replace(table, frame=frame, files_are_the_table=False)
    return replace(table, frame=frame, listed=listed, wanted=wanted)


def _find_named_columns(table: Table, condition: str) -> list[str]:
    words = {word.lower() for word in re.findall(r"\w+", condition)}
    return [
        name
        for name in table.schema.names
        if name.lower() in words or in_sql(name).lower() in condition.lower()
    ]


def _find_tested_columns(table: Table, condition: str) -> list[str]:
    """Return columns whose values alone decide the condition, or none if there may be no such columns."""
    if _READS_UNNAMED_COLUMNS.search(condition):
        return []
    names = _find_named_columns(table, condition)
    try:
        # This fails if the condition reads another column, or is no function of its columns, as rand() is.
        table.frame.selectExpr(*map(in_sql, names)).agg(functions.max(functions.expr(condition))).schema  # noqa: B018
    except AnalysisException:
        return []
    return names


def _combinations(table: Table, frame: DataFrame, tested: Sequence[str]) -> pa.Table | None:
    own = frame.selectExpr(*map(in_sql, tested))
    if any(field.dataType not in _LISTED_TYPES for field in own.schema):
        return None
    with jobs.labelled(table.spark, "list the values that meet the condition"):
        # The first rows show cheaply that an identifier has too many.
        for some in (own.limit(_FIRST_ROWS), own):
            rows = some.distinct().limit(_MOST_COMBINATIONS + 1).collect()
            if not 0 < len(rows) <= _MOST_COMBINATIONS:
                return None
    if any("\ufffd" in str(value) for row in rows for value in row):
        return None  # it stands for bytes that are not UTF-8
    return pa.table(list(map(list, zip(*rows, strict=True))), pa.schema(map(table.schema.field, tested)))


def _files_with(files: Sequence[str], wanted: pa.Table) -> list[str]:
    """Return the files whose folders may hold wanted values, or none if a folder's name is hard to read."""
    # Below the folder that all files share, a name such as day=1 is surely a partition's.
    shared = shared_folder(files)
    in_folders = dict(partitions_of(files[0].removeprefix(shared).rpartition("/")[0]))
    fields = [field for field in wanted.schema if field.name.lower() in in_folders]
    combinations = set(zip(*(wanted[field.name].to_pylist() for field in fields), strict=True)) or {()}

    def is_wanted(folder: str) -> bool:
        texts = (
            [text for key, text in partitions_of(folder.removeprefix(shared)) if key == field.name.lower()]
            for field in fields
        )
        return (
            tuple(partition_value(own, one.type).as_py() for own, one in zip(texts, fields, strict=True))
            in combinations
        )

    try:
        folders = set(filter(is_wanted, {file.rpartition("/")[0] for file in files}))
    except ValueError:
        return []
    return [file for file in files if file.rpartition("/")[0] in folders]
