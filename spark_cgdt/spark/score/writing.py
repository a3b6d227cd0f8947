"""Scores Parquet files into Parquet files inside executors, without the rows passing through the JVM."""

import os
import pickle
import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from spark_cgdt.core.errors import CGDTError
from spark_cgdt.spark.run import worker
from spark_cgdt.spark.run.tasks import Batches, Reader, partition_id
from spark_cgdt.spark.score.layout import PartitionKey, TableLayout
from spark_cgdt.spark.score.outputs import OutputColumns, Scorer, ScoreSummary
from spark_cgdt.spark.score.parquet_encoder import encode_files
from spark_cgdt.spark.score.writer_options import WriterOptions

# A file that Spark carries is one cell, of which the JVM holds several copies.
_MOST_FILE_BYTES, _MOST_CARRIED_BYTES = 512 << 20, 16 << 20
_MOST_HELD_BYTES = 128 << 20
PARQUET_ENDING = "PAR1"


class Unwritable(CGDTError):
    """An executor's Python cannot write where Spark's own client may well be able to."""


@dataclass(frozen=True)
class Written:
    """The files of the attempts that Spark accepted. Any other file in the folder is a failed attempt's."""

    files: dict[str, str]  # by name, the partition folder in which each belongs
    summary: ScoreSummary

    @classmethod
    def merged(cls, parts: Iterable["Written"]) -> "Written":
        parts = list(parts)
        return cls(
            {name: folder for part in parts for name, folder in part.files.items()},
            ScoreSummary.merged(p.summary for p in parts),
        )


@dataclass(frozen=True, eq=False)
class ScoredFiles:
    scorer: Scorer
    columns: OutputColumns
    layout: TableLayout
    n_rows: int
    options: WriterOptions

    def write(self, directory: str, claim: str, batches: Batches) -> Written:
        """Write into a local `directory`. The file `claim` shows that it is the driver's directory."""
        partitions_by_name: dict[str, str] = {}
        summaries: list[ScoreSummary] = []

        def create_file(key: PartitionKey) -> pa.NativeFile:
            name = f"part-{partition_id():05}-{len(partitions_by_name):04}-{uuid.uuid4().hex}.parquet"
            partitions_by_name[name] = self.layout.format_directory(key)
            try:
                os.stat(claim)
                return pa.OSFile(f"{directory}/{name}", "wb")
            except OSError as error:
                raise Unwritable(f"{directory}: {error}") from None

        keyed_batches = _group_by_partition(self.layout, self._scored(batches, summaries))
        deque(encode_files(keyed_batches, create_file, _MOST_FILE_BYTES, self.options), 0)
        return Written(partitions_by_name, ScoreSummary.merged(summaries))

    def carry(self, read: Reader, key_types: Sequence[pa.DataType], batches: Batches) -> Batches:
        """Yield a row for each file without its ending, for Spark to write, then the summary or an error."""

        def build_row(content: bytes | None, outcome: bytes | None, key: PartitionKey) -> pa.RecordBatch:
            values = zip((content, outcome, *key), (pa.binary(), pa.binary(), *key_types), strict=True)
            names = ["content", "outcome", *(f"key{index}" for index in range(len(key)))]
            return pa.record_batch([pa.array([value], data_type) for value, data_type in values], names)

        summaries: list[ScoreSummary] = []
        outcome: ScoreSummary | CGDTError
        try:
            keyed_batches = _group_by_partition(self.layout, self._scored(read(batches), summaries))
            files = encode_files(
                keyed_batches, lambda _: pa.BufferOutputStream(), _MOST_CARRIED_BYTES, self.options
            )
            for key, file in files:
                yield build_row(file.getvalue()[: -len(PARQUET_ENDING)].to_pybytes(), None, key)
            outcome = ScoreSummary.merged(summaries)
        except CGDTError as error:  # a failure would only be retried and logged
            outcome = error.with_traceback(None)
        yield build_row(None, pickle.dumps(outcome), (None,) * len(key_types))
        worker.settle()

    def _scored(self, batches: Batches, summaries: list[ScoreSummary]) -> Batches:
        wanted = self.columns.wanted
        for whole in batches:
            for batch in (whole.slice(start, self.n_rows) for start in range(0, len(whole), self.n_rows)):
                walked = self.scorer.walk(batch)
                summaries[:] = [ScoreSummary.merged([*summaries, self.scorer.summary(*walked)])]
                added = [self.scorer.encode_output(role, *walked) for role in wanted]
                kept = map(_without_spare_values, batch.columns[: len(self.layout.kept)])
                yield pa.record_batch([*kept, *added], [*self.layout.kept, *wanted.values()])


def _group_by_partition(
    layout: TableLayout, batches: Batches
) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
    """Buffer rows, so that each partition gets few files even if not all files can stay open."""
    if not layout.partition_by:
        yield from (((), batch) for batch in batches)
        return
    while True:
        buffers = defaultdict(list)
        buffered_bytes = 0
        while buffered_bytes < _MOST_HELD_BYTES and (batch := next(batches, None)) is not None:
            buffered_bytes += batch.nbytes
            for key, rows in layout.split_by_partition(batch):
                buffers[key].append(
                    pa.record_batch(list(map(_without_spare_values, rows.columns)), rows.schema.names)
                )
        if not buffers:
            return
        yield from ((key, rows) for key, buffer in buffers.items() for rows in buffer)


def _without_spare_values(array: pa.Array) -> pa.Array:
    """The writer stores a whole dictionary with each batch, however little of it the batch uses."""
    if not pa.types.is_dictionary(array.type) or len(array.dictionary) <= len(array):
        return array
    used = array.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary))
