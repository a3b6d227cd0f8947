"""The tree as a Graphviz graph."""

import textwrap

from spark_cgdt.core.model.base import Model
from spark_cgdt.export.conditions import walk
from spark_cgdt.export.palette import class_colour
from spark_cgdt.export.text import Summaries

_LABEL_WIDTH = 48


def to_dot(tree: Model, max_depth: int | None = None) -> str:
    summaries = Summaries(tree, max_depth)
    lines = ["digraph tree {", '  node [shape=box, fontname="Helvetica"];', '  edge [fontname="Helvetica"];']
    for node, depth, condition, _ in walk(tree, summaries.max_depth):
        label = _label(summaries.outcome(node), summaries.size(node, depth))
        style = "filled" if tree.nodes.feature[node] >= 0 else "filled,rounded"
        opacity = round(128 * _strength(tree, node))
        colour = f"{class_colour(int(tree.node_classes[node]))}{opacity:02x}"
        lines.append(f'  {node} [label={label}, style="{style}", fillcolor="{colour}"];')
        if condition is not None:
            lines.append(
                f"  {tree.nodes.parent[node]} -> {node} [label={_label(summaries.branch(node, condition))}];"
            )
    return "\n".join([*lines, "}"])


def _strength(tree: Model, node: int) -> float:
    """From 0 to 1: how sure the node is of its class, or how high its number is."""
    if not tree.is_regression:
        return tree.node_probabilities[node].max()
    low, high = tree.usual_values
    return min(max((tree.node_values[node, 0] - low) / (high - low or 1), 0), 1)


def _label(*texts: str) -> str:
    lines = [line for text in texts for line in textwrap.wrap(text, _LABEL_WIDTH, break_on_hyphens=False)]
    # Graphviz expands both backslash sequences and HTML entities inside labels.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
