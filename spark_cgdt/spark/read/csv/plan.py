"""Decides what each column means: by a model's schema if there is one, otherwise by the evidence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from spark_cgdt.core.errors import DataError
from spark_cgdt.core.table.columns import ColumnFinder
from spark_cgdt.spark.read.csv.cells import Layout
from spark_cgdt.spark.read.csv.options import CsvOptions
from spark_cgdt.spark.read.csv.spellings import MOMENT_KINDS, SPELLINGS, is_marker, tidy, without_missing
from spark_cgdt.spark.read.csv.survey import MANY_VALUES, Cell, Evidence, Survey, located

if TYPE_CHECKING:
    from spark_cgdt.core.model.base import Model
    from spark_cgdt.core.table.features import Feature

_NUMBERS = ("integer", "float")
# What a file may hold where a model learned each kind, in order of preference.
_STANDS_FOR = {
    "integer": _NUMBERS,
    "decimal": ("float",),
    "date": ("date", "timestamp_ntz"),
}
_FAMILY_KINDS = {"numbers": _NUMBERS, "dates": MOMENT_KINDS}
_MOSTLY = 0.9
_MOST_LISTED = 30


@dataclass(frozen=True)
class Role:
    """What the caller wants of a column."""

    kind: str | None = None  # a model's; None is to be guessed
    needed: bool = True  # if not, cells that do not fit leave the column as text
    is_label: bool = False
    verbatim: bool = False


@dataclass(frozen=True)
class Conversion:
    """How one column's cells become values. The default keeps them just as they are written."""

    spelling: str | None = None  # None is text
    tidies: bool = False
    missing_values: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return SPELLINGS[self.spelling].kind if self.spelling else "string"

    def __call__(self, cells: pa.Array) -> pa.Array:
        coded = cells.dictionary_encode()
        values = without_missing(
            tidy(coded.dictionary) if self.tidies else coded.dictionary, self.missing_values
        )
        if self.spelling:
            values = SPELLINGS[self.spelling].convert(pc.if_else(is_marker(values), None, values))
        return values.take(coded.indices)


def roles_of_model(tree: "Model", label: str | None) -> dict[str, Role]:
    """Return roles by lower-case name. The true labels are needed only if `label` names them."""

    def role(feature: "Feature", needed: bool, is_label: bool = False) -> Role:
        known = pa.array(feature.values if feature.column.kind == "string" else (), pa.string())
        return Role(feature.column.kind, needed, is_label, verbatim=not tidy(known).equals(known))

    used = set(tree.used.tolist())
    roles = {
        feature.name.lower(): role(feature, place in used) for place, feature in enumerate(tree.features)
    }
    return roles | {
        (label or tree.label.name).lower(): role(tree.label, needed=bool(label), is_label=bool(label))
    }


def roles_to_guess(
    names: Sequence[str], label: str | None, columns: Collection[str] | None
) -> dict[str, Role]:
    roles = {name.lower(): Role() for name in (names if columns is None else columns)}
    return roles | ({label.lower(): Role(is_label=True)} if label else {})


def roles_by_place(names: Sequence[str], roles: dict[str, Role], options: CsvOptions) -> dict[int, Role]:
    placed = {place: roles[name.lower()] for place, name in enumerate(names) if name.lower() in roles}
    for name in options.text_cols:
        place = ColumnFinder(names).find(name, "to read as text")
        if place in placed and placed[place].kind is None:
            placed[place] = Role("string")
    return placed


class Planner:
    """Chooses each column's conversion, and keeps notes for the user."""

    def __init__(self, survey: Survey, layout: Layout, options: CsvOptions) -> None:
        self.notes: list[str] = []
        self._survey, self._options = survey, options
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        self._expects_decimal_comma = options.decimal == "," or layout.dialect.delimiter == ";"
        # A column that fits just one convention, as 12,5 or 31/01/2024 do, speaks for the whole file.
        self._proven = {
            SPELLINGS[fitting[0]].convention
            for evidence in survey.columns.values()
            for kinds in _FAMILY_KINDS.values()
            if len(fitting := self._fitting(evidence, kinds)) == 1
        }

    def conversion(self, name: str, place: int, role: Role | None) -> Conversion:
        if role is None:
            return Conversion()
        evidence, missing_values = self._survey.columns[place], self._options.missing_values
        is_code = role.kind in _NUMBERS and not evidence.fits("unpadded")
        if not role.needed and (role.kind == "string" or is_code):
            return Conversion()  # nothing reads it, so it keeps its spaces and leading zeros
        try:
            spelling = (
                self._guess(name, evidence, role)
                if role.kind is None
                else self._match(name, evidence, role.kind)
            )
        except DataError:
            if role.needed:
                raise
            return Conversion()
        tidies = spelling is not None or not (role.verbatim or self._options.verbatim)
        if tidies and not spelling and (cell := evidence.misfits.get("tidy")):
            self.notes.append(
                f"Column {name!r}: tidied the surrounding spaces or the accents of values "
                f"such as {cell.text!r} (line {cell.line}). --verbatim keeps them apart."
            )
        if role.is_label and (cell := evidence.misfits.get("filled")):
            self.notes.append(
                f"The label {name!r} is missing in some rows, first in {cell.file}, line {cell.line}."
            )
        return Conversion(spelling, tidies, missing_values)

    def _allowed(self, kinds: Collection[str]) -> list[str]:
        chosen = {"float": self._options.decimal, **dict.fromkeys(MOMENT_KINDS, self._options.date_order)}
        return [
            name
            for name, spelling in SPELLINGS.items()
            if spelling.kind in kinds and chosen.get(spelling.kind) in (None, spelling.convention)
        ]

    def _fitting(self, evidence: Evidence, kinds: Collection[str]) -> list[str]:
        """Return the spellings that fit, all of the narrowest kind that has one."""
        fitting = [name for name in self._allowed(kinds) if evidence.fits(name)]
        if fitting == ["comma"] and evidence.fits("no comma") and not self._expects_decimal_comma:
            return []  # 10.100.200.123 is an address or a code
        if fitting and not SPELLINGS[fitting[0]].convention:
            return fitting[:1]
        return [name for name in fitting if SPELLINGS[name].kind == SPELLINGS[fitting[0]].kind]

    def _stray(self, evidence: Evidence, kinds: Collection[str]) -> Cell:
        """Return the cell that ended the spelling which held the longest."""
        return max(evidence.misfits[name] for name in self._allowed(kinds) if not evidence.fits(name))

    def _settled(self, name: str, evidence: Evidence, fitting: list[str]) -> str:
        """Choose between the two readings of 1,234 or 01/02/2024, or refuse to."""
        if len(fitting) == 1 or not evidence.n_values:
            return fitting[0]
        is_number = SPELLINGS[fitting[0]].kind == "float"
        if len(proven := [one for one in fitting if SPELLINGS[one].convention in self._proven]) == 1:
            return proven[0]
        if (
            is_number
            and evidence.fits("no comma")
            and (evidence.fits("no point") or not self._expects_decimal_comma)
        ):
            return fitting[0]  # with the point
        telling = ("no comma", "no point") if is_number else (f"{SPELLINGS[fitting[0]].kind} ",)
        cell = min(evidence.misfits[one] for one in telling if not evidence.fits(one))
        remedy = "--decimal . or --decimal ," if is_number else "--date-order dmy or --date-order mdy"
        raise located(
            *cell[:2], f"{cell.text!r} in column {name!r} can be read in two ways. Choose with {remedy}"
        )

    def _match(self, name: str, evidence: Evidence, kind: str) -> str | None:
        if kind == "duration":
            raise DataError(f"The model learned {name!r} as a duration, which CSV lacks. Score Parquet.")
        if kind == "string":
            return None
        kinds = _STANDS_FOR.get(kind, (kind,))
        if fitting := self._fitting(evidence, kinds):
            return self._settled(name, evidence, fitting)
        cell = self._stray(evidence, kinds)
        learned = SPELLINGS[self._allowed(kinds[-1:] if kind == "integer" else kinds)[0]].description
        raise located(
            *cell[:2],
            f"column {name!r} has {cell.text!r}, but the model learned it as {learned}. "
            "Mend the cell, or list it in --missing-values.",
        )

    def _guess(self, name: str, evidence: Evidence, role: Role) -> str | None:
        if not evidence.n_values:
            return None
        if evidence.fits("true"):
            return "true"
        if not role.is_label and (fitting := self._fitting(evidence, MOMENT_KINDS)):
            return self._settled(name, evidence, fitting)
        is_code = not evidence.fits("unpadded") or (evidence.fits("digits") and not evidence.fits("integer"))
        fitting = [] if is_code else self._fitting(evidence, _NUMBERS)
        if fitting and not (role.is_label and " " in fitting[0]):  # classes such as 5% and 10% are text
            return self._settled(name, evidence, fitting)
        if not role.is_label:
            self._check_is_text(name, evidence, ["dates"] if is_code else ["dates", "numbers"])
        return None

    def _check_is_text(self, name: str, evidence: Evidence, families: Sequence[str]) -> None:
        """A stray word must not turn a quantity into thousands of categories. Levels like 2, 4, more may."""
        for family in families:
            share = evidence.resembling[family] / evidence.n_values
            if share > 0.5:
                cell = self._stray(evidence, _FAMILY_KINDS[family])
                if share >= _MOSTLY and len(evidence.some_values) >= MANY_VALUES:
                    raise located(
                        *cell[:2],
                        f"column {name!r} looks like {family}, but {cell.text!r} cannot be read as one. "
                        "Mend such cells, list them in --missing-values, or name the column in --text-cols.",
                    )
                self.notes.append(
                    f"Column {name!r} is text, not {family}, for {cell.text!r} (line {cell.line})."
                )
                return


def describe(
    layout: Layout, survey: Survey, conversions: dict[str, Conversion], markers: dict[str, int]
) -> Iterator[str]:
    """Say what was read as what. `markers` counts, by column, the cells that were taken as missing."""
    facts = [
        f"{survey.n_rows:,} rows of {layout.encoding} CSV, delimited by {layout.dialect.delimiter!r}",
        *([] if layout.has_header else ["no header, so the columns are _c0, _c1..."]),
        *([f"skipped {layout.skip_lines:,} line(s) above the table"] if layout.skip_lines else []),
        *([f"skipped {survey.n_empty_rows:,} empty row(s)"] if survey.n_empty_rows else []),
    ]
    yield f"Read {'; '.join(facts)}"
    groups: dict[str, list[str]] = {}
    for name, conversion in conversions.items():
        groups.setdefault(
            SPELLINGS[conversion.spelling].description if conversion.spelling else "text", []
        ).append(name)
    for description, names in groups.items():
        yield f"  as {description}: {_listed(names)}"
    marked = [f"{name} ({count:,})" for name, count in markers.items() if count]
    if marked:
        yield f"Cells such as ? or NA are missing values in: {_listed(marked)}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
