"""What must hold on real HDFS and S3. test_hadoop.py runs this file, in a process that has their settings."""

import logging
import os
import pickle
import uuid

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession

from spark_cgdt import CGDTClassificationModel, CGDTClassifier, load_model
from spark_cgdt.cli import main
from spark_cgdt.core.errors import PathError
from spark_cgdt.spark.read import file_scans
from spark_cgdt.spark.read.opening import open_parquet
from spark_cgdt.storage.locating import locate
from tests.customers import customers, local_tree
from tests.helpers import fit, mixed_table
from tests.spark.conftest import taking  # noqa: F401
from tests.spark.tables import assert_same_rows, configured

EXPECTED = local_tree(customers(), algorithm="cgdidt")


@pytest.fixture(scope="module")
def spark():
    settings = {
        "spark.driver.extraClassPath": f"{os.environ['SPARK_CGDT_JARS']}/s3a/*",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.log.level": "ERROR",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


class Store:
    """Paths straight below a file system's root, which is where HDFS is touchiest."""

    def __init__(self, spark, root):
        self._spark, self._start = spark, f"{root}/{uuid.uuid4().hex}-"
        self.files = locate(f"{root}/", spark)[0]

    def __truediv__(self, name):
        return self._start + name

    def put(self, name, table, **options):
        stream = pa.BufferOutputStream()
        pq.write_table(pa.table(table), stream, **options)
        self.files.write(self / name, stream.getvalue().to_pybytes())

    def fetched(self, name, folder):
        for entry in self.files.entries(self / name):
            (folder / entry).write_bytes(self.files.read(self / f"{name}/{entry}"))
        return folder

    def names(self):
        root, _, start = self._start.rpartition("/")
        return sorted(name.replace(start, "") for name in self.files.entries(f"{root}/") if start in name)


@pytest.fixture(params=["hdfs", "s3a"])
def store(request, spark):
    hdfs = spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS")
    return Store(spark, hdfs if request.param == "hdfs" else "s3a://tables")


@pytest.fixture
def table(store):
    for part in range(2):
        store.put(f"in/part-{part}.parquet", customers()[300 * part :][:300].reset_index(drop=True))
    return store / "in"


@pytest.fixture
def directly(taking):  # noqa: F811
    """Spark's Parquet reader must not serve."""
    with taking("files"):
        yield


@pytest.mark.usefixtures("directly")
def test_a_nightly_job_trains_scores_and_overwrites(store, table, tmp_path):
    for algorithm in ("id3", "cgdidt"):
        given = ["--input", table, "--model", store / "model"]
        assert main(["train", *given, "--label", "label", "--algorithm", algorithm, "--overwrite"]) == 0
        assert main(["score", *given, "--output", store / "scores", "--overwrite"]) == 0
    assert main(["evaluate", *given]) == 0

    assert load_model(store / "model").fingerprint == EXPECTED.fingerprint
    assert store.names() == ["in", "model", "scores"]
    folder = store.fetched("scores", tmp_path)
    assert (folder / "_SUCCESS").exists()
    for scored in (pd.read_parquet(folder), duckdb.sql(f"FROM '{folder}/*.parquet'").df()):
        assert list(scored.prediction) == list(EXPECTED.predict(scored))
        assert sorted(scored.prediction) == sorted(EXPECTED.predict(customers()))


def test_a_spark_model_is_replaced_with_its_params_and_a_foreign_folder_is_not(store, table):
    for column in ("first", "second"):
        CGDTClassificationModel(EXPECTED).setPredictionCol(column).write().overwrite().save(store / "model")

    assert CGDTClassificationModel.load(store / "model").getPredictionCol() == "second"
    with pytest.raises(PathError, match="not overwritten"):
        CGDTClassificationModel(EXPECTED).write().overwrite().save(table)


@pytest.mark.usefixtures("directly")
def test_a_large_file_is_read_in_parts_beside_small_ones_in_partitions(spark, store, monkeypatch):
    monkeypatch.setattr(file_scans, "_MAX_FETCHED_BYTES", 4 << 20)
    rows = mixed_table(160_000).drop_columns("w")
    zones = np.repeat(["Europe/London", "Europe/Paris", "50% off"], [159_000, 600, 400])
    store.put(
        "in/zone=Europe%2FLondon/large.parquet",
        rows[:159_000],
        row_group_size=30_000,
        compression="none",
        use_dictionary=False,
    )
    for start in range(159_000, 160_000, 200):
        name = "Europe%2FParis" if start < 159_600 else "50%25 off"
        store.put(f"in/zone={name}/{start}.parquet", rows[start : start + 200])
    whole = rows.append_column("zone", pa.array(zones))

    model = CGDTClassifier(maxDepth=5).fit_parquet(spark, store / "in")
    summary = model.score_parquet(spark, store / "in", store / "scores")

    assert store.files.size(store / "in/zone=Europe%2FLondon/large.parquet") > 4 << 20
    assert model.tree.fingerprint == fit(whole, max_depth=5).fingerprint
    assert summary.class_rows == pd.Series(model.tree.predict(whole)).value_counts().to_dict()
    scored, read = spark.read.parquet(store / "scores"), spark.read.parquet(store / "in")
    assert scored.count() == len(whole)
    assert scored.select(read.columns).exceptAll(read).isEmpty()


def test_csv_checkpoints_and_staging(spark, store):
    store.files.write(store / "in.csv", customers().to_csv(index=False).encode())
    folders = ["--checkpoint-dir", store / "checkpoint", "--staging-dir", store / "staging"]
    given = ["--input", store / "in.csv", "--model", store / "model"]

    assert main(["train", *given, *folders, "--label=label", "--algorithm=cgdidt", "--handoff-rows=200"]) == 0
    assert main(["score", *given, "--output", store / "scores"]) == 0

    assert load_model(store / "model").fingerprint == EXPECTED.fingerprint
    assert not any(store.files.entries(store / name) for name in ("checkpoint", "staging"))
    scored = spark.read.parquet(store / "scores").toPandas()
    assert list(scored.prediction) == list(EXPECTED.predict(customers()))


@pytest.mark.usefixtures("directly")
def test_the_partitions_mode_keeps_other_partitions(spark, store, table):
    model = CGDTClassificationModel(EXPECTED)
    options = {"overwrite": True, "overwrite_mode": "partitions", "partition_by": ["plan"]}
    model.score_parquet(spark, table, store / "scores", **options)
    model.score_parquet(spark, table, store / "scores", where="plan = 'pro' AND calls = 0", **options)

    expected = spark.read.parquet(table).where("plan IS DISTINCT FROM 'pro' OR calls = 0")
    assert_same_rows(
        spark.read.parquet(store / "scores").groupBy("plan").count(), expected.groupBy("plan").count()
    )
    assert store.names() == ["in", "scores"]
    assert [name for name in store.files.entries(store / "scores") if "=" not in name] == ["_SUCCESS"]
    assert all(name.endswith(".parquet") for name in store.files.entries(store / "scores/plan=pro"))


@pytest.mark.parametrize("store", ["hdfs"], indirect=True)
@pytest.mark.usefixtures("directly")
def test_scores_get_the_owner_permissions_and_acl_of_sparks_own_files(spark, store, table):
    hadoop = spark._jvm.org.apache.hadoop
    parent = hadoop.fs.Path(store / "restricted")
    system = parent.getFileSystem(spark.sparkContext._jsc.hadoopConfiguration())
    system.mkdirs(parent)
    system.modifyAclEntries(
        parent, hadoop.fs.permission.AclEntry.parseAclSpec("default:group:analysts:r-x", True)
    )
    with configured(spark, "fs.permissions.umask-mode", "077"):
        spark.read.parquet(table).write.parquet(store / "restricted/expected")
        CGDTClassificationModel(EXPECTED).score_parquet(spark, table, store / "restricted/actual")

    def describe_access(name):
        statuses = system.globStatus(hadoop.fs.Path(store / f"restricted/{name}/*.parquet"))
        return {
            (status.getPermission().toString(), system.getAclStatus(status.getPath()).toString())
            for status in statuses
        }

    assert describe_access("actual") == describe_access("expected")
    assert "analysts" in str(describe_access("actual"))


def test_where_the_direct_client_fails_spark_reads(spark, table, monkeypatch, caplog):
    monkeypatch.setattr(file_scans, "_MAX_FETCHED_BYTES", 0)
    monkeypatch.setattr(file_scans, "build_file_opener", lambda *_: {}.__getitem__)  # it raises KeyError
    with caplog.at_level(logging.INFO, "spark_cgdt"):
        model = CGDTClassifier(algorithm="cgdidt").fit_parquet(spark, table)

    assert model.tree.fingerprint == EXPECTED.fingerprint
    assert "Using Spark's Parquet reader" in caplog.text


@pytest.mark.parametrize("store", ["s3a"], indirect=True)
@pytest.mark.parametrize("max_fetched_bytes", [0, 1 << 20], ids=["direct", "fetched"])
@pytest.mark.usefixtures("directly")
def test_the_secret_key_reaches_no_log_or_task(spark, store, table, monkeypatch, caplog, max_fetched_bytes):
    secret = spark.sparkContext._jsc.hadoopConfiguration().get("fs.s3a.secret.key")
    environment = dict(os.environ)
    monkeypatch.setattr(file_scans, "_MAX_FETCHED_BYTES", max_fetched_bytes)
    with caplog.at_level(logging.DEBUG):
        caplog.clear()
        model = CGDTClassifier(algorithm="cgdidt").fit_parquet(spark, table)
        model.score_parquet(spark, table, store / "scores")

    assert "Answer received" in caplog.text  # Py4J's traffic is in the log
    assert secret not in caplog.text
    assert secret.encode() not in pickle.dumps(open_parquet(spark, table).plan_scan(["plan"]).read)
    assert dict(os.environ) == environment
