"""A DataFrame is read from its files only if that gives just its rows."""

import pytest

from spark_cgdt import CGDTClassifier
from tests.customers import customers
from tests.spark.tables import learned

PLAIN = {
    "whole": lambda frame: frame,
    "fewer columns, in another order": lambda frame: frame.select("label", "calls", "plan"),
    "a filter": lambda frame: frame.where("calls > 1 AND upper(region) != 'WEST'"),
    "a partition": lambda frame: frame.where(frame.plan.isin("pro", "basic")).drop("id"),
}
OTHERS = {
    "a computed column": lambda frame: frame.withColumn("calls", frame.calls % 2),
    "swapped names": lambda frame: frame.selectExpr("plan AS region", "region AS plan", "label"),
    "a filter on a dropped column": lambda frame: frame.where("calls > 1").drop("calls"),
    "a filter by chance": lambda frame: frame.where("rand(1) < calls / 5"),
    "a sample": lambda frame: frame.sample(0.5, seed=1),
    "a union with itself": lambda frame: frame.union(frame),
    "distinct rows": lambda frame: frame.drop("id").distinct(),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    customers().reset_index(names="id").to_parquet(folder, partition_cols=["plan"], index=False)
    return str(folder)


def check(frame, taking, route):
    learner = CGDTClassifier(algorithm="id3", maxDepth=3)
    with taking(route):
        model = learner.fit(frame)
        evaluation = model.evaluate(frame)
    assert learned(model.tree) == learned(learner.fit(frame.localCheckpoint()).tree)
    assert evaluation.rows == frame.count()


@pytest.mark.compat
@pytest.mark.parametrize("name", PLAIN)
def test_selected_and_filtered_files_are_decoded_by_executors(spark, path, taking, name):
    check(PLAIN[name](spark.read.parquet(path)), taking, "files")


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_plan_goes_through_spark(spark, path, taking, name):
    check(OTHERS[name](spark.read.parquet(path)), taking, "spark")


def test_so_do_a_readers_options_a_cache_and_a_condition_on_many_values(spark, path, taking, monkeypatch):
    check(spark.read.option("recursiveFileLookup", True).parquet(path), taking, "spark")
    monkeypatch.setattr("spark_cgdt.spark.read.filtering._MOST_COMBINATIONS", 50)
    check(spark.read.parquet(path).where("id % 3 > 0"), taking, "spark")
    cached = spark.read.parquet(path).cache()
    try:
        check(cached, taking, "spark")
    finally:
        cached.unpersist()


def test_a_schema_of_the_users_own_holds(spark, path, taking):
    check(
        spark.read.schema("label string, calls long, absent string, plan string").parquet(path),
        taking,
        "files",
    )
