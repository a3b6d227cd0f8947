"""What managed platforms do to a session."""

import datetime
import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql.conf import RuntimeConfig

from spark_cgdt import CGDTClassificationModel, CGDTClassifier
from spark_cgdt.core.errors import PathError
from spark_cgdt.sessions import is_classic
from spark_cgdt.storage.hadoop import HadoopFiles
from tests.customers import customers
from tests.helpers import fit
from tests.spark.tables import write


def test_a_platforms_own_connect_session_is_not_classic(spark):
    connect = type("SparkSession", (), {"__module__": "pyspark.sql.connect.session"})
    own = type("DataprocSparkSession", (connect,), {"__module__": "google.cloud.dataproc_spark_connect"})
    assert (is_classic(own()), is_classic(spark)) == (False, True)


def test_hidden_settings_do_not_stop_a_job(spark, tmp_path, monkeypatch):
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone.utc)
    table = pa.table(
        {"at": [start + datetime.timedelta(day) for day in range(40)], "label": [0] * 15 + [1] * 25}
    )
    path, get = write(table, tmp_path / "in" / "part.parquet"), RuntimeConfig.get

    def refused(self, key, *default):
        if "spark_cgdt" in sys._getframe(1).f_globals["__name__"]:
            raise RuntimeError("CONFIG_NOT_AVAILABLE")
        return get(self, key, *default)

    monkeypatch.setattr(RuntimeConfig, "get", refused)
    model = CGDTClassifier().fit_parquet(spark, path)

    assert model.tree.fingerprint == fit(table).fingerprint
    assert model.score_parquet(spark, path, tmp_path / "scores").class_rows == {0: 15, 1: 25}


@pytest.mark.parametrize(("barred", "error"), [("__init__", AttributeError), ("exists", OSError)])
def test_where_hadoops_own_calls_are_barred_spark_reads_and_writes(
    spark, model, mount, tmp_path, monkeypatch, barred, error
):
    customers().to_parquet(tmp_path / "in.parquet", index=False)
    monkeypatch.setattr(HadoopFiles, barred, Mock(side_effect=error("not allowed here")))

    for _ in range(2):
        model.write().overwrite().save(f"{mount}/model")
    loaded = CGDTClassificationModel.load(f"{mount}/model")
    loaded.score_parquet(spark, f"{mount}/in.parquet", f"{mount}/scores")

    assert list(pd.read_parquet(tmp_path / "scores").prediction) == list(model.tree.predict(customers()))


def test_executors_decode_the_files_of_a_viewfs_mount(spark, model, mount, tmp_path, taking):
    customers().to_parquet(tmp_path / "in.parquet", index=False)

    with taking("files"):
        model.score_parquet(spark, f"{mount}/in.parquet", f"{mount}/scores")

    assert list(pd.read_parquet(tmp_path / "scores").prediction) == list(model.tree.predict(customers()))


@pytest.mark.parametrize(
    "cluster",
    [{"spark.kubernetes.submitInDriver": "true"}, {"spark.submit.deployMode": "cluster"}],
    ids=["pod", "yarn"],
)
def test_a_model_is_not_saved_where_it_would_die_with_the_driver(model, tmp_path, monkeypatch, cluster):
    monkeypatch.setattr("spark_cgdt.storage.targets.setting", lambda _, key: cluster.get(key, ""))
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path) in (Path("/"), tmp_path / "volume"))
    monkeypatch.setattr(Path, "cwd", lambda: tmp_path / "work")

    with pytest.raises(PathError, match="deleted when the job ends"):
        model.save(tmp_path / "work" / "model")
    model.save(tmp_path / "volume" / "model")

    assert os.listdir(tmp_path) == ["volume"]
