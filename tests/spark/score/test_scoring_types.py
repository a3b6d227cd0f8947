"""Each route to Python, by arrow_udf or by pandas_udf, must deliver every value exactly."""

import pytest
from pyspark.ml.feature import VectorAssembler

from spark_cgdt import CGDTClassifier
from tests.spark.tables import configured

pytestmark = pytest.mark.usefixtures("scoring_in_python")

# Neighbouring values that a float, a time zone or nanoseconds would merge or lose.
COLUMNS = {
    "long": ["9007199254740993", "9007199254740992", "-9223372036854775807"],
    "byte": ["0", "1", "-128"],
    "boolean": ["true", "false"],
    "float": ["0.1", "0.10000001", "Infinity"],
    "decimal(38, 18)": ["0", "1.000000000000000001", "1.000000000000000002"],
    "date": ["0001-01-01", "1970-01-01", "9999-12-31"],
    "timestamp": ["2024-11-03 05:30:00Z", "2024-11-03 06:30:00Z", "9999-01-01 00:00:00.000001Z"],
    "timestamp_ntz": ["2024-03-10 02:30:00", "2024-03-10 03:30:00", "1500-01-01 23:59:59.999999"],
    "string": ["", "é", "None"],
    "varchar(9)": ["a", "A"],
    "char(1)": ["x", "y"],
}


@pytest.mark.compat
@pytest.mark.parametrize(("ansi", "by_pandas"), [("true", True), ("false", False)])
def test_a_tree_that_tells_all_values_apart_scores_them_so(spark, monkeypatch, ansi, by_pandas):
    """Each row has one value, and a label of its own. The label is a whole number that no double holds."""
    if by_pandas:
        monkeypatch.setattr("spark_cgdt.spark.score.transform._HAS_ARROW_UDF", False)
    cells = [(kind, value) for kind, values in COLUMNS.items() for value in values]
    columns = [
        "CAST(CASE id "
        + " ".join(f"WHEN {row} THEN '{value}'" for row, (own, value) in enumerate(cells) if own == kind)
        + f" END AS {kind}) AS `c.{place}`"
        for place, kind in enumerate(COLUMNS)
    ]
    names = [f"c.{place}" for place in range(len(COLUMNS))]
    with (
        configured(spark, "spark.sql.ansi.enabled", ansi),
        configured(spark, "spark.sql.session.timeZone", "America/New_York"),
    ):
        frame = spark.range(0, len(cells), 1, 1).selectExpr(*columns, "id + 9007199254740993 AS label")
        model = CGDTClassifier(algorithm="id3", categoricalCols=names).fit(frame)
        model.setParams(leafCol="leaf", coveredCol="covered", reasonCol="reason", contributionsCol="shap")
        zone = "Australia/Lord_Howe" if ansi == "false" else "America/New_York"
        with configured(spark, "spark.sql.session.timeZone", zone):
            rows = model.transform(frame).drop(*names).collect()

    assert [row.prediction for row in rows] == [row.label for row in rows]
    assert len({row.leaf for row in rows}) == len({row.reason for row in rows}) == len(cells)
    for place, row in enumerate(rows):
        assert row.covered
        assert row.probability[place] == 1
        assert sum(part[place] for part in row.shap) == pytest.approx(1)


@pytest.mark.compat
def test_null_vectors_and_trees_without_splits_pass_through_pandas(spark, monkeypatch):
    from pyspark.ml.linalg import Vectors

    monkeypatch.setattr("spark_cgdt.spark.score.transform._HAS_ARROW_UDF", False)
    rows = [(Vectors.dense(1, 0), "a"), (Vectors.sparse(2, {}), "b"), (None, "c")]
    frame = spark.createDataFrame(rows, ["features", "label"])

    for max_depth, expected in ((None, ["a", "b", "c"]), (0, ["a", "a", "a"])):
        model = CGDTClassifier(algorithm="id3", maxDepth=max_depth).fit(frame)
        assert [row.prediction for row in model.transform(frame).collect()] == expected


@pytest.mark.parametrize("features", [["vector"], ["id"]])
def test_vectors_pass_in_and_out_straight_after_a_scan(spark, tmp_path, features):
    rows = spark.range(40).selectExpr("id", "id >= 20 AS label", "int(id % 2) AS part")
    VectorAssembler(inputCols=["id"], outputCol="vector").transform(rows).write.parquet(
        str(tmp_path / "t"), partitionBy="part"
    )
    frame = spark.read.parquet(str(tmp_path / "t"))
    scored = CGDTClassifier(featureCols=features, pruning="none").fit(frame).transform(frame)
    found = sorted((row.id, row.vector[0], row.probability[1]) for row in scored.collect())
    assert found == [(place, place, place >= 20) for place in range(40)]
    plan = scored.where("part = 1")._jdf.queryExecution().executedPlan().toString()
    assert "PartitionFilters: [isnotnull(part" in plan
