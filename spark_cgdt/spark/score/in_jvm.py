"""Scores a small tree without Python: its SQL finds the row's node, and a constant array has the outputs."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, StructType

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.columns import kind_of
from spark_cgdt.export.sql import leaf_in_parts
from spark_cgdt.sessions import setting
from spark_cgdt.spark.read.tables import Table
from spark_cgdt.spark.score.outputs import Scorer

# Past these, Python is as fast, or the plan grows slow to print and to compile.
MOST_NODES, _MOST_VALUES, _MOST_SQL_LETTERS = 200, 10_000, 30_000
_NODES_IN_A_METHOD = 32
_OF_A_NODE = {"prediction", "probability", "raw_prediction", "leaf", "covered", "variance"}
_COMPARED_ALIKE = ("string", "boolean", "integer", "float", "date", "timestamp", "timestamp_ntz")


def node_of_row(model: Model, table: Table, roles: list[str]) -> Column | None:
    """Return the node at which a row stops, or None if this route does not pay or might answer otherwise."""
    is_small = model.n_nodes <= MOST_NODES and model.n_nodes * model.value_count <= _MOST_VALUES
    if model.is_forest or not is_small or not _OF_A_NODE.issuperset(roles):
        return None
    features = list(model.features)
    for place, found in zip(model.used, map(table.schema.field, model.locate(table.schema)), strict=True):
        column = features[place].column
        if column.kind != kind_of(found.type) or column.kind not in _COMPARED_ALIKE:
            return None
        features[place] = replace(features[place], column=replace(column, name=found.name))
    choice, parts = leaf_in_parts(replace(model, features=tuple(features)), _NODES_IN_A_METHOD)
    reads_escapes = setting(table.spark, "spark.sql.parser.escapedStringLiterals") != "true"
    if not reads_escapes or sum(map(len, [choice, *parts])) > _MOST_SQL_LETTERS:
        return None
    # Spark gives a repeated expression a method of its own. In one, they would be too long for Java to
    # optimise.
    choice, *parts = (f"greatest({sql}, {sql})" for sql in (choice, *parts))
    return functions.expr(f"array({', '.join(parts)})[{choice}]")


def with_outputs(
    frame: DataFrame, node: Column, scorer: Scorer, result_type: StructType, name: str
) -> DataFrame:
    """Return the frame with one more column, a struct of the node's outputs."""
    found, passed = f"{name}_node", f"{name}_passed"
    frame = frame.select("*", node.alias(found))
    # A later filter on the outputs cannot move below a generator, where it would repeat the tree.
    frame = frame.select("*", functions.explode(functions.array(found)).alias(passed))
    outputs = _outputs_by_node(scorer, result_type)[functions.col(passed)]
    return frame.select("*", outputs.alias(name)).drop(found, passed)


def _outputs_by_node(scorer: Scorer, result_type: StructType) -> Column:
    """JSON is the one way to spell a constant ML vector. Spark parses it once, while planning."""
    answers, roles = scorer.model.node_answers(np.arange(scorer.model.n_nodes)), result_type.names
    no_bins = np.zeros((0, scorer.model.n_nodes), np.uint8)
    outputs = pa.table([scorer.output(role, no_bins, answers) for role in roles], roles)
    return functions.from_json(
        functions.lit(json.dumps(outputs.to_pylist(), default=str)), ArrayType(result_type)
    )
