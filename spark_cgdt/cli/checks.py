"""Finds the mistakes that the names of a table's columns show, before Spark starts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from spark_cgdt.core.params import TreeParams

if TYPE_CHECKING:
    import pyarrow as pa

    from spark_cgdt.core.model.base import Model


def require(schema: "pa.Schema | None", wanted: Iterable[str | None] | None, purpose: str) -> None:
    """`schema` is None where it is not known yet."""
    if schema is not None:
        from spark_cgdt.core.table.columns import ColumnFinder

        finder = ColumnFinder(schema.names)
        for name in filter(None, wanted or ()):
            finder.find(name, purpose)


def check_training(schema: "pa.Schema | None", params: TreeParams) -> None:
    params.resolved()
    require(schema, [params.label_col], "to use as the label")
    require(schema, [params.weight_col], "to use as weights")
    require(schema, [params.group_col], "to use as groups")
    require(schema, params.feature_cols, "to use as a feature")
    # These may name the slots of a vector too.
    if schema is not None and not any(field.type.num_fields for field in schema):
        require(schema, params.exclude_cols, "to exclude")
        require(schema, params.categorical_cols, "to treat as categories")
        require(schema, params.monotone_constraints, "to constrain")


def check_scorable(schema: "pa.Schema | None", model: "Model") -> None:
    require(schema, (feature.column.source for feature in model.used_features), "that the model needs")
