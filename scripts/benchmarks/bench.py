"""What the workloads share: one Spark session, the generated tables, and the ways to compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from benchmarks import peers, tables
from benchmarks.measuring import Timed, Work, alternated, report
from spark_cgdt import CGDTClassifier

BASE = {"criterion": "gain", "splits": "binary", "lookahead": "none", "pruning": "none", "maxDepth": 10}
ROOT = Path(__file__).resolve().parents[2]
CORES = 2
SCORING_TARGET = 10


class Row(NamedTuple):
    name: str
    work: Work
    target: float | None = None


@dataclass(frozen=True)
class Bench:
    spark: SparkSession
    folder: Path
    data: Path | None
    rows: int
    is_quick: bool

    def table(self, share: float = 1, is_regression: bool = False) -> Path:
        """Return the base table, or one like it with a share of its rows."""
        name, n_rows = f"{'numbers' if is_regression else 'classes'}-{share}", int(self.rows * share)
        return tables.generated(self.folder / name, tables.strings(20, is_regression), [n_rows // 4] * 4)

    def read(self, table: Path, part: str = "train") -> DataFrame:
        return self.spark.read.parquet(str(table / part))

    def fit(self, table: Path, learner: Any = CGDTClassifier, **params: Any) -> Work:
        return partial(learner(**params).fit_parquet, self.spark, table / "train")

    def peer_fit(self, table: Path, fit: Callable[[peers.Prepared], Any] = peers.fit_mllib) -> Work:
        return lambda: peers.fit_raw(self.read(table), fit)

    def warm_up(self) -> None:
        """Let both sides compile their code, in Python and in the JVM."""
        self.peer_fit(self.table(0.1))()
        for _ in range(3):
            self.fit(self.table(), **BASE)()

    def compare(
        self, rows: list[Row], peer: Work, runs: int = 3, peer_runs: int = 1, notes: str = ""
    ) -> list[Timed]:
        timings = self._time(rows, peer, runs, peer_runs)
        for row, ours in zip(rows, timings, strict=False):
            report(row.name, ours.seconds, timings[-1].seconds, row.target, notes=notes)
        return timings

    def compare_fits(
        self, table: Path, rows: list[Row], peer: Work | None = None, peer_runs: int = 1
    ) -> None:
        """Compare with an MLlib model, on the table's test rows too."""
        *timings, theirs = self._time(rows, peer or self.peer_fit(table), 3, peer_runs)
        quality, test = peers.quality(theirs.result, self.read(table, "test")), pq.read_table(table / "test")
        for row, ours in zip(rows, timings, strict=True):
            found = (getattr(ours.result, "forest", None) or ours.result.tree).evaluate(test)
            size, times = f"{found.size:,} nodes", (ours.seconds, theirs.seconds, row.target)
            if hasattr(found, "rmse"):
                report(row.name, *times, notes=f"RMSE {found.rmse:.3f} / {quality:.3f}; {size}")
            else:
                report(row.name, *times, (found.accuracy, quality), size)

    def scorings(
        self, ours: Any, peer: Any, path: str, output: str, partition_by: Sequence[str] = ()
    ) -> tuple[Work, Work]:
        def score_by_peer() -> None:
            frame = self.spark.read.parquet(path)
            kept = peer.transform(frame).select(*frame.columns, "prediction", "probability")
            kept.write.parquet(f"{output}-mllib", "overwrite", list(partition_by) or None)

        score = partial(
            ours.score_parquet, self.spark, path, output, overwrite=True, partition_by=partition_by
        )
        return score, score_by_peer

    def compare_scoring(
        self,
        name: str,
        ours: Any,
        peer: Any,
        path: str,
        output: str,
        partition_by: Sequence[str] = (),
        target: float = SCORING_TARGET,
    ) -> None:
        score, score_by_peer = self.scorings(ours, peer, path, output, partition_by)
        self.compare([Row(name, score, target)], score_by_peer)

    def small_trees(self) -> tuple[Any, Any]:
        """Return our plain tree and MLlib's of a tenth of the rows, for timings of scoring alone."""
        return self.fit(self.table(0.1), **BASE)(), self.peer_fit(self.table(0.1))()

    def compare_transform(
        self,
        name: str,
        ours: Any,
        peer: Any,
        table: Path,
        keeps: bool,
        target: float,
        notes: str,
        peer_runs: int = 2,
    ) -> None:
        def transform(model: Any) -> None:
            frame = self.read(table)
            scored = model.transform(frame).select(*frame.columns * keeps, "prediction", "probability")
            scored.write.format("noop").mode("overwrite").save()

        self.compare(
            [Row(name, partial(transform, ours), target)], partial(transform, peer), 2, peer_runs, notes
        )

    def _time(self, rows: list[Row], peer: Work, runs: int, peer_runs: int) -> list[Timed]:
        counts = (min(runs, 2), 1) if self.is_quick else (runs, peer_runs)
        return alternated([row.work for row in rows], peer, *counts)
