"""What the report's scripts draw: nodes, conditions and curves."""

from typing import Any

import numpy as np

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.residuals import plot_range
from spark_cgdt.core.table.features import Feature
from spark_cgdt.export import why
from spark_cgdt.export.conditions import Condition, Paths, branches
from spark_cgdt.export.figures import FIGURES, figure_text
from spark_cgdt.export.palette import class_colour
from spark_cgdt.export.printing import printable
from spark_cgdt.export.wording import (
    BRIEF_VALUES,
    class_titles,
    describe,
    likeliest_classes,
    mean_text,
    name_text,
    number_text,
    ranges_text,
    value_text,
)

# Of many classes, a node lists the likeliest, down to what prints as 0.1%.
_FEW_CLASSES, _MOST_CLASSES, _LEAST_SHARE = 8, 30, 0.0005
_FEWEST_NODES = 15  # of each tree of a forest


def page_data(model: Model, evaluation: Any, most_nodes: int) -> dict[str, Any]:
    conditions = _Conditions(model)
    tested = None if model.is_forest else evaluation
    trees = model.iterate_members() if model.is_forest else [model]
    each = max(_FEWEST_NODES, most_nodes // model.n_trees) if model.is_forest else most_nodes
    return {
        "trees": [_Entries(tree, model, conditions, tested).of_heaviest(each) for tree in trees],
        "conditions": conditions.listed,
        "columns": [
            _column(feature, place in conditions.columns) for place, feature in enumerate(model.features)
        ],
        "classes": [printable(name) for name in class_titles(model)],
        "colours": [class_colour(place) for place in range(len(model.classes) or 1)],
        "headings": why.headings(model),
        "penalised": bool(model.params.search_penalty),
        "tests_leaves": tested is not None,
        "evaluation": evaluation and _curves(model, evaluation),
    }


def _column(feature: Feature, is_tested: bool) -> dict[str, Any]:
    entry = {"title": printable(feature.name), "name": name_text(feature.name)}
    if not (is_tested and feature.categorical):
        return entry
    n_values = len(feature.values)
    order = (
        range(n_values) if feature.column.levels else sorted(range(n_values), key=feature.values.__getitem__)
    )
    values = ["missing", *(value_text(feature.column, value) for value in feature.values), "other"]
    return {**entry, "values": values, "ranks": [n_values + 1, *np.argsort(order).tolist(), n_values]}


class _Conditions:
    """Numbers the conditions, as many nodes share one."""

    def __init__(self, model: Model) -> None:
        self._place_of = {feature.name: place for place, feature in enumerate(model.features)}
        self._numbers: dict[Any, int] = {}
        self.listed: list[dict[str, Any]] = []
        self.columns: set[int] = set()

    def number(self, condition: Condition) -> int:
        key = column, _ = self._place_of[condition.feature.name], condition.spans
        if key not in self._numbers:
            self._numbers[key], shown = len(self.listed), condition.as_in_training() or condition
            content = {"spans": shown.spans} if shown.feature.categorical else {"items": ranges_text(shown)}
            self.listed.append({"column": column, **content})
            self.columns.add(column)
        return self._numbers[key]


class _Entries:
    def __init__(self, tree: Model, model: Model, conditions: _Conditions, tested: Any) -> None:
        self._tree, self._model, self._conditions, self._tested = tree, model, conditions, tested
        self._paths = Paths(tree)

    def of_heaviest(self, most_nodes: int) -> list[dict[str, Any]]:
        tree, entries = self._tree, {0: self._entry(0)}
        for node in self._opened(most_nodes):
            choice = why.choice_at(tree, node, self._model.is_forest)
            entries[node] |= vars(choice) if choice else {"reason": why.reason_without_record(tree)}
            entries[node]["column"] = int(tree.nodes.feature[node])
            for target, condition in branches(tree, node).items():
                if target == node:
                    entries[node]["stops"] = describe(condition, BRIEF_VALUES)
                else:
                    test = self._conditions.number(self._paths.narrowed(target, condition))
                    entries[target] = {**self._entry(target), "parent": node, "test": test}
        return list(entries.values())

    def _opened(self, most_nodes: int) -> list[int]:
        """Return the heaviest inner nodes whose children fit on the page. None outweighs its parent."""
        nodes = self._tree.nodes
        inner = np.flatnonzero(nodes.feature >= 0)
        by_weight = inner[np.argsort(-nodes.counts[inner].sum(axis=1), kind="stable")]
        n_fitting = np.searchsorted(np.cumsum(nodes.n_children[by_weight]), most_nodes)
        return sorted(by_weight[: max(n_fitting, 1)].tolist())

    def _entry(self, node: int) -> dict[str, Any]:
        tree, weight = self._tree, self._tree.nodes.counts[node].sum()
        places = likeliest_classes(tree, node, _MOST_CLASSES) if tree.classes else [0]
        entry = {
            "id": node,
            "rows": round(tree.rows_at[node]),
            **({"weight": round(weight)} if tree.shows_weights else {}),
            **({"mean": mean_text(tree, node)} if tree.is_regression else {}),
            "shares": self._shares(tree.node_values[node], places),
            "below": int(tree.nodes.n_descendants[node]),
        }
        if tree.nodes.feature[node] < 0:
            entry["rule"] = list(map(self._conditions.number, self._paths.stopping_at(node)))
            if self._tested is not None:
                tested_weight, *sums = self._tested.by_node[node]
                rates = tree.training_rates[node]
                entry["rates"] = None if np.isnan(rates).any() else self._shares(rates)
                entry["tested_rows"] = int(self._tested.node_row_counts[node])
                entry["tested_rates"] = (
                    self._shares(np.divide(sums, tested_weight)) if tested_weight else None
                )
        return entry

    def _shares(self, values: np.ndarray, places: list[int] | None = None) -> list[list[Any]]:
        """Python spells each figure, so that it is rounded once, and as in the text."""
        model = self._model
        if model.is_regression:
            low, high = model.usual_values
            return [[0, round((values[0] - low) / (high - low or 1), 9), number_text(model, values[0])]]
        first, *others = places or np.argsort(-values)[:_MOST_CLASSES].tolist()
        least = _LEAST_SHARE * (len(values) > _FEW_CLASSES)
        shown = [first, *(place for place in others if values[place] > least)]
        return [[place, float(f"{values[place]:.6g}"), f"{values[place]:.1%}"] for place in shown]


def _curves(model: Model, evaluation: Any) -> dict[str, Any]:
    if model.is_regression:
        return {"weight": evaluation.weight, "points": evaluation.points, "range": plot_range(model)}
    thresholds = np.array(model.thresholds if len(model.thresholds or ()) == 2 else [1.0, 1.0])

    def of_class(place: int) -> dict[str, Any]:
        names = "average_precision", "ks", "brier"
        figures = (
            f"{FIGURES[name][0]} {figure_text(name, getattr(evaluation, name)[place])}" for name in names
        )
        return {
            "cutoffs": evaluation.selections[place],
            "calibration": evaluation.calibration[place],
            "threshold": thresholds[min(place, 1)] / thresholds.sum(),
            "figures": "Over all cut-offs: " + ", ".join(figures),
        }

    return {"weight": evaluation.weight, "classes": list(map(of_class, range(len(model.classes))))}
