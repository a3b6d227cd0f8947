"""The HDFS and S3 of scripts/servers, and the workloads on them."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from pyspark.sql import SparkSession

from benchmarks import peers, tables
from benchmarks.bench import BASE, Bench, Row
from benchmarks.measuring import report_race
from spark_cgdt import CGDTClassifier
from spark_cgdt.core.threads import in_threads

_FIT_TARGET = 15
_SCORING_TARGET = 8
_UPLOADS = 32  # HDFS waits a while before it closes each file


def _site() -> dict[str, str]:
    if not (folder := os.getenv("SPARK_CGDT_HADOOP_CONF")):
        return {}
    entries = ElementTree.parse(Path(folder, "core-site.xml")).getroot()
    return {entry.findtext("name"): entry.findtext("value") for entry in entries}


def settings() -> dict[str, str]:
    """Return what a session needs to reach them. Plain paths stay on this machine."""
    site = {f"spark.hadoop.{key}": value for key, value in _site().items() if key != "fs.defaultFS"}
    return site and {**site, "spark.driver.extraClassPath": f"{os.environ['SPARK_CGDT_JARS']}/s3a/*"}


def _roots() -> dict[str, str]:
    return (
        {"HDFS": f"{site['fs.defaultFS']}/benchmark", "S3A": "s3a://tables/benchmark"}
        if (site := _site())
        else {}
    )


def _upload(spark: SparkSession, folder: Path, target: str) -> None:
    path = spark._jvm.org.apache.hadoop.fs.Path
    system = path(target).getFileSystem(spark.sparkContext._jsc.hadoopConfiguration())

    def copy(file: Path) -> None:
        system.copyFromLocalFile(path(file.as_uri()), path(f"{target}/{file.name}"))

    in_threads(copy, folder.iterdir(), _UPLOADS)


def storage(bench: Bench) -> None:
    _on_stores(bench, "4 files", bench.table(), with_default=True)
    many = tables.generated(bench.folder / "many", tables.strings(20), [bench.rows // 2000] * 2000)
    _on_stores(bench, "2,000 files", many)


def large_file(bench: Bench) -> None:
    spark, table = bench.spark, tables.joined(bench.folder / "large-file", bench.table(), 400 * bench.rows)
    race, models = partial(report_race, stop=spark.sparkContext.cancelAllJobs), bench.small_trees()
    for store, path in _uploaded(spark, table):
        place, fit = f"on {store}, one large file", partial(CGDTClassifier(**BASE).fit_parquet, spark, path)
        race(f"score {place}", *bench.scorings(*models, path, f"{path}-scored"), _SCORING_TARGET)
        race(f"the plain tree {place}", fit, partial(_fit_mllib, spark, path), _FIT_TARGET)
        spark.catalog.clearCache()  # a stopped fit leaves its rows behind
        for rows in spark.sparkContext._jsc.getPersistentRDDs().values():
            rows.unpersist(True)


def _uploaded(spark: SparkSession, table: Path) -> Iterator[tuple[str, str]]:
    """Yield each store's name, and the table's path there."""
    if not _roots():
        print("HDFS and S3A are skipped: they need scripts/servers", file=sys.stderr)
    for store, root in _roots().items():
        _upload(spark, table / "train", f"{root}/{table.name}")
        yield store, f"{root}/{table.name}"


def _on_stores(bench: Bench, layout: str, table: Path, with_default: bool = False) -> None:
    spark = bench.spark
    for store, path in _uploaded(spark, table):
        place, fit = f"on {store}, {layout}", partial(CGDTClassifier(**BASE).fit_parquet, spark, path)
        default = Row(f"the default tree {place}", partial(CGDTClassifier().fit_parquet, spark, path))
        rows = [*[default] * with_default, Row(f"the plain tree {place}", fit, _FIT_TARGET)]
        *_, ours, peer = bench.compare(rows, partial(_fit_mllib, spark, path))
        bench.compare_scoring(
            f"score {place}", ours.result, peer.result, path, f"{path}-scored", target=_SCORING_TARGET
        )
        if with_default:
            name = f"score {place}, into 8 partitions"
            bench.compare_scoring(
                name, ours.result, peer.result, path, f"{path}-partitioned", ["c4"], _SCORING_TARGET
            )


def _fit_mllib(spark: SparkSession, path: str) -> object:
    return peers.fit_raw(spark.read.parquet(path), peers.fit_mllib)
