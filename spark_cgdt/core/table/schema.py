"""Chooses the columns that a fit reads."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import LimitError, ParamError, SchemaError
from spark_cgdt.core.limits import MAX_FEATURES
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.columns import NUMBER_KINDS, Column, ColumnFinder, kind_of

# A field's metadata may list, as JSON, the categories of an ordered column or what an index stands for.
LEVELS_KEY, VALUE_NAMES_KEY = b"spark_cgdt.levels", b"spark_cgdt.value_names"
# How pandas, Spark, polars, R and DuckDB name an index that was saved, or a first column without a header.
_ROW_NUMBER = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?|\.\.\.1|_c0|column0+")


@dataclass(frozen=True)
class TableSpec:
    """The columns of a fit. Batches of rows hold exactly `sources`, in that order and under any names."""

    features: tuple[Column, ...]
    label: Column
    label_type: str  # the label's Arrow type, as text
    weight: Column | None
    group: Column | None
    notes: tuple[str, ...]

    @property
    def sources(self) -> list[str]:
        columns = (*self.features, self.label, *filter(None, (self.weight, self.group)))
        return list(dict.fromkeys(column.source for column in columns))


def choose_columns(
    schema: pa.Schema,
    params: TreeParams,
    outputs: Collection[str] = (),
    vector_slots: Mapping[str, Sequence[Column]] | None = None,
) -> TableSpec:
    """Match the parameters to a table.

    `outputs` are the columns that scoring adds, which are no features unless asked for.
    `vector_slots` describes the slots of the ML vector columns that can serve.
    """
    finder, vector_slots = ColumnFinder(schema.names), vector_slots or {}
    label = schema.field(finder.find(params.label_col, "to use as the label"))
    if params.is_regression and kind_of(label.type) not in ("null", *NUMBER_KINDS):
        raise SchemaError(
            f"The label {label.name!r} has type {label.type}, and regression predicts a number. "
            "Cast it to double, or use a classifier."
        )
    if kind_of(label.type) not in ("string", "boolean", "null", *NUMBER_KINDS):
        raise SchemaError(
            f"The label {label.name!r} has type {label.type}. Cast it to string, boolean or a whole number."
        )
    weight = schema.field(finder.find(params.weight_col, "to use as weights")) if params.weight_col else None
    if weight is not None and (kind_of(weight.type) not in NUMBER_KINDS or weight.name == label.name):
        raise SchemaError(
            f"Column {weight.name!r} cannot hold the weights. Name a numeric column, not the label."
        )
    group = schema.field(finder.find(params.group_col, "to use as groups")) if params.group_col else None
    if group is not None and (kind_of(group.type) in (None, "vector") or group.name == label.name):
        raise SchemaError(f"Column {group.name!r} cannot be groupCol. Name a column of codes, not the label.")
    reserved = {field.name for field in (label, weight, group) if field is not None}
    slot_names = [column.name for slots in vector_slots.values() for column in slots]
    for name in params.exclude_cols or ():
        if name not in finder and name not in ColumnFinder(slot_names):
            finder.find(name, "to exclude")
    excluded = {name.lower() for name in params.exclude_cols or ()}

    features: list[Column] = []
    notes: list[str] = []
    names = params.feature_cols
    if names is None:
        skipped = excluded | {name.lower() for name in outputs}
        names = tuple(name for name in schema.names if name not in reserved and name.lower() not in skipped)
        names = _without_row_numbers(names, schema, notes)
    for place in dict.fromkeys(
        finder.find(name, "to use as a feature") for name in names if name.lower() not in excluded
    ):
        field = schema.field(place)
        if field.name in reserved:
            raise SchemaError(
                f"Column {field.name!r} is the label, the weight or the group. Take it out of featureCols."
            )
        if field.name in vector_slots:
            features += [slot for slot in vector_slots[field.name] if slot.name.lower() not in excluded]
        elif kind_of(field.type) not in (None, "vector"):
            features.append(_column_of(field))
        else:
            remedy = "Cast it to int" if pa.types.is_interval(field.type) else "Make columns of its parts"
            if params.feature_cols is not None:
                raise SchemaError(
                    f"Column {field.name!r} has type {field.type}, which cannot be a feature. "
                    f"{remedy}, or take it out of featureCols."
                )
            notes.append(
                f"Ignored column {field.name!r}: its type, {field.type}, cannot be a feature. "
                f"{remedy} to use it."
            )
    _check_features(features)
    return TableSpec(
        features=_with_categorical(features, params.categorical_cols or (), finder),
        label=Column(label.name, "float", categorical=False)
        if params.is_regression
        else replace(_column_of(label), categorical=False, levels=()),
        label_type=str(label.type.value_type if pa.types.is_dictionary(label.type) else label.type),
        weight=None if weight is None else Column(weight.name, "float", categorical=False),
        group=None if group is None else replace(_column_of(group), categorical=True),
        notes=tuple(notes),
    )


def _without_row_numbers(names: Sequence[str], schema: pa.Schema, notes: list[str]) -> tuple[str, ...]:
    # Where no column has a name, the first is a feature like the others.
    has_header = not any(re.fullmatch(r"_c1|column0*1|\.\.\.2", name) for name in schema.names)
    dropped = [name for name in names if has_header and _ROW_NUMBER.fullmatch(name)]
    notes += [
        f"Ignored column {name!r}: it is a saved index or an unnamed row number. featureCols can list it."
        for name in dropped
    ]
    return tuple(name for name in names if name not in dropped)


def _column_of(field: pa.Field) -> Column:
    kind = str(kind_of(field.type)).replace("null", "string")
    levels, value_names = (
        tuple(json.loads((field.metadata or {}).get(key, "[]"))) for key in (LEVELS_KEY, VALUE_NAMES_KEY)
    )
    is_coded = pa.types.is_dictionary(field.type)
    return Column(
        field.name,
        kind,
        categorical=kind in ("string", "boolean")
        or bool(value_names)
        or (is_coded and not field.type.ordered),
        zone=getattr(field.type.value_type if is_coded else field.type, "tz", None),
        levels=levels,
        value_names=value_names,
    )


def _check_features(features: Sequence[Column]) -> None:
    if not features:
        raise SchemaError("The table has no feature columns. It needs at least one besides the label.")
    if len(features) > MAX_FEATURES:
        raise LimitError(
            f"The table has {len(features):,} features; the limit is {MAX_FEATURES:,}. "
            "Choose some with featureCols."
        )
    seen: set[str] = set()
    for column in features:
        if column.name.lower() in seen:
            raise SchemaError(
                f"Two features are named {column.name!r} (letter case aside). Rename or drop one of them."
            )
        seen.add(column.name.lower())


def _with_categorical(
    features: Sequence[Column], names: Sequence[str], table: ColumnFinder
) -> tuple[Column, ...]:
    finder = ColumnFinder([column.name for column in features])
    # A column of the table that is no feature has nothing to change.
    places = {
        finder.find(name, "to treat as categories") for name in names if name in finder or name not in table
    }
    return tuple(
        replace(column, categorical=True) if place in places else column
        for place, column in enumerate(features)
    )


def directions_of(features: Sequence[Column], params: TreeParams) -> np.ndarray:
    """Return 1 or -1 for each feature that has a monotone constraint, and 0 for the others."""
    directions = np.zeros(len(features), np.int64)
    finder = ColumnFinder([column.name for column in features])
    for name, direction in (params.monotone_constraints or {}).items():
        directions[place := finder.find(name, "among the features, to constrain")] = direction
        if direction and features[place].categorical:
            raise ParamError(
                f"monotoneConstraints names {name!r}, which has categories. "
                "Cast it to a number that is in their order."
            )
    return directions
