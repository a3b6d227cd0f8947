"""Scoring as a nightly job does it: some rows, some columns, in partitions, and watched for drift."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_cgdt import CGDTClassificationModel, CGDTClassifier
from spark_cgdt.core.errors import DataError, ParamError, PathError, SchemaError
from spark_cgdt.spark.read.filtering import filtered
from spark_cgdt.spark.read.opening import open_parquet
from spark_cgdt.spark.score.watching import DriftError
from tests.customers import customers, local_tree
from tests.helpers import fit
from tests.spark.tables import configured

ROWS = customers(400).assign(
    id=range(400), day=["2027-01-01", "2027-01-02"] * 200, fee=np.linspace(0, 1, 400)
)
ROWS["shop"] = ["a/b", "x=1 %", None, "é", "B"] * 80
MODEL = local_tree(customers())


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    ROWS.to_parquet(folder := tmp_path_factory.mktemp("days") / "table", partition_cols=["day"], index=False)
    return str(folder)


@pytest.fixture
def score(spark, days):
    return lambda output, source=days, **how: CGDTClassificationModel(MODEL).score_parquet(
        spark, source, output, **how
    )


@pytest.mark.compat
@pytest.mark.parametrize(
    ("where", "n_files"),
    [
        ("day = '2027-01-02'", 1),
        ("day < '2027-01-02' AND (upper(`shop`) = 'B' OR shop IS NULL) AND calls != 2", 1),
        ("fee > 0.5", None),
        ("calls > 2 AND rand(1) < 0.5", None),
        ("calls > 99", None),
    ],
)
def test_a_condition_keeps_the_rows_that_spark_would(spark, days, score, tmp_path, where, n_files):
    table = filtered(open_parquet(spark, days), where)
    assert (len(table.listed) if table.files_are_the_table else None) == n_files
    score(tmp_path / "out", where=where, keep_cols=["ID"])
    found = pd.read_parquet(tmp_path / "out").sort_values("id")
    assert list(found) == ["id", "prediction", "probability"]
    assert found.id.tolist() == sorted(row.id for row in spark.read.parquet(days).where(where).collect())
    assert found.prediction.tolist() == MODEL.predict(ROWS)[found.id].tolist()


@pytest.mark.compat
def test_partitions_are_sparks_own_and_replace_the_old_ones(spark, days, score, place, tmp_path_factory):
    theirs = tmp_path_factory.mktemp("theirs") / "out"
    spark.read.parquet(days).write.partitionBy("day", "shop").parquet(str(theirs))
    score(f"{place.path}/out", partition_by=["prediction"])
    score(
        f"{place.path}/out",
        partition_by=["day", "shop"],
        keep_cols=["id"],
        overwrite=True,
        overwrite_mode="table",
    )
    folders = [
        {one.parent.relative_to(top) for one in top.rglob("*.parquet")}
        for top in (place.folder / "out", theirs)
    ]
    assert folders[0] == folders[1]
    found = spark.read.parquet(f"{place.path}/out").orderBy("id").collect()
    assert [(row.shop, row.prediction) for row in found] == list(
        zip(pa.array(ROWS.shop).to_pylist(), MODEL.predict(ROWS), strict=True)
    )


def test_one_days_rows_do_not_replace_the_other_days(score, tmp_path):
    score(tmp_path / "out", partition_by=["day"])
    with pytest.raises(PathError, match="would delete its partition day=2027-01-01"):
        score(tmp_path / "out", partition_by=["day"], where="day = '2027-01-02'", overwrite=True)
    with pytest.raises(ParamError, match="cannot use the condition 'dya = 1'"):
        score(tmp_path / "out", where="dya = 1", overwrite=True)
    assert len(pd.read_parquet(tmp_path / "out")) == 400


@pytest.mark.parametrize("where", [None, "fee >= 0"], ids=["files", "spark"])
def test_a_broken_feed_warns_or_publishes_nothing(score, tmp_path, caplog, where):
    pq.write_table(
        pa.table(ROWS).drop_columns("plan").append_column("plan", pa.nulls(400, pa.string())),
        tmp_path / "broken",
    )
    assert not any(one.is_large for one in score(tmp_path / "out", max_drift=0.1, where=where).drift)
    with pytest.raises(DriftError, match=r"column 'plan' \(PSI \d+.*100.0% missing against 0.0%"):
        score(tmp_path / "out", tmp_path / "broken", overwrite=True, max_drift=0.25, where=where)
    assert pd.read_parquet(tmp_path / "out").plan.notna().all()
    assert "Large drift" not in caplog.text
    assert score(tmp_path / "out", tmp_path / "broken", overwrite=True, where=where).drift[0].column == "plan"
    assert "Large drift from training in column 'plan'" in caplog.text


def read_with_every_engine(spark, place):
    """Return the table's (day, id) pairs, on which Spark, pandas and DuckDB must agree."""
    directory = place.folder / "out"
    frames = [
        spark.read.parquet(f"{place.path}/out").select("day", "id").toPandas(),
        pd.read_parquet(directory),
        duckdb.sql(f"FROM read_parquet('{directory}/**/*.parquet', hive_partitioning = true)").df(),
    ]
    by_spark, *others = (sorted(zip(frame.day.astype(str), frame.id, strict=True)) for frame in frames)
    assert others == [by_spark, by_spark]
    return by_spark


@pytest.mark.compat
@pytest.mark.parametrize("condition", ["true", "fee >= 0"], ids=["files", "spark"])
def test_the_partitions_mode_adds_and_replaces_only_its_own(spark, score, place, condition):
    def score_day(day, max_id):
        where = f"day = '{day}' AND id < {max_id} AND {condition}"
        score(
            f"{place.path}/out",
            overwrite=True,
            overwrite_mode="partitions",
            partition_by=["day"],
            where=where,
        )

    score_day("2027-01-01", 4)
    score_day("2027-01-02", 400)
    score_day("2027-01-02", 3)
    score_day("2027-01-03", 400)  # it has no rows

    assert read_with_every_engine(spark, place) == [("2027-01-01", 0), ("2027-01-01", 2), ("2027-01-02", 1)]
    assert [path.name for path in place.folder.iterdir()] == ["out"]


def test_a_dynamic_session_means_the_partitions_mode(spark, score, tmp_path):
    score(tmp_path / "out", partition_by=["day"])
    ROWS[:1].to_parquet(tmp_path / "today.parquet")
    options = {"overwrite": True, "partition_by": ["day"]}
    with pytest.raises(PathError, match="--overwrite-mode"):
        score(tmp_path / "out", tmp_path / "today.parquet", **options)
    with configured(spark, "spark.sql.sources.partitionOverwriteMode", "dynamic"):
        score(tmp_path / "out", tmp_path / "today.parquet", **options)
        assert len(pd.read_parquet(tmp_path / "out")) == 201
        score(tmp_path / "out", tmp_path / "today.parquet", overwrite_mode="table", **options)
    assert len(pd.read_parquet(tmp_path / "out")) == 1


def test_an_empty_result_replaces_only_an_empty_table(score, place):
    for where in ("id < 0", "id < 0", None):
        score(f"{place.path}/out", where=where, overwrite=True)
    with pytest.raises(DataError, match=r"no rows, so the rows in .* were not replaced"):
        score(f"{place.path}/out", where="id < 0", overwrite=True, overwrite_mode="table")
    assert len(pd.read_parquet(place.folder / "out")) == 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overwrite_mode": "partitions"}, "needs partition_by"),
        ({"overwrite_mode": "dynamic"}, "one of 'table'"),
    ],
)
def test_a_bad_overwrite_mode_is_refused(score, tmp_path, options, message):
    with pytest.raises(ParamError, match=message):
        score(tmp_path / "out", overwrite=True, **options)


def test_a_table_that_is_being_replaced_is_not_read(spark, score, place):
    score(f"{place.path}/in", partition_by=["day"], keep_cols=list(ROWS))
    (place.folder / "in" / "_REPLACING").touch()
    for path in (f"{place.path}/in", f"{place.path}/in/day=2027-01-01", f"{place.path}/i*"):
        with pytest.raises(PathError, match="is marked _REPLACING"):
            CGDTClassifier().fit_parquet(spark, path)
    with pytest.raises(PathError, match="is marked _REPLACING"):
        CGDTClassifier().fit(spark.read.parquet(f"{place.path}/in"))


def test_exempt_columns_are_reported_but_fail_nothing(spark, tmp_path):
    day_index = np.arange(4200) % 14
    table = pd.DataFrame({"day": day_index, "weekend": day_index % 7 >= 5, "x": np.linspace(0, 1, 4200)})
    table["date"] = pd.to_datetime(day_index, unit="D").date
    table["label"] = table.x + 0.3 * table.weekend > 0.7
    table.to_parquet(tmp_path / "in.parquet")

    def score_with(features, **options):
        model = CGDTClassificationModel(fit(table, feature_cols=features))
        return model.score_parquet(
            spark, tmp_path / "in.parquet", tmp_path / "out", True, max_drift=0.25, **options
        )

    with pytest.raises(DriftError, match=r"'weekend'.*--drift-exclude-cols"):
        score_with(["weekend", "x"], where="day = 5 AND 'weekend' != ''")
    with pytest.raises(SchemaError, match="no column 'weekned'"):
        score_with(["weekend", "x"], drift_exclude_cols=["weekned"])
    for features, options in [
        (["weekend", "x"], {"where": "day = 5", "drift_exclude_cols": ["Weekend"]}),
        (["weekend", "x"], {"where": "weekend"}),
        (["date", "x"], {"where": "day = 5"}),
        (["weekend", "x"], {"where": "day = 5", "partition_by": ["weekend"]}),
    ]:
        drifts = {drift.column: drift for drift in score_with(features, **options).drift}
        assert (drifts[features[0]].is_large, drifts[features[0]].is_exempt) == (True, True)
        assert not drifts["x"].is_exempt
