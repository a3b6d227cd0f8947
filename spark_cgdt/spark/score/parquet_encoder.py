"""Encodes batches as Parquet files, with an open file for each partition."""

import sys
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from spark_cgdt.spark.score.layout import PartitionKey
from spark_cgdt.spark.score.writer_options import CAN_WRITE_METADATA, WriterOptions

_MAX_OPEN_FILES = 64
_MAX_OPEN_FULL_FILES = 4  # the open files together, which may be in memory, are no larger than this many
_ROWS_PER_PAGE_CHECK = 8192


class _OpenFile:
    def __init__(self, sink: pa.NativeFile, schema: pa.Schema, options: WriterOptions) -> None:
        self.sink = sink
        self.schema = schema
        self.free_rows = options.max_rows_per_file or sys.maxsize
        self._writer = pq.ParquetWriter(
            sink,
            schema,
            compression=options.compression,
            use_deprecated_int96_timestamps=options.uses_int96,
            # Without Arrow's own schema, readers see dictionary-encoded columns as plain strings.
            store_schema=False,
            # Readers skip such a column by its dictionary, and its minimum and maximum are slow to compute.
            write_statistics=[field.name for field in schema if not pa.types.is_dictionary(field.type)],
            write_batch_size=_ROWS_PER_PAGE_CHECK,
        )
        if CAN_WRITE_METADATA:
            self._writer.add_key_value_metadata(options.footer_metadata)

    def write_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows that exceed the file's row limit."""
        row_count = min(len(batch), self.free_rows)
        self._writer.write_batch(batch.slice(0, row_count))
        self.free_rows -= row_count
        return batch.slice(row_count)

    def close(self) -> pa.NativeFile:
        self._writer.close()
        self.sink.close()
        return self.sink


def encode_files(
    keyed_batches: Iterable[tuple[PartitionKey, pa.RecordBatch]],
    create_sink: Callable[[PartitionKey], pa.NativeFile],
    max_file_bytes: int,
    options: WriterOptions,
) -> Iterator[tuple[PartitionKey, pa.NativeFile]]:
    """Yield each file's partition and its sink, once that is closed."""
    open_files: dict[PartitionKey, _OpenFile] = {}
    max_open_bytes = _MAX_OPEN_FULL_FILES * max_file_bytes
    for key, batch in keyed_batches:
        if key in open_files and open_files[key].schema != batch.schema:
            yield key, open_files.pop(key).close()
        while len(batch):
            if key not in open_files:
                open_files[key] = _OpenFile(create_sink(key), batch.schema, options)
            batch = open_files[key].write_rows(batch)
            if open_files[key].free_rows == 0 or open_files[key].sink.tell() >= max_file_bytes:
                yield key, open_files.pop(key).close()
        # Batches arrive grouped by partition, so the least recently opened file is not needed soon.
        while len(open_files) > _MAX_OPEN_FILES or _count_bytes(open_files.values()) > max_open_bytes:
            oldest_key = next(iter(open_files))
            yield oldest_key, open_files.pop(oldest_key).close()
    for key, file in open_files.items():
        yield key, file.close()


def _count_bytes(files: Iterable[_OpenFile]) -> int:
    return sum(file.sink.tell() for file in files)
