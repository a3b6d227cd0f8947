"""Recognises a DataFrame that only selects and filters Parquet files, so that executors can decode those."""

from typing import Any

from pyspark.sql import DataFrame

from spark_cgdt.sessions import is_classic
from spark_cgdt.spark.read.file_scans import list_data_files
from spark_cgdt.spark.read.filtering import narrowed
from spark_cgdt.spark.read.opening import table_of_files
from spark_cgdt.spark.read.parquet import HandOver
from spark_cgdt.spark.read.tables import Table, log_fallback

_HARMLESS_OPTIONS = {"path", "paths", "mergeschema"}


def table_of(frame: DataFrame) -> Table:
    if not is_classic(frame.sparkSession) or frame.isStreaming:
        return Table(frame)
    try:
        tested = _find_tested_columns(frame._jdf)
        if not set(tested) <= set(frame.columns) or len(set(frame.columns)) < len(frame.columns):
            raise HandOver("a filter on a dropped column, or a repeated column")
    except Exception as cause:  # the plan is private to Spark: a platform may bar it, and a release change it
        log_fallback(cause)
        return Table(frame)
    table = table_of_files(frame, list_data_files(frame))
    return narrowed(table, frame, tested) if tested else table


def _find_tested_columns(frame: Any) -> list[str]:
    """Return the columns that decide which of the files' rows the frame has. Other plans raise HandOver."""
    if frame.queryExecution().analyzed().collectLeaves().size() != 1:
        raise HandOver("a plan with several sources")  # without the cost of optimizing it
    plan = frame.queryExecution().optimizedPlan()  # in which a cache stands in for its source
    tested = []
    if _kind(plan) == "Project":
        if any(_kind(expression) != "AttributeReference" for expression in _items(plan.projectList())):
            raise HandOver("a computed column")
        plan = plan.child()
    if _kind(plan) == "Filter":
        tested = [attribute.name() for attribute in _items(plan.condition().references())]
        if not tested or not plan.condition().deterministic():
            raise HandOver("a filter that is no function of the columns")
        plan = plan.child()
    if _kind(plan) != "LogicalRelation":
        raise HandOver(f"the plan node {_kind(plan)}")
    relation = plan.relation()
    if plan.catalogTable().isDefined() or _kind(relation) != "HadoopFsRelation":
        raise HandOver("a source that is no plain path")
    if (_kind(relation.fileFormat()), _kind(relation.location())) != (
        "ParquetFileFormat",
        "InMemoryFileIndex",
    ):
        raise HandOver(f"the source {_kind(relation.fileFormat())} with {_kind(relation.location())}")
    if options := {key.lower() for key in _items(relation.options().keys())} - _HARMLESS_OPTIONS:
        raise HandOver(f"the reader option {min(options)}")
    return tested


def _kind(thing: Any) -> str:
    return thing.getClass().getSimpleName()


def _items(collection: Any) -> Any:
    items = collection.iterator()
    while items.hasNext():
        yield items.next()
