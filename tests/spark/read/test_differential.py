"""Compares rows with Spark's reader and files with Spark's writer, on randomly drawn tables and settings."""

import contextlib
import datetime
import logging
import random
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_cgdt import CGDTClassificationModel, CGDTClassifier
from tests.helpers import fit
from tests.spark.tables import configured, write

TIMESTAMPS = [datetime.datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime.datetime(2024, 3, 31, 2, 30)]
COLUMN_TYPES = {
    "flag": (pa.bool_(), [True, False]),
    "tiny": (pa.int8(), [-128, 0, 127]),
    "big": (pa.int64(), [-(2**63), 7, 2**53 + 1]),
    "single": (pa.float32(), [0.5, float("inf")]),
    "real": (pa.float64(), [-1e308, 0.1]),
    "money": (pa.decimal128(7, 2), [Decimal("0.10"), Decimal("-7.25")]),
    "name": (pa.string(), ["", "é", "a/b=c %"]),
    "day": (pa.date32(), [datetime.date(1000, 3, 1), datetime.date(2024, 2, 29)]),
    "instant": (pa.timestamp("us", "UTC"), TIMESTAMPS),
    "local_time": (pa.timestamp("us"), TIMESTAMPS),
    "tags": (pa.list_(pa.int32()), [[], [1, None]]),
}
DIRECTORIES = [
    [""],
    ["p=1", "p=2", "p=__HIVE_DEFAULT_PARTITION__"],
    ["p=a%2Fb/q=2024-01-01", "p=c/q=1999-12-31"],
]
SETTINGS = {
    "spark.sql.parquet.compression.codec": ["zstd", "gzip", "uncompressed", "lz4_raw"],
    "spark.sql.files.maxRecordsPerFile": ["7"],
    "spark.sql.parquet.outputTimestampType": ["TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"],
    "spark.sql.sources.partitionOverwriteMode": ["dynamic"],
    "spark.sql.session.timeZone": ["Asia/Tokyo"],
    "spark.sql.parquet.datetimeRebaseModeInRead": ["LEGACY"],
    "spark.sql.parquet.datetimeRebaseModeInWrite": ["LEGACY"],
    "spark.sql.parquet.inferTimestampNTZ.enabled": ["false"],
}
CONDITIONS = [
    *[None] * 3,
    "x = 'a' OR x IS NULL",
    "id * 2 % 3 = 0",
    "x != 'a' AND pmod(hash(*), 3) < 2",
    "x != 'a' AND _metadata.file_name LIKE '0%'",
]


@pytest.fixture(scope="module")
def model(spark):
    return CGDTClassificationModel(fit({"x": list("abc") * 9, "label": list("yny") * 9}, algorithm="id3"))


def write_random_table(generator, directory):
    """Return the names of the columns. Files differ in their columns' order, presence and encoding."""
    names = generator.sample(list(COLUMN_TYPES), 3)
    directories = generator.choice(DIRECTORIES)
    for file_index in range(4):
        columns = {
            "id": range(100 * file_index, 100 * file_index + 20),
            "x": generator.choices(["a", "b", "c", None], k=20),
            "label": generator.choices("yn", k=20),
        }
        for name in generator.sample(names, generator.choice([2, 3]) if file_index < 3 else 3):
            data_type, values = COLUMN_TYPES[name]
            columns[name] = pa.array(generator.choices([*values, None], k=20), data_type)
        write(
            pa.table(columns),
            directory / directories[file_index % len(directories)] / f"{file_index}.parquet",
            use_dictionary=generator.random() < 0.5,
            row_group_size=generator.choice([6, 100]),
            compression=generator.choice(["none", "snappy", "zstd"]),
        )
    return names


def describe_files(directory, column_names):
    """Return what must equal Spark's output: partitions, codecs, the columns' types and the calendar."""
    descriptions = set()
    for path in Path(directory).rglob("*.parquet"):
        footer = pq.read_metadata(path)
        if footer.num_rows:
            schema = footer.schema.to_arrow_schema()
            types = tuple(
                (name, str(schema.field(name).type)) for name in schema.names if name in column_names
            )
            codec = footer.row_group(0).column(0).compression
            is_legacy = b"org.apache.spark.legacyDateTime" in footer.metadata and "day" in schema.names
            version = footer.metadata[b"org.apache.spark.version"]
            descriptions.add((str(path.parent.relative_to(directory)), codec, types, is_legacy, version))
    return descriptions


def collect_as_json(frame):
    return Counter(row[0] for row in frame.selectExpr("to_json(struct(*))", "hash(*)").collect())


@pytest.mark.parametrize("seed", range(10))
def test_rows_and_files_equal_sparks(spark, model, place, seed):
    generator = random.Random(f"{seed} {place.path.startswith('viewfs')}")
    names = write_random_table(generator, place.folder / "in")
    condition = generator.choice(CONDITIONS)
    partition_by = generator.choice([[], ["x"], [name for name in names[:1] if name != "tags"]])
    settings = {key: generator.choice(SETTINGS[key]) for key in generator.sample(list(SETTINGS), 2)}

    with contextlib.ExitStack() as stack:
        for key, value in settings.items():
            stack.enter_context(configured(spark, key, value))
        model.score_parquet(
            spark, f"{place.path}/in", f"{place.path}/actual", where=condition, partition_by=partition_by
        )
        frame = spark.read.parquet(f"{place.path}/in", mergeSchema=True).where(condition or "true")
        frame.write.parquet(f"{place.path}/expected", partitionBy=partition_by or None)
        assert model.evaluate(frame).rows == frame.count()
        expected = spark.read.parquet(f"{place.path}/expected")
        actual = spark.read.parquet(f"{place.path}/actual").select(expected.columns)
        assert actual.schema == expected.schema
        assert collect_as_json(actual) == collect_as_json(expected)

    assert describe_files(place.folder / "actual", frame.columns) == describe_files(
        place.folder / "expected", frame.columns
    )
    max_rows = int(settings.get("spark.sql.files.maxRecordsPerFile", 80))
    assert all(
        pq.read_metadata(path).num_rows <= max_rows for path in place.folder.glob("actual/**/*.parquet")
    )


@pytest.mark.compat
def test_timestamps_before_1970_read_back_in_pyarrow(spark, model, tmp_path):
    table = pa.table({"x": ["a", "b"], "instant": pa.array(TIMESTAMPS, pa.timestamp("us", "UTC"))})
    model.score_parquet(spark, write(table, tmp_path / "in" / "0.parquet"), tmp_path / "out")
    actual = pq.read_table(tmp_path / "out", coerce_int96_timestamp_unit="us").sort_by("x")
    assert actual["instant"].cast(pa.timestamp("us")).to_pylist() == TIMESTAMPS


@pytest.mark.compat
@pytest.mark.parametrize(
    ("key", "value", "part"),
    [
        ("parquet.a.setting.of.a.later.release", "1", "writer"),
        ("spark.sql.parquet.fieldId.read.enabled", "true", "reader"),
        ("spark.sql.files.ignoreMissingFiles", "true", "reader"),
        ("parquet.block.size", "1000000", "writer"),
        ("parquet.encryption.key.list", "a:secret", "writer"),
    ],
)
def test_an_unhandled_setting_selects_spark_and_is_logged(
    spark, model, tmp_path, taking, caplog, key, value, part
):
    source = write(pa.table({"x": list("abc")}), tmp_path / "in" / "0.parquet")
    with configured(spark, key, value), caplog.at_level(logging.DEBUG), taking("spark"):
        caplog.clear()
        assert model.score_parquet(spark, source, tmp_path / "out").rows == 3
        log_text = caplog.text
    assert f"Using Spark's Parquet {part}, because of the setting {key}" in log_text
    assert "a:secret" not in log_text


def test_a_column_default_fills_older_files(spark, model, tmp_path):
    spark.sql(f"CREATE TABLE defaults (id long) USING parquet LOCATION '{tmp_path}/in'")
    try:
        spark.sql("INSERT INTO defaults VALUES (0)")
        spark.sql("ALTER TABLE defaults ADD COLUMN (x string DEFAULT 'b')")
        spark.sql("INSERT INTO defaults VALUES (1, 'a')")
        model.score_parquet(spark, tmp_path / "in", tmp_path / "out")
    finally:
        spark.sql("DROP TABLE defaults")
    actual = pq.read_table(tmp_path / "out").sort_by("id").select(["x", "prediction"])
    assert actual.to_pydict() == {"x": ["b", "a"], "prediction": ["n", "y"]}


@pytest.mark.compat
def test_a_repeated_path_counts_each_time(spark, model, tmp_path):
    path = write(pa.table({"x": list("abc"), "label": list("yny")}), tmp_path / "in" / "0.parquet")
    assert model.evaluate(spark.read.parquet(path, path, path)).rows == 9
    assert CGDTClassifier().fit_parquet(spark, f"{tmp_path}/{{in,in}}").tree.n_rows == (
        spark.read.parquet(f"{tmp_path}/{{in,in}}").count()
    )


def test_files_that_differ_in_a_type_keep_their_added_columns(spark, model, place):
    write(
        pa.table({"x": ["a"], "count": pa.array([1], pa.int32())}), place.folder / "in" / "p=1" / "0.parquet"
    )
    write(pa.table({"x": ["b"], "count": [2**40], "added": [0.5]}), place.folder / "in" / "p=2" / "1.parquet")
    model.score_parquet(spark, f"{place.path}/in", f"{place.path}/out")
    actual = pq.read_table(place.folder / "out").sort_by("x").select(["count", "added", "p"])
    assert actual.to_pydict() == {"count": [1, 2**40], "added": [None, 0.5], "p": [1, 2]}
