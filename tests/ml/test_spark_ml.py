import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors

from spark_cgdt import (
    CGDTClassificationModel,
    CGDTClassifier,
    CGDTEvaluator,
    CGDTForestClassifier,
    load_model,
)
from spark_cgdt.core.errors import DataError, ParamError, PathError, SchemaError
from tests.conftest import ROOT
from tests.customers import customers, local_tree


@pytest.fixture(scope="module")
def assembled(frame):
    """The table as MLlib needs it. `answer` is the label before indexing, and would give it away."""
    raw = frame.withColumnRenamed("label", "answer")
    indexer = StringIndexer(inputCols=["plan", "region", "answer"], outputCols=["p", "r", "label"])
    return VectorAssembler(inputCols=["p", "r", "calls"], outputCol="features").transform(
        indexer.fit(raw).transform(raw)
    )


@pytest.fixture(scope="module")
def of_vectors(assembled):
    return CGDTClassifier(impurity="entropy", maxDepth=2, algorithm="id3", splits="binary").fit(assembled)


@pytest.mark.compat
def test_frames_and_files_give_the_tree_that_one_process_does(spark, files, model):
    expected = local_tree(customers(), algorithm="id3", max_depth=2).fingerprint

    from_files = CGDTClassifier(algorithm="id3", maxDepth=2, handoffRows=0).fit_parquet(spark, files)

    assert model.tree.fingerprint == from_files.tree.fingerprint == expected


@pytest.mark.compat
def test_changing_the_class_name_gives_mllibs_tree(assembled, of_vectors):
    theirs = DecisionTreeClassifier(impurity="entropy", maxDepth=2).fit(assembled)

    ours = (
        of_vectors.transform(assembled).select("features", "prediction", "probability").distinct().collect()
    )

    assert [(f.name, f.categorical) for f in of_vectors.tree.features] == [
        ("p", True),
        ("r", True),
        ("calls", False),
    ]
    assert (of_vectors.numClasses, of_vectors.numFeatures) == (theirs.numClasses, theirs.numFeatures)
    assert {type(row.features).__name__ for row in ours} == {"DenseVector", "SparseVector"}
    for row in ours:
        assert row.prediction == of_vectors.predict(row.features) == theirs.predict(row.features)
        assert row.probability == of_vectors.predictProbability(row.features)
    assert of_vectors.featureImportances.toArray().argmax() == theirs.featureImportances.toArray().argmax()
    assert f"numNodes={of_vectors.tree.n_nodes}" in of_vectors.toDebugString


def test_vectors_without_metadata_are_numbers_and_thresholds_move_the_answer(spark):
    rows = [(Vectors.dense(0, 5), 0.0)] * 3 + [(Vectors.dense(0, 5), 1.0), (Vectors.sparse(2, {0: 1}), 1.0)]
    frame = spark.createDataFrame(rows, ["v", "label"]).selectExpr("*", "label AS leak")
    model = CGDTClassifier(featuresCol="v", algorithm="id3").fit(frame)

    assert [feature.name for feature in model.tree.features] == ["v_0", "v_1"]
    assert model.predict(Vectors.dense(0, 5)) == 0  # 3 to 1
    shifted = model.transform(frame, {model.thresholds: [0.8, 0.2]})  # 0.75 / 0.8 < 0.25 / 0.2
    assert {row.prediction for row in shifted.collect()} == {1.0}
    with pytest.raises(ParamError, match="one for each class"):
        model.setThresholds([1.0]).transform(frame)


def test_the_pipeline_in_the_docs_runs_with_either_class(spark):
    """Its one-hot slots include two whose names differ only in letter case."""
    page = (ROOT / "docs" / "from-mllib.md").read_text()
    shared, before, after, raw = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    table = customers().rename(columns={"label": "churned"}).replace({"plan": {"pro": "PLUS"}})
    names = {"train": spark.createDataFrame(table).coalesce(1)}
    exec(shared, names)

    accuracies = []
    for code in (before, after):
        exec(code, names)
        accuracies.append(MulticlassClassificationEvaluator(metricName="accuracy").evaluate(names["scored"]))
    exec(raw, names)

    # A tenth of the labels are noise, which only a leak could predict.
    assert all(0.85 < accuracy < 0.95 for accuracy in accuracies)
    assert names["model"].tree.classes == ["left", "stayed"]


def test_our_evaluator_agrees_with_mllibs_on_numeric_labels(assembled, of_vectors):
    scored = of_vectors.transform(assembled).selectExpr("*", "calls + 0.5 AS w").coalesce(1).localCheckpoint()

    for name in ("accuracy", "f1", "weightedPrecision", "precisionByLabel", "recallByLabel", "logLoss"):
        options = {"metricName": name, "weightCol": "w", "metricLabel": 1.0}
        ours, theirs = CGDTEvaluator(**options), MulticlassClassificationEvaluator(**options)
        assert ours.evaluate(scored) == pytest.approx(theirs.evaluate(scored)), name
        assert ours.isLargerBetter() == theirs.isLargerBetter()
    area = BinaryClassificationEvaluator(weightCol="w").evaluate(scored)
    assert CGDTEvaluator(metricName="areaUnderROC", weightCol="w").evaluate(scored) == pytest.approx(area)


def test_the_evaluator_takes_strings_and_refuses_what_it_cannot_measure(spark, frame, model):
    pairs = spark.sql("VALUES ('a', 'a'), ('a', 'a'), ('a', 'b'), ('b', 'b')").toDF("label", "prediction")

    assert CGDTEvaluator(metricName="balancedAccuracy").evaluate(pairs) == pytest.approx((2 / 3 + 1) / 2)
    assert CGDTEvaluator(metricName="macrof1").evaluate(pairs) == pytest.approx((4 / 5 + 2 / 3) / 2)
    loss = CGDTEvaluator(metricName="logLoss").evaluate(model.transform(frame))
    assert loss == pytest.approx(model.evaluate(frame).log_loss)
    with pytest.raises(DataError, match="no label"):
        CGDTEvaluator().evaluate(pairs.selectExpr("nullif(label, 'b') AS label", "prediction"))
    with pytest.raises(SchemaError, match="Cast one"):
        CGDTEvaluator().evaluate(pairs.selectExpr("1 AS label", "prediction"))


@pytest.mark.compat
def test_a_saved_pipeline_opens_with_spark_and_without(frame, model, tmp_path):
    path = str(tmp_path / "pipeline")
    Pipeline(stages=[model.copy({model.leafCol: "leaf"})]).fit(frame).save(path)

    stage = PipelineModel.load(path).stages[0]

    assert (stage.uid, stage.getLeafCol()) == (model.uid, "leaf")
    assert stage.tree.fingerprint == load_model(path).fingerprint == model.tree.fingerprint


def test_overwrite_replaces_a_model_and_nothing_else(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(PathError, match="exists"):
        model.save(tmp_path / "model")
    with pytest.raises(PathError, match="not overwritten"):
        model.write().overwrite().save(tmp_path)

    model.copy({model.predictionCol: "guess"}).write().overwrite().save(tmp_path / "model")

    assert CGDTClassificationModel.load(tmp_path / "model").getPredictionCol() == "guess"


@pytest.mark.compat
def test_a_stream_is_scored_and_not_trained_on(spark, files, frame, model, tmp_path):
    stream = spark.readStream.schema(frame.schema).option("maxFilesPerTrigger", 1).parquet(files)
    writer = (
        model.transform(stream).drop("probability", "rawPrediction").writeStream.trigger(availableNow=True)
    )

    writer.start(str(tmp_path / "out"), checkpointLocation=str(tmp_path / "log")).awaitTermination()

    scored = pd.read_parquet(tmp_path / "out")
    assert len(scored) == 600
    assert list(scored.prediction) == list(model.tree.predict(scored))
    with pytest.raises(SchemaError, match="stream"):
        CGDTClassifier().fit(stream)


def test_mlflow_logs_a_pipeline_and_loads_it_back(frame, tmp_path, monkeypatch):
    model = CGDTForestClassifier(numTrees=3, maxDepth=2).fit(frame)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    mlflow = pytest.importorskip("mlflow")
    from hatchling.builders.wheel import WheelBuilder

    staging = str(tmp_path / "dfs")

    wheel = Path(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])))

    with mlflow.start_run():
        recipe = {"code_paths": [str(wheel)], "pip_requirements": [f"code/{wheel.name}", "pyspark"]}
        logged = mlflow.spark.log_model(model, "tree", dfs_tmpdir=staging, **recipe)
    folder = Path(mlflow.artifacts.download_artifacts(logged.model_uri))
    (own,) = (line for line in (folder / "requirements.txt").read_text().splitlines() if "cgdt" in line)
    assert (folder / own).read_bytes() == wheel.read_bytes()
    loaded = mlflow.spark.load_model(logged.model_uri, dfs_tmpdir=staging)

    scored = loaded.transform(frame).drop("probability", "rawPrediction").toPandas()
    assert np.array_equal(scored.prediction, model.forest.predict(scored))
    assert load_model(folder).fingerprint == model.forest.fingerprint
