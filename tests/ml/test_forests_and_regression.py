"""The forest and the regressors on Spark."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import TrainValidationSplit
from sklearn.metrics import average_precision_score

from spark_cgdt import (
    CGDTClassificationModel,
    CGDTEvaluator,
    CGDTForestClassificationModel,
    CGDTForestClassifier,
    CGDTForestRegressor,
    CGDTRegressor,
    load_model,
)
from spark_cgdt.core import limits
from spark_cgdt.core.data import duplicates
from spark_cgdt.core.errors import ModelFileError, ParamError
from spark_cgdt.core.grow import handoff
from spark_cgdt.spark.run.checkpoint import Checkpoints
from tests.customers import customers, local_tree
from tests.helpers import fit, prices

pytestmark = pytest.mark.compat
ROWS, PRICES = customers(), prices(500)
SMALL = {"numTrees": 4, "maxDepth": 3}


def expected():
    return local_tree(ROWS, num_trees=4, max_depth=3)


@pytest.fixture(scope="module")
def forest(frame):
    return CGDTForestClassifier(**SMALL).fit(frame)


@pytest.fixture(scope="module")
def price_file(tmp_path_factory):
    pq.write_table(PRICES, path := tmp_path_factory.mktemp("prices") / "rows.parquet")
    return str(path)


def test_every_way_to_grow_gives_one_forest(spark, files, frame, forest, monkeypatch):
    by_level = CGDTForestClassifier(**SMALL, handoffRows=0).fit(frame.repartition(3))
    handed_off = CGDTForestClassifier(**SMALL, handoffRows=400).fit_parquet(spark, files)
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", 1000)  # too large for the driver
    in_tasks = CGDTForestClassifier(**SMALL).fit_parquet(spark, files)
    assert {one.forest.fingerprint for one in (forest, by_level, handed_off, in_tasks)} == {
        expected().fingerprint
    }


def test_a_checkpointed_forest_goes_on_from_its_finished_trees(spark, files, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(handoff, "_WAVE_ROWS_AT_HAND", 1)
    learner, save = CGDTForestClassifier(**SMALL, checkpointDir=tmp_path), Checkpoints.on_level
    with monkeypatch.context() as patch:
        patch.setattr("spark_cgdt.core.learn.training.available_cores", lambda: 2)
        patch.setattr(Checkpoints, "on_level", lambda *given: save(*given) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            learner.fit_parquet(spark, files)
    caplog.set_level("INFO", "spark_cgdt")
    assert learner.fit_parquet(spark, files).forest.fingerprint == expected().fingerprint
    assert "with 2 subtrees finished" in caplog.text


def test_a_sparse_forest_of_repeated_rows_resumes_on_executors(spark, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 6, (2, 3000))
    table = pa.table({"a": a, "b": b, "label": a + b + random.integers(0, 2, 3000), "w": 1 + a % 2})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    monkeypatch.setattr(duplicates, "_SHARD_ROWS", 1000)
    expected_forest = fit(table, num_trees=2, max_depth=2, weight_col="w")
    learner = CGDTForestClassifier(
        numTrees=2, maxDepth=2, weightCol="w", handoffRows=2000, checkpointDir=tmp_path / "saved"
    )
    save = Checkpoints.on_level
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_level", lambda *arguments: save(*arguments) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            learner.fit_parquet(spark, path)

    model = learner.fit_parquet(spark, path)

    assert model.forest.nodes.is_sparse
    assert (model.forest.fingerprint, model.forest.out_of_bag) == (
        expected_forest.fingerprint,
        expected_forest.out_of_bag,
    )
    frame = spark.read.parquet(str(path))
    assert model.evaluate(frame).weight == table["w"].to_numpy().sum()
    assert (
        model.evaluate(frame, weight_col="").confusion
        == expected_forest.evaluate(table, weight_col="").confusion
    )


def test_a_forest_scores_evaluates_and_saves(spark, files, frame, forest, tmp_path):
    scored = forest.copy({forest.leafCol: "leaves"}).transform(frame)
    rows = scored.toPandas()
    shares = expected().predict_proba(rows)
    assert np.array([one.toArray() for one in rows.probability]) == pytest.approx(shares)
    assert np.stack(rows.leaves).tolist() == expected().predict_leaf(rows).tolist()
    assert forest.evaluate(frame) == expected().evaluate(ROWS)
    area = CGDTEvaluator(metricName="areaUnderPR", metricLabel="left").evaluate(scored)
    assert area == pytest.approx(average_precision_score(rows.label == "left", shares[:, 0]))
    forest.score_parquet(spark, files, tmp_path / "scores")
    assert sorted(pq.read_table(tmp_path / "scores")["prediction"].to_pylist()) == sorted(
        expected().predict(ROWS)
    )
    forest.save(tmp_path / "model")
    assert CGDTForestClassificationModel.load(tmp_path / "model").forest.out_of_bag == expected().out_of_bag
    with pytest.raises(ModelFileError, match=r"Use CGDTForestClassificationModel\.load"):
        CGDTClassificationModel.load(tmp_path / "model")


def test_a_forest_scores_a_stream(spark, files, frame, forest):
    scored = forest.transform(spark.readStream.schema(frame.schema).parquet(files)).select("prediction")
    scored.writeStream.format("memory").queryName("by_forest").trigger(
        availableNow=True
    ).start().awaitTermination()
    assert sorted(row[0] for row in spark.table("by_forest").collect()) == sorted(expected().predict(ROWS))


def test_mllibs_pipeline_runs_with_another_class_name(spark, price_file, tmp_path):
    table, assembler = (
        spark.read.parquet(price_file),
        VectorAssembler(inputCols=["rooms", "w"], outputCol="features"),
    )
    learner = CGDTForestRegressor(
        numTrees=3, featureSubsetStrategy="all", subsamplingRate=0.8, impurity="variance", seed=7
    )
    grid = [{learner.maxDepth: 0}, {learner.maxDepth: 2}]
    tuner = TrainValidationSplit(
        estimator=Pipeline(stages=[assembler, learner]),
        estimatorParamMaps=grid,
        evaluator=RegressionEvaluator(),
        seed=0,
    )
    tuner.fit(table).bestModel.save(str(tmp_path / "best"))
    model = PipelineModel.load(str(tmp_path / "best")).stages[1]
    assert (model.getNumTrees, model.treeWeights, model.totalNumNodes) == (3, [1.0] * 3, 21)
    vector = assembler.transform(table).first().features
    assert model.predict(vector) == pytest.approx(np.mean([tree.predict(vector) for tree in model.trees]))
    assert model.toDebugString.count("Tree ") == 3


def test_a_regression_tree_gives_its_mean_and_variance(spark, price_file, tmp_path):
    table, local = spark.read.parquet(price_file), fit(PRICES, task="regression", max_depth=3)
    model = CGDTRegressor(maxDepth=3, handoffRows=0, varianceCol="variance", contributionsCol="why").fit(
        table
    )
    scored = model.transform(table)
    rows = scored.toPandas()
    assert model.tree.fingerprint == local.fingerprint
    assert scored.columns[len(table.columns) :] == ["prediction", "why", "variance"]
    assert rows.prediction.tolist() == local.predict(PRICES).tolist()
    assert rows.variance.to_numpy() == pytest.approx(
        rows.groupby("prediction").label.transform(lambda own: own.var(ddof=0)).to_numpy(), rel=0.1
    )
    assert RegressionEvaluator().evaluate(scored) == pytest.approx(model.evaluate(table).rmse)
    assert model.score_parquet(spark, price_file, tmp_path / "scores").total == pytest.approx(
        rows.prediction.sum()
    )
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").fingerprint == local.fingerprint


def test_each_kind_has_its_own_params():
    assert CGDTForestClassifier().getNumTrees() == 100
    for kind, name in (
        (CGDTRegressor, "numTrees"),
        (CGDTRegressor, "probabilityCol"),
        (CGDTForestClassifier, "reasonCol"),
    ):
        with pytest.raises(ParamError, match=f"has no Param '{name}'"):
            kind(**{name: "x"})
