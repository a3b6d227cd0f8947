"""A small table with a known rule, and its tree as grown without Spark."""

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.params import TreeParams
from spark_cgdt.model import for_users


def customers(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "pro"], n_rows),
            "region": rng.choice(["east", "north", "south", "west"], n_rows),
            "calls": rng.integers(0, 6, n_rows),
        }
    )
    leaves = (table.plan == "basic") & (table.calls > 1) | (table.region == "west") & (table.calls > 3)
    return table.assign(label=np.where(leaves ^ (rng.random(n_rows) < 0.1), "left", "stayed"))


def local_tree(table, **params):
    return for_users(fit_table(pa.Table.from_pandas(table), TreeParams(**params)))
