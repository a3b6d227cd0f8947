"""Fits a tree on a table in this process."""

import pyarrow as pa

from spark_cgdt.core.data.blocks import Block, block_rows
from spark_cgdt.core.data.first_pass import Encoder
from spark_cgdt.core.data.store import MemoryStore
from spark_cgdt.core.grow.observer import Observer
from spark_cgdt.core.learn.training import train
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.table.frames import schema_with_levels
from spark_cgdt.core.table.schema import choose_columns
from spark_cgdt.core.threads import available_cores, in_threads

_CELLS_WORTH_A_THREAD = 500_000


def fit_table(
    table: pa.Table, params: TreeParams, n_threads: int | None = None, observer: Observer | None = None
) -> Model:
    params, n_threads = params.resolved(), n_threads or available_cores()
    spec = choose_columns(schema_with_levels(table), params)
    table, profiler = table.select(spec.sources), Profiler(spec, params)
    n_shares = max(1, min(n_threads, table.num_rows * table.num_columns // _CELLS_WORTH_A_THREAD))
    share_rows, step = max(1, -(-table.num_rows // n_shares)), block_rows(table.num_columns)

    def encode(start: int) -> tuple[list[Block], Profile]:
        share, profile = table.slice(start, share_rows), profiler.start()
        parts = (share.slice(offset, step).combine_chunks() for offset in range(0, share.num_rows, step))
        blocks = [Encoder(profiler).encode(batch, profile) for part in parts for batch in part.to_batches()]
        return [block for block in blocks if block], profile

    shares = in_threads(encode, range(0, table.num_rows, share_rows), n_threads)
    profile = profiler.merge(profile for _, profile in shares)
    store = MemoryStore([block for blocks, _ in shares for block in blocks], n_threads)
    return train(store, profile, profiler, observer, n_threads)
