"""A tree or a forest as one SQL expression.

Parsers give up on deep nesting, so a subtree with over half of its parent's nodes comes last and carries on
the same CASE. However deep the tree is, CASEs then nest at most log2(nodes) deep.
"""

from typing import Any

import numpy as np

from spark_cgdt.core.errors import LimitError, ParamError
from spark_cgdt.core.model.base import Model, find_label
from spark_cgdt.core.table.columns import NUMBER_KINDS
from spark_cgdt.export.conditions import Condition, branches, union
from spark_cgdt.export.dialects import DIALECTS, Dialect

_FEW_LINES = 16
_TERMS_IN_A_ROW = 32  # a sum nests as deep as it is long


def to_sql(model: Model, dialect: str = "spark", probability_of: Any = None, leaf: bool = False) -> str:
    engine = DIALECTS.get(str(dialect).lower())
    if engine is None:
        raise ParamError(f"There is no SQL dialect {dialect!r}. Choose one of {', '.join(DIALECTS)}.")
    if leaf and probability_of is not None:
        raise ParamError(
            "One expression gives the leaf or a probability, not both. Export one after the other."
        )
    sql = _expression(model, engine, probability_of, leaf)
    is_long = sql.count("\n") > _FEW_LINES
    return (
        engine.for_long_expression(sql, model.used_features[0].column)
        if is_long and model.used_features
        else sql
    )


def _expression(model: Model, engine: Dialect, probability_of: Any, leaf: bool) -> str:
    if leaf:
        return _numbering(model, engine, np.arange(model.n_nodes)).expression()
    if probability_of is not None:
        model.require_classes("A probability")
    if probability_of is not None or model.is_regression:
        _check_size(model, engine, n_copies=1)
        return _value(
            model, engine, 0 if probability_of is None else find_label(model.classes, probability_of)
        )
    labels = [engine.literal(model.label.column, value) for value in model.label.values]
    if model.is_forest and len(labels) > 1:
        return _vote(model, engine, labels)
    tree = model.members[0] if model.is_forest else model
    return _Writer(tree, engine, tree.node_classes, labels).expression()


def leaf_in_parts(tree: Model, most_nodes: int) -> tuple[str, list[str]]:
    """Return Spark SQL that picks one of some small expressions, and those, which give the row's node."""
    nodes, engine = tree.nodes, DIALECTS["spark"]
    is_large, whole = nodes.n_descendants >= most_nodes, _numbering(tree, engine, np.arange(len(nodes)))
    is_first = np.append(True, is_large[nodes.parent[1:]])
    part = is_first.cumsum() - 1
    for level in nodes.levels[1:]:
        part[level] = np.where(is_first[level], part[level], part[nodes.parent[level]])
    parts = [
        str(node) if is_large[node] else whole.expression(node) for node in np.flatnonzero(is_first).tolist()
    ]
    return _numbering(tree, engine, part).expression(), parts


def _numbering(tree: Model, engine: Dialect, numbers: np.ndarray) -> "_Writer":
    return _Writer(tree, engine, numbers, list(map(str, range(tree.n_nodes))))


def _check_size(model: Model, engine: Dialect, n_copies: int) -> None:
    if model.is_forest and model.n_nodes * n_copies > engine.most_nodes:
        for_one = " ask for one class's probability," * (n_copies > 1)
        raise LimitError(
            f"This SQL would spell out {model.n_nodes * n_copies:,} nodes, and the limit for this engine is "
            f"{engine.most_nodes:,}. "
            f"Lower numTrees and maxLeaves,{for_one} or score with transform or score_parquet."
        )


def _value(model: Model, engine: Dialect, place: int) -> str:
    """Return one class's probability, or a regression's number."""
    if not model.is_forest:
        distinct, answers = np.unique(model.node_values[:, place], return_inverse=True)
        return _Writer(model, engine, answers, list(map(engine.double, distinct.tolist()))).expression()
    terms = [_value(tree, engine, place) for tree in model.members]
    while len(terms) > 1:
        rows = (terms[start : start + _TERMS_IN_A_ROW] for start in range(0, len(terms), _TERMS_IN_A_ROW))
        terms = ["(" + "\n+ ".join(row) + ")" for row in rows]
    return f"({terms[0]} / {engine.double(model.n_trees)})"


def _vote(model: Model, engine: Dialect, labels: list[str]) -> str:
    """An expression cannot name a value, so with several classes each sum is written twice."""
    thresholds = [max(one, 1e-300) for one in model.thresholds or [1.0] * len(labels)]
    _check_size(model, engine, 1 if len(labels) == 2 else 2 * len(labels) - 1)
    if len(labels) == 2:
        cut = engine.double(min(thresholds[1] / sum(thresholds), 1 - 1e-15))
        return f"CASE WHEN {_value(model, engine, 1)} > {cut} THEN {labels[1]} ELSE {labels[0]} END"
    scores = [
        f"{_value(model, engine, place)} / {engine.double(own)}" for place, own in enumerate(thresholds)
    ]
    cases = (f"WHEN {score} THEN {label}" for score, label in zip(scores[:-1], labels, strict=False))
    return "\n".join([f"CASE GREATEST({', '.join(scores)})", *cases, f"ELSE {labels[-1]} END"])


class _Writer:
    def __init__(self, tree: Model, engine: Dialect, answers: np.ndarray, literals: list[str]) -> None:
        self._tree, self._engine, self._literals = tree, engine, literals
        self._answers = answers.tolist()
        self._descendants = tree.nodes.n_descendants.tolist()
        self._settled = _settled_answers(tree, answers).tolist()

    def expression(self, root: int = 0) -> str:
        if self._settled[root] >= 0:
            return self._literals[self._settled[root]]
        lines: list[str] = []
        waiting: list[str | tuple[int, str]] = [(root, "")]
        while waiting:
            item = waiting.pop()
            if isinstance(item, str):
                lines.append(item)
            else:
                waiting += reversed(self._case(*item))
        return "\n".join(lines)

    def _case(self, node: int, indent: str) -> list[str | tuple[int, str]]:
        """Return the lines of a node's CASE, with (node, indent) where another CASE belongs."""
        items: list[str | tuple[int, str]] = [f"{indent}CASE"]
        while True:
            by_answer, subtrees = self._outcomes(node)
            largest = max(subtrees, key=self._descendants.__getitem__, default=None)
            dominates = largest is not None and 2 * self._descendants[largest] >= self._descendants[node]
            fallback = None
            if by_answer and not dominates:
                fallback, largest = max(by_answer, key=lambda answer: _cost(by_answer[answer])), None
            for answer, condition in by_answer.items():
                if answer != fallback:
                    items.append(f"{indent} WHEN {self._test(condition)} THEN {self._literals[answer]}")
            for child, condition in subtrees.items():
                if child != largest:
                    items += [f"{indent} WHEN {self._test(condition)} THEN", (child, indent + "  ")]
            if fallback is not None:
                return [*items, f"{indent} ELSE {self._literals[fallback]} END"]
            assert largest is not None
            node = largest

    def _outcomes(self, node: int) -> tuple[dict[int, Condition], dict[int, Condition]]:
        """Return the conditions that settle the answer, by answer, and those that lead to further tests."""
        by_answer: dict[int, list[Condition]] = {}
        subtrees = {}
        for target, condition in branches(self._tree, node).items():
            answer = self._answers[node] if target == node else self._settled[target]
            if answer >= 0:
                by_answer.setdefault(answer, []).append(condition)
            else:
                subtrees[target] = condition
        return {answer: union(conditions) for answer, conditions in by_answer.items()}, subtrees

    def _test(self, condition: Condition) -> str:
        """Return SQL that is true just for the rows that meet `condition`. For others it may be null."""
        engine, column = self._engine, condition.feature.column
        operand = engine.operand(column)
        if column.categorical:
            tests = self._category_tests(condition, operand)
        else:
            tests = [self._interval_test(condition, operand, *interval) for interval in condition.intervals]
        # All three engines put NaN above every number. Whole numbers may be scored from a column of floats.
        may_be_nan = column.kind in NUMBER_KINDS and column.kind != "decimal"
        if may_be_nan and condition.open_ended and not condition.missing:
            tests[-1] += f" AND NOT {engine.is_nan(operand)}"
        if condition.missing:
            tests.append(f"{operand} IS NULL")
            if may_be_nan and not condition.open_ended:
                tests.append(engine.is_nan(operand))
        return " OR ".join(tests) or "FALSE"

    def _category_tests(self, condition: Condition, operand: str) -> list[str]:
        negated = condition.open_ended
        values = (~condition if negated else condition).values
        literals = [self._engine.literal(condition.feature.column, value) for value in values]
        if not literals:
            return [f"{operand} IS NOT NULL"] * negated
        if len(literals) == 1:
            return [f"{operand} {'<>' if negated else '='} {literals[0]}"]
        return [f"{operand} {'NOT ' * negated}IN ({', '.join(literals)})"]

    def _interval_test(self, condition: Condition, operand: str, low: Any, high: Any) -> str:
        bounds = [
            f"{operand} {sign} {self._engine.literal(condition.feature.column, edge)}"
            for sign, edge in ((">=", low), ("<", high))
            if edge is not None
        ]
        return " AND ".join(bounds) or f"{operand} IS NOT NULL"


def _cost(condition: Condition) -> tuple[bool, bool, int]:
    """Rank conditions by how much SQL is saved by leaving one to ELSE."""
    return condition.open_ended, condition.missing, condition.n_bins


def _settled_answers(tree: Model, answers: np.ndarray) -> np.ndarray:
    """Return, for each node, the one answer of all rows that reach it, or -1 if they differ."""
    nodes, settled = tree.nodes, answers.astype(np.int64)
    stops_rows = np.zeros(len(nodes), bool)
    stops_rows[np.repeat(np.arange(len(nodes)), nodes.n_runs)[nodes.run_branch < 0]] = True
    for inner, children, starts in nodes.upward():
        lowest, highest = (reduce.reduceat(settled[children], starts) for reduce in (np.minimum, np.maximum))
        agree = (lowest == highest) & (~stops_rows[inner] | (answers[inner] == lowest))
        settled[inner] = np.where(agree, lowest, -1)
    return settled
