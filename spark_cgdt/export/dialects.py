"""How each SQL engine spells names and values."""

import math
import re
from abc import ABC, abstractmethod
from typing import Any

from spark_cgdt.core.errors import DataError
from spark_cgdt.core.table.columns import Column
from spark_cgdt.export.wording import plain_value


class Dialect(ABC):
    text_type: str
    double_type: str
    most_nodes = 50_000  # of a forest
    zoned_type = "TIMESTAMPTZ"
    unzoned_type = "TIMESTAMP"

    @abstractmethod
    def string(self, text: str) -> str: ...

    @abstractmethod
    def finite_double(self, digits: str) -> str: ...

    def name(self, name: str) -> str:
        if not name or "\0" in name:
            raise DataError(f"This engine cannot name a column {name!r}. Rename the column and train again.")
        return '"' + name.replace('"', '""') + '"'

    def operand(self, column: Column) -> str:
        """Return the column in the form in which it compares as it does in the model."""
        # The cast lets an enum meet a value that it lacks, and drops a collation in Spark.
        name = self.name(column.name)
        return f"CAST({name} AS {self.text_type})" if column.kind == "string" else name

    def for_long_expression(self, sql: str, column: Column) -> str:
        """Return a long expression in the form that runs best. It reads `column`."""
        return sql

    def is_nan(self, operand: str) -> str:
        return f"isnan({operand})"

    def double(self, value: float) -> str:
        if math.isinf(value):
            return f"CAST('{'-' * (value < 0)}Infinity' AS {self.double_type})"
        return self.finite_double(repr(float(value)))

    def literal(self, column: Column, value: Any) -> str:
        if column.kind == "string":
            return self.string(value)
        if column.domain is float:
            return self.double(value)
        text = plain_value(column, value)
        typed = {
            "boolean": text.upper(),
            "duration": f"INTERVAL '{value} microseconds'",
            "date": f"DATE '{text}'",
            "timestamp": f"{self.zoned_type} '{text}+00:00'",
            "timestamp_ntz": f"{self.unzoned_type} '{text}'",
        }
        return typed.get(column.kind, text)


class Spark(Dialect):
    text_type, double_type = "STRING", "DOUBLE"
    most_nodes = 10_000
    zoned_type, unzoned_type = "TIMESTAMP_LTZ", "TIMESTAMP_NTZ"

    def string(self, text: str) -> str:
        escaped = text.replace("\\", "\\\\").replace("'", "\\'")
        # Spark fills in ${name} before it parses, even between quotes.
        return "'" + _escape_unprintable(escaped).replace("${", "\\u0024{") + "'"

    def finite_double(self, digits: str) -> str:
        return digits + "D"

    def for_long_expression(self, sql: str, column: Column) -> str:
        """Spark would make one method of it, which Java runs slowly past 8 KB and refuses past 64.

        It makes many small ones where a query has a function that it cannot compile, such as array_sort.
        """
        hashed = f"hash({self.operand(column)})"
        never = f"{hashed} = 0 AND size(array_sort(array({hashed}))) = 0"
        return (
            f"CASE WHEN {never} THEN NULL ELSE /* never: it makes Spark compile this in parts */\n{sql}\nEND"
        )

    def name(self, name: str) -> str:
        quoted = "`" + name.replace("`", "``") + "`"
        # Backticks know no escapes, but strings do.
        return quoted if name.isprintable() and "${" not in name else f"IDENTIFIER({self.string(quoted)})"

    def operand(self, column: Column) -> str:
        # Spark looks long IN lists up by their bits, and would tell -0.0 from 0.0.
        is_float_set = column.categorical and column.domain is float
        return f"({self.name(column.name)} + 0D)" if is_float_set else super().operand(column)


class DuckDB(Dialect):
    text_type, double_type = "VARCHAR", "DOUBLE"

    def string(self, text: str) -> str:
        quoted = "'" + text.replace("'", "''") + "'"
        if text.isprintable():
            return quoted
        pieces = (char if char.isprintable() else f"', chr({ord(char)}), '" for char in quoted)
        return f"concat({''.join(pieces)})"

    def finite_double(self, digits: str) -> str:
        return digits if "e" in digits else digits + "e0"  # without an exponent it would be a decimal

    def operand(self, column: Column) -> str:
        if column.kind == "decimal" and not column.categorical:
            # The direct cast can miss the nearest double.
            return f"CAST(CAST({self.name(column.name)} AS VARCHAR) AS DOUBLE)"
        return super().operand(column)


class Postgres(Dialect):
    text_type, double_type = "text", "float8"

    def string(self, text: str) -> str:
        if "\0" in text:
            raise DataError(
                f"PostgreSQL cannot hold the NUL character in the value {text!r}. Remove it and train again."
            )
        escaped = _escape_unprintable(text.replace("\\", "\\\\").replace("'", "''"))
        return f"E'{escaped}'" if "\\" in escaped else f"'{escaped}'"

    def finite_double(self, digits: str) -> str:
        return f"'{digits}'::float8"

    def is_nan(self, operand: str) -> str:
        return f"({operand} = 'NaN'::float8)"


def _escape_unprintable(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return (
            match[0] if match[0].isprintable() else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
        )

    return re.sub(r"[^ -~]", escape, text)


DIALECTS: dict[str, Dialect] = {"spark": Spark(), "duckdb": DuckDB(), "postgres": Postgres()}
