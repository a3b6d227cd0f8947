"""Reads CSV through Spark's text source, which reaches any file system, unpacks gzip and cuts large files.

Spark's own CSV source would replace bytes of another encoding, and cannot say on which line a fault is.
"""

import os
import pickle
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import lit, monotonically_increasing_id

from spark_cgdt.core.errors import PathError
from spark_cgdt.spark.read.crossing import in_sql
from spark_cgdt.spark.read.csv.layout import SAMPLE_LINES
from spark_cgdt.spark.read.csv.options import CsvOptions
from spark_cgdt.spark.read.csv.preparing import Converter, Head, prepare
from spark_cgdt.spark.read.csv.survey import Stretch, Survey, Surveyor, were_cut_unsafely
from spark_cgdt.spark.run import jobs
from spark_cgdt.storage.files import literal

_SPARK_TYPES = {"integer": "long", "float": "double"}


def read_csv(
    spark: SparkSession,
    path: Any,
    *,
    model: Any = None,
    label: str | None = None,
    columns: Collection[str] | None = None,
    **options: Any,
) -> DataFrame:
    """Return a CSV file, or a folder of them, as a DataFrame. Every row is checked before this returns.

    With a fitted `model`, its columns get the types that it learned. The types of `columns` are found
    from the cells: by default of all, or with a model of none. Others stay text. `label` names the labels.
    `options` are those of `CsvOptions`. What was read as what is logged to "spark_cgdt" at INFO.
    """
    chosen, lines = CsvOptions.of(**options), _Lines(spark, os.fspath(path))
    with jobs.labelled(spark, "check the CSV rows"):
        head = lines.head(SAMPLE_LINES + (chosen.skip_lines or 0))
        converter = prepare(head, lines.survey, chosen, getattr(model, "_fitted", model), label, columns)
        types = (
            f"c{place} {_SPARK_TYPES.get(way.kind, way.kind)}" for place, way in converter.conversions.items()
        )
        return jobs.map_in_arrow(lines.frame, partial(_convert, converter), ", ".join(types)).toDF(
            *converter.names
        )


class _Lines:
    """`frame` has each line as bytes, with its file, the start of its stretch and its folders' values."""

    def __init__(self, spark: SparkSession, path: str) -> None:
        self._path = path
        # Spark takes brackets and stars for a pattern, even where a file has just that name.
        pattern = literal(path) if os.path.exists(path) else path
        try:
            text = spark.read.text(pattern, lineSep="\n")
            self._folder_names = text.columns[1:]
        except AnalysisException as error:
            absent = "PATH_NOT_FOUND" in str(error)
            raise PathError(
                f"There is nothing at {path}. Check the path." if absent else str(error)
            ) from None
        self.frame = text.selectExpr(
            "CAST(value AS binary) AS line",
            "_metadata.file_path AS file",
            "_metadata.file_block_start AS start",
            *(f"CAST({in_sql(name)} AS string) AS p{place}" for place, name in enumerate(self._folder_names)),
        )

    def head(self, n_lines: int) -> Head:
        rows = self.frame.where("start = 0").limit(n_lines).collect()
        lines = [bytes(row.line) for row in rows if row.file == rows[0].file]
        file = _shown(rows[0].file) if rows else self._path
        return Head(file, b"\n".join([*lines, b""]), len(lines) < n_lines, self._folder_names)

    def survey(self, surveyor: Surveyor) -> list[Survey]:
        """Survey every stretch. Where a cut could fall inside a row, keep files whole from here on."""
        # In an encoding such as UTF-16, a newline byte may be part of any character.
        can_cut = "\n\n".encode(surveyor.layout.encoding).endswith(b"\n\n")
        if can_cut and not were_cut_unsafely(parts := self._surveys(surveyor)):
            return parts
        numbered = self.frame.withColumn("place", monotonically_increasing_id())
        ordered = numbered.repartition("file").sortWithinPartitions("file", "start", "place")
        self.frame = ordered.withColumn("start", lit(0)).drop("place")
        return self._surveys(surveyor)

    def _surveys(self, surveyor: Surveyor) -> list[Survey]:
        rows = jobs.map_in_arrow(self.frame, partial(_survey, surveyor), "survey binary").collect()
        return [pickle.loads(row.survey) for row in rows]


def _survey(surveyor: Surveyor, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for stretch in _stretches(batches):
        yield pa.record_batch([pa.array([pickle.dumps(surveyor(stretch))])], ["survey"])


def _convert(converter: Converter, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for stretch in _stretches(batches):
        yield from converter(stretch)


def _shown(uri: str) -> str:
    path = unquote(uri)
    return "/" + path.removeprefix("file:").lstrip("/") if path.startswith("file:") else path


def _stretches(batches: Iterable[pa.RecordBatch]) -> Iterator[Stretch]:
    for (file, start, *values), runs in groupby(_runs(batches), key=lambda run: run[0]):
        yield Stretch(
            _shown(file), start, tuple(value or "" for value in values), (chunk for _, chunk in runs)
        )


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[list[Any], bytes]]:
    """Cut batches where the stretch changes, and join each run's lines again."""
    for batch in filter(len, batches):
        lines, *keys = batch.columns
        changes = pc.or_(*(pc.not_equal(key[1:], key[:-1]) for key in keys[:2])).to_numpy(
            zero_copy_only=False
        )
        for first, end in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(batch)]):
            yield [key[first].as_py() for key in keys], b"\n".join([*lines[first:end].to_pylist(), b""])
