"""The ways in which people write numbers, booleans and dates. Each converts a whole array or refuses it."""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

TYPES = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp_ntz": pa.timestamp("us"),
    "timestamp": pa.timestamp("us", "UTC"),
}
MOMENT_KINDS = ("date", "timestamp_ntz", "timestamp")
# These mean "missing" among numbers, booleans and dates. Among text they are values like any other.
_WRITTEN_MARKERS = r"? - -- . na n/a n.a. nan nat null none nil \n <na>"
_SPREADSHEET_ERRORS = "#n/a #div/0! #value! #num! #ref! #name? #null!"
_MARKERS = pa.array([*_WRITTEN_MARKERS.split(), *_SPREADSHEET_ERRORS.split()])
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)
}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_PLAIN_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]+)\.?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
)
_DAYS = {
    "": _PLAIN_DAYS,
    "dmy": (r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4})", *_PLAIN_DAYS),
    "mdy": (r"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4})", *_PLAIN_DAYS[:-1]),
}
_MOMENTS = {order: [re.compile(day + _TIME, re.I | re.A) for day in days] for order, days in _DAYS.items()}
# Looser than any spelling: what a person would take for a number or a date, in a column that fits none.
RESEMBLES = {
    "numbers": (
        r"^[-+(]?[$€£¥]?\pN+([.,\x{a0}\x{202f}]\pN{3})*([.,]\pN*)?([eE][-+]?\d+)?\)?( ?[%$€£¥]| \pL{1,3})?$"
    ),
    "dates": (
        r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3,9})[-/. ]\d{4}"
        r"|\d\d?/\d\d?/\d\d|\d\d?-\pL{3}-\d\d)([ T]|$)"
    ),
}


@dataclass(frozen=True)
class Spelling:
    kind: str
    convention: str  # the decimal mark or the order of a date, where that matters
    description: str
    convert: Callable[[pa.Array], pa.Array]  # raises ValueError unless every value fits

    def fits(self, values: pa.Array) -> bool:
        try:
            self.convert(values)
        except ValueError:
            return False
        return True

    def first_misfit(self, values: pa.Array) -> int | None:
        if not self.fits(values[:1]):
            return 0
        if self.fits(values):
            return None
        low, high = 1, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.fits(values[low:middle]) else (low, middle)
        return low


def _all_match(values: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$"), min_count=0).as_py()


def _matching(pattern: str, values: pa.Array) -> pa.Array:
    if not _all_match(values, pattern):
        raise ValueError(pattern)
    return values


def _integers(values: pa.Array) -> pa.Array:
    return pc.ascii_ltrim(_matching(r"[-+]?\d+", values), "+").cast(pa.int64())


def _floats(mark: str, values: pa.Array) -> pa.Array:
    point, separators = re.escape(mark), rf"[{',' if mark == '.' else '.'} '\x{{a0}}\x{{202f}}]"
    plain = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
    if not _all_match(values, rf"[-+]?(?:{plain})"):
        grouped = rf"[1-9]\d{{0,2}}(?:{separators}\d{{3}})+(?:{point}\d*)?"
        values = _matching(rf"[-+\x{{2212}}]?(?:{plain}|{grouped})", values)
        values = pc.replace_substring(pc.replace_substring_regex(values, separators, ""), "\u2212", "-")
    return (values if mark == "." else pc.replace_substring(values, mark, ".")).cast(pa.float64())


def _amounts(mark: str, unit: str, values: pa.Array) -> pa.Array:
    """Every value has the unit before or after it. A loss may stand in brackets, and 5% is 0.05."""
    sign = rf"[ \x{{a0}}\x{{202f}}]?{re.escape(unit)}[ \x{{a0}}\x{{202f}}]?"
    values = pc.replace_substring_regex(values, r"^\((.*)\)$", r"-\1")
    values = pc.replace_substring_regex(
        _matching(rf"[-+]?{sign}.*|.*{sign}", values), sign, "", max_replacements=1
    )
    numbers = _floats(mark, values)
    if unit != "%":
        return numbers
    # Rounding finds the double nearest the digits, which dividing alone can miss.
    return pa.array((numbers.to_numpy(zero_copy_only=False) / 100).round(12), from_pandas=True)


def _booleans(true: str, false: str, values: pa.Array) -> pa.Array:
    return pc.match_substring_regex(_matching(f"(?i:{true}|{false})", values), f"^(?i:{true})$")


def _moments(kind: str, order: str, values: pa.Array) -> pa.Array:
    with contextlib.suppress(ValueError):
        return values.cast(TYPES[kind])  # ISO 8601, at full speed
    return pa.array([_moment(kind, order, text) for text in values.to_pylist()], TYPES[kind])


def _moment(kind: str, order: str, text: str | None) -> datetime.date | None:
    if text is None:
        return None
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _MOMENTS[order])), None)
    if not found or bool(found["zone"]) != (kind == "timestamp") or (found["hour"] and kind == "date"):
        raise ValueError(text)
    month = _MONTH_NUMBERS.get(found["month"].lower()) or int(found["month"])
    day = datetime.date(int(found["year"]), month, int(found["day"]))
    if kind == "date":
        return day
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    zone = (found["zone"] or "").upper().replace("UTC", "Z").replace(":", "")
    offset = (
        datetime.datetime.strptime(zone if zone == "Z" else zone.ljust(5, "0"), "%z").tzinfo if zone else None
    )
    micros = int((found["fraction"] or "").ljust(6, "0")[:6])
    return datetime.datetime.combine(day, datetime.time(hour, minute, second, micros, offset))


_ORDERS = {"": "", "dmy": ", day first", "mdy": ", month first"}
_MOMENT_NAMES = {"date": "dates", "timestamp_ntz": "timestamps", "timestamp": "timestamps with a zone"}
# In order of preference.
SPELLINGS = {
    "true": Spelling("boolean", "", "booleans", partial(_booleans, "true", "false")),
    "yes": Spelling("boolean", "", "booleans", partial(_booleans, "true|t|yes|y|1", "false|f|no|n|0")),
    "integer": Spelling("integer", "", "whole numbers", _integers),
    "point": Spelling("float", ".", "numbers", partial(_floats, ".")),
    "comma": Spelling("float", ",", "numbers with a decimal comma", partial(_floats, ",")),
    **{
        f"{name} {unit}": Spelling("float", mark, f"numbers in {unit}", partial(_amounts, mark, unit))
        for unit in "%$€£¥"
        for name, mark in (("point", "."), ("comma", ","))
    },
    **{
        f"{kind} {order}": Spelling(kind, order, name + said, partial(_moments, kind, order))
        for kind, name in _MOMENT_NAMES.items()
        for order, said in _ORDERS.items()
    },
    # These are never converted to. They tell codes from quantities, and which marks a column has.
    "no comma": Spelling("string", "", "no comma", partial(_matching, "[^,]*")),
    "no point": Spelling("string", "", "no point", partial(_matching, "[^.]*")),
    "digits": Spelling("string", "", "digits", partial(_matching, r"[-+]?\d+")),
    "unpadded": Spelling("string", "", "no leading zero", partial(_matching, r"(?s)[^0].*|0|0\D.*")),
}


def resembles(values: pa.Array, family: str) -> pa.Array:
    pattern = RESEMBLES[family]
    if _is_ascii(values):  # compiling Unicode's classes takes longer than matching a whole batch
        pattern = pattern.replace(r"\pN", r"\d").replace(r"\pL", "[a-zA-Z]")
    return pc.match_substring_regex(values, pattern)


def _is_ascii(values: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(values), min_count=0).as_py()


def is_marker(values: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(values), _MARKERS)


def without_missing(values: pa.Array, missing_values: Sequence[str]) -> pa.Array:
    """Return the values with nulls for empty cells and for the user's own markers."""
    return pc.if_else(pc.is_in(values, pa.array(["", *missing_values])), None, values)


def tidy(values: pa.Array) -> pa.Array:
    """Trim spaces, and give accented letters one encoding: neither difference shows in a file."""
    values = pc.utf8_trim_whitespace(values)
    if _is_ascii(values):
        return values
    return pa.array([text and unicodedata.normalize("NFC", text) for text in values.to_pylist()], pa.string())
