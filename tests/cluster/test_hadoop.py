"""Real HDFS, YARN and S3, as scripts/servers starts them."""

import json
import os
import sys
import uuid
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pyarrow.parquet as pq
import pytest
from hdfs_native import Client

from tests.cluster.processes import LOOPBACK, SPARK_HOME, conf, run
from tests.conftest import QUICK_JVM, ROOT
from tests.customers import customers, local_tree
from tests.export.engines import require

pytestmark = [pytest.mark.servers, pytest.mark.timeout(900)]
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def hadoop():
    """The variables of a process that is to use the servers."""
    folder = require(os.environ.get("SPARK_CGDT_HADOOP_CONF"), "a cluster from scripts/servers")
    return {"HADOOP_CONF_DIR": folder, "SPARK_CGDT_JARS": os.environ["SPARK_CGDT_JARS"]}


@pytest.fixture(scope="module")
def hdfs(hadoop):
    return Client(config_dir=hadoop["HADOOP_CONF_DIR"])


@pytest.fixture
def folder(hdfs, files):
    """A folder on HDFS, with the table `in`."""
    path = f"/{uuid.uuid4().hex}"
    hdfs.mkdirs(f"{path}/in", create_parent=True)
    with hdfs.create(f"{path}/in/part-0.parquet") as file:
        file.write(files.read_bytes())
    return path


@pytest.fixture(scope="module")
def submit(hadoop, bare_python, wheel_python, tmp_path_factory):
    """Runs scripts/submit with conf/yarn.conf. Only the archive gives the containers our package."""
    work = tmp_path_factory.mktemp("yarn")
    run([sys.executable, ROOT / "scripts" / "build-archive", "--no-deps", work / "package.tar.gz"], work)
    s3a = f"{hadoop['SPARK_CGDT_JARS']}/s3a/*"
    on_this_machine = conf(
        spark_yarn_jars=f"local:{SPARK_HOME}/jars/*,local:{s3a}",
        spark_pyspark_python=bare_python,
        spark_executor_instances=1,
        spark_executor_extraJavaOptions=QUICK_JVM,
        spark_ui_enabled="false",
        spark_sql_shuffle_partitions=2,
    )
    by_mode = {
        "client": conf(
            spark_pyspark_driver_python=wheel_python,
            spark_driver_host=LOOPBACK,
            spark_driver_extraClassPath=s3a,
        ),
        "cluster": conf(spark_driver_extraJavaOptions=QUICK_JVM),
    }

    def submit_in(mode, *arguments):
        command = [
            ROOT / "scripts" / "submit",
            "yarn",
            "--deploy-mode",
            mode,
            *on_this_machine,
            *by_mode[mode],
        ]
        return run([*command, *arguments], work, SPARK_CGDT_ARCHIVE=work / "package.tar.gz", **hadoop)

    return submit_in


def test_the_servers_listen_on_loopback_alone(hadoop):
    settings = ElementTree.parse(Path(hadoop["HADOOP_CONF_DIR"], "core-site.xml"))
    urls = (settings.findtext(f"property[name='{key}']/value") for key in ("fs.defaultFS", "fs.s3a.endpoint"))
    ports = {int(url.rpartition(":")[2]) for url in urls}
    listening = [one for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN]
    servers = {one.pid for one in listening if one.laddr.port in ports}

    assert len(servers) == 2
    assert {one.laddr.ip for one in listening if one.pid in servers} <= {
        LOOPBACK,
        f"::ffff:{LOOPBACK}",
        "::1",
    }


def test_hdfs_and_s3_pass_their_checks(hadoop, tmp_path):
    checks = [HERE / "storage_checks.py", "--basetemp", tmp_path / "files"]
    output = run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *checks],
        tmp_path,
        **hadoop,
    )
    assert " passed" in output


def test_the_jobs_run_on_yarn_in_both_modes(submit, hdfs, folder, tmp_path):
    expected = local_tree(customers(), algorithm="cgdidt")
    given = ["--input", f"{folder}/in", "--model", f"s3a://tables{folder}/model"]
    (tmp_path / "train.toml").write_text('label = "label"\nalgorithm = "cgdidt"\nhandoff_rows = 200\n')

    submit(
        "cluster",
        "--files",
        tmp_path / "train.toml",
        ROOT / "jobs" / "train.py",
        "--config",
        "train.toml",
        *given,
    )
    output = submit("client", ROOT / "jobs" / "score.py", *given, "--output", f"{folder}/scores")

    assert "Only Spark can reach" not in output
    assert "Using Spark's Parquet reader" not in output
    (file,) = (one.path for one in hdfs.list_status(f"{folder}/scores") if one.path.endswith(".parquet"))
    scored = pq.read_table(hdfs.read(file))
    assert scored["probability"].to_pylist() == expected.predict_proba(customers()).tolist()


def test_a_fit_on_yarn_outlives_an_executor_and_its_driver_and_gains_executors(submit, folder, tmp_path):
    growing = conf(
        spark_executor_cores=1,
        spark_dynamicAllocation_enabled="true",
        spark_dynamicAllocation_shuffleTracking_enabled="true",
        spark_dynamicAllocation_maxExecutors=3,
        spark_shuffle_io_maxRetries=0,
    )
    report = tmp_path / "report.json"

    submit("cluster", *growing, HERE / "yarn_driver.py", f"{folder}/in", f"{folder}/checkpoint", report)

    assert json.loads(report.read_text()) == {
        "steps": ["read", "root", "level 2"],
        "fingerprint": local_tree(customers(), algorithm="cgdidt", max_depth=3).fingerprint,
        "executors": 3,
    }
