"""Which columns a scored table keeps, and the folders into which its rows go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import ParamError, SchemaError
from spark_cgdt.core.table.columns import ColumnFinder, kind_of
from spark_cgdt.core.table.dictionaries import numbered
from spark_cgdt.spark.read.partitions import folder_name

PartitionKey = tuple[object, ...]  # the values of the partition columns


@dataclass(frozen=True)
class TableLayout:
    kept: tuple[str, ...]  # the input's columns, among them any that it is partitioned by
    partition_by: tuple[str, ...]

    @classmethod
    def of(
        cls,
        schema: pa.Schema,
        added: Sequence[str],
        keep_cols: Sequence[str] | None,
        partition_by: Sequence[str],
    ) -> "TableLayout":
        inputs, names = ColumnFinder(schema.names), [*schema.names, *added]
        folders = dict.fromkeys(
            names[ColumnFinder(names).find(name, "to partition by")] for name in partition_by
        )
        kept = schema.names
        if keep_cols is not None:
            asked = [schema.names[inputs.find(name, "to keep")] for name in keep_cols]
            kept = list(dict.fromkeys([*asked, *(name for name in folders if name not in added)]))
        if folders and len(folders) == len(kept) + len(added):
            raise ParamError("The table cannot be partitioned by all of its columns. Keep or add another.")
        for name in folders:
            if name not in added and kind_of(schema.field(name).type) in (None, "vector"):
                raise SchemaError(
                    f"Column {name!r} has type {schema.field(name).type}, which cannot name folders. "
                    "Choose another."
                )
        return cls(tuple(kept), tuple(folders))

    def split_by_partition(self, batch: pa.RecordBatch) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
        """Yield each partition's key, and its rows without the partition columns."""
        names = [name for name in batch.schema.names if name not in self.partition_by]
        data = pa.record_batch([batch[name] for name in names], names)
        groups = np.zeros(len(batch), np.int64)
        for name in self.partition_by:
            groups = numbered(groups * (len(batch) + 1) + codes_of(batch[name]).astype(np.int64))
        # NumPy sorts 8-bit and 16-bit integers by radix, several times faster.
        order = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
        for row_indices in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
            key = tuple(batch[name][row_indices[0]].as_py() for name in self.partition_by)
            yield key, data if len(row_indices) == len(batch) else data.take(row_indices)

    def format_directory(self, key: PartitionKey) -> str:
        """Return a partition's relative path, with a trailing slash."""
        return "".join(
            folder_name(name, value) + "/" for name, value in zip(self.partition_by, key, strict=True)
        )


def codes_of(array: pa.Array) -> np.ndarray:
    """Return a number from 0 to the length for each row, the same for equal values."""
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    return numbered(coded.indices.cast(pa.int64()).fill_null(-1).to_numpy())
