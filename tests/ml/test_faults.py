"""Faults that one JVM can show. tests/cluster has those that need processes to kill."""

import os
import signal
import threading
import time

import pandas as pd
import pytest
from pyspark.sql import functions

import spark_cgdt
from spark_cgdt import CGDTClassificationModel, CGDTClassifier
from spark_cgdt.core.errors import DataError, ParamError, PathError, UnstableInputError
from spark_cgdt.core.grow.observer import Observer
from spark_cgdt.core.params import TreeParams
from spark_cgdt.source_digest import compute_source_digest
from spark_cgdt.spark import fitting
from spark_cgdt.spark.read.tables import Table
from spark_cgdt.spark.run import shipping
from spark_cgdt.spark.score.files import Writing, score_to_parquet
from spark_cgdt.spark.score.outputs import OutputColumns
from spark_cgdt.spark.score.watching import DriftCheck
from spark_cgdt.storage import hadoop, read_bytes
from tests.customers import customers, local_tree

BY_LEVELS = TreeParams(algorithm="cgdidt", handoff_rows=0)


class Steps(Observer):
    """Records a fit's steps, and calls `action` after the one named `at`."""

    def __init__(self, at=None, action=None):
        self.names, self._at, self._action = [], at, action

    def on_step(self, step):
        self.names.append(step.name)
        if step.name == self._at:
            self._action()


def crash():
    raise RuntimeError("crash")


def state(spark):
    context = spark.sparkContext
    return (
        context._jsc.getPersistentRDDs().keySet().toString(),
        spark.sql("SET").collect(),
        context.pythonExec,
        dict(context.environment),
        context.getJobTags(),
        context.getLocalProperty("spark.job.description"),
        sorted(os.listdir(context._temp_dir)),  # the files of broadcasts
        signal.getsignal(signal.SIGINT),
    )


@pytest.mark.compat
def test_fits_leave_nothing_behind_and_keep_the_callers_cache(spark, frame, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_INLINE_BYTES", 0)  # every task is broadcast
    cached = frame.where("calls < 5").cache()
    cached.count()
    before = state(spark)

    CGDTClassifier(algorithm="id3", handoffRows=200).fit(cached)
    with pytest.raises(DataError, match="null"):
        CGDTClassifier().fit(cached.selectExpr("plan", "nullif(label, 'left') AS label"))

    assert state(spark) == before
    assert cached.storageLevel.useMemory
    cached.unpersist()


@pytest.mark.usefixtures("scoring_in_python")
def test_a_large_tree_is_broadcast_once_for_all_its_scoring(spark, frame, model, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_INLINE_BYTES", 0)
    before = set(os.listdir(spark.sparkContext._temp_dir))
    for _ in range(3):
        model.transform(frame.limit(1))

    scored = model.transform(frame.repartition(5)).drop("probability", "rawPrediction").toPandas()

    assert list(scored.prediction) == list(model.tree.predict(scored))
    assert len(set(os.listdir(spark.sparkContext._temp_dir)) - before) == 1


def test_executors_with_other_source_code_give_one_short_error(frame, monkeypatch):
    installed = compute_source_digest()
    monkeypatch.setattr(shipping, "compute_source_digest", lambda: "abc123")

    with pytest.raises(shipping.ExecutorError, match=f"abc123.*another build.*{installed}") as caught:
        CGDTClassifier().fit(frame)
    assert "\n" not in str(caught.value)


@pytest.mark.compat
def test_where_caching_is_refused_a_staging_folder_serves(frame, tmp_path, monkeypatch):
    def refuse(*_):
        raise RuntimeError("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE")

    monkeypatch.setattr(type(frame), "persist", refuse)
    classifier = CGDTClassifier(algorithm="id3", handoffRows=200)
    with pytest.raises(ParamError, match="stagingDir"):
        classifier.fit(frame)

    model = classifier.setStagingDir(tmp_path / "a[1]").fit(frame)
    with pytest.raises(DataError, match="null"):
        classifier.fit(frame.selectExpr("plan", "nullif(label, 'left') AS label"))

    assert model.tree.fingerprint == local_tree(customers(), algorithm="id3").fingerprint
    assert os.listdir(tmp_path / "a[1]") == []


def test_an_input_that_changes_when_recomputed_is_refused(spark):
    random_label = functions.expr("java_method('java.lang.Math', 'random') < 0.5").alias("label")
    frame = spark.range(0, 5000, 1, 2).select((functions.col("id") % 7).alias("a"), random_label)

    with pytest.raises(UnstableInputError):
        fitting.fit(Table(frame), BY_LEVELS, Steps("read", spark.catalog.clearCache))


def test_a_checkpoint_resumes_only_on_the_same_rows_and_params(spark, frame, mount, tmp_path):
    def fit(rows, params=BY_LEVELS, observer=None):
        return fitting.fit(Table(rows), params, observer, checkpoint_dir=mount)

    with pytest.raises(RuntimeError, match="crash"):
        fit(frame, observer=Steps("level 1", crash))
    (file,) = tmp_path.glob("_spark_cgdt-checkpoint-*")
    # Two rows trade labels: every column keeps its counts.
    traded, labels = customers(), customers().label
    pair = [labels.eq("left").idxmax(), labels.eq("stayed").idxmax()]
    traded.loc[pair, "label"] = ["stayed", "left"]
    with pytest.raises(PathError, match="another table"):
        fit(spark.createDataFrame(traded), TreeParams(algorithm="cgdidt"))
    with pytest.raises(PathError, match="another maxDepth"):
        fit(frame, TreeParams(algorithm="cgdidt", max_depth=9))
    newer = file.with_name("_spark_cgdt-checkpoint-9")
    newer.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(PathError, match="damaged"):
        fit(frame)
    newer.rename(f"{newer}.partial")

    tree = fit(frame.repartition(3), observer=(steps := Steps()))

    assert steps.names[:3] == ["read", "root", "level 2"]
    assert tree.fingerprint == local_tree(customers(), algorithm="cgdidt").fingerprint
    assert not list(tmp_path.glob("*checkpoint*"))


@pytest.mark.compat
@pytest.mark.parametrize("own_handler", [False, True], ids=["pyspark's handler", "python's handler"])
def test_ctrl_c_cancels_the_running_job(spark, own_handler):
    sleep = "java_method('java.lang.Thread', 'sleep', 1L)"
    endless = spark.range(0, 10**7, 1, 2).selectExpr(f"{sleep} AS a", "id % 2 AS label")
    tracker, before = spark.sparkContext.statusTracker(), state(spark)

    def interrupt():
        while not tracker.getActiveStageIds():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler if own_handler else before[-1])
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            CGDTClassifier().fit(endless)
    finally:
        signal.signal(signal.SIGINT, before[-1])

    assert state(spark) == before
    for _ in range(1200):  # the job would run for hours, and Spark cancels in the background
        if not tracker.getActiveJobsIds():
            break
        time.sleep(0.05)
    assert not tracker.getActiveJobsIds()


@pytest.mark.compat
def test_models_and_scores_are_replaced_on_a_hadoop_file_system(spark, files, model, mount, tmp_path):
    for column in ("first", "second"):
        model.copy({model.predictionCol: column}).write().overwrite().save(f"{mount}/model")
        loaded = CGDTClassificationModel.load(f"{mount}/model")
        assert loaded.score_parquet(spark, files, f"{mount}/scores", overwrite=True).rows == 600

    scored = pd.read_parquet(tmp_path / "scores")
    assert list(scored.second) == list(model.tree.predict(scored))
    assert sorted(os.listdir(tmp_path)) == ["model", "scores"]
    assert read_bytes(f"{mount}/model/tree.json", limit=9) == b'{"format"'
    with pytest.raises(PathError, match="overlaps"):
        model.score_parquet(spark, files, files, overwrite=True)
    with pytest.raises(PathError, match="No FileSystem"):
        model.save("nothing:///model")


def test_a_store_without_atomic_renames_is_overwritten(spark, files, model, mount, tmp_path, monkeypatch):
    monkeypatch.setattr(hadoop, "ATOMIC_RENAME_SCHEMES", set())
    for _ in range(2):
        model.write().overwrite().save(f"{mount}/model")
        summary = model.score_parquet(spark, files, f"{mount}/scores", overwrite=True)

    assert spark_cgdt.load_model(tmp_path / "model").fingerprint == model.tree.fingerprint
    assert summary.class_rows == pd.read_parquet(tmp_path / "scores").prediction.value_counts().to_dict()
    assert (summary.rows, sorted(os.listdir(tmp_path))) == (600, ["model", "scores"])


def test_a_failed_scoring_job_leaves_the_old_output(spark, files, frame, model, tmp_path):
    output = tmp_path / "scores[1]"
    model.score_parquet(spark, files, output)
    before = {file.name: file.read_bytes() for file in output.iterdir()}
    failing = frame.coalesce(1).where("assert_true(calls < 5, 'No space left on device') IS NULL")

    with pytest.raises(PathError, match="No space left"):
        score_to_parquet(
            model.tree,
            Table(failing),
            str(output),
            OutputColumns(),
            Writing(overwrite=True),
            DriftCheck.from_options(model.tree, None, None),
        )

    assert {file.name: file.read_bytes() for file in output.iterdir()} == before
    assert os.listdir(tmp_path) == [output.name]


def test_a_catalog_table_is_read_and_its_files_are_protected(spark, frame, model, tmp_path):
    frame.write.saveAsTable("kept_customers", path=str(tmp_path / "table"))
    try:
        table = spark.table("kept_customers")
        assert (
            CGDTClassifier(algorithm="id3", maxDepth=2).fit(table).tree.fingerprint == model.tree.fingerprint
        )
        with pytest.raises(PathError, match="overlaps"):
            score_to_parquet(
                model.tree,
                Table(table),
                str(tmp_path / "table"),
                OutputColumns(),
                Writing(overwrite=True),
                DriftCheck.from_options(model.tree, None, None),
            )
    finally:
        spark.sql("DROP TABLE kept_customers")
