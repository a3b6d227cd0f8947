"""The CGDT paper's data sets and split, and the results that an independent implementation gives on them."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

DATA = Path(os.environ.get("SPARK_CGDT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
# In CI a missing folder must fail the tests, not skip them.
needs_data = pytest.mark.skipif(
    not DATA.is_dir() and not os.environ.get("CI"),
    reason=f"the public data sets are not in {DATA}; set SPARK_CGDT_DATA",
)

WORKED = [  # class counts by branch; GCE with v = 2 and v = 3, gain, Gini, IgGi
    ([[4, 0], [0, 4]], (0, 0, 1, 0, 1)),
    ([[5, 5], [5, 5]], (1, 0.923880, 0, 0.5, 0.05)),
    ([[3, 1], [1, 3]], (0.707107, 0.647648, 0.188722, 0.375, 0.297791)),
    ([[2, 3], [4, 0], [3, 2]], (0.679326, 0.628918, 0.246750, 0.342857, 0.334691)),
    ([[2, 1, 1], [0, 4, 0], [0, 0, 2]], (0.341421, 0.369552, 0.885475, 0.25, 0.844833)),
    ([[9, 1], [10, 0]], (0.154508, 0.127750, 0.051899, 0.09, 0.137709)),
]

ALGORITHMS = ("id3", "cgdt", "cgdidt", "iggi")
EXPECTED = {  # size and the paper's accuracy, for each of ALGORITHMS
    "balance-scale": [(388, 43.85), (382, 46.52), (380, 47.59), (388, 43.85)],
    "breast": [(78, 89.05), (87, 87.14), (78, 88.10), (85, 90.95)],
    "dermatology": [(64, 93.64), (58, 96.36), (69, 96.36), (69, 94.55)],
    "tic-tac-toe": [(255, 81.18), (269, 82.23), (218, 83.62), (258, 81.53)],
    "voting": [(25, 97.14), (23, 95.71), (23, 95.71), (25, 97.14)],
    "mushroom": [(29, 100), (35, 100), (27, 100), (29, 100)],
    "promoters": [(31, 65.62), (31, 65.62), (27, 68.75), (33, 75.00)],
    "zoo": [(23, 93.33), (19, 100), (19, 100), (23, 93.33)],
    "monks1": [(58, 75.32), (58, 76.62), (39, 92.53), (58, 75.32)],
    "monks2": [(109, 46.39), (108, 46.39), (106, 46.01), (109, 46.39)],
    "monks3": [(27, 97.42), (35, 94.19), (27, 97.42), (27, 97.42)],
}


def paper_split(name):
    """Return the training and test rows, with every column as text."""
    path = DATA / "papers" / f"{name}.csv"
    as_text = dict.fromkeys(path.read_text().partition("\n")[0].split(","), pa.string())
    options = pyarrow.csv.ConvertOptions(column_types=as_text, strings_can_be_null=True, null_values=[""])
    table, test = pyarrow.csv.read_csv(path, convert_options=options), None
    if name == "voting":
        table = table.drop_null()
    if name.startswith("monks"):
        table, test = (
            table.filter(pc.field("split") == part).drop_columns("split") for part in ("train", "test")
        )
    chosen = np.zeros(len(table), bool)
    chosen[np.arange((7 * len(table) + 5) // 10) * 10 // 7] = True
    return table.filter(chosen), table.filter(~chosen) if test is None else test
