"""The tree as a table with one rule per leaf."""

import csv
from typing import Any

import numpy as np
import pandas as pd

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.evaluating import check_evaluation
from spark_cgdt.export.conditions import Paths, walk
from spark_cgdt.export.printing import printable
from spark_cgdt.export.wording import class_titles, describe_all

_FORMULA_STARTS = ("=", "+", "-", "@")


def rules_table(tree: Model, evaluation: Any = None) -> pd.DataFrame:
    """Return the leaves in the order of `to_text`. No list of categories is cut short."""
    check_evaluation(tree, evaluation)
    leaves = [visit.node for visit in walk(tree) if tree.nodes.feature[visit.node] < 0]
    paths, rows = Paths(tree), tree.rows_at[leaves]
    probabilities = zip(class_titles(tree), tree.node_probabilities[leaves].T, strict=False)
    labels = class_titles(tree) if tree.label.column.value_names else tree.classes
    variances = tree.node_variances
    return pd.DataFrame(
        {
            "leaf": leaves,
            "rule": [describe_all(paths.stopping_at(leaf)) for leaf in leaves],
            "prediction": [labels[place] for place in tree.node_classes[leaves]]
            if labels
            else tree.node_values[leaves, 0],
            **({} if variances is None else {"spread": variances[leaves] ** 0.5}),
            "rows": rows if (rows % 1).any() or rows.max() > 2**53 else rows.astype(np.int64),
            **({"weight": tree.nodes.counts[leaves].sum(axis=1)} if tree.shows_weights else {}),
            **{f"p({name})": column for name, column in probabilities},
            **(_beside_training(tree, leaves, evaluation) if evaluation else {}),
        }
    )


def _beside_training(tree: Model, leaves: list[int], evaluation: Any) -> dict[str, np.ndarray]:
    """A rate is the share of a leaf's rows in a class, without smoothing. It is NaN where there are none."""
    names = [f"rate({name})" for name in class_titles(tree)] or ["mean"]
    tested = evaluation.by_node[leaves]
    rates = tested[:, 1:] / np.where(tested[:, :1], tested[:, :1], np.nan)
    return {
        **{f"training_{name}": own for name, own in zip(names, tree.training_rates[leaves].T, strict=True)},
        "evaluation_rows": evaluation.node_row_counts[leaves],
        **({"evaluation_weight": tested[:, 0]} if evaluation.weight_col else {}),
        **{f"evaluation_{name}": own for name, own in zip(names, rates.T, strict=True)},
    }


def rules_csv(tree: Model, evaluation: Any = None) -> str:
    table = rules_table(tree, evaluation)
    for name in ("rule", "prediction"):
        table[name] = table[name].map(_inert)
    return table.rename(columns=_inert).to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula, and a terminal from obeying it."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text
