"""Small tables, and short ways to fit them."""

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.data.first_pass import Encoder
from spark_cgdt.core.data.store import MemoryStore
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.learn.training import train
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.profiler import Profiler
from spark_cgdt.core.table.schema import choose_columns
from spark_cgdt.model import for_users

UNPRUNED = {"lookahead": "none", "pruning": "none", "search_penalty": 0}


def fit(table, **params):
    return for_users(fit_table(pa.table(table), TreeParams(**params)))


def fit_with_cross_validation(table, **params):
    """Fit as the `train` command does, which also estimates a tree's quality."""
    return fit_in_parts(table, 2, 0, True, **params)


def fit_in_parts(table, n_parts, seed, cross_validates=False, /, **params):
    """Fit as a cluster would: shuffled rows in partitions of any size, each with a profile of its own."""
    params, random = TreeParams(**params).resolved(), np.random.default_rng(seed)
    spec = choose_columns(table.schema, params)
    profiler = Profiler(spec, params, cross_validates)
    table = table.select(spec.sources).take(random.permutation(len(table)))
    ends = [0, *sorted(random.integers(0, len(table) + 1, n_parts - 1)), len(table)]
    profiles = [profiler.start() for _ in range(n_parts)]
    blocks = [
        Encoder(profiler).encode(batch, profile)
        for start, stop, profile in zip(ends, ends[1:], profiles, strict=False)
        for batch in table.slice(start, stop - start).to_batches()
    ]
    store = MemoryStore([block for block in blocks if isinstance(block, Block)], 2)
    return for_users(train(store, profiler.merge(profiler.merge([p]) for p in profiles), profiler))


def table_of(rows):
    """Return rows of text, with the label last, as a table."""
    names = [*(f"c{place}" for place in range(len(rows[0]) - 1)), "label"]
    return pa.table([pa.array(column, pa.string()) for column in zip(*rows, strict=True)], names)


@st.composite
def categorical_rows(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, sizes = draw(st.integers(1, 70)), draw(st.lists(st.integers(1, 5), min_size=1, max_size=5))
    columns = [[("a", "b", None, "", "é")[i] for i in random.integers(0, size, n_rows)] for size in sizes]
    labels = ["xyz"[i] for i in random.integers(0, draw(st.integers(2, 3)), n_rows)]
    return list(zip(*columns, labels, strict=True))


def mixed_table(n_rows, seed=0):
    """Return numbers, categories and timestamps with nulls, a fractional weight, and three noisy classes."""
    random = np.random.default_rng(seed)
    amount, count = random.lognormal(0, 2, n_rows), random.integers(-5, 40, n_rows)
    shop, kind = random.integers(0, 300, n_rows), random.integers(0, 4, n_rows)
    moment = random.integers(1.6e15, 1.7e15, n_rows)
    score = (
        np.log(amount) * (kind - 1.5)
        + np.sin(shop)
        + (count > 20)
        + (moment > 1.68e15)
        + random.normal(size=n_rows)
    )
    return pa.table(
        {
            "amount": pa.array(amount, mask=random.random(n_rows) < 0.05),
            "count": pa.array(count, mask=random.random(n_rows) < 0.05),
            "shop": [f"shop number {value}" for value in shop],
            "kind": pa.array([f"k{value}" for value in kind], mask=random.random(n_rows) < 0.05),
            "colour": random.choice(["red", "green", ""], n_rows),
            "moment": pa.array(moment, pa.timestamp("us", "UTC")),
            "w": random.uniform(0.1, 3, n_rows),
            "label": np.array(["high", "low", "mid"])[np.digitize(score, [-0.5, 1.5])],
        }
    )


def prices(n_rows, seed=0):
    """Return a number that depends on numbers, categories and an interaction, and a fractional weight."""
    random = np.random.default_rng(seed)
    area, rooms, street = (
        random.normal(size=n_rows),
        random.integers(1, 7, n_rows),
        random.integers(0, 90, n_rows),
    )
    kind = random.integers(0, 3, n_rows)
    return pa.table(
        {
            "area": pa.array(area, mask=random.random(n_rows) < 0.02),
            "rooms": rooms,
            "street": [f"street {value}" for value in street],
            "kind": np.array(["flat", "house", "loft"])[kind],
            "w": random.uniform(0.5, 3, n_rows),
            "label": 5 + 2 * area * kind + rooms + np.sin(street) + random.normal(0, 0.5, n_rows),
        }
    )
