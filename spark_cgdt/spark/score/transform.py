"""Adds a model's outputs to any DataFrame, batch or stream. Only the columns that it uses reach Python."""

import functools
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql import types as sql_types
from pyspark.sql.pandas.types import from_arrow_type

from spark_cgdt.core.data.blocks import block_rows
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.shap import contribution_names
from spark_cgdt.core.table.columns import kind_of
from spark_cgdt.spark.read.crossing import Crossing, in_sql
from spark_cgdt.spark.read.tables import Table
from spark_cgdt.spark.run import shipping, worker
from spark_cgdt.spark.run.spool import write_between_reads
from spark_cgdt.spark.run.tasks import Batches
from spark_cgdt.spark.score import in_jvm
from spark_cgdt.spark.score.outputs import OutputColumns, Scorer, ScoreSummary, ml_label_type, own_label_type

_MOST_BATCH_ROWS = 100_000
_MOST_BATCH_VALUES = 1 << 24
_HAS_ARROW_UDF = hasattr(functions, "arrow_udf")


def make_scorer(
    model: Model, schema: pa.Schema, label_type: pa.DataType, *more: str
) -> tuple[Scorer, list[str]]:
    """Return a scorer, and the columns that its batches must hold: `more`, then the others that it needs."""
    needed = [schema.names[place] for place in model.locate(schema)]
    place_of = {name: place for place, name in enumerate(dict.fromkeys([*more, *needed]))}
    return Scorer(model, tuple(place_of[name] for name in needed), label_type), list(place_of)


def batch_rows(model: Model, columns: OutputColumns, most: int) -> int:
    values_per_row = model.value_count * (len(model.used) + 1 if columns.contributions else 1)
    values_per_row += model.n_trees * bool(columns.leaf)
    return max(1, min(most, _MOST_BATCH_VALUES // values_per_row))


def transform(
    model: Model,
    frame: DataFrame,
    columns: OutputColumns,
    for_ml: bool,
    probability_metadata: dict[str, Any] | None = None,
) -> DataFrame:
    """`for_ml` gives probabilities as ML vectors, not arrays, and numeric predictions as doubles."""
    table = Table(frame)
    schema, columns = table.schema, columns.for_model(model)
    columns.check_free(schema.names)
    scorer, names = make_scorer(model, schema, ml_label_type(model) if for_ml else own_label_type(model))
    crossing = table.crossing(names)
    node = in_jvm.node_of_row(model, table, list(columns.wanted))
    # array_to_vector is slow, as it works row by row. It serves only where vectors cannot travel.
    shares = "vector" if for_ml and (_HAS_ARROW_UDF or node is not None) else "probability"
    role_of = {
        name: shares if role in ("probability", "raw_prediction") else role
        for role, name in columns.wanted.items()
    }
    roles = list(dict.fromkeys(role_of.values()))
    if not roles:
        return frame
    result_type = sql_types.StructType(
        [sql_types.StructField(role, get_output_type(role, scorer)) for role in roles]
    )
    held = f"cgdt_{uuid.uuid4().hex}"
    if node is not None:
        scored = in_jvm.with_outputs(frame, node, scorer, result_type, held)
    else:
        n_rows = batch_rows(model, columns, min(_MOST_BATCH_ROWS, block_rows(len(names) + 1)))
        score = functools.partial(_score, scorer, crossing, roles, n_rows)
        scored = _with_result(table, crossing, score, result_type, held)
    added = []
    for name, role in role_of.items():
        column = scored[held][role]
        if role == "probability" and for_ml:
            from pyspark.ml.functions import array_to_vector

            column = array_to_vector(column)
        added.append(column.alias(name, metadata=probability_metadata if role == shares else None))
    return scored.select("*", *added).drop(held)


def _with_result(
    table: Table, crossing: Crossing, score: Callable[..., Any], result_type: sql_types.StructType, name: str
) -> DataFrame:
    """Return the table with one more column, a struct of what `score` makes of each row."""
    frame, spark, joined, once = table.frame, table.spark, f"{name}_strings", f"{name}_once"
    sent = [_sendable(sql, table.schema, crossing) for sql in crossing.expressions()]
    if _HAS_ARROW_UDF:
        # Straight after a scan, Spark 4.3 calls a UDF on columnar batches, and fails on any ML vector in or
        # out. So the UDF takes a value that a generator adds to each row: no rule can move it below that.
        frame = frame.select("*", functions.expr("explode(array(true))").alias(once))
    if any(crossing.packed):
        # Named twice, the joined strings keep a projection of their own, which Spark compiles with the scan.
        frame = frame.select("*", sent[0].alias(joined))
        sent[0] = functions.when(functions.length(joined) > 0, functions.col(joined))
    with shipping.defining_udfs(spark):
        if _HAS_ARROW_UDF:
            result = _call(spark, score, sent, functions.col(once), result_type)
        else:
            from spark_cgdt.spark.score import pandas_route

            result = pandas_route.call(spark, score, sent, crossing.sent_types(table.schema), result_type)
    return frame.select("*", result.alias(name)).drop(joined, once)


def _sendable(sql: str, schema: pa.Schema, crossing: Crossing) -> Column:
    """Return the expression, with an ML vector as the plain struct that stores it."""
    vectors = {in_sql(name) for name in crossing.names if kind_of(schema.field(name).type) == "vector"}
    return functions.unwrap_udt(functions.expr(sql)) if sql in vectors else functions.expr(sql)


def get_output_type(role: str, scorer: Scorer) -> sql_types.DataType:
    doubles = sql_types.ArrayType(sql_types.DoubleType())
    if role == "contributions":
        each = doubles if scorer.model.classes else sql_types.DoubleType()
        return sql_types.StructType(
            [sql_types.StructField(name, each) for name in contribution_names(scorer.model)]
        )
    if role == "vector":
        from pyspark.ml.linalg import VectorUDT

        return VectorUDT()
    plain = {
        "leaf": sql_types.ArrayType(sql_types.IntegerType())
        if scorer.model.is_forest
        else sql_types.IntegerType(),
        "variance": sql_types.DoubleType(),
        "covered": sql_types.BooleanType(),
        "reason": sql_types.StringType(),
        "summary": sql_types.BinaryType(),
    }
    return from_arrow_type(scorer.label_type) if role == "prediction" else plain.get(role, doubles)


def _call(
    spark: SparkSession,
    score: Callable[..., Any],
    sent: list[Column],
    anchor: Column,
    result_type: sql_types.StructType,
) -> Column:
    on_executor = shipping.shipped(spark, score)

    def by_arrow(arguments: Iterator[tuple[pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        batches = on_executor(pa.RecordBatch.from_struct_array(struct) for struct, _ in arguments)
        return (batch.to_struct_array() for batch in batches)

    packed = functions.struct(*(column.alias(f"c{place}") for place, column in enumerate(sent)))
    return functions.arrow_udf(by_arrow, result_type)(packed, anchor)  # type: ignore[call-overload]


def _score(
    scorer: Scorer, crossing: Crossing, roles: Sequence[str], n_rows: int, arrivals: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    summary = ScoreSummary()

    def scored(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        nonlocal summary
        for start in range(0, len(batch), 2 * n_rows):
            walked = scorer.walk(batch.slice(start, 2 * n_rows))
            if "summary" in roles:
                summary = ScoreSummary.merged([summary, scorer.summary(*walked)])
            yield pa.record_batch([scorer.output(role, *walked) for role in roles], list(roles))

    answers = write_between_reads(
        arrivals, n_rows, lambda some: chain.from_iterable(map(scored, crossing.batches(some, n_rows)))
    )
    if "summary" in roles:
        answers = _ending_with(answers, lambda: pickle.dumps(summary))
    yield from answers
    worker.settle()


def _ending_with(batches: Batches, summary: Callable[[], bytes]) -> Batches:
    """Put a value into the last row of the last column, once all batches are made."""
    for batch, following in itertools.pairwise(chain(batches, [None])):
        if batch is not None and following is None:
            last = pa.concat_arrays([batch.columns[-1][1:], pa.array([summary()])])
            batch = pa.record_batch([*batch.columns[:-1], last], batch.schema.names)
        yield batch
