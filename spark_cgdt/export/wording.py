"""Puts values and conditions into words."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.columns import TIMESTAMP_KINDS, Column
from spark_cgdt.core.table.features import Feature
from spark_cgdt.export.conditions import Condition
from spark_cgdt.export.printing import printable

# Where a condition is only to be read, longer lists of categories are cut short.
BRIEF_VALUES = 8
_PLAIN_NAME = re.compile(r"[^\W\d][\w.-]*")


def _quoted(text: str, quote: str) -> str:
    return quote + printable(text.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote


def name_text(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else _quoted(name, "`")


def plain_value(column: Column, value: Any) -> str:
    """Spell a value of the column's domain exactly, with no quotes, escapes or time zone."""
    if column.kind == "boolean":
        return "true" if value else "false"
    if column.kind == "date":
        return str(np.datetime64(int(value), "D"))
    if column.kind == "duration":
        return "-" * (value < 0) + str(column.to_python(abs(value))).removesuffix(", 0:00:00").replace(
            ",", ""
        )
    if column.kind in TIMESTAMP_KINDS:
        return str(np.datetime64(int(value), "us")).removesuffix(".000000").replace("T", " ")
    return repr(float(value)).removesuffix(".0") if column.domain is float else str(value)


def value_text(column: Column, value: Any) -> str:
    if column.kind == "string":
        return _quoted(value, '"')
    if (name := _indexed_name(column, value)) is not None:
        return _quoted(name, '"')
    return plain_value(column, value) + " UTC" * (column.kind == "timestamp")


def _indexed_name(column: Column, value: Any) -> str | None:
    names = column.value_names
    return names[int(value)] if names and column.domain is not str and value in range(len(names)) else None


def class_names(tree: Model) -> list[str]:
    """Spell the labels as other programs get them."""
    return [plain_value(tree.label.column, value) for value in tree.label.values if tree.classes]


def class_titles(tree: Model) -> list[str]:
    """Spell the labels for people: an indexer's numbers as what they stand for."""
    pairs = zip(tree.label.values, class_names(tree), strict=False)
    return [_indexed_name(tree.label.column, value) or name for value, name in pairs]


def likeliest_classes(tree: Model, node: int, most: int) -> list[int]:
    """Return the places of the prediction, which a threshold may have chosen, and of the likeliest others."""
    others = np.argsort(-tree.node_probabilities[node], kind="stable")[:most].tolist()
    return list(dict.fromkeys([int(tree.node_classes[node]), *others]))[:most]


def number_text(tree: Model, number: float) -> str:
    """Spell a regression's number with enough digits to tell its usual predictions apart."""
    low, high = tree.usual_values
    decimals = 3 - math.floor(math.log10(high - low or abs(high) or 1))
    if -12 <= decimals <= 6 and abs(number) < 1e18:
        return f"{number:,.{max(decimals, 0)}f}"
    return (
        f"{number:.{min(max(decimals + math.floor(math.log10(abs(number) or 1)), 0), 16)}e}"
        if number
        else "0"
    )


def mean_text(tree: Model, node: int) -> str:
    """Spell a node's prediction, and the standard deviation of its training rows."""
    spread = (
        "" if tree.node_variances is None else f" ± {number_text(tree, tree.node_variances[node] ** 0.5)}"
    )
    return number_text(tree, tree.node_values[node, 0]) + spread


def size_text(tree: Model, node: int) -> str:
    rows = tree.rows_at[node]
    text = f"{rows:,.0f} row{'' if round(rows) == 1 else 's'}"
    return f"{text}, weight {tree.nodes.counts[node].sum():,.0f}" if tree.shows_weights else text


def describe(
    condition: Condition, most_values: int | None = None, in_full: bool = False, among_others: bool = False
) -> str:
    """Unless `in_full`, say nothing of missing or new values in a column where training had none."""
    feature = condition.feature
    shown = condition if in_full else condition.as_in_training() or condition
    if feature.categorical:
        return _describe_categories(condition, shown, most_values)
    choices = ranges_text(shown, most_values)
    text = " or ".join(choices)
    return f"({text})" if among_others and len(choices) > 1 else text


def ranges_text(condition: Condition, most: int | None = None) -> list[str]:
    """Spell the ways to meet a condition on a number."""
    feature = condition.feature
    choices = _cut_short([_describe_interval(feature, *interval) for interval in condition.intervals], most)
    if condition.missing:
        choices.append("missing" if choices else f"{name_text(feature.name)} is missing")
    return choices


def describe_all(
    conditions: Iterable[Condition], most_values: int | None = None, in_full: bool = False
) -> str:
    conditions = list(conditions)
    if not all(conditions):
        return "never"
    return (
        " and ".join(describe(one, most_values, in_full, len(conditions) > 1) for one in conditions)
        or "always"
    )


def _cut_short(items: list[str], most: int | None, n_items: int = 0) -> list[str]:
    left_out = max(n_items, len(items)) - len(items[:most])
    return [*items[:most], *([f"... {left_out:,} more"] if left_out else [])]


def _describe_interval(feature: Feature, low: Any, high: Any) -> str:
    name = name_text(feature.name)
    if high is None:
        return f"{name} is not missing" if low is None else f"{name} >= {value_text(feature.column, low)}"
    below = f"{name} < {value_text(feature.column, high)}"
    return below if low is None else f"{value_text(feature.column, low)} <= {below}"


def _describe_categories(condition: Condition, members: Condition, most_values: int | None) -> str:
    """List the members, or the non-members if that is shorter. `missing` and `other` count as members."""
    feature = condition.feature
    has_other = not (feature.column.kind == "boolean" and len(feature.values) == 2)
    others = ~condition if members is condition else (~condition).as_in_training()
    negated = has_other and condition.open_ended and 0 < others.n_bins < members.n_bins
    listed = others if negated else members
    values = listed.values if feature.column.levels else sorted(listed.values)
    items = _cut_short(
        [value_text(feature.column, value) for value in values[:most_values]], None, len(values)
    )
    items += ["other"] * (has_other and listed.open_ended) + ["missing"] * listed.missing
    if len(items) == 1:
        return f"{name_text(feature.name)} is {'not ' * negated}{items[0]}"
    return f"{name_text(feature.name)} {'not ' * negated}in {{{', '.join(items)}}}"
