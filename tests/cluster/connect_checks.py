"""What must hold for a Spark Connect client. test_connect.py starts the server and runs this file.

The server has another working folder, so a relative path stands for storage that only the server reaches.
"""

import os
from pathlib import Path

import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession

from spark_cgdt import CGDTClassificationModel, CGDTClassifier, CGDTEvaluator, CGDTForestRegressor, load_model
from spark_cgdt.core.errors import DataError, PathError
from spark_cgdt.spark.run import jobs
from spark_cgdt.spark.score.watching import DriftError
from spark_cgdt.storage import through_spark
from tests.customers import customers, local_tree

FILES, SERVER = os.environ["CUSTOMERS"], Path("../server")
EXPECTED = local_tree(customers(), algorithm="cgdidt")


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def model(spark):
    return CGDTClassifier(algorithm="cgdidt", handoffRows=300).fit(spark.read.parquet(FILES))


def test_fit_transform_and_evaluate_agree_with_one_process(spark, model):
    frame = spark.read.parquet(FILES)
    scored = model.transform(frame)

    assert jobs.parallelism(spark) == 2
    assert model.tree.fingerprint == EXPECTED.fingerprint
    assert [list(row.probability) for row in scored.collect()] == EXPECTED.predict_proba(customers()).tolist()
    assert model.evaluate(frame) == EXPECTED.evaluate(customers())
    loss = CGDTEvaluator(metricName="logLoss").evaluate(scored)
    assert loss == pytest.approx(EXPECTED.evaluate(customers()).log_loss)


def test_a_forest_and_a_regression_agree_with_one_process(spark):
    frame, expected = (
        spark.read.parquet(FILES),
        local_tree(customers(), task="regression", label_col="calls", num_trees=3),
    )
    forest = CGDTForestRegressor(labelCol="calls", numTrees=3).fit(frame)

    assert forest.forest.fingerprint == expected.fingerprint
    assert [row.prediction for row in forest.transform(frame).collect()] == expected.predict(
        customers()
    ).tolist()


def test_shared_storage_is_overwritten(spark, model, tmp_path):
    for _ in range(2):
        model.write().overwrite().save(tmp_path / "model")
        model.score_parquet(spark, FILES, tmp_path / "scores", overwrite=True)

    assert CGDTClassificationModel.load(tmp_path / "model").tree.fingerprint == EXPECTED.fingerprint
    assert list(pd.read_parquet(tmp_path / "scores").prediction) == list(EXPECTED.predict(customers()))
    assert sorted(os.listdir(tmp_path)) == ["model", "scores"]


def test_the_servers_own_storage_takes_new_scores_and_any_model(spark, model, monkeypatch):
    monkeypatch.setattr(through_spark, "_CHUNK_BYTES", 3000)
    Pipeline(stages=[model]).fit(spark.range(1)).save("pipeline")
    assert model.score_parquet(spark, FILES, "scores").rows == 600

    loaded = PipelineModel.load("pipeline").stages[0]

    assert loaded.tree.fingerprint == load_model(SERVER / "pipeline").fingerprint == EXPECTED.fingerprint
    assert list(pd.read_parquet(SERVER / "scores").prediction) == list(EXPECTED.predict(customers()))
    customers().assign(calls=0).to_parquet(SERVER / "broken.parquet")
    with pytest.raises(DriftError):
        model.score_parquet(spark, "broken.parquet", "scores", overwrite=True, max_drift=0.25)
    with pytest.raises(DataError, match="no rows"):
        model.score_parquet(spark, FILES, "scores", overwrite=True, where="calls < 0")
    assert len(pd.read_parquet(SERVER / "scores")) == 600
    model.score_parquet(spark, FILES, "scores", overwrite=True, keep_cols=["calls"], partition_by=["plan"])
    assert pd.read_parquet(SERVER / "scores").shape == (600, 4)
    options = {"overwrite": True, "keep_cols": ["calls"], "partition_by": ["plan"], "where": "plan = 'pro'"}
    with pytest.raises(PathError, match="would delete its partition plan=basic"):
        model.score_parquet(spark, FILES, "scores", **options)
    model.score_parquet(spark, FILES, "scores", overwrite_mode="partitions", **options)
    assert pd.read_parquet(SERVER / "scores").shape == (600, 4)
    for column in ("first", "second", "third"):
        model.copy({model.predictionCol: column}).write().overwrite().save("model")
        assert CGDTClassificationModel.load("model").getPredictionCol() == column
    with pytest.raises(PathError, match="no model at"):
        CGDTClassificationModel.load("nothing")
    with pytest.raises(PathError, match="both this machine and the server"):
        CGDTClassifier(checkpointDir="checkpoint").fit_parquet(spark, FILES)


def test_a_staging_folder_is_emptied(spark):
    model = CGDTClassifier(algorithm="cgdidt", stagingDir="staging").fit_parquet(spark, FILES)

    assert model.tree.fingerprint == EXPECTED.fingerprint
    assert [file.stat().st_size for file in SERVER.glob("staging/**/part-*")] == [0]


def test_a_delta_folder_that_only_the_server_sees_is_not_read_as_parquet(spark, model):
    (SERVER / "delta" / "_delta_log").mkdir(parents=True)
    customers(9).to_parquet(SERVER / "delta" / "part-0.parquet")

    with pytest.raises(PathError, match="is a delta table"):
        CGDTClassifier().fit_parquet(spark, "delta")
    (SERVER / "delta" / "_delta_log" / "0.json").write_text("{}")
    with pytest.raises(PathError, match="is a Delta or Hudi table"):
        model.score_parquet(spark, FILES, "delta", overwrite=True)
