"""The fitted tree and forest as users meet them. They need neither Spark nor Java."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.blocks import block_rows
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.evaluating import (
    AnyEvaluation,
    evaluate,
    locate_label,
    locate_weights,
    measure,
    merge_measurements,
    read_evaluation_weights,
)
from spark_cgdt.core.model.file_format import from_json, to_json
from spark_cgdt.core.model.importance import importances_of
from spark_cgdt.core.table.frames import to_arrow
from spark_cgdt.core.threads import Result, available_cores, in_threads
from spark_cgdt.export import render
from spark_cgdt.sessions import active_session

if TYPE_CHECKING:
    import pandas as pd

    from spark_cgdt.export.record import RecordScorer


class LocalModel(Model):
    """Scores pandas frames and Arrow tables, matching their columns by name."""

    @classmethod
    def of(cls, model: Model) -> Self:
        return model if isinstance(model, cls) else model.as_a(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, so it opens in later releases too."""
        return from_text, (to_json(self),)

    def save(self, path: "str | os.PathLike[str]", overwrite: bool = False) -> None:
        """Write the folder that Spark, the command line and `load_model` open."""
        from spark_cgdt.storage import save_model

        save_model(self, os.fspath(path), overwrite, active_session())

    def _map(
        self, table: Any, work: Callable[[np.ndarray], Result], most_rows: int = 1 << 20
    ) -> list[Result]:
        """Apply `work` to the bins of each batch of a table. There is at least one."""
        table = to_arrow(table, {feature.column.source.lower() for feature in self.used_features})
        # A column without values has no type of its own to get wrong: pandas makes it float.
        schema = pa.schema(
            field.with_type(pa.null()) if column.null_count == len(column) else field
            for field, column in zip(table.schema, table.columns, strict=True)
        )
        places, n_rows = self.locate(schema), block_rows(len(self.used) + 1) // (16 if self.is_forest else 4)
        batches = table.to_batches(max(1, min(most_rows, n_rows)))
        done = in_threads(lambda batch: work(self.bin_batch(batch, places)), batches, available_cores())
        return done or [work(np.zeros((len(self.used), 0), np.uint8))]

    def _by_row(self, table: Any, field: str) -> np.ndarray:
        def one_field(bins: np.ndarray) -> np.ndarray:
            return (answers := self.answer(bins)).by_row(getattr(answers, field))

        return np.concatenate(self._map(table, one_field))

    def predict_leaf(self, table: Any) -> np.ndarray:
        """Return the id of the node at which each row stops; in a forest, with axes (row, tree)."""
        return np.concatenate(self._map(table, self.nodes_of_bins), dtype=np.int64)

    def predict(self, table: Any) -> np.ndarray:
        """Return each row's label, or in regression its number."""
        if self.is_regression:
            return self._by_row(table, "values")[:, 0]
        classes = np.array(self.classes, object if self.label.column.kind == "string" else None)
        return classes[self._by_row(table, "classes")]

    def predict_proba(self, table: Any) -> np.ndarray:
        """Return probabilities with axes (row, class), in the order of `classes`."""
        self.require_classes("predict_proba")
        return self._by_row(table, "values")

    def evaluate(self, table: Any, label_col: str | None = None, weight_col: str | None = None) -> Any:
        """Measure the model on a table that has the true labels.

        Rows are weighted by `weight_col`: by default the model's own, if the table has it. "" means none.
        """
        names = label_col or self.label.name, weight_col or self.params.weight_col
        columns = to_arrow(table, {name.lower() for name in names if name})
        labels = columns.column(locate_label(self, columns.schema, label_col)).combine_chunks()
        weight_index = locate_weights(columns.schema, weight_col, self.params.weight_col)
        weight_name = None
        weights = None
        if weight_index is not None:
            weight_name = columns.column_names[weight_index]
            weights = read_evaluation_weights(columns.column(weight_index).combine_chunks(), weight_name)
        batches = self._map(table, lambda bins: (bins.shape[1], self.answer(bins)))
        bounds = pairwise(offsets(np.array([row_count for row_count, _ in batches])))
        measurements = (
            measure(self, answers, labels[start:stop], None if weights is None else weights[start:stop])
            for (start, stop), (_, answers) in zip(bounds, batches, strict=True)
        )
        return evaluate(self, merge_measurements(measurements), weight_name)

    @cached_property
    def feature_importances(self) -> dict[str, float]:
        """Each column's fraction of the splits' gain. A forest measures it on out-of-bag rows."""
        return importances_of(self)

    @cached_property
    def _record_scorer(self) -> "RecordScorer":
        from spark_cgdt.export.record import RecordScorer

        return RecordScorer(self)

    def predict_record(self, record: Mapping[str, Any]) -> Any:
        """Return the label of one row, given as a dict from column name to value."""
        values, place = self._record_scorer.answer(record)
        return float(values[0]) if self.is_regression else self.classes[place]

    def predict_proba_record(self, record: Mapping[str, Any]) -> np.ndarray:
        """Return one row's probabilities, in the order of `classes`."""
        self.require_classes("predict_proba_record")
        return self._record_scorer.answer(record)[0].copy()

    def contributions(self, table: Any) -> "pd.DataFrame":
        """Return exact SHAP values. `result[label]` has a column per used feature and one for the base.

        Its rows add up to the probability of `label`. In regression `result` is that frame, and adds up to
        the prediction.
        """
        import pandas as pd

        from spark_cgdt.core.model.shap import TILE_ROWS, contribution_names, contributions_of

        # A tile of rows costs a walk of the whole model, so even a few are worth a thread.
        values = np.concatenate(
            self._map(table, partial(contributions_of, self), TILE_ROWS * (1 if self.is_forest else 16))
        )
        columns = pd.Index(contribution_names(self), name="feature")
        if not self.is_regression:
            columns = pd.MultiIndex.from_product([self.classes, columns], names=["class", "feature"])
        index = table.index if isinstance(table, pd.DataFrame) else None
        return pd.DataFrame(values.transpose(0, 2, 1).reshape(-1, len(columns)), index, columns)

    def to_text(self, max_depth: int | None = None) -> str:
        """Return each tree as indented lines that are safe to print."""
        return render(self, "text", max_depth=max_depth)

    def to_sql(self, dialect: str = "spark", probability_of: Any = None, leaf: bool = False) -> str:
        """Return one expression for `spark`, `duckdb` or `postgres`: a prediction, probability or leaf."""
        return render(self, "sql", dialect=dialect, probability_of=probability_of, leaf=leaf)

    def to_pmml(self) -> str:
        """Return a PMML 4.4 document that gives the prediction and every class's probability."""
        return render(self, "pmml")

    def to_html(self, evaluation: AnyEvaluation | None = None) -> str:
        """Return a report as one page that needs no network. `evaluation` comes from `evaluate`."""
        return render(self, "html", evaluation=evaluation)

    def _repr_html_(self) -> str:
        from spark_cgdt.export.html import to_notebook_html

        return to_notebook_html(self)


class TreeModel(LocalModel):
    """One tree, for classes or for a number."""

    def reasons(self, table: Any) -> np.ndarray:
        """Return, for each row, the conditions that led to its answer."""
        from spark_cgdt.export.reasons import reasons_of

        parts = self._map(table, lambda bins: reasons_of(self, bins, self.nodes_of_bins(bins)))
        return pa.chunked_array(parts, pa.string()).to_numpy()

    def rules(self, evaluation: AnyEvaluation | None = None) -> "pd.DataFrame":
        """Return one row per leaf. A covered row with values such as training had meets exactly one.

        With what `evaluate` gave for a table, each leaf has its rows and rates there beside training's.
        """
        from spark_cgdt.export.rules import rules_table

        return rules_table(self, evaluation)

    def to_csv(self, evaluation: AnyEvaluation | None = None) -> str:
        """Return the rules as CSV in which a spreadsheet finds no formula."""
        return render(self, "rules", evaluation=evaluation)

    def to_dot(self, max_depth: int | None = None) -> str:
        """Return the tree as a Graphviz graph."""
        return render(self, "dot", max_depth=max_depth)


class ForestModel(LocalModel):
    """Trees whose answers are averaged. `out_of_bag` has its figures on the rows that each tree left out."""

    @cached_property
    def trees(self) -> list[TreeModel]:
        return list(map(TreeModel.of, self.members))


def for_users(model: Model) -> Any:
    """Return a model as a TreeModel or a ForestModel."""
    return (ForestModel if model.is_forest else TreeModel).of(model)


def from_text(text: str) -> Any:
    """Open a pickled model. Pickles name this function, so it must stay here."""
    return for_users(from_json(text, "this pickle"))
