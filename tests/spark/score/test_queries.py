"""Whatever is asked of a scored frame, Spark answers as it does for the Spark-free model's answers."""

import random
from unittest import mock

import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Window, functions

from spark_cgdt import CGDTClassifier
from spark_cgdt.spark.score import in_jvm
from tests.customers import customers

OUTPUTS = ["prediction", "risk", "leaf", "covered", "second"]
CONDITIONS = [
    "prediction = 'left'",
    "risk > 0.3",
    "leaf % 2 = 0",
    "covered",
    "second != prediction",
    "prediction = label OR calls > 4",
    "plan = 'pro' AND risk < 0.5",
    "probability IS NOT NULL",
]


@pytest.fixture(scope="module", params=[1, -1], ids=["python-then-sql", "sql-then-python"])
def case(request, spark, tmp_path_factory):
    """A Parquet table with a vector column, a function that scores it by two models, and the right rows."""
    table, path = customers(200).reset_index(names="id"), str(tmp_path_factory.mktemp("queries") / "table")
    VectorAssembler(inputCols=["calls"], outputCol="vector").transform(
        spark.createDataFrame(table)
    ).write.parquet(path)
    frame, names = spark.read.parquet(path), ["plan", "region", "calls"]
    first = CGDTClassifier(algorithm="id3", featureCols=names, leafCol="leaf", coveredCol="covered").fit(
        frame.where("id < 40")
    )
    second = CGDTClassifier(
        featureCols=["calls"], predictionCol="second", probabilityCol="p2", rawPredictionCol=""
    ).fit(frame)

    by_python, by_sql = (first, second)[:: request.param]

    def score(rows):
        with mock.patch.object(in_jvm, "MOST_NODES", 0):
            rows = by_python.transform(rows)
        return by_sql.transform(rows).withColumn("risk", vector_to_array("probability")[0])

    leaves = first.tree.predict_leaf(table)
    answers = table.assign(
        prediction=first.tree.predict(table),
        risk=first.tree.predict_proba(table)[:, 0],
        probability=0,
        leaf=leaves,
        covered=first.tree.nodes.feature[leaves] < 0,
        second=second.tree.predict(table),
    )
    return path, score, spark.createDataFrame(answers).coalesce(1).localCheckpoint()


def filtered(frame, chance):
    return frame.where(chance.choice(CONDITIONS))


def joined(frame, chance):
    key, how = (
        chance.choice(["prediction", "leaf", "calls"]),
        chance.choice(["inner", "left", "semi", "anti"]),
    )
    keys = filtered(frame, chance).select(functions.col(key).alias("key")).distinct()
    return frame.join(keys, functions.col(key) == functions.col("key"), how).drop("key")


def united(frame, chance):
    return filtered(frame, chance).unionByName(filtered(frame, chance))


def ranked(frame, chance):
    window = Window.partitionBy(chance.choice(["prediction", "leaf"])).orderBy("risk", "id")
    return frame.withColumn("rank", functions.rank().over(window)).where("rank <= 30").drop("rank")


def through_a_view(frame, chance):
    frame.createOrReplaceTempView(name := f"view_{chance.getrandbits(32)}")
    return frame.sparkSession.sql(
        f"WITH rows AS (SELECT * FROM {name}) SELECT * FROM rows WHERE {chance.choice(CONDITIONS)}"
    )


def limited(frame, chance):
    return frame.orderBy(chance.choice(OUTPUTS), "id").limit(80)


def answer(frame, seed, steps):
    chance = random.Random(seed)
    for step in [steps[seed % len(steps)], chance.choice(steps)]:
        frame = step(frame, chance)
    return frame.select("id", *chance.sample(OUTPUTS, chance.randrange(4)))


@pytest.mark.parametrize("seed", range(6))
def test_any_query_over_a_scan_or_a_cache(spark, case, seed):
    path, score, expected = case
    steps, rows = [filtered, joined, united, ranked, through_a_view, limited], spark.read.parquet(path)
    rows = rows.cache() if seed % 2 else rows
    try:
        assert sorted(answer(score(rows), seed, steps).collect()) == sorted(
            answer(expected, seed, steps).collect()
        )
    finally:
        rows.unpersist()


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_filter_on_each_output_straight_after_a_scan(spark, case, condition):
    path, score, expected = case
    assert score(spark.read.parquet(path)).where(condition).count() == expected.where(condition).count()


@pytest.mark.parametrize("seed", range(3))
def test_any_query_over_a_stream(spark, case, seed):
    path, score, expected = case
    steps, stream = (
        [filtered, united, through_a_view],
        spark.readStream.schema(spark.read.parquet(path).schema),
    )
    writer = answer(score(stream.parquet(path)), seed, steps).writeStream.format("memory")
    writer.queryName(f"stream_{seed}").trigger(availableNow=True).start().awaitTermination()
    assert sorted(spark.table(f"stream_{seed}").collect()) == sorted(answer(expected, seed, steps).collect())
