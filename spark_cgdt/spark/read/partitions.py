"""What folders named like `year=2024` say. Paths are spelled as Hadoop does, without percent-encoding."""

import itertools
import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

import pyarrow as pa

from spark_cgdt.core.table.columns import kind_of

_NULL = "__HIVE_DEFAULT_PARTITION__"
# What surely reads here as in Spark.
_SPELLINGS = {"string": r"[ -~]+", "integer": r"-?\d+", "date": r"\d{4}-\d\d-\d\d"}


def partitions_of(folder: str) -> list[tuple[str, str]]:
    """Return the lower-case column name and the text of each such folder on the way to `folder`."""
    parts = (name.partition("=") for name in folder.split("/"))
    return [(unquote(key).lower(), unquote(text)) for key, equals, text in parts if equals]


def shared_folder(files: Sequence[str]) -> str:
    names = zip(*(path.split("/")[:-1] for path in (min(files), max(files))), strict=False)
    return "/".join(one for one, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], names))


def partition_value(texts: Sequence[str], data_type: pa.DataType) -> pa.Scalar:
    """Return a column's value in a file that lacks it, given what its folders say. Raises ValueError."""
    if texts in ([], [_NULL]):
        return pa.scalar(None, data_type)
    spelling = _SPELLINGS.get(str(kind_of(data_type)))
    if len(texts) > 1 or not spelling or not re.fullmatch(spelling, texts[0]):
        raise ValueError(f"a folder has the value {texts[0]!r}")
    return pa.scalar(texts[0]).cast(data_type)


def table_root(path: str, needed: Collection[str]) -> str | None:
    """Return the table's folder if `path` is in a partition by one of the `needed` lower-case columns."""
    names = path.rstrip("/").split("/")
    for place, name in enumerate(names):
        if any(key in needed for key, _ in partitions_of(name)):
            return "/".join(names[:place]) or "."
    return None


def folder_name(column: str, value: object) -> str:
    """Name the folder of a string, a whole number, a date or a boolean as Spark does."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"{_escaped(column)}={_NULL if value in (None, '') else _escaped(text)}"


def _escaped(text: str) -> str:
    return re.sub(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""", lambda match: f"%{ord(match[0]):02X}", text)
