"""Evaluates a classifier from counts that merge."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spark_cgdt.core.errors import LimitError
from spark_cgdt.core.limits import MAX_CLASSES
from spark_cgdt.core.model.base import Answers, Model, find_label
from spark_cgdt.core.model.scores import Scores, auc, log_loss, merge_scores, scores_of
from spark_cgdt.core.table.dictionaries import Coded

if TYPE_CHECKING:
    import pandas as pd

_CURVE_POINTS = 200
# The most cut-offs that are listed: for one class, and for all of them.
_MOST_CUTOFFS, _MOST_IN_ALL = 1000, 20_000


@dataclass(frozen=True)
class Evaluation:
    """`labels` are the model's classes, then any others that the table has. They order the lists below."""

    rows: int
    weight: float  # of all rows
    accuracy: float
    paper_accuracy: float  # counts uncovered rows as wrong
    coverage: float
    f_measure: float  # the CGDT paper's
    size: int
    log_loss: float
    auc: float | None  # of each class against the rest, averaged; None without two classes in the table
    labels: list[Any]
    confusion: list[list[float]]  # weight by (true label, prediction)
    precision: list[float | None]
    recall: list[float | None]
    roc: list[list[list[float]]]  # by class: points (false positive rate, true positive rate)
    # By class: points (mean probability, share of rows that have it, rows).
    calibration: list[list[list[float]]]
    average_precision: list[float | None]
    ks: list[float | None]
    brier: list[float | None]
    # By class: points (threshold, the rows whose probability is at least that, those of them in the class).
    selections: list[list[list[float]]] = field(repr=False)
    # Of a tree, by node: the weight of the rows that stop there, and then that of each class.
    by_node: np.ndarray | None = field(compare=False, repr=False)
    weight_col: str | None = None  # None if every row counts once
    node_row_counts: np.ndarray | None = field(default=None, compare=False, repr=False)

    def cutoffs(self, label: Any) -> "pd.DataFrame":
        """Return what each threshold on one class's probability selects, the highest first."""
        import pandas as pd

        return pd.DataFrame(self._cutoffs(find_label(self.labels[: len(self.selections)], label)))

    def _cutoffs(self, place: int) -> dict[str, Any]:
        threshold, rows, hits = np.transpose(self.selections[place])
        recall = _shares(hits, hits[-1])
        columns = {
            "threshold": threshold,
            "rows": _convert_to_integers(rows),
            "precision": hits / rows,
            "recall": recall,
        }
        return {**columns, "lift": recall * self.weight / rows}

    def to_dict(self) -> dict[str, Any]:
        found = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.repr}
        tables = map(self._cutoffs, range(len(self.selections)))
        return {
            **found,
            "cutoffs": [{name: _listed(column) for name, column in own.items()} for own in tables],
        }


def _convert_to_integers(weights: np.ndarray) -> np.ndarray:
    """Return the weights as integers if they all are."""
    return weights if (weights % 1).any() or weights.max() > 2**53 else weights.astype(np.int64)


def _listed(shares: np.ndarray) -> list[Any]:
    return [None if math.isnan(share) else share for share in shares.tolist()]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """By label, the kinds of answer that its rows got, and how many got each.

    For a tree a kind is a node, from which all else follows. For a forest it is twice the predicted class,
    plus 1 if the row is covered, and the probabilities are in `scores`.
    """

    by_label: dict[Any, tuple[np.ndarray, np.ndarray]]
    scores: list[Scores]

    @classmethod
    def of(
        cls, model: Model, answers: Answers, labels: Coded, weights: np.ndarray | None = None
    ) -> "Outcomes":
        kinds, scores = answers.places, []
        if kinds is None:
            kinds = 2 * answers.classes + answers.covered
            place_of = {value: place for place, value in enumerate(model.label.values)}
            truth = np.array([-1, *(place_of.get(value, -1) for value in labels.values.tolist())])[
                labels.codes
            ]
            scores = scores_of(answers.values, truth, 1.0 if weights is None else weights)
        keys, group = np.unique(labels.codes.astype(np.int64) << 32 | kinds, return_inverse=True)
        codes, starts = np.unique(keys >> 32, return_index=True)
        _check_labels(len(codes))
        parts = (np.split(own, starts[1:]) for own in (keys & 2**32 - 1, np.bincount(group, weights)))
        return cls(
            dict(zip(labels.values.take(codes - 1).tolist(), zip(*parts, strict=True), strict=True)), scores
        )

    @classmethod
    def merged(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        by_label: dict[Any, tuple[np.ndarray, np.ndarray]] = {}
        scores: list[Scores] = []
        for part in parts:
            for label, (kinds, counts) in part.by_label.items():
                if label in by_label:
                    kinds, group = np.unique(np.append(by_label[label][0], kinds), return_inverse=True)
                    counts = np.bincount(group, np.append(by_label[label][1], counts))
                by_label[label] = kinds, counts
            _check_labels(len(by_label))
            scores = merge_scores([scores, part.scores])
        return cls(by_label, scores)

    def evaluation(self, model: Model) -> Evaluation:
        labels = [*model.label.values, *sorted(self.by_label.keys() - set(model.label.values))]
        met = [(place, *self.by_label[label]) for place, label in enumerate(labels) if label in self.by_label]
        truth = np.concatenate([np.full(len(kinds), place) for place, kinds, _ in met])
        kind, rows = (np.concatenate([part[at] for part in met]) for at in (1, 2))
        by_node, unknown = None, [None] * (len(labels) - len(model.classes))
        if scores := self.scores:
            predicted, covered = kind // 2, kind % 2 == 1
        else:
            predicted, covered = model.node_classes[kind], model.nodes.feature[kind] < 0
            by_class = enumerate(model.node_probabilities.T)
            scores = [Scores.of(own[kind], truth == label, rows) for label, own in by_class]
            by_node, is_class = np.zeros((model.n_nodes, 1 + len(scores))), truth < len(scores)
            by_node[:, 0], by_node[kind[is_class], 1 + truth[is_class]] = (
                np.bincount(kind, rows, model.n_nodes),
                rows[is_class],
            )
        confusion = np.bincount(truth * len(labels) + predicted, rows, len(labels) ** 2).reshape(
            len(labels), -1
        )
        n_rows, hits = rows.sum(), Hits.of(truth, predicted, rows, len(labels))
        n_covered, n_covered_right = rows[covered].sum(), rows[covered & (predicted == truth)].sum()
        return Evaluation(
            rows=round(n_rows),
            weight=float(n_rows),
            accuracy=hits.accuracy,
            paper_accuracy=float(n_covered_right / n_rows),
            coverage=float(n_covered / n_rows),
            # The harmonic mean of right / rows and right / covered.
            f_measure=float(2 * n_covered_right / (n_rows + n_covered)),
            size=model.n_nodes,
            log_loss=log_loss(scores),
            auc=auc(scores),
            labels=[model.label.column.to_python(label) for label in labels],
            confusion=_convert_to_integers(confusion).tolist(),
            precision=_listed(hits.precision),
            recall=_listed(hits.recall),
            roc=[_thinned(one.roc) for one in scores],
            calibration=[one.calibration for one in scores],
            average_precision=[one.average_precision for one in scores] + unknown,
            ks=[one.ks for one in scores] + unknown,
            brier=[one.brier for one in scores] + unknown,
            selections=[
                _some_cutoffs(one.selections, min(_MOST_CUTOFFS, _MOST_IN_ALL // len(scores)))
                for one in scores
            ],
            by_node=by_node,
        )


def _some_cutoffs(selections: np.ndarray, most: int) -> list[list[float]]:
    """Keep more of those that select few rows, among which rare events are found."""
    if len(selections) > most:
        wanted = selections[-1, 1] * np.linspace(0, 1, most) ** 2
        selections = selections[np.unique(np.searchsorted(selections[:, 1], wanted))]
    return selections.tolist()


def _thinned(curve: np.ndarray) -> list[list[float]]:
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), _CURVE_POINTS)).round().astype(int)].tolist()


def _check_labels(n_labels: int) -> None:
    if n_labels > 2 * MAX_CLASSES:
        raise LimitError(
            f"The label has more than {2 * MAX_CLASSES:,} values. Check that it is the right column."
        )


class Hits(NamedTuple):
    """By label, the weight of the right answers, of the true labels and of the predictions."""

    right: np.ndarray
    true: np.ndarray
    said: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, said: np.ndarray, weights: np.ndarray, n_labels: int) -> "Hits":
        pairs = (truth, weights * (truth == said)), (truth, weights), (said, weights)
        return cls(*(np.bincount(labels, own, n_labels) for labels, own in pairs))

    @property
    def accuracy(self) -> float:
        return float(self.right.sum() / self.true.sum())

    @property
    def precision(self) -> np.ndarray:
        return _shares(self.right, self.said)

    @property
    def recall(self) -> np.ndarray:
        return _shares(self.right, self.true)

    @property
    def f1(self) -> np.ndarray:
        return _shares(2 * self.right, self.true + self.said)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)
