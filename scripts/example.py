"""The example table of customers. `python scripts/example.py FOLDER` writes its two Parquet files."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def customers(n_rows: int, seed: int) -> pa.Table:
    """Fibre and streaming matter only together, which gives the lookahead something to find."""
    random = np.random.default_rng(seed)
    contract = random.choice(["monthly", "one year", "two years"], n_rows, p=[0.5, 0.3, 0.2])
    fibre, streaming = random.random((2, n_rows)) < 0.5
    months, calls = random.integers(1, 72, n_rows), random.poisson(1.5, n_rows)
    monthly = contract == "monthly"
    odds = (
        -3
        + monthly * (0.8 + 3.6 * (fibre != streaming) + 1.2 * (months < 12))
        + (3.2 - 2 * monthly) * (calls > 3)
    )
    return pa.table(
        {
            "contract": contract,
            "internet": np.where(fibre, "fibre", "dsl"),
            "streaming": streaming,
            "months": months,
            "support_calls": calls,
            "region": random.choice(["north", "south", "east", "west"], n_rows),
            "churned": np.where(random.logistic(size=n_rows) < odds, "yes", "no"),
        }
    )


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(customers(40_000, seed=0), folder / "train.parquet")
    pq.write_table(customers(10_000, seed=1), folder / "test.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
