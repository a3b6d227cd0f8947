"""Tiny fits that run the kernels, and so compile them, before a real fit needs them."""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.grow.finishing import compiled_kernel
from spark_cgdt.core.grow.settings import make_settings
from spark_cgdt.core.kernels.rows.strings import SEPARATOR
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.model.shap import contributions_of
from spark_cgdt.core.model.sparse_counts import MAX_DENSE_CLASSES
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.joined_strings import split_strings
from spark_cgdt.core.table.weights import plan_weights

_ROWS = 2000


def of_subtrees() -> None:
    """Run the largest kernel, and none of those that a fit needs before it."""
    flag = Feature(Column("flag", "boolean", categorical=True), (0, 1))
    weighting = plan_weights(flag.values, [Fraction(1)] * 2, 2, None, True, None, is_bagged=False)
    binner = Binner((flag,), flag, weighting, weighted=False)
    compiled_kernel(make_settings(TreeParams().resolved(), binner, np.ones((flag.n_bins, 2))), 2)


def of_levels() -> None:
    """Run the other kernels of a tree, in the order in which a fit needs them."""
    for lookahead in ("none", "impurity"):
        params = TreeParams(
            feature_cols=("text",), pruning="none", lookahead=lookahead, handoff_rows=0, max_depth=2
        )
        fit_table(_table(), params, 1)


def of_everything() -> None:
    table = _table()
    split_strings(pa.array([b"text" + SEPARATOR]), 1)
    for max_bins in (16, 1000):  # a bin takes one byte or two
        for settings in (
            {},
            {"handoff_rows": _ROWS // 2, "weight_col": "whole"},
            {"num_trees": 2, "handoff_rows": _ROWS // 4},
            {"task": "regression", "label_col": "fraction"},
        ):
            model = fit_table(table, TreeParams(max_bins=max_bins, **settings), 1)
            bins = model.bin_batch(table.to_batches()[0][:2], model.locate(table.schema))
            model.answer(bins)
            contributions_of(model, bins)
    # A forest of many classes stores its counts sparsely.
    class_ids = pa.array(np.arange(_ROWS) % (MAX_DENSE_CLASSES + 1))
    fit_table(table.append_column("class_id", class_ids), TreeParams(label_col="class_id", num_trees=2), 1)


def _table() -> pa.Table:
    whole, fraction = np.arange(1, _ROWS + 1), np.random.RandomState(0).rand(_ROWS)
    label = (whole > _ROWS / 2) & (fraction > 0.3) & (whole % 3 > 0)
    return pa.table({"whole": whole, "fraction": fraction, "text": (whole % 3).astype(str), "label": label})
