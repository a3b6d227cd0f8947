"""Takes apart string columns that travelled as one."""

import numpy as np
import pyarrow as pa

from spark_cgdt.core.arrays import offsets, read_only
from spark_cgdt.core.errors import DataError
from spark_cgdt.core.kernels.rows.strings import (
    ENTRY,
    MALFORMED,
    TABLE_FULL,
    copy_strings,
    unpack_strings,
)


def split_strings(joined: pa.Array, n_columns: int) -> list[pa.DictionaryArray]:
    joined = joined.cast(pa.large_binary())
    _, starts, data = joined.buffers()
    row_starts = read_only(np.frombuffer(starts, np.int64)[joined.offset : joined.offset + len(joined) + 1])
    data = read_only(np.frombuffer(data, np.uint8))
    codes = np.empty((n_columns, len(joined)), np.int32)
    room, n_entries = 4096, TABLE_FULL
    while n_entries == TABLE_FULL:
        entries, sizes = np.empty(room, ENTRY), np.zeros(n_columns, np.int64)
        n_entries = unpack_strings(data, row_starts, np.zeros(4 * room, np.uint32), entries, sizes, codes)
        room *= 8
    if n_entries == MALFORMED:
        raise DataError(
            "A string column holds bytes that are not UTF-8. Decode it with its real encoding first."
        )
    entries = entries[1 : n_entries + 1]
    has_nulls = set(entries["column"][entries["code"] < 0].tolist())
    entries = entries[entries["code"] >= 0]
    entries = entries[np.argsort(entries["column"], kind="stable")]
    new_starts = offsets(entries["length"])
    copied = np.empty(new_starts[-1], np.uint8)
    copy_strings(data, entries["start"].copy(), new_starts, copied)
    strings = pa.LargeStringArray.from_buffers(len(entries), pa.py_buffer(new_starts), pa.py_buffer(copied))
    # Copies, not slices: a pickled slice takes all the columns' strings along.
    dictionaries = [
        pa.concat_arrays([strings.slice(*span)]) for span in zip(offsets(sizes), sizes, strict=False)
    ]
    return [
        pa.DictionaryArray.from_arrays(
            pa.array(own, mask=own < 0 if column in has_nulls else None), dictionary, safe=False
        )
        for column, (own, dictionary) in enumerate(zip(codes, dictionaries, strict=True))
    ]
