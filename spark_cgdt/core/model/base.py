"""A fitted model: its features, its label, the nodes of its trees and its decision rule."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from typing_extensions import Self

from spark_cgdt.core.errors import ParamError, suggest
from spark_cgdt.core.kernels.records import Routes
from spark_cgdt.core.model.baseline import Baseline
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import lay_out, mean_answers, route
from spark_cgdt.core.model.smoothing import SparseProbabilities, compute_step_sizes, shrink_values, smooth
from spark_cgdt.core.model.sparse_counts import SparseCounts
from spark_cgdt.core.params import THRESHOLD, THRESHOLDS, TreeParams
from spark_cgdt.core.pickling import PicklesFields
from spark_cgdt.core.table.columns import MICROSECOND_KINDS, ColumnFinder, arrays_of, check_readable
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.rows import Rows, bin_type

FORMAT_VERSION = 3
# A sparse forest is scored from a dense table of probabilities if that has at most this many values.
_MAX_DENSE_VALUES = 60_000_000
Kind = TypeVar("Kind", bound="Model")


class Answers(NamedTuple):
    """What a model says of some rows. Row i has entry `places[i]` of the others, or entry i without any."""

    values: np.ndarray  # (entry, class): probabilities; in regression one number
    classes: np.ndarray  # the place of the predicted class
    covered: np.ndarray  # whether a leaf was reached
    places: np.ndarray | None = None

    def by_row(self, entries: np.ndarray) -> np.ndarray:
        return entries if self.places is None else entries.take(self.places, axis=0)

    def take(self, row_indices: np.ndarray) -> "Answers":
        if self.places is not None:
            return self._replace(places=self.places[row_indices])
        return Answers(self.values[row_indices], self.classes[row_indices], self.covered[row_indices])


def find_label(classes: Sequence[Any], label: Any) -> int:
    """Find a class by its value, or by its spelling, which is all that a command line has."""
    if isinstance(classes[0], str):
        names, spelling = list(classes), str(label)
    else:
        names, spelling = [str(one).lower() for one in classes], str(label).lower().removesuffix(".0")
    if spelling not in names:
        raise ParamError(f"The model has no class {label!r}.{suggest(spelling, names)}")
    return names.index(spelling)


def thresholds_for(classes: Sequence[Any], threshold: Mapping[Any, float]) -> tuple[float, ...]:
    """Return the decision rule that predicts one label from a probability up."""
    ((label, probability),) = THRESHOLD.check(threshold, "threshold").items()
    if len(classes) != 2:
        raise ParamError(
            f"One threshold needs two classes, and the label has {len(classes):,}. "
            "Use thresholds, with one for each."
        )
    own = probability * (1 - 2.0**-44)  # so that it wins at the threshold itself, whatever the rounding
    return (1 - own, own) if find_label(classes, label) else (own, 1 - own)


@dataclass(frozen=True, eq=False, repr=False)
class Model(PicklesFields):
    """A tree or a forest, whose answer is the mean of its trees'."""

    features: tuple[Feature, ...]
    label: Feature  # its values are the classes, or the ends of the target's range
    label_type: str  # the training label's Arrow type, as text
    nodes: Nodes
    params: TreeParams  # resolved, with the pruning strength and smoothing that were used
    n_rows: int
    stopped_by: tuple[str, ...]  # the limits that held growth back
    notes: tuple[str, ...]  # what the fit pooled, ignored or found odd
    units: tuple[float, ...] | None = None  # by class, the weight of one observation; None means 1
    node_rows: np.ndarray | None = None  # the training rows at each node, where they differ from the weight
    node_variances: np.ndarray | None = None  # of a regression tree's target
    held_shares: np.ndarray | None = None  # under monotone constraints, each node's of the second class
    thresholds: tuple[float, ...] | None = None  # by class: the highest probability over threshold wins
    out_of_bag: dict[str, Any] | None = None  # a forest's figures on the rows that each tree did not see
    cross_validated: dict[str, Any] | None = None  # a tree's, if they were asked for
    baseline: Baseline | None = None  # what training's rows looked like
    class_smoothing: tuple[float, ...] | None = None  # by class, if rare ones have less than params.smoothing
    importances: tuple[float, ...] | None = None  # by feature, if they were measured out of bag
    class_weights: tuple[float, ...] | None = None  # the factors that classWeight put into the counts
    # The counts of the training rows that scoring sends to each leaf, if target encoding sent them elsewhere.
    scored_counts: np.ndarray | None = None
    format_version: int = FORMAT_VERSION  # a model of format 1 keeps the fingerprint that it was known by

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape})"

    @property
    def shape(self) -> str:
        trees = f"{self.n_trees:,} trees, " * self.is_forest
        predicts = "regression" if self.is_regression else f"{len(self.classes):,} classes"
        return f"{trees}{self.n_nodes:,} nodes, depth {self.depth}, {predicts}"

    @property
    def is_forest(self) -> bool:
        return self.params.num_trees is not None

    @property
    def is_regression(self) -> bool:
        return self.params.is_regression

    @cached_property
    def classes(self) -> list[Any]:
        """The labels, sorted. A regression has none."""
        return [] if self.is_regression else list(map(self.label.column.to_python, self.label.values))

    def require_classes(self, asked: str) -> None:
        if self.is_regression:
            raise ParamError(f"{asked} is for classes, and this model predicts a number. Use its prediction.")

    @property
    def span(self) -> float:
        """The range of a regression's target."""
        return self.label.values[-1] - self.label.values[0]

    @property
    def n_trees(self) -> int:
        return self.nodes.n_roots

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.nodes.feature < 0))

    @property
    def depth(self) -> int:
        return len(self.nodes.levels) - 1

    @property
    def value_count(self) -> int:
        """The length of a prediction: a probability for each class, or one number."""
        return len(self.classes) or 1

    @property
    def has_dense_values(self) -> bool:
        """Whether `node_values` of the whole model is small enough to compute."""
        return not self.nodes.is_sparse or self.n_nodes * self.value_count <= _MAX_DENSE_VALUES

    @cached_property
    def node_probabilities(self) -> np.ndarray:
        """The class probabilities of a row that stops at each node, with axes (node, class)."""
        if self.held_shares is not None:
            return np.column_stack([1 - self.held_shares, self.held_shares])
        if not self.params.smoothing:
            return smooth(self.nodes, 0).clip(0, 1)
        observations = self._convert_to_observations()
        fractions = smooth(observations, 0)
        probabilities = shrink_values(self.nodes, fractions, self._compute_step_sizes(observations)).clip(
            0, 1
        )
        if self.units is None:
            return probabilities
        weights = probabilities * self.units
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def sparse_probabilities(self) -> SparseProbabilities:
        """`node_probabilities` in a form that needs no memory for the classes that a node lacks."""
        observations = self._convert_to_observations()
        step_sizes = self._compute_step_sizes(observations)
        return SparseProbabilities.from_nodes(self.nodes, observations.weights, step_sizes)

    def _convert_to_observations(self) -> Nodes:
        """Return the nodes with counts of observations instead of weights."""
        if self.units is None:
            return self.nodes
        return replace(self.nodes, stored_counts=self.nodes.stored_counts / np.array(self.units))

    def _compute_step_sizes(self, observations: Nodes) -> np.ndarray:
        return compute_step_sizes(observations, self.class_smoothing or self.params.smoothing or 0.0)

    @cached_property
    def node_values(self) -> np.ndarray:
        """Each node's answer, with axes (node, class): the probabilities, or the predicted number alone."""
        return self.as_values(self.node_probabilities)

    @cached_property
    def training_rates(self) -> np.ndarray:
        """At each leaf, the class fractions or the mean of its training rows. NaN if it has none.

        Row weights count, as they do in an evaluation. Class weights and smoothing do not.
        """
        counts = self.nodes.counts if self.scored_counts is None else self.scored_counts
        if self.class_weights is not None:
            counts = counts / self.class_weights
        totals = counts.sum(axis=1, keepdims=True)
        return self.as_values(counts / np.where(totals, totals, np.nan))

    def as_values(self, shares: np.ndarray) -> np.ndarray:
        return shares if self.classes else self.label.values[0] + self.span * shares[:, 1:]

    @cached_property
    def node_classes(self) -> np.ndarray:
        """The place in `classes` of each node's prediction."""
        return self.decide(self.node_values)

    @cached_property
    def expected_values(self) -> np.ndarray:
        """The mean answer for the training rows."""
        leaves = (node_ids[self._is_leaf[node_ids]] for node_ids in self.nodes.by_tree())
        means = [
            np.average(self.node_values[node_ids], 0, self.nodes.weights[node_ids]) for node_ids in leaves
        ]
        return np.mean(means, axis=0)

    @cached_property
    def usual_values(self) -> tuple[float, float]:
        """The range of a regression's leaves, but for a two-hundredth of the weight at each end."""
        values, weights = self.node_values[self._is_leaf, 0], self.nodes.weights[self._is_leaf]
        order = np.argsort(values, kind="stable")
        low, high = values[
            order[np.searchsorted(weights[order].cumsum(), weights.sum() * np.array([0.005, 0.995]))]
        ]
        return float(low), float(high)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the place of the predicted class for each row of probabilities. In a tie the first wins."""
        if self.thresholds is None:
            return probabilities.argmax(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.nan_to_num(probabilities / self.thresholds).argmax(axis=1)

    def with_threshold(self, label: Any, probability: float) -> Self:
        """Return a model of two classes that predicts `label` where its probability is at least so much."""
        self.require_classes("A threshold")
        return self.with_thresholds(thresholds_for(self.classes, {label: probability}))

    def with_thresholds(self, thresholds: Sequence[float] | None) -> Self:
        """Return the model with another decision rule: MLlib's, with a threshold for each of `classes`."""
        if thresholds is None:
            return self if self.thresholds is None else replace(self, thresholds=None)
        self.require_classes("A threshold")
        checked = THRESHOLDS.check(thresholds, "thresholds")
        if len(checked) != len(self.classes):
            raise ParamError(
                f"thresholds has {len(checked)} values, and the model {len(self.classes)} classes. "
                "Give one for each class, in the order of tree.classes."
            )
        return replace(self, thresholds=checked, format_version=FORMAT_VERSION)

    @cached_property
    def rows_at(self) -> np.ndarray:
        """The training rows that reach each node."""
        return self.nodes.weights if self.node_rows is None else self.node_rows

    @cached_property
    def shows_weights(self) -> bool:
        """Whether the nodes' weights are anything but their rows."""
        return self.node_rows is not None and bool(self.params.weight_col or self.params.class_weight)

    @cached_property
    def used(self) -> np.ndarray:
        """The places in `features` of those that some split reads, ascending."""
        return np.flatnonzero(np.bincount(self.nodes.feature + 1, minlength=1)[1:])

    @cached_property
    def used_features(self) -> list[Feature]:
        return [self.features[place] for place in self.used]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides an answer: equal trees have equal fingerprints."""
        nodes = self.nodes
        # 3 and 3.0 are one value: pandas holds whole numbers as floats once one of them is missing.
        described = [
            [
                feature.name,
                feature.categorical,
                [int(v) if isinstance(v, float) and v.is_integer() else v for v in feature.values],
            ]
            for feature in self.used_features
        ]
        digest = hashlib.sha256(json.dumps([self.classes or self.label.values, described]).encode())
        for array in (
            np.where(nodes.feature < 0, -1, self._column_of[nodes.feature]),
            nodes.n_children,
            nodes.n_runs,
            nodes.run_start,
            nodes.run_branch,
        ):
            digest.update(array.astype("<i4").tobytes())
        counts = nodes.stored_counts
        if isinstance(counts, SparseCounts):
            digest.update(counts.lengths.astype("<i4").tobytes())
            digest.update(counts.labels.astype("<u2").tobytes())
            counts = counts.weights
        digest.update(counts.astype("<f8").tobytes())
        for by_node in (self.node_variances, self.held_shares):
            digest.update(b"" if by_node is None else by_node.astype("<f8").tobytes())
        if self.format_version > 1 and (settings := self._deciding_settings()):
            digest.update(json.dumps(settings).encode())
        return digest.hexdigest()[:32]

    def _deciding_settings(self) -> dict[str, Any]:
        columns = [feature.column for feature in self.used_features]
        settings = {
            "smoothing": self.params.smoothing,
            "class_smoothing": self.class_smoothing,
            "units": self.params.smoothing and self.units,
            "thresholds": self.thresholds,
            "slots": [[one.name, one.vector, one.slot] for one in columns if one.vector is not None],
            "times": [[one.name, one.kind] for one in columns if one.kind in ("date", *MICROSECOND_KINDS)],
        }
        return {name: value for name, value in settings.items() if value}

    @cached_property
    def _column_of(self) -> np.ndarray:
        return np.searchsorted(self.used, np.arange(len(self.features)))

    @cached_property
    def routes(self) -> Routes:
        """The trees, laid out for the bins of the used features."""
        return lay_out(self.nodes, np.array([feature.n_bins for feature in self.features]), self._column_of)

    def locate(self, schema: pa.Schema) -> list[int]:
        """Return the place in a table of each used feature's column, or raise SchemaError."""
        finder = ColumnFinder(schema.names)
        places = [
            finder.find(feature.column.source, "that the model needs") for feature in self.used_features
        ]
        for feature, place in zip(self.used_features, places, strict=True):
            check_readable(feature.column, schema.field(place).type)
        return places

    def bin_batch(self, batch: pa.RecordBatch, places: Sequence[int]) -> np.ndarray:
        """Return the bins of the used features, whose columns are at `places`, with axes (feature, row)."""
        features = self.used_features
        most_bins = max((feature.n_bins for feature in features), default=0)
        bins = np.empty((len(features), batch.num_rows), bin_type(most_bins))
        arrays = arrays_of(batch, [feature.column for feature in features], places)
        for feature, array, own_bins in zip(features, arrays, bins, strict=True):
            own_bins[:] = feature.bins(array)
        return bins

    def nodes_of_bins(self, bins: np.ndarray) -> np.ndarray:
        """Return the node at which each row stops: a leaf, or an inner node if the row is uncovered.

        For a forest the axes are (row, tree), and each tree numbers its own nodes.
        """
        rows = Rows.from_columns(bins, np.zeros(0, np.uint16))
        if not self.is_forest:
            return route(self.routes, rows)
        return self._own_numbers[
            np.stack([route(self.routes, rows, tree) for tree in range(self.n_trees)], 1)
        ]

    @cached_property
    def _own_numbers(self) -> np.ndarray:
        numbers = np.empty(self.n_nodes, np.uint32)
        for own in self.nodes.by_tree():
            numbers[own] = np.arange(len(own))
        return numbers

    def node_answers(self, stops: np.ndarray) -> Answers:
        """Score rows that stop at these nodes of a single tree."""
        return Answers(self.node_values, self.node_classes, self._is_leaf, stops)

    def answer(self, bins: np.ndarray) -> Answers:
        """Score the rows of `bin_batch`."""
        if not self.is_forest:
            return self.node_answers(self.nodes_of_bins(bins))
        return self.average_trees(self.routes, Rows.from_columns(bins, np.zeros(0, np.uint16)))

    def average_trees(self, routes: Routes, rows: Rows) -> Answers:
        """Score rows with a forest. `routes` are its nodes, laid out for the columns of `rows`."""
        if self.has_dense_values:
            means = mean_answers(routes, rows, self._averaged)
            values = means[:, : self.value_count]
            is_covered = np.asarray(means[:, self.value_count :].all(axis=1))
        else:
            values = np.zeros((len(rows), self.value_count))
            is_covered = np.zeros(len(rows), bool)
            for tree in range(self.n_trees):
                node_ids = route(routes, rows, tree)
                self.sparse_probabilities.add_to(values, rows.index, node_ids)
                is_covered |= self._is_leaf[node_ids]
            values /= self.n_trees
        return Answers(values, self.decide(values), is_covered)

    @cached_property
    def _is_leaf(self) -> np.ndarray:
        return self.nodes.feature < 0

    @cached_property
    def _averaged(self) -> np.ndarray:
        """A forest covers a row that reaches a leaf of any tree."""
        stops_rows = self.nodes.run_branch.min(initial=0) < 0
        return np.column_stack([self.node_values, self._is_leaf]) if stops_rows else self.node_values

    @cached_property
    def members(self) -> list["Model"]:
        """A forest's trees, each as a model by itself."""
        return list(self.iterate_members())

    def iterate_members(self) -> Iterator["Model"]:
        """Yield `members` without keeping them, so that only one tree's dense values exist at a time."""
        template = replace(
            self.as_a(Model),
            params=self.params.of_one_tree(),
            notes=(),
            stopped_by=(),
            out_of_bag=None,
            baseline=None,
            importances=None,
        )
        for node_ids in self.nodes.by_tree():
            held_shares = None if self.held_shares is None else self.held_shares[node_ids]
            yield replace(template, nodes=self.nodes.select_trees(node_ids), held_shares=held_shares)

    def as_a(self, kind: type[Kind]) -> Kind:
        """Return the same model as an instance of another class."""
        return kind(*(getattr(self, spec.name) for spec in fields(self)))
