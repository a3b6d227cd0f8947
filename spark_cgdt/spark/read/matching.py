"""Keeps, in an executor, the rows whose values are among some combinations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_cgdt.core.profile.hashing import places_of
from spark_cgdt.spark.run.tasks import Batches, Reader


@dataclass(frozen=True, eq=False)
class Matching:
    """A reader that passes on the first `n_columns` of another's."""

    read: Reader
    wanted: pa.Table
    n_columns: int

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in self.read(batches):
            if (meets := self._meets(batch)).any():
                kept = pa.record_batch(batch.columns[: self.n_columns], batch.schema.names[: self.n_columns])
                yield kept if meets.all() else kept.filter(pa.array(meets))

    def _meets(self, batch: pa.RecordBatch) -> np.ndarray:
        """Number the combinations column by column. Any other gets the number after the last."""
        n_wanted = len(self.wanted)
        known, own = np.zeros(n_wanted, np.int64), np.zeros(len(batch), np.int64)
        for name in self.wanted.column_names:
            values = self.wanted[name].combine_chunks()
            known = known * (n_wanted + 1) + _places(values, values)
            own = places_of(own * (n_wanted + 1) + _places(batch[name], values), known).astype(np.int64)
            known = places_of(known, known).astype(np.int64)
        return own < n_wanted


def _places(array: pa.Array, values: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(array.type):
        entries = pa.concat_arrays([array.dictionary, pa.nulls(1, array.type.value_type)])
        return _places(entries, values)[array.indices.fill_null(len(array.dictionary)).to_numpy()]
    return pc.index_in(array, value_set=values.cast(array.type)).fill_null(len(values)).to_numpy()
