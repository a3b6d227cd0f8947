"""Measures a model on a Spark table."""

from functools import partial

from spark_cgdt.core.model import evaluating
from spark_cgdt.core.model.base import Model
from spark_cgdt.spark.read.tables import Scan, Table
from spark_cgdt.spark.run import jobs, tasks
from spark_cgdt.spark.run.interrupts import interruptible
from spark_cgdt.spark.score.outputs import own_label_type
from spark_cgdt.spark.score.transform import make_scorer


def evaluate(
    model: Model,
    table: Table,
    label_col: str | None = None,
    weight_col: str | None = None,
    default_weight_col: str | None = None,
) -> evaluating.AnyEvaluation:
    """If `weight_col` is None, rows are weighted by `default_weight_col` where the table has that column."""

    def evaluate_table(table: Table) -> evaluating.AnyEvaluation:
        label_name = table.schema.names[evaluating.locate_label(model, table.schema, label_col)]
        weight_index = evaluating.locate_weights(table.schema, weight_col, default_weight_col)
        weight_name = None if weight_index is None else table.schema.names[weight_index]
        return evaluating.evaluate(model, _measure_table(model, table, label_name, weight_name), weight_name)

    with interruptible(table.spark):
        return table.with_every_column(evaluate_table)


def _measure_table(
    model: Model, table: Table, label_name: str, weight_name: str | None
) -> evaluating.Measurement | None:
    extra_names = filter(None, (label_name, weight_name))
    scorer, names = make_scorer(model, table.schema, own_label_type(model), *extra_names)
    weight_column = (names.index(weight_name), weight_name) if weight_name else None

    def run_job(scan: Scan) -> evaluating.Measurement | None:
        work = partial(
            tasks.apply, scan.read, partial(scorer.measure, names.index(label_name), weight_column)
        )
        return jobs.reduced(scan.frame, scan.n_partitions, work, evaluating.merge_measurements, "evaluate")

    return table.with_scan(names, run_job)
