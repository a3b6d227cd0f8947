import os
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests.customers import customers

ROOT = Path(__file__).resolve().parents[1]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# The tests' JVMs live too briefly to gain from the optimising compiler, which would take a core.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"


def pytest_addoption(parser):
    parser.addoption(
        "--servers", action="store_true", help="also run the tests that start servers or take long"
    )


def pytest_runtest_setup(item):
    if any(map(item.get_closest_marker, ("servers", "slow"))) and not item.config.getoption("servers"):
        pytest.skip("starts a server or takes long; pass --servers")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] = str(ROOT)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.memory", "2g")
        .config("spark.driver.extraJavaOptions", QUICK_JVM)
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("ERROR")
    yield session
    session.stop()


@pytest.fixture
def scoring_in_python(monkeypatch):
    """Keeps `transform` from running a small tree as SQL."""
    monkeypatch.setattr("spark_cgdt.spark.score.in_jvm.MOST_NODES", 0)


@pytest.fixture
def mount(spark, tmp_path):
    """A ViewFs mount of `tmp_path`: a Hadoop file system that only Spark can reach."""
    name = uuid.uuid4().hex
    key, conf = f"fs.viewfs.mounttable.m{name}.link./data", spark.sparkContext._jsc.hadoopConfiguration()
    conf.set(key, tmp_path.as_uri())
    yield f"viewfs://m{name}/data"
    conf.unset(key)


@pytest.fixture(params=["local", "hadoop"])
def place(request, tmp_path):
    """A `folder` on this machine, which Spark knows as `path`: directly, or through a Hadoop file system."""
    path = str(tmp_path) if request.param == "local" else request.getfixturevalue("mount")
    return SimpleNamespace(folder=tmp_path, path=path)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("customers"), customers()
    table[:250].to_parquet(folder / "part-0.parquet", index=False)
    table[250:].to_parquet(folder / "part-1.parquet", index=False)
    return str(folder)


@pytest.fixture(scope="session")
def frame(spark, files):
    return spark.read.parquet(files).coalesce(2)  # so that its rows come through Spark, not from the files


@pytest.fixture(scope="session")
def model(frame):
    from spark_cgdt import CGDTClassifier

    return CGDTClassifier(algorithm="id3", maxDepth=2).fit(frame)
