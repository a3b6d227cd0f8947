"""Generates the benchmark's tables: three classes from per-column effects, four interactions and noise."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CLASSES = pa.array(["a", "b", "c"])
TEST_ROWS = 200_000
Maker = Callable[[int, np.random.Generator], pa.Table]


def _labels(
    codes: list[np.ndarray], sizes: list[int], noise: np.random.Generator, is_number: bool = False
) -> pa.Array:
    effects = np.random.default_rng(0)
    scores = noise.gumbel(size=(len(codes[0]), len(CLASSES)))
    for column, size in zip(codes, sizes, strict=True):
        scores += effects.normal(0, effects.uniform(0.1, 0.9), (size, len(CLASSES)))[column]
    for one, other in effects.permutation(len(codes))[:8].reshape(4, 2):
        scores += effects.normal(0, 0.8, (sizes[one], sizes[other], len(CLASSES)))[codes[one], codes[other]]
    return pa.array(scores[:, 0]) if is_number else CLASSES.take(scores.argmax(axis=1))


def strings(n_columns: int, is_regression: bool = False) -> Maker:
    """String columns of 2 to 32 values, of which the first 20 decide the label."""
    sizes = np.resize(np.linspace(2, 32, 20).astype(int), n_columns).tolist()

    def make(n_rows: int, random: np.random.Generator) -> pa.Table:
        codes = [random.integers(0, size, n_rows) for size in sizes]
        columns = {
            f"c{place}": pa.array([f"v{value}" for value in range(size)]).take(column)
            for place, (column, size) in enumerate(zip(codes, sizes, strict=True))
        }
        return pa.table({**columns, "label": _labels(codes[:20], sizes[:20], random, is_regression)})

    return make


def doubles(n_columns: int) -> Maker:
    """Normal doubles, of which the first 20 decide the label by their ranges."""

    def make(n_rows: int, random: np.random.Generator) -> pa.Table:
        values = random.normal(size=(n_columns, n_rows))
        codes = [np.digitize(column, [-0.9, -0.2, 0.5, 1.1]) for column in values[:20]]
        columns = {f"c{place}": column for place, column in enumerate(values)}
        return pa.table({**columns, "label": _labels(codes, [5] * 20, random)})

    return make


def generated(folder: Path, make: Maker, file_rows: list[int], test_rows: int = TEST_ROWS) -> Path:
    """Write `train` and `test` under `folder`, unless they are there."""
    files = (make(n_rows, np.random.default_rng(seed)) for seed, n_rows in enumerate(file_rows, 2))
    return _written(folder, files, lambda: make(test_rows, np.random.default_rng(1)))


def repeated(folder: Path, table: pa.Table, n_rows: int | None = None) -> Path:
    """Hold out a tenth of a real table, and repeat the rest up to `n_rows` in four files."""
    table = table.rename_columns([*table.column_names[:-1], "label"])
    order = np.random.default_rng(0).permutation(len(table))
    test, train = order[: len(order) // 10], order[len(order) // 10 :]
    parts = np.array_split(np.resize(train, n_rows), 4) if n_rows else [train]
    return _written(folder, map(table.take, parts), lambda: table.take(test))


def joined(folder: Path, source: Path, n_bytes: int) -> Path:
    """Repeat a table's rows in one file, until that has `n_bytes`."""
    if not (folder / "train").exists():
        (folder / "train").mkdir(parents=True)
        table = pq.read_table(source / "train")
        with (
            (folder / "train" / "part.parquet").open("wb") as file,
            pq.ParquetWriter(file, table.schema) as writer,
        ):
            while file.tell() < n_bytes:
                writer.write_table(table)
    return folder


def linked(folder: Path, source: Path, n_copies: int) -> Path:
    """Repeat a table's files, without the room for copies."""
    if not (folder / "train").exists():
        (folder / "train").mkdir(parents=True)
        for copy, file in itertools.product(range(n_copies), (source / "train").iterdir()):
            (folder / "train" / f"{copy}-{file.name}").hardlink_to(file)
    return folder


def _written(folder: Path, files, test: Callable[[], pa.Table]) -> Path:
    if not (folder / "test").exists():
        (folder / "train").mkdir(parents=True, exist_ok=True)
        for place, table in enumerate(files):
            pq.write_table(table, folder / "train" / f"part-{place:03}.parquet")
        pq.write_table(test(), folder / "test")
    return folder
