"""The neutral form that feeds every writer: what a row must meet to take a branch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.features import MISSING_BIN, Feature

Span = tuple[int, int]


def _joined(spans: list[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, stop in spans:
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, stop))
    return tuple(joined)


@dataclass(frozen=True, eq=False)
class Condition:
    """A set of one feature's bins, as ascending half-open spans that do not touch."""

    feature: Feature
    spans: tuple[Span, ...]

    def __and__(self, other: "Condition") -> "Condition":
        common, mine, theirs = [], 0, 0
        while mine < len(self.spans) and theirs < len(other.spans):
            (start, stop), (other_start, other_stop) = self.spans[mine], other.spans[theirs]
            if max(start, other_start) < min(stop, other_stop):
                common.append((max(start, other_start), min(stop, other_stop)))
            mine, theirs = mine + (stop <= other_stop), theirs + (other_stop <= stop)
        return Condition(self.feature, tuple(common))

    def __invert__(self) -> "Condition":
        ends = [0, *(end for span in self.spans for end in span), self.feature.n_bins]
        gaps = zip(ends[::2], ends[1::2], strict=True)
        return Condition(self.feature, tuple((start, stop) for start, stop in gaps if start < stop))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def as_in_training(self) -> "Condition":
        """Return the part that training rows could meet."""
        feature = self.feature
        never_other = feature.categorical and not feature.pooled
        return self & Condition(feature, ((int(not feature.has_missing), feature.n_bins - never_other),))

    @property
    def n_bins(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    @property
    def missing(self) -> bool:
        """Whether null and NaN meet the condition."""
        return bool(self.spans) and self.spans[0][0] == MISSING_BIN

    @property
    def open_ended(self) -> bool:
        """Whether it has the last bin: categories that are unseen or pooled, or the largest numbers."""
        return bool(self.spans) and self.spans[-1][1] == self.feature.n_bins

    @property
    def values(self) -> list[Any]:
        """The known categories that meet it, in the column's domain."""
        known = self.feature.values
        return [value for start, stop in self.spans for value in known[max(start, 1) - 1 : stop - 1]]

    @property
    def intervals(self) -> list[tuple[Any, Any]]:
        """The stretches `low <= x < high` that meet it, in the column's domain. None is no bound."""
        edges, n_bins = self.feature.values, self.feature.n_bins
        return [
            (edges[start - 2] if start > 1 else None, edges[stop - 2] if stop < n_bins else None)
            for start, stop in self.spans
            if stop > 1
        ]


def union(conditions: list[Condition]) -> Condition:
    """Join branches of one split."""
    spans = sorted(span for condition in conditions for span in condition.spans)
    return Condition(conditions[0].feature, _joined(spans))


def branches(tree: Model, node: int) -> dict[int, Condition]:
    """Map the children of an inner node to their conditions, in order.

    If some values have no branch, the node itself comes last, with the condition for stopping there.
    """
    nodes = tree.nodes
    feature, first_child = tree.features[nodes.feature[node]], int(nodes.first_child[node])
    starts, taken = (array.tolist() for array in nodes.runs_of(node))
    spans: dict[int, list[Span]] = {first_child + branch: [] for branch in range(nodes.n_children[node])}
    for start, stop, branch in zip(starts, [*starts[1:], feature.n_bins], taken, strict=True):
        spans.setdefault(node if branch < 0 else first_child + branch, []).append((start, stop))
    return {target: Condition(feature, _joined(own)) for target, own in spans.items()}


class Visit(NamedTuple):
    node: int
    depth: int
    condition: Condition | None  # of the branch that leads here; None at the root
    is_last: bool  # among its siblings


def walk(tree: Model, max_depth: int | None = None) -> Iterator[Visit]:
    """Visit the nodes depth first, each before its children."""
    waiting = [Visit(0, 0, None, True)]
    while waiting:
        node, depth, *_ = visit = waiting.pop()
        yield visit
        if tree.nodes.feature[node] >= 0 and depth != max_depth:
            children = [item for item in branches(tree, node).items() if item[0] != node]
            waiting += [
                Visit(child, depth + 1, condition, place == 0)
                for place, (child, condition) in enumerate(reversed(children))
            ]


class Paths:
    """The simplified conditions that lead to nodes. It remembers only the paths that were asked for."""

    def __init__(self, tree: Model) -> None:
        self._tree = tree
        self._branches: dict[int, dict[int, Condition]] = {}
        self._paths: dict[int, dict[str, Condition]] = {0: {}}

    def stopping_at(self, node: int) -> list[Condition]:
        """Return one condition per column, in the order of first use, for the rows that stop at `node`."""
        path = self._leading_to(node)
        return list(
            (self._extended(path, node, node) if self._tree.nodes.feature[node] >= 0 else path).values()
        )

    def narrowed(self, node: int, branch: Condition) -> Condition:
        """Return the branch that leads to `node` without the categories that were sent elsewhere above."""
        return (
            (self._leading_to(node)[branch.feature.name] or branch) if branch.feature.categorical else branch
        )

    def _leading_to(self, node: int) -> dict[str, Condition]:
        unknown, known = [], node
        while known not in self._paths:
            unknown.append(known)
            known = int(self._tree.nodes.parent[known])
        path = self._paths[known]
        for child in reversed(unknown):
            path = self._paths[child] = self._extended(path, known, child)
            known = child
        return path

    def _extended(self, path: dict[str, Condition], node: int, target: int) -> dict[str, Condition]:
        if node not in self._branches:
            self._branches[node] = branches(self._tree, node)
        condition = self._branches[node].get(target)
        if condition is None:
            return path
        name = condition.feature.name
        return {**path, name: path[name] & condition if name in path else condition}
