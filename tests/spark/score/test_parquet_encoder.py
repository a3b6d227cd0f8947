"""Every row reaches one file of its partition, whatever limits close files early."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_cgdt.spark.score.parquet_encoder import encode_files
from spark_cgdt.spark.score.writer_options import WriterOptions


@pytest.mark.parametrize(
    ("partition_count", "max_rows", "max_bytes", "expected_file_count"),
    [(64, None, 10**6, 64), (65, None, 10**6, None), (2, 25, 10**6, 4), (2, 30, 10**6, 2), (2, None, 1, 6)],
)
def test_rows_are_split_over_files(partition_count, max_rows, max_bytes, expected_file_count):
    ids = np.arange(3 * partition_count * 10).reshape(3, partition_count, 10)
    batches = [((key,), pa.record_batch({"id": ids[step, key]})) for step, key in np.ndindex(ids.shape[:2])]
    options = WriterOptions("snappy", max_rows, False, {})

    files = list(encode_files(batches, lambda _: pa.BufferOutputStream(), max_bytes, options))

    actual = defaultdict(list)
    for (key,), sink in files:
        file_ids = pq.read_table(pa.BufferReader(sink.getvalue()))["id"].to_pylist()
        assert 0 < len(file_ids) <= (max_rows or 30)
        actual[key] += file_ids
    assert actual == {key: ids[:, key].ravel().tolist() for key in range(partition_count)}
    assert len(files) == expected_file_count if expected_file_count else len(files) > partition_count
