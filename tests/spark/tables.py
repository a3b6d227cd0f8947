"""Puts Arrow tables where Spark reads them, and compares what comes back."""

import contextlib

import pyarrow.parquet as pq
from chispa import assert_df_equality


def write(table, path, **options):
    """Write one Parquet file, and return its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return str(path.parent)


def stored(spark, table, folder):
    """Return the table as a DataFrame whose rows come through Spark, and as a folder."""
    path = write(table, folder / "table" / "part.parquet")
    return spark.read.parquet(path).coalesce(1), path


@contextlib.contextmanager
def configured(spark, key, value):
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        if before is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, before)


def learned(tree):
    """Return all that a tree took from its rows: its nodes, and the values of unused columns too."""
    return tree.fingerprint, tree.n_rows, [(feature.name, feature.values) for feature in tree.features]


def assert_same_rows(found, expected):
    """Compare frames whatever their row order and column names, which chispa would take for SQL."""
    assert found.columns == expected.columns
    plain = [f"c{place}" for place in range(len(found.columns))]
    found, expected = (frame.toDF(*plain).coalesce(1).orderBy(plain[0]) for frame in (found, expected))
    assert_df_equality(found, expected, ignore_nullable=True, ignore_metadata=True, allow_nan_equality=True)
