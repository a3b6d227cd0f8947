"""Finds out what an input is, and opens it."""

import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from spark_cgdt.cli.session import Session, first_line, has_scheme
from spark_cgdt.core.errors import ParamError, PathError
from spark_cgdt.spark.read.csv.options import CsvOptions

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession

    from spark_cgdt.spark.read.tables import Table

_ENDINGS = {
    "parquet": r"\.(parquet|parq|pq)$",
    "csv": r"\.(csv|tsv|tab|psv|txt|data)(\.(gz|bz2|zst))?$",
}
_OTHER_FORMATS = r"\.(xlsx?|ods|json|jsonl|ndjson|orc|avro|feather|arrow|zip|xz|pkl)(\.gz)?$"
_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")
_MOST_EARLY_FOOTERS = 500
_PATTERN_MARKS = re.compile(r"[*?\[\]{}]")


@dataclass(frozen=True)
class Input:
    location: str
    format: str | None
    csv_options: dict[str, Any]
    where: str | None = None

    def check_early(self, session: Session) -> "pa.Schema | None":
        """Refuse what can be refused without Spark. Return the schema if local footers give it."""
        CsvOptions.of(**self.csv_options)
        if not session.is_plainly_local or has_scheme(self.location):
            return None
        if self.format == "table":
            raise self._no_table("this Spark has no catalog")
        if not os.path.exists(self.location):
            if _PATTERN_MARKS.search(self.location):
                return None
            raise self._nothing_there()
        if self._format(None) != "parquet":
            return None
        if os.path.isfile(self.location):
            return _footer_schema(self.location)
        return _folder_schema(self.location)

    def open(self, spark: "SparkSession", **purpose: Any) -> "Table":
        """`purpose` tells `read_csv` about the model or the label."""
        from spark_cgdt.spark.read.filtering import filtered

        return filtered(self._open(spark, purpose), self.where)

    def _open(self, spark: "SparkSession", purpose: dict[str, Any]) -> "Table":
        from spark_cgdt.spark.read.opening import open_parquet
        from spark_cgdt.spark.read.tables import Table

        found = self._format(spark)
        if found != "csv" and self.csv_options:
            raise ParamError(
                f"--{next(iter(self.csv_options)).replace('_', '-')} is for CSV, "
                f"but {self.location} is read as {found}. Leave it out, or pass --format csv."
            )
        if found == "table":
            return Table(self._catalog_table(spark))
        if found == "delta":
            return Table(spark.read.format("delta").load(self.location))
        if found == "parquet":
            return open_parquet(spark, self.location, purpose.get("model"))
        from spark_cgdt.spark.read.csv.reader import read_csv

        return Table(read_csv(spark, self.location, **purpose, **self.csv_options))

    def _format(self, spark: "SparkSession | None") -> str:
        if self.format:
            return self.format
        if os.path.isfile(self.location):
            with open(self.location, "rb") as file:
                return "parquet" if file.read(4) == b"PAR1" else self._format_of([self.location], "csv")
        if os.path.isdir(self.location):
            return self._format_of(_data_files(self.location), "parquet")
        assert spark
        if _TABLE_NAME.fullmatch(self.location) and _in_catalog(spark, self.location):
            return "table"
        if by_name := _by_ending(self.location.rstrip("/")):
            return by_name
        from pyspark.errors import AnalysisException

        try:
            return self._format_of(
                spark.read.format("binaryFile").load(self.location).inputFiles(), "parquet"
            )
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                raise self._nothing_there() from None
            return "parquet"  # whose reader says what is wrong

    def _format_of(self, files: Iterable[str], default: str) -> str:
        """Go by the first file whose ending is known."""
        other = None
        for file in files:
            if found := _by_ending(file):
                return found
            other = other or (file if re.search(_OTHER_FORMATS, file, re.IGNORECASE) else None)
        if other:
            raise PathError(
                f"{other} is neither Parquet nor CSV. Save it as one of them, or pass --format if it is."
            )
        return default

    def _catalog_table(self, spark: "SparkSession") -> Any:
        from pyspark.errors import AnalysisException

        try:
            frame = spark.table(self.location)
            frame.schema  # noqa: B018 (Spark Connect looks the name up only now)
        except AnalysisException as error:
            raise self._no_table(first_line(error).partition(". ")[0]) from None
        return frame

    def _no_table(self, cause: str) -> PathError:
        return PathError(
            f"Cannot open the table {self.location}: {cause}. Check the name; for a Hive metastore, "
            "pass --conf spark.sql.catalogImplementation=hive."
        )

    def _nothing_there(self) -> PathError:
        if _TABLE_NAME.fullmatch(self.location) and not _by_ending(self.location):
            return self._no_table("there is no such file, folder or catalog table")
        return PathError(f"There is nothing at {self.location}. Check the path.")


def _by_ending(name: str) -> str | None:
    return next((found for found, ending in _ENDINGS.items() if re.search(ending, name, re.IGNORECASE)), None)


def _data_files(folder: str) -> Iterable[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if "=" in name or not name.startswith(("_", ".")))
        yield from (str(Path(parent, name)) for name in sorted(files) if not name.startswith(("_", ".")))


def _in_catalog(spark: "SparkSession", name: str) -> bool:
    from pyspark.errors import AnalysisException

    try:
        return spark.catalog.tableExists(name)
    except AnalysisException:
        return False


def _folder_schema(folder: str) -> "pa.Schema | None":
    """Give up on many files, on a table format's folder and on a damaged file: Spark's reader knows more."""
    files = list(itertools.islice(_data_files(folder), _MOST_EARLY_FOOTERS + 1))
    if (
        not 0 < len(files) <= _MOST_EARLY_FOOTERS
        or "=" in folder
        or {"_delta_log", ".hoodie"} & set(os.listdir(folder))
    ):
        return None
    try:
        fields = [field for file in files for field in _footer_schema(file)]
    except PathError:
        return None
    import pyarrow as pa

    keys = {
        unquote(part.partition("=")[0]) for file in files for part in Path(file).parent.parts if "=" in part
    }
    fields += [pa.field(key, pa.string()) for key in sorted(keys)]
    return pa.schema({field.name.lower(): field for field in fields}.values())


def _footer_schema(file: str) -> "pa.Schema":
    import pyarrow.parquet

    try:
        return pyarrow.parquet.read_schema(file)
    except (ValueError, OSError):
        raise PathError(f"{file} is not Parquet, or is cut short. Check the path and the format.") from None
