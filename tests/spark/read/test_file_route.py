"""Files that executors decode give exactly the rows of Spark's reader, or are handed over to it."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_cgdt import CGDTClassifier
from spark_cgdt.core.errors import DataError, PathError, SchemaError
from spark_cgdt.spark.read.opening import open_parquet
from spark_cgdt.spark.read.parquet import ParquetReader
from spark_cgdt.spark.read.splits import Split
from spark_cgdt.spark.run import jobs
from spark_cgdt.spark.score.evaluation import evaluate
from tests.helpers import fit, mixed_table
from tests.spark.tables import assert_same_rows, configured, learned, stored, write

DAYS = [datetime.date(1000, 3, 1), datetime.date(1582, 10, 4), datetime.date(2024, 2, 29), None]
MOMENTS = [datetime.datetime(1500, 1, 2, 3), datetime.datetime(1969, 12, 31, 23, 59, 59, 999_000)]
MOMENTS += [datetime.datetime(2300, 3, 31, 2, 30), None]


def rows(first=0, **columns):
    """Four rows. The key comes first, for sorting, and the label stands before the features."""
    return pa.table({"id": range(first, first + 4), "label": list("abca"), **columns})


def partitioned(*folders, **columns):
    def lay_out(spark, root):
        for part, folder in enumerate(folders):
            write(rows(4 * part, **columns), root / folder / "part.parquet")

    return lay_out


def files(*tables, **options):
    def lay_out(spark, root):
        for part, table in enumerate(tables):
            write(table, root / f"{part}.parquet", **options)

    return lay_out


def with_hidden_files(spark, root):
    names = [
        "a b%20+é;#.parquet",
        "no-ending",
        "_hidden.parquet",
        ".hidden.parquet",
        "_temporary/0/a.parquet",
    ]
    for part, name in enumerate(names):
        write(rows(4 * part, x=[part] * 4), root / name)
    (root / "_SUCCESS").touch()


def in_the_old_calendar(spark, root):
    frame = spark.sql(
        "SELECT * FROM VALUES (0, 'a', DATE'1000-03-01'), (1, 'b', DATE'2020-01-01') t(id, label, x)"
    )
    with configured(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY"):
        frame.coalesce(1).write.parquet(str(root))


def beside_partitions(spark, root):
    partitioned("p=u", "p=v", x=[1, 2, 3, 4])(spark, root)
    write(rows(8, x=[5, 6, 7, 8], p=list("uuvv")), root / "z.parquet")


def with_summaries(spark, root):
    files(rows(x=[1, 2, 3, 4]))(spark, root)
    pq.read_metadata(root / "0.parquet").write_metadata_file(root / "_metadata")


def far_off_int96(spark, root):
    frame = spark.range(0, 2, 1, 1).selectExpr(
        "id", "string(id) label", "timestamp_micros(id * 9089380393200000000) x"
    )
    frame.write.parquet(str(root))


PLAIN_TYPES = rows(
    flag=[True, False, None, True],
    byte=pa.array([-128, 127, 0, None], pa.int8()),
    short=pa.array([-32768, 1, 0, None], pa.int16()),
    long=[-(2**63), 2**63 - 1, 2**53 + 1, None],
    single=pa.array([0.1, float("inf"), float("nan"), None], pa.float32()),
    double=[0.1, -1e308, 5e-324, None],
    cents=pa.array([Decimal("0.10"), Decimal("-7.25"), Decimal(0), None], pa.decimal128(5, 2)),
    vast=pa.array([Decimal(10**27), Decimal(10**27 + 1), Decimal("1e-10"), None], pa.decimal128(38, 10)),
    text=pa.array(["", "é", "\0", None], pa.large_string()),
    coded=pa.array(["x", "y", "x", None]).dictionary_encode(),
    day=DAYS,
    milli=pa.array(MOMENTS, pa.timestamp("ms", "UTC")),
    zoned=pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")),
    local=pa.array(MOMENTS, pa.timestamp("us")),
    local_milli=pa.array(MOMENTS, pa.timestamp("ms")),
)
UNSIGNED = {f"u{bits}": pa.array([0, 1, 2**bits - 1, None], f"uint{bits}") for bits in (8, 16, 32, 64)}
ESCAPED = ["a%2Fb%3Dc", "100%25 +%2541", "007", "__HIVE_DEFAULT_PARTITION__"]
NUMBERED = ["n=-1/d=2024-02-29", "n=007/d=1000-03-01", f"n={ESCAPED[-1]}/d={ESCAPED[-1]}"]
LAYOUTS = {
    "plain types": (files(PLAIN_TYPES), "files"),
    "int96": (
        files(rows(x=pa.array(MOMENTS, pa.timestamp("us", "UTC"))), use_deprecated_int96_timestamps=True),
        "files",
    ),
    "unsigned": (files(rows(**UNSIGNED)), "spark"),
    "durations": (files(rows(x=pa.array([1, 2, 3, None], pa.duration("ms")))), "spark"),
    "old calendar": (in_the_old_calendar, "spark"),
    "escaped partitions": (partitioned(*(f"p={text}" for text in ESCAPED)), "files"),
    "whole and date partitions": (partitioned(*NUMBERED), "files"),
    "fractional partitions": (partitioned("p=1.50", "p=2"), "spark"),
    "partition also in the file": (partitioned("p=u", "p=v", p=list("wxyz")), "spark"),
    "hidden files and odd names": (with_hidden_files, "files"),
    "reordered and added columns": (
        files(rows(x=[1, 2, 3, 4]), rows(4, y=list("pqrs"), x=[5, 6, 7, 8]).select([3, 2, 1, 0])),
        "files",
    ),
    "absent column": (files(rows(x=[1, 2, 3, 4]), rows(4)), "files"),
    "file beside partitions": (beside_partitions, "spark"),
    "summary file": (with_summaries, "files"),
    "json": (files(rows(x=pa.array(['"a"', "1", "{}", None], pa.json_()))), "files"),
    "far-off int96": (far_off_int96, "spark"),
    "letter case": (files(rows(x=[1, 2, 3, 4]), rows(4, X=[5, 6, 7, 8])), "spark"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_evaluate_and_score_see_sparks_rows(spark, place, taking, layout):
    lay_out, route = LAYOUTS[layout]
    root, output = f"{place.path}/a table é%41+#", f"{place.path}/the scores é%41+#"
    lay_out(spark, place.folder / "a table é%41+#")
    frame = spark.read.parquet(root, mergeSchema=layout != "letter case")
    table, names = frame.toArrow(), frame.drop("id", "label").columns
    # As categories, the columns leave every distinct value in the model.
    expected = fit(table, algorithm="id3", feature_cols=names, categorical_cols=names)
    with taking(route):
        model = CGDTClassifier(algorithm="id3", featureCols=names, categoricalCols=names).fit_parquet(
            spark, root
        )
    assert learned(model.tree) == learned(expected)
    with taking(route):
        assert evaluate(model.tree, open_parquet(spark, root)) == expected.evaluate(table)
    with taking(route), configured(spark, "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"):
        assert model.score_parquet(spark, root, output).rows == len(table)
    found = spark.read.parquet(output).toArrow().sort_by("id")
    assert found["prediction"].to_pylist() == expected.predict(found).tolist()
    assert (
        found.select(table.column_names).cast(table.schema).equals(table.sort_by("id"))
        or layout == "plain types"
    )
    if layout == "plain types":  # whose NaN equals nothing
        assert_same_rows(spark.read.parquet(output).drop("prediction", "probability"), frame)


@pytest.fixture(scope="module")
def model(spark, tmp_path_factory):
    path = write(rows(x=list("pqrp")), tmp_path_factory.mktemp("small") / "part.parquet")
    return CGDTClassifier(algorithm="id3", featureCols=["x"]).fit_parquet(spark, path)


@pytest.mark.parametrize("zone", ["UTC", None])
@pytest.mark.parametrize("nested", [{}, {"list": [[1]] * 4}], ids=["files", "spark"])
def test_nanoseconds_are_read_to_the_microsecond(spark, place, zone, nested):
    ticks = pa.array([-1, 2, 1_700_000_000_123_456_789, None], pa.timestamp("ns", zone))
    write(rows(x=ticks, **nested), place.folder / "in" / "part.parquet")
    classifier = CGDTClassifier(algorithm="id3", featureCols=["x"], categoricalCols=["x"])
    with configured(spark, "spark.sql.session.timeZone", "America/New_York"):
        model = classifier.fit_parquet(spark, f"{place.path}/in")
        model.score_parquet(spark, f"{place.path}/in", f"{place.path}/out")
    assert model.tree.features[0].values == (-1, 0, 1_700_000_000_123_456)
    scored = spark.read.parquet(f"{place.path}/out").toArrow().sort_by("id")
    assert scored["x"].cast(pa.int64()).to_pylist() == [-1, 0, 1_700_000_000_123_456, None]
    assert scored["prediction"].to_pylist() == list("abca")
    assert spark.conf.get("spark.sql.legacy.parquet.nanosAsLong") == "false"


@pytest.mark.parametrize("row_group_size", [70_001, None])
def test_tasks_that_share_a_file_read_each_row_once(spark, tmp_path, taking, row_group_size):
    noise = np.random.default_rng(0).random(200_003)
    table = pa.table({"id": np.arange(len(noise)), "x": noise, "label": noise > 0.3})
    path = write(table, tmp_path / "in" / "part.parquet", row_group_size=row_group_size)
    assert open_parquet(spark, path).plan_scan(["x"]).n_partitions == 2
    with taking("files"):
        model = CGDTClassifier(algorithm="id3", maxDepth=1).fit_parquet(spark, path)
        model.score_parquet(spark, path, tmp_path / "out")
    assert learned(model.tree) == learned(fit(table, algorithm="id3", max_depth=1))
    assert pq.read_table(tmp_path / "out", columns=table.column_names).sort_by("id").equals(table)


def test_a_stretch_of_a_file_spans_row_groups_and_may_be_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr("spark_cgdt.spark.read.parquet._FEW_ROWS", 0)
    table = mixed_table(1000).select(["shop", "kind", "amount"])
    write(table, tmp_path / "part.parquet", row_group_size=90)
    reader = ParquetReader(
        table.schema, True, None, None, [[Split(str(tmp_path / "part.parquet"), 0.123, 0.9)]]
    )
    starts = []
    for place, batch in enumerate(reader._batches([pa.record_batch({"id": [0]})], 200, 1 << 30)):
        starts.append(batch.start)
        for column in range(3) if place != 1 else ():
            assert (
                batch.column(column).to_pylist()
                == table[column][batch.start :][:200][: 900 - batch.start].to_pylist()
            )
    assert starts == [90, 290, 490, 690, 890]


@pytest.mark.parametrize("staged", [False, True])
def test_floats_that_are_surveyed_first_give_the_same_tree(spark, tmp_path, monkeypatch, staged):
    random, table = np.random.default_rng(0), mixed_table(30_000).drop_columns(["moment", "colour", "w"])
    odd = random.choice([-np.inf, np.inf, np.nan, -0.0, 0.0, 5e-324, 1e300], len(table))
    more = {
        "odd": np.where(table["label"].to_numpy() == "mid", odd, random.normal(size=len(table))),
        "single": random.normal(size=len(table)).astype(np.float32),
        "blank": pa.nulls(len(table), pa.float64()),
        "w": random.integers(0, 3, len(table)),
    }
    table = pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **more})
    path = write(table, tmp_path / "in" / "part.parquet", row_group_size=7000)
    labels, collected = [], jobs.collected
    monkeypatch.setattr(jobs, "collected", lambda frame, job: labels.append(job) or collected(frame, job))
    where = {"stagingDir": str(tmp_path), "handoffRows": 20_000} if staged else {}
    tree = CGDTClassifier(weightCol="w", maxDepth=5, **where).fit_parquet(spark, path).tree
    assert labels[0] == "survey the table"
    assert {"odd", "amount"} <= {feature.name for feature in tree.used_features}
    assert learned(tree) == learned(fit(table, weight_col="w", max_depth=5))


@pytest.mark.parametrize(
    ("marker", "files", "path"),
    [
        ("_delta_log/0.json", "", "sales"),
        ("_delta_log/0.json", "day=1", "sales/day=1"),
        ("_delta_log/0.json", "day=1", "sal*/*/*.parquet"),
        ("_delta_log/0.json", "", "{sales,none}"),
        ("metadata/00001-a.metadata.json", "data", "sales/data"),
        ("metadata/00001-a.metadata.json", "data", "*/data"),
        (".hoodie/hoodie.properties", "2024/01", "sales/2024/01"),
        (".hoodie/hoodie.properties", "2024/01", "sales/2024/01/part.parquet"),
    ],
)
def test_the_files_of_a_table_with_a_log_are_never_read_alone(spark, place, model, marker, files, path):
    write(rows(x=list("pqrp")), place.folder / "sales" / files / "part.parquet")
    (place.folder / "sales" / marker).parent.mkdir()
    (place.folder / "sales" / marker).touch()
    with pytest.raises(PathError, match=r"sales is a (delta|iceberg|hudi) table"):
        model.score_parquet(spark, f"{place.path}/{path}", f"{place.path}/out")
    assert not (place.folder / "out").exists()


def test_a_file_that_fails_its_checksum_is_refused(spark, place):
    spark.range(0, 600, 1, 1).selectExpr("rand(1) x", "id % 2 label").write.parquet(str(place.folder / "in"))
    (file,) = (place.folder / "in").glob("*.parquet")
    content, start = file.read_bytes(), pq.read_metadata(file).row_group(0).column(0).data_page_offset + 2000
    file.write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    with pytest.raises(Exception, match="Checksum"):
        CGDTClassifier().fit_parquet(spark, f"{place.path}/in")


def test_partition_codes_are_scored_as_they_were_learned(spark, place):
    for name, codes in (("old", ["01", "02", "2A"]), ("new", ["01", "02"])):
        for code in codes:
            table = pa.table({"x": [0] * 20, "label": [code == "01"] * 20})
            write(table, place.folder / name / "year=2024" / f"code={code}" / "part.parquet")
    model = CGDTClassifier().fit_parquet(spark, f"{place.path}/old")
    for output, path in enumerate(["new", "new/year=2024/code=01"]):
        model.score_parquet(spark, f"{place.path}/{path}", f"{place.path}/out{output}")
        scored = pq.read_table(place.folder / f"out{output}").to_pylist()
        assert {(row["code"], row["prediction"]) for row in scored} == {("01", True), ("02", False)} - (
            {("02", False)} if output else set()
        )
    with pytest.raises(SchemaError, match="partitionColumnTypeInference"):
        model.transform(spark.read.parquet(f"{place.path}/new"))


def test_a_unique_id_takes_no_more_room_for_being_scored(spark, tmp_path, model):
    ids = np.random.default_rng(0).integers(0, 2**62, 700_000).astype(str)
    table = pa.table({"id": ids, "x": np.resize(list("pqr"), len(ids))})
    model.score_parquet(
        spark, write(table, tmp_path / "in" / "part.parquet", row_group_size=100_000), tmp_path / "out"
    )
    before, after = (
        sum(file.stat().st_size for file in (tmp_path / name).iterdir()) for name in ("in", "out")
    )
    assert after < 1.1 * before


@pytest.mark.parametrize("bad", [b"caf\xe9", b"\xff\xfe", b"\xfe"])
@pytest.mark.parametrize("names", [["x"], ["x", "y", "z"]], ids=["alone", "packed"])
def test_text_that_is_not_utf8_is_refused(spark, tmp_path, names, bad):
    text = pa.array([b"p", bad, b"q", b"p"]).view(pa.string())
    frame, path = stored(spark, rows(**dict.fromkeys(names, text)), tmp_path)
    classifier = CGDTClassifier(featureCols=names)
    with pytest.raises(DataError, match="UTF-8"):
        classifier.fit_parquet(spark, path)
    with pytest.raises(DataError, match="UTF-8"):
        classifier.fit(frame)


def test_labels_that_are_not_utf8_are_refused(spark, tmp_path, model):
    table = pa.table({"x": ["p", "q"], "label": pa.array([b"a", b"caf\xe9"]).view(pa.string())})
    frame, path = stored(spark, table, tmp_path)
    with pytest.raises(DataError, match="UTF-8"):
        CGDTClassifier().fit_parquet(spark, path)
    with pytest.raises(DataError, match="UTF-8"):
        model.evaluate(frame)


def test_an_empty_table_is_scored_but_not_learned_from_or_evaluated(spark, tmp_path, model):
    frame, path = stored(spark, rows(x=list("pqrp")).slice(0, 0), tmp_path)
    for refused in (
        lambda: CGDTClassifier().fit_parquet(spark, path),
        lambda: CGDTClassifier().fit(frame),
        lambda: evaluate(model.tree, open_parquet(spark, path)),
        lambda: model.evaluate(frame.limit(0)),
    ):
        with pytest.raises(DataError, match="no rows"):
            refused()
    assert model.transform(frame).collect() == []
    assert model.score_parquet(spark, path, tmp_path / "out").rows == 0
    expected = spark.createDataFrame(
        [], f"{frame.schema.simpleString()[:-1]},prediction:string,probability:array<double>>"
    )
    assert_same_rows(spark.read.parquet(str(tmp_path / "out")), expected)
