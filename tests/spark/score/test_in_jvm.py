"""A small tree scores as SQL, and gives just what Python gives."""

from decimal import Decimal
from unittest import mock

import pyarrow as pa
import pytest

from spark_cgdt import CGDTClassificationModel, CGDTClassifier, CGDTRegressor
from spark_cgdt.spark.score import in_jvm
from tests.customers import customers
from tests.helpers import fit, mixed_table
from tests.spark.tables import configured, stored


def uses_python(frame):
    return "Python" in frame._jdf.queryExecution().executedPlan().toString()


def assert_as_in_python(model, frame, by_sql=True):
    scored = model.transform(frame)
    with mock.patch.object(in_jvm, "MOST_NODES", 0):
        expected = model.transform(frame)
    assert (uses_python(scored), uses_python(expected)) == (not by_sql, True)
    assert scored.schema == expected.schema
    added = scored.columns[len(frame.columns) :]
    assert scored.select(added).collect() == expected.select(added).collect()


@pytest.mark.compat
@pytest.mark.parametrize(
    "params",
    [
        {"pruning": "none", "max_leaves": 100},
        {"splits": "multiway", "max_depth": 2, "max_bins": 9, "pruning": "none", "min_category_rows": 20},
    ],
)
def test_trees_of_several_parts_with_missing_and_unseen_values(spark, tmp_path, params):
    tree = fit(mixed_table(600), **params)
    assert 32 < tree.n_nodes <= in_jvm.MOST_NODES
    model = CGDTClassificationModel(tree).setParams(leafCol="leaf", coveredCol="covered")
    assert_as_in_python(model, stored(spark, mixed_table(900, seed=1), tmp_path)[0])


@pytest.mark.compat
@pytest.mark.parametrize(
    "labels", [["it's ${x}", 'é"\\'], [True, False], [2**53 + 1, 1], [Decimal(10**17 + 1), Decimal(2)]]
)
def test_labels_keep_their_types(spark, tmp_path, labels):
    frame, _ = stored(spark, pa.table({"x": [0, 1], "label": labels}), tmp_path)
    assert_as_in_python(CGDTClassifier(algorithm="id3").fit(frame), frame)


def test_a_regression_a_threshold_and_a_single_leaf(frame):
    numbers = frame.selectExpr("plan", "calls / 3 AS label")
    assert_as_in_python(
        CGDTRegressor(pruning="none", searchPenalty=0, varianceCol="spread").fit(numbers), numbers
    )
    assert_as_in_python(CGDTClassifier(threshold={"left": 0.05}).fit(frame), frame)
    assert_as_in_python(CGDTClassifier(maxDepth=0).fit(frame), frame)


def test_columns_in_another_letter_case_where_spark_tells_cases_apart(spark, frame, model):
    with configured(spark, "spark.sql.caseSensitive", "true"):
        assert_as_in_python(model, frame.toDF(*map(str.upper, frame.columns)))


def test_python_scores_whatever_sql_might_read_otherwise(spark, frame):
    model = CGDTClassificationModel(fit(pa.Table.from_pandas(customers())))
    assert_as_in_python(model, frame.selectExpr("plan", "region", "calls + 0.5D AS calls"), by_sql=False)
    with configured(spark, "spark.sql.parser.escapedStringLiterals", "true"):
        assert_as_in_python(model, frame, by_sql=False)


def test_a_filter_on_a_column_still_reaches_the_files_and_one_on_an_output_repeats_no_tree(
    spark, files, model
):
    def plan(frame):
        return frame._jdf.queryExecution().optimizedPlan().toString()

    scored = model.transform(spark.read.parquet(files))
    filtered = plan(scored.where("calls = 3 AND prediction = 'left'"))
    assert filtered.count("CASE WHEN") == plan(scored).count("CASE WHEN")
    assert "calls" in filtered.splitlines()[-2].partition("Filter")[2]


@pytest.mark.compat
def test_long_exported_sql_is_not_compiled_as_one_method(spark, tmp_path):
    table = mixed_table(600)
    tree = fit(table, pruning="none")
    leaves = stored(spark, table, tmp_path)[0].selectExpr(f"{tree.to_sql(leaf=True)} AS leaf")
    assert leaves._jdf.queryExecution().executedPlan().nodeName() == "Project"
    assert [row.leaf for row in leaves.collect()] == tree.predict_leaf(table).tolist()
