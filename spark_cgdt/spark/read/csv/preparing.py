"""The steps from a file's first lines to a converter of its rows."""

import csv
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from spark_cgdt.core.errors import DataError, SchemaError, UnstableInputError
from spark_cgdt.core.table.columns import ColumnFinder
from spark_cgdt.spark.read.csv.cells import BadLine, Layout, StretchReader, decode
from spark_cgdt.spark.read.csv.layout import find_layout
from spark_cgdt.spark.read.csv.options import CsvOptions
from spark_cgdt.spark.read.csv.plan import (
    Conversion,
    Planner,
    Role,
    describe,
    roles_by_place,
    roles_of_model,
    roles_to_guess,
)
from spark_cgdt.spark.read.csv.survey import Stretch, Survey, Surveyor, located

if TYPE_CHECKING:
    from spark_cgdt.core.model.base import Model


@dataclass(frozen=True)
class Head:
    """The first lines of one of the files."""

    file: str
    content: bytes
    is_whole: bool
    folder_names: Sequence[str] = ()  # the columns that folders named like year=2024 add


@dataclass(frozen=True)
class Converter:
    layout: Layout
    names: tuple[str, ...]
    conversions: dict[int, Conversion]  # by place among the cells

    def __call__(self, stretch: Stretch) -> Iterator[pa.RecordBatch]:
        aliases = [f"c{place}" for place in self.conversions]
        try:
            for cells in stretch.cells(StretchReader(self.layout, starts_file=stretch.start == 0)):
                yield pa.record_batch(
                    [way(cells.columns[place]) for place, way in self.conversions.items()], aliases
                )
        except (BadLine, ValueError) as error:
            raise UnstableInputError(
                f"{stretch.file} changed after it was checked. Read it again."
            ) from error


def prepare(
    head: Head,
    survey_all: Callable[[Surveyor], Sequence[Survey]],
    options: CsvOptions,
    tree: "Model | None" = None,
    label: str | None = None,
    columns: Collection[str] | None = None,
) -> Converter:
    """`survey_all` runs a surveyor on every stretch of every file."""
    known = roles_of_model(tree, label) if tree else roles_to_guess((), label, columns)
    if tree:
        known = roles_to_guess((), None, columns) | known
    layout = _layout(head, options, known)
    names = [*layout.names, *head.folder_names]
    if clash := {name.lower() for name in layout.names} & {name.lower() for name in head.folder_names}:
        raise SchemaError(
            f"{clash.pop()!r} is both a column of the files and in their folders' names. Rename one."
        )
    _check_label(head.file, layout, names, label)
    roles = roles_by_place(names, known if tree else roles_to_guess(names, label, columns), options)
    # A delimiter at the end of each line makes a last column that has neither a name nor values.
    last = len(layout.names) - 1
    spare = {last} if last and names[last] == f"_c{last}" and names[last] not in known else set()

    surveyor = Surveyor(layout, frozenset({*roles, *spare}), options.missing_values)
    survey = Survey.merged(survey_all(surveyor), surveyor.places)
    dropped = {
        place for place in spare if not survey.columns[place].n_values + survey.columns[place].n_markers
    }
    planner = Planner(survey, layout, options)
    conversions = {
        place: planner.conversion(name, place, roles.get(place))
        for place, name in enumerate(names)
        if place not in dropped
    }
    by_name = {names[place]: conversion for place, conversion in conversions.items()}
    markers = {
        names[place]: survey.columns[place].n_markers for place, way in conversions.items() if way.spelling
    }
    for note in (*describe(layout, survey, by_name, markers), *planner.notes):
        logging.getLogger("spark_cgdt").info("%s", note)
    return Converter(layout, tuple(by_name), conversions)


def _check_label(file: str, layout: Layout, names: Sequence[str], label: str | None) -> None:
    """A missing label often means a misread header, and must not wait for a pass over every row."""
    try:
        if label:
            ColumnFinder(names).find(label, "to use as the label")
    except SchemaError as error:
        header = "a header" if layout.has_header else "no header"
        raise SchemaError(
            f"{error} {file} was read with {header}, in {len(layout.names):,} column(s) delimited by "
            f"{layout.dialect.delimiter!r}; --header, --no-header and --delimiter change that."
        ) from None


def _layout(head: Head, options: CsvOptions, known: dict[str, Role]) -> Layout:
    try:
        sample = "".join(decode([head.content], options.encoding, to_end=head.is_whole))
        return find_layout(sample, options, known, keep_spaces=any(role.verbatim for role in known.values()))
    except BadLine as fault:
        raise located(head.file, fault.line, fault.cause) from None
    except csv.Error as error:  # Python 3.10 refuses a NUL
        raise DataError(f"Cannot read {head.file}: {error}. Check --encoding, and that it is CSV.") from None
    except (DataError, SchemaError) as error:
        raise type(error)(f"Cannot read {head.file}: {error}") from None
