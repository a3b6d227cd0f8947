"""Decodes Parquet files in executors with pyarrow, which is many times faster than a DataFrame's rows.

Spark lists the files and names the schema. Wherever a file might read differently here than in Spark's
own reader, the task raises HandOver, and the job starts again on that reader.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_cgdt.core.data.blocks import block_rows
from spark_cgdt.core.errors import CGDTError
from spark_cgdt.core.table.columns import Batch
from spark_cgdt.spark.read import checksums
from spark_cgdt.spark.read.crossing import regrouped
from spark_cgdt.spark.read.file_layout import FileLayout, as_spark_reads
from spark_cgdt.spark.read.splits import Split
from spark_cgdt.spark.run.tasks import Batches
from spark_cgdt.storage.direct import OpenFile
from spark_cgdt.storage.files import local_form

# Of a batch, and of one column in it, which is copied several times on its way.
_MOST_BATCH_BYTES, _MOST_COLUMN_BYTES = 96 << 20, 24 << 20
# Each read of a remote store is a round trip, so its columns share a larger buffer.
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES, _MOST_REMOTE_BUFFERS_BYTES = 1 << 16, 4 << 20, 96 << 20
# A file within both limits is decoded at once, and joined with others into one batch.
_SMALL_FILE_BYTES = 4 << 20
_FEW_ROWS = 50_000
# An open column holds a dictionary and a page. Past this much, each batch opens its columns anew.
_MOST_DECODER_BYTES = 128 << 20
# Writers give a dictionary up at this size, and from there on store each value in full.
_DICTIONARY_BYTES, _CODE_BYTES = 1 << 20, 3

Source = Callable[[int, int], pa.Array]  # gives a column's rows from a start to a stop


class HandOver(CGDTError):
    """These files must go through Spark's reader."""


@contextlib.contextmanager
def _handing_over(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each store's client has exception types of its own
        raise HandOver(f"{path}: {error}") from None


class _StoredColumn:
    """One column of some row groups, which is read forward only."""

    def __init__(self, chunks: Iterator[pa.Array], first_row: int, stop_row: int) -> None:
        self._chunks, self._row, self._stop_row = chunks, first_row, stop_row
        self._held = pa.nulls(0)

    def rows(self, start: int, stop: int) -> pa.Array:
        parts = []
        while self._row < stop:
            held = self._held if len(self._held) else next(self._chunks)
            used = min(len(held), stop - self._row)
            if self._row + used > start:
                parts.append(held[max(0, start - self._row) : used])
            self._held, self._row = held[used:] if used < len(held) else pa.nulls(0), self._row + used
        if stop == self._stop_row:
            self._chunks = iter(())  # frees the decoder's buffers for the next column
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


@dataclass(frozen=True, eq=False)
class LazyBatch:
    """Some rows of a file. A column is decoded when it is asked for, so few need be in memory at once."""

    path: str
    sources: Sequence[Source]
    start: int
    num_rows: int

    def column(self, place: int) -> pa.Array:
        with _handing_over(self.path):
            return self.sources[place](self.start, self.start + self.num_rows)


@dataclass(frozen=True, eq=False)
class ParquetReader:
    """An input row has an `id` that indexes `tasks`, or a Split's fields and the file's `content`."""

    schema: pa.Schema  # the wanted columns, as Spark reads them
    plain_times: bool  # whether Spark, as configured, reads dates and timestamps as they are stored
    known: frozenset[str] | None = None  # if set, the lower-case names of all columns that a file may have
    open_remote_file: OpenFile | None = None
    tasks: Sequence[list[Split]] = ()

    def __call__(self, batches: Batches) -> Batches:
        return map(self._decoded, self._batches(batches, block_rows(len(self.schema)), _MOST_BATCH_BYTES))

    def lazily(self, batches: Batches) -> Iterator[Batch]:
        """Read more rows at a time, for a caller that is done with each column before the next."""
        return self._batches(batches, block_rows(-(-len(self.schema) // 2)), 4 * _MOST_BATCH_BYTES)

    def _decoded(self, batch: Batch) -> pa.RecordBatch:
        return pa.record_batch(list(map(batch.column, range(len(self.schema)))), self.schema.names)

    def _batches(self, arrivals: Batches, most_rows: int, most_bytes: int) -> Iterator[Batch]:
        def of_files() -> Iterator[Batch]:
            layouts: list[FileLayout] = []
            for split, file in self._open_splits(arrivals):
                with _handing_over(split.path), file:
                    yield from self._read(split, file, layouts, most_rows, most_bytes)

        for is_decoded, some in itertools.groupby(of_files(), lambda one: isinstance(one, pa.RecordBatch)):
            yield from regrouped(some, most_rows) if is_decoded else some  # noqa: B031 (once)

    def _open_splits(self, batches: Batches) -> Iterator[tuple[Split, pa.NativeFile]]:
        for batch in batches:
            task_ids = batch["id"].to_pylist() if "id" in batch.schema.names else [None] * len(batch)
            for row_index, task_id in enumerate(task_ids):
                if task_id is None:
                    split = Split(*(batch[name][row_index].as_py() for name in ("path", "start", "stop")))
                    yield split, pa.BufferReader(batch["content"][row_index].as_buffer())
                else:
                    yield from ((split, self._open_file(split.path)) for split in self.tasks[task_id])

    def _open_file(self, path: str) -> pa.NativeFile:
        with _handing_over(path):
            return self.open_remote_file(path) if self.open_remote_file else pa.OSFile(local_form(path))

    def _read(
        self, split: Split, source: pa.NativeFile, layouts: list[FileLayout], most_rows: int, most_bytes: int
    ) -> Iterator[Batch]:
        """`layouts` holds that of the last file, which the next one nearly always shares."""
        file = pq.ParquetReader()  # a ParquetFile would take as long to open as a small file to decode
        file.open(source)
        metadata, folder = file.metadata, split.path.rpartition("/")[0]
        if not layouts or not layouts[0].fits(metadata, folder):
            layouts[:] = [FileLayout(metadata, folder, self.schema, self.plain_times, self.known)]
        layout = layouts[0]
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        bounds = np.cumsum([0, *(group.num_rows for group in groups)])
        first, stop = split.rows(bounds)
        if first >= stop:
            return
        few_rows = min(_FEW_ROWS, block_rows(len(self.schema)))  # a sparse wide file is large once decoded
        is_small = bounds[-1] <= few_rows and sum(one.total_byte_size for one in groups) <= _SMALL_FILE_BYTES
        wanted = [] if is_small else [groups[group] for group in _groups_between(bounds, first, stop)]
        chunks = {name: [group.column(place) for group in wanted] for name, place in layout.places.items()}
        if local_path := local_form(split.path):
            spans = (
                [(0, source.size())] if is_small else _spans(chunks, source.size(), metadata.serialized_size)
            )
            checksums.verify(local_path, spans)
        coded = [name for name in layout.texts if is_small or all(map(_has_few_values, chunks[name]))]
        file = pq.ParquetReader()
        file.open(
            source,
            metadata=metadata,
            read_dictionary=[layout.places[name] for name in coded],
            coerce_int96_timestamp_unit="us",
            pre_buffer=False,
            buffer_size=0 if is_small or isinstance(source, pa.BufferReader) else self._buffer_bytes,
        )
        if is_small:
            table = file.read_all(list(layout.places.values()), use_threads=False)[first:stop]
            yield from map(layout.completed, table.to_batches())
            return
        n_rows = self._batch_rows(chunks, most_rows, most_bytes)
        pages = (min(own[0].total_uncompressed_size, 2 * _DICTIONARY_BYTES) for own in chunks.values())
        stays_open = sum(pages) <= _MOST_DECODER_BYTES

        def source_of(field: pa.Field) -> Source:
            if field.name not in layout.places:
                return partial(_repeated, layout.constants[field.name])

            def opened(start: int, stop: int) -> _StoredColumn:
                some = _groups_between(bounds, start, stop)
                decoded = file.iter_batches(n_rows, some, [layout.places[field.name]], use_threads=False)
                arrays = (
                    as_spark_reads(batch[0], field.type, field.name in layout.int96) for batch in decoded
                )
                return _StoredColumn(arrays, int(bounds[some[0]]), stop)

            return opened(first, stop).rows if stays_open else lambda *span: opened(*span).rows(*span)

        sources = list(map(source_of, self.schema))
        for start in range(first, stop, n_rows):
            yield LazyBatch(split.path, sources, start, min(n_rows, stop - start))

    @property
    def _buffer_bytes(self) -> int:
        share = 0 if self.open_remote_file is None else _MOST_REMOTE_BUFFERS_BYTES // len(self.schema)
        return min(_REMOTE_BUFFER_BYTES, max(_BUFFER_BYTES, share))

    def _batch_rows(self, chunks: dict[str, list[pq.ColumnChunkMetaData]], rows: int, n_bytes: int) -> int:
        sizes = [
            max(chunk.total_uncompressed_size / max(chunk.num_values, 1) for chunk in own)
            for own in chunks.values()
        ]
        return max(1, int(min(rows, n_bytes / sum(sizes), _MOST_COLUMN_BYTES / max(sizes))))


def _groups_between(bounds: np.ndarray, start: int, stop: int) -> list[int]:
    return np.flatnonzero((bounds[1:] > start) & (bounds[:-1] < stop)).tolist()


def _has_few_values(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether a column is stored as codes. Read as such, any other would grow a dictionary without end."""
    return chunk.has_dictionary_page and (
        chunk.total_uncompressed_size <= _DICTIONARY_BYTES + _CODE_BYTES * chunk.num_values
    )


def _spans(
    chunks: dict[str, list[pq.ColumnChunkMetaData]], file_size: int, footer_size: int
) -> Iterator[tuple[int, int]]:
    """Yield where the footer and the chunks lie in their file."""
    yield file_size - footer_size - 8, file_size
    for chunk in (chunk for own in chunks.values() for chunk in own):
        start = min(chunk.dictionary_page_offset or file_size, chunk.data_page_offset)
        yield start, start + chunk.total_compressed_size


def _repeated(value: pa.Scalar, start: int, stop: int) -> pa.Array:
    return pa.repeat(value, stop - start)
