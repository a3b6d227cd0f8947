"""Gathers, over every row, the evidence on what each column holds."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_cgdt.core.errors import DataError
from spark_cgdt.spark.read.csv.cells import BadLine, Cells, Layout, StretchReader, Unfinished
from spark_cgdt.spark.read.csv.spellings import (
    RESEMBLES,
    SPELLINGS,
    is_marker,
    resembles,
    tidy,
    without_missing,
)

MANY_VALUES = 20


class Cell(NamedTuple):
    file: str
    line: int
    text: str


def located(file: str, line: int, cause: str) -> DataError:
    return DataError(f"{file}, line {line}: {cause}")


@dataclass
class Evidence:
    """What is known of one column."""

    n_values: int = 0  # cells that are neither empty nor markers
    n_markers: int = 0
    # By spelling, the first cell that does not fit it. Under "tidy", the first that tidying changes,
    # and under "filled", the first that is empty.
    misfits: dict[str, Cell] = field(default_factory=dict)
    resembling: Counter[str] = field(default_factory=Counter)
    some_values: set[str] = field(default_factory=set)  # enough to tell whether there are MANY_VALUES

    def add(self, column: pa.Array, file: str, lines: np.ndarray, missing_values: Sequence[str]) -> None:
        coded = column.dictionary_encode()
        raw, codes = coded.dictionary, coded.indices.to_numpy()

        def cell(code: int) -> Cell:
            return Cell(file, int(lines[(codes == code).argmax()]), raw[code].as_py()[:60])

        tidied = without_missing(tidy(raw), missing_values)
        for name, holds in (("tidy", pc.equal(raw, tidied)), ("filled", tidied.is_valid())):
            if name not in self.misfits and (code := pc.index(holds, False).as_py()) >= 0:
                self.misfits[name] = cell(code)
        counts, marked = np.bincount(codes), is_marker(tidied).to_numpy(zero_copy_only=False)
        self.n_markers += int(counts[marked].sum())
        kept = np.flatnonzero(tidied.is_valid().to_numpy(zero_copy_only=False) & ~marked)
        if not len(kept):
            return
        values, counts = tidied.take(kept), counts[kept]
        self.n_values += int(counts.sum())
        for name, spelling in SPELLINGS.items():
            if name not in self.misfits and (place := spelling.first_misfit(values)) is not None:
                self.misfits[name] = cell(kept[place])
        for family in RESEMBLES:
            self.resembling[family] += int(
                counts[resembles(values, family).to_numpy(zero_copy_only=False)].sum()
            )
        self._remember(text[:60] for text in values[:MANY_VALUES].to_pylist())

    def extend(self, later: "Evidence", lines_above: int) -> None:
        """Add the evidence of a later stretch, which starts `lines_above` into its file."""
        self.n_values += later.n_values
        self.n_markers += later.n_markers
        self.resembling += later.resembling
        self._remember(later.some_values)
        for name, cell in later.misfits.items():
            self.misfits.setdefault(name, cell._replace(line=cell.line + lines_above))

    def _remember(self, values: Iterable[str]) -> None:
        if len(self.some_values) < MANY_VALUES:
            self.some_values.update(values)

    def fits(self, spelling: str) -> bool:
        return spelling not in self.misfits


@dataclass(frozen=True)
class Stretch:
    """A run of whole lines of one file, as one task is given them."""

    file: str
    start: int  # in bytes
    folder_values: tuple[str, ...]  # from folders named like year=2024
    chunks: Iterable[bytes]

    def cells(self, reader: StretchReader) -> Iterable[Cells]:
        for cells in reader.read(self.chunks):
            constants = [pa.repeat(value, len(cells.lines)) for value in self.folder_values]
            yield Cells(cells.columns + constants, cells.lines)


@dataclass
class Survey:
    """The findings on one stretch, or on all of them together."""

    columns: Mapping[int, Evidence]
    file: str = ""
    start: int = 0
    n_lines: int = 0
    n_rows: int = 0
    n_empty_rows: int = 0
    has_long_rows: bool = False
    fault: BadLine | None = None

    @classmethod
    def merged(cls, parts: Iterable["Survey"], places: Collection[int]) -> "Survey":
        """Join the stretches' findings, or raise DataError for the first fault among them."""
        whole = cls({place: Evidence() for place in places})
        lines_above: Counter[str] = Counter()
        for part in sorted(parts, key=lambda part: (part.file, part.start)):
            if part.fault:
                raise located(part.file, lines_above[part.file] + part.fault.line, part.fault.cause)
            for place, evidence in whole.columns.items():
                evidence.extend(part.columns[place], lines_above[part.file])
            lines_above[part.file] += part.n_lines
            whole.n_rows += part.n_rows
            whole.n_empty_rows += part.n_empty_rows
        return whole


@dataclass(frozen=True)
class Surveyor:
    layout: Layout
    places: frozenset[int]
    missing_values: Sequence[str]

    def __call__(self, stretch: Stretch) -> Survey:
        survey = Survey({place: Evidence() for place in self.places}, stretch.file, stretch.start)
        reader = StretchReader(self.layout, starts_file=stretch.start == 0)
        try:
            for cells in stretch.cells(reader):
                survey.n_rows += len(cells.lines)
                for place, evidence in survey.columns.items():
                    evidence.add(cells.columns[place], stretch.file, cells.lines, self.missing_values)
        except BadLine as fault:
            # Only the driver can count the lines of the stretches above this one.
            survey.fault = fault
        survey.n_lines, survey.n_empty_rows = reader.n_lines, reader.n_empty_rows
        survey.has_long_rows = reader.has_long_rows or isinstance(survey.fault, Unfinished)
        return survey


def were_cut_unsafely(parts: Sequence[Survey]) -> bool:
    """Whether a file was cut into stretches although a line break in it need not end a row."""
    return bool(
        {part.file for part in parts if part.start} & {part.file for part in parts if part.has_long_rows}
    )
