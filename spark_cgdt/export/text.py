"""The tree as indented text."""

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.params import check_param
from spark_cgdt.export.conditions import Condition, Paths, walk
from spark_cgdt.export.printing import printable
from spark_cgdt.export.wording import (
    BRIEF_VALUES,
    class_titles,
    describe,
    likeliest_classes,
    mean_text,
    size_text,
)

_MOST_CLASSES = 3


class Summaries:
    """One line per node: its likeliest classes, its rows and what a depth limit hides."""

    def __init__(self, tree: Model, max_depth: int | None) -> None:
        self.max_depth: int | None = check_param("max_depth", max_depth)
        self._tree, self._paths = tree, Paths(tree)
        self._names = [printable(name) for name in class_titles(tree)]

    def branch(self, node: int, condition: Condition) -> str:
        return describe(self._paths.narrowed(node, condition), BRIEF_VALUES)

    def outcome(self, node: int) -> str:
        if self._tree.is_regression:
            return mean_text(self._tree, node)
        probabilities = self._tree.node_probabilities[node]
        predicted, *others = likeliest_classes(self._tree, node, _MOST_CLASSES)
        shown = [predicted, *(place for place in others if probabilities[place] >= 0.0005)]
        return ", ".join(f"{self._names[place]} {probabilities[place]:.1%}" for place in shown)

    def size(self, node: int, depth: int) -> str:
        rows = size_text(self._tree, node)
        hidden = self._tree.nodes.n_descendants[node] if depth == self.max_depth else 0
        return f"{rows}; {hidden:,} nodes below" if hidden else rows


def to_text(tree: Model, max_depth: int | None = None) -> str:
    if tree.is_forest:
        return "\n\n".join(
            f"Tree {place}\n{to_text(one, max_depth)}" for place, one in enumerate(tree.iterate_members())
        )
    summaries, lines = Summaries(tree, max_depth), []
    rails: list[str] = []
    for node, depth, condition, is_last in walk(tree, summaries.max_depth):
        head = printable(tree.label.name)
        if condition is not None:
            del rails[depth - 1 :]
            head = "".join(rails) + ("└─ " if is_last else "├─ ") + summaries.branch(node, condition)
            rails.append("   " if is_last else "│  ")
        lines.append(f"{head}: {summaries.outcome(node)} ({summaries.size(node, depth)})")
    return "\n".join(lines)
