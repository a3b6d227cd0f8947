"""Brings a DataFrame's columns from the JVM to Python as cheaply as can be.

The cost is per cell, so the string columns travel as one.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from spark_cgdt.core.kernels.rows.strings import (
    NULL_MARK,
    SEPARATOR,
)
from spark_cgdt.core.table.columns import kind_of
from spark_cgdt.core.table.joined_strings import split_strings

_FEWEST_TO_PACK = 3
_MOST_BATCH_BYTES = 64 << 20
# More rows at a time would need fresh memory for each batch, which costs more than it saves.
_MOST_BATCH_ROWS = 150_000


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def in_sql(name: str) -> str:
    """Return a column's name for SQL text, in which Spark replaces `${...}` even between quotes."""
    return f"IDENTIFIER(CAST(X'{quoted(name).encode().hex()}' AS STRING))" if "${" in name else quoted(name)


@dataclass(frozen=True)
class Crossing:
    names: tuple[str, ...]
    packed: tuple[bool, ...]

    @classmethod
    def of(cls, schema: pa.Schema, names: Sequence[str]) -> "Crossing":
        is_text = [kind_of(schema.field(name).type) == "string" for name in names]
        return cls(tuple(names), tuple(is_text) if sum(is_text) >= _FEWEST_TO_PACK else (False,) * len(names))

    def expressions(self) -> list[str]:
        """Return the SQL of what to send: the joined strings, if any, then the other columns."""
        pairs = list(zip(map(in_sql, self.names), self.packed, strict=True))
        separator, null = (f"CAST(X'{mark.hex()}' AS STRING)" for mark in (SEPARATOR, NULL_MARK))
        strings = [f"coalesce(CAST({name} AS STRING), {null})" for name, packed in pairs if packed]
        joined = [f"CAST(concat_ws({separator}, {', '.join(strings)}, '') AS BINARY)"] if strings else []
        return [*joined, *(name for name, packed in pairs if not packed)] or ["0"]

    def sent_types(self, schema: pa.Schema) -> list[pa.DataType]:
        """Return the Arrow types of `expressions`."""
        pairs = zip(self.names, self.packed, strict=True)
        plain = [schema.field(name).type for name, packed in pairs if not packed]
        return [*([pa.binary()] if any(self.packed) else []), *plain] or [pa.int32()]

    def batches(self, arrivals: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
        """Return what arrives as batches of about `n_rows` rows, with the columns as they were asked for."""
        for batch in regrouped(arrivals, n_rows):
            sent = iter(batch.columns)
            strings = iter(split_strings(next(sent), sum(self.packed)) if any(self.packed) else ())
            arrays = [next(strings if packed else sent) for packed in self.packed]
            yield pa.record_batch(arrays, list(self.names)) if arrays else batch


def regrouped(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    """Join small batches into ones of about `n_rows`, as long as their types are the same."""
    for _, alike in itertools.groupby(batches, lambda batch: batch.schema):
        held: list[pa.RecordBatch] = []
        held_rows = held_bytes = 0
        for batch in alike:
            held.append(batch)
            held_rows, held_bytes = held_rows + batch.num_rows, held_bytes + batch.get_total_buffer_size()
            if held_rows >= min(n_rows, _MOST_BATCH_ROWS) or held_bytes >= _MOST_BATCH_BYTES:
                yield from pa.Table.from_batches(held).combine_chunks().to_batches()
                held, held_rows, held_bytes = [], 0, 0
        if held_rows:
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
