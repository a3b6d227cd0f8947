"""The commands' results, as text for people or JSON for programs."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from spark_cgdt.export.figures import FIGURES, describe_weighting, figure_text, format_weight, own_estimates
from spark_cgdt.export.printing import printable

if TYPE_CHECKING:
    from spark_cgdt.cli.compare import Comparison
    from spark_cgdt.core.model.base import Model
    from spark_cgdt.core.model.drift import Drift
    from spark_cgdt.core.model.metrics import Evaluation
    from spark_cgdt.model import LocalModel
    from spark_cgdt.spark.score.outputs import ScoreSummary

_MOST_CONFUSION_LABELS, _MOST_COLUMNS = 12, 40
_BY_CLASS = ("precision", "recall", "average_precision", "ks", "brier")
_SELECTED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1)


def _table(rows: Iterable[Sequence[Any]]) -> str:
    """Align the first column left and the others right."""
    from rich.cells import cell_len

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]).rstrip())
    return "\n".join(lines)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.2%}"


def _label(value: Any) -> str:
    if isinstance(value, str):
        return value if value and value == value.strip() else repr(value)
    return str(value).lower()


def of_model(tree: "Model", saved_to: str | None = None) -> str:
    kind = f"forest of {tree.n_trees:,} trees" if tree.is_forest else "tree"
    predicts = "regression" if tree.is_regression else f"{len(tree.classes):,} classes"
    lines = [
        f"{tree.params.algorithm} {kind} for {tree.label.name}: {tree.n_nodes:,} nodes, "
        f"{tree.n_leaves:,} leaves, depth {tree.depth}, {predicts}",
        f"Learned from {tree.n_rows:,} rows; uses {len(tree.used):,} of {len(tree.features):,} features",
        f"Fingerprint {tree.fingerprint}",
        *([f"Growth was stopped by {', '.join(tree.stopped_by)}"] if tree.stopped_by else []),
        *(f"Note: {note}" for note in tree.notes),
        *([f"Saved to {saved_to}"] if saved_to else []),
        *own_estimates(tree),
    ]
    return "\n".join(map(printable, lines))


def of_importances(model: "LocalModel") -> str:
    ranked = sorted(model.feature_importances.items(), key=lambda item: -item[1])[:_MOST_COLUMNS]
    table = _table([("column", "importance"), *((name, _share(share)) for name, share in ranked)])
    return f"{table}\n\nTo see one of the trees, pass --tree 0."


def of_scores(summary: "ScoreSummary", tree: "Model", output: str, as_json: bool) -> str:
    class_rows = [summary.class_rows[label] for label in tree.classes]
    unseen = {name: rows for name, rows in summary.unseen_rows.most_common() if rows}
    mean = summary.total / summary.rows if summary.rows else None
    if as_json:
        predicted = {"classes": tree.classes, "class_rows": class_rows} if tree.classes else {"mean": mean}
        return json.dumps(
            {
                "rows": summary.rows,
                **predicted,
                "unseen_rows": unseen,
                "drift": list(map(asdict, summary.drift)),
            }
        )

    def shares(heading: str, counts: Iterable[tuple[str, int]]) -> str:
        rows = ((name, f"{count:,}", _share(count / summary.rows)) for name, count in counts)
        return _table([(heading, "rows", "share"), *rows])

    parts = [f"Scored {summary.rows:,} rows into {printable(output)}"]
    if summary.rows:
        by_class = zip(map(_label, tree.classes), class_rows, strict=True)
        parts += [shares("prediction", by_class)] if tree.classes else []
        parts += [shares("unseen values in", unseen.items())] if unseen else []
        parts.append(_of_drift(summary, tree))
    return "\n\n".join(parts)


def _of_drift(summary: "ScoreSummary", model: "Model") -> str:
    if not summary.drift:
        return "This model keeps no record of its training table. Train it again to see drift."
    (scores,) = (one for one in summary.drift if one.column is None)
    columns = [
        (one.column, f"{one.psi:.3f}", _share(one.found), _share(one.in_training), _flag_drift(one))
        for one in summary.drift
        if one.column is not None
    ]
    of = "prediction" if model.is_regression else "probability of the likeliest class"
    of = f"probability of {printable(_label(model.classes[-1]))}" if len(model.classes) == 2 else of
    flag = _flag_drift(scores)
    flag_text = f" ({flag})" if flag else ""
    lines = [
        _table([("drift in", "PSI", "missing", "in training", ""), *columns[:_MOST_COLUMNS]]),
        *(
            [f"and {len(columns) - _MOST_COLUMNS:,} with less; --json has all"]
            if len(columns) > _MOST_COLUMNS
            else []
        ),
        f"Scores: PSI {scores.psi:.3f}{flag_text}; "
        f"mean {of} {scores.found:,.4g}, in training {scores.in_training:,.4g}",
    ]
    return "\n".join(lines)


def _flag_drift(drift: "Drift") -> str:
    if not drift.is_large:
        return ""
    return "large, exempt" if drift.is_exempt else "large"


def of_evaluation(evaluation: Any, as_json: bool) -> str:
    if as_json:
        return json.dumps(evaluation.to_dict())
    if hasattr(evaluation, "rmse"):
        figures = (
            (FIGURES[name][0], figure_text(name, getattr(evaluation, name))) for name in ("rmse", "mae", "r2")
        )
        return _table([*_list_totals(evaluation), *figures, ("size", f"{evaluation.size:,}")])
    overall = [
        *_list_totals(evaluation),
        ("accuracy", _share(evaluation.accuracy)),
        ("log loss", f"{evaluation.log_loss:.4f}"),
        ("AUC", "-" if evaluation.auc is None else f"{evaluation.auc:.4f}"),
        ("coverage", _share(evaluation.coverage)),
        ("paper's accuracy", _share(evaluation.paper_accuracy)),
        ("paper's F-measure", _share(evaluation.f_measure)),
        ("size", f"{evaluation.size:,}"),
    ]
    labels = [_label(label) for label in evaluation.labels]
    classes = [
        (
            label,
            format_weight(sum(evaluation.confusion[place])),
            *(text for _, text in _of_class(evaluation, place)),
        )
        for place, label in enumerate(labels)
    ]
    heading = ("class", _get_count_title(evaluation), *(title for title, _ in _of_class(evaluation, 0)))
    parts = [_table(overall), _table([heading, *classes])]
    if len(labels) <= _MOST_CONFUSION_LABELS:
        rows = (
            [label, *map(format_weight, row)] for label, row in zip(labels, evaluation.confusion, strict=True)
        )
        parts.append(_table([["true \\ predicted", *labels], *rows]))
    else:
        parts.append("The confusion matrix is too wide to show; --json has it.")
    if len(evaluation.selections) == 2:
        parts.append(_of_cutoffs(evaluation, _rarer_class(evaluation)))
    return "\n\n".join(parts)


def _list_totals(evaluation: Any) -> list[tuple[str, str]]:
    totals = [("rows", f"{evaluation.rows:,}")]
    if evaluation.weight_col:
        totals.append((f"weighted by {evaluation.weight_col}, total", format_weight(evaluation.weight)))
    return totals


def _get_count_title(evaluation: "Evaluation") -> str:
    return "weight" if evaluation.weight_col else "rows"


def _of_class(evaluation: "Evaluation", place: int) -> list[tuple[str, str]]:
    return [(FIGURES[name][0], figure_text(name, getattr(evaluation, name)[place])) for name in _BY_CLASS]


def _rarer_class(evaluation: "Evaluation") -> int:
    return int(sum(evaluation.confusion[1]) <= sum(evaluation.confusion[0]))


def _of_cutoffs(evaluation: "Evaluation", place: int) -> str:
    """Show the first cut-off that selects each of some shares of the rows."""
    table = evaluation.cutoffs(evaluation.labels[place])
    total = table["rows"].iloc[-1]
    shown = table.iloc[sorted(set(table["rows"].searchsorted([share * total for share in _SELECTED])))]
    lines = [
        (
            _cut_short(one.threshold, table.threshold),
            format_weight(one.rows),
            _share(one.precision),
            *(("-", "-") if math.isnan(one.lift) else (_share(one.recall), f"{one.lift:.2f}")),
        )
        for one in shown.itertuples()
    ]
    return _table(
        [
            (
                f"threshold for {_label(evaluation.labels[place])}",
                f"{_get_count_title(evaluation)} selected",
                "precision",
                "recall",
                "lift",
            ),
            *lines,
        ]
    )


def _cut_short(threshold: float, others: Any) -> str:
    """Round down, with enough digits that --threshold selects the same rows."""
    below = others[others < threshold].max()
    rounded = (math.floor(threshold * 10**digits) / 10**digits for digits in range(4, 16))
    return str(next((one for one in rounded if not one <= below and one <= threshold), threshold))


def of_two_evaluations(evaluations: Sequence[Any], paths: Sequence[str], as_json: bool) -> str:
    new, old = evaluations
    if as_json:
        return json.dumps({**new.to_dict(), "against": old.to_dict()})

    def line(title: str, name: str, first: float | None, second: float | None) -> tuple[str, ...]:
        change = None if first is None or second is None else first - second
        return (
            title,
            figure_text(name, first),
            figure_text(name, second),
            figure_text(name, change, signed=True),
        )

    overall = [name for name in FIGURES if name not in _BY_CLASS and hasattr(new, name)]
    lines = [line(FIGURES[name][0], name, getattr(new, name), getattr(old, name)) for name in overall]
    for place, label in enumerate(getattr(new, "labels", [])[:_MOST_CONFUSION_LABELS]):
        for name in _BY_CLASS if label in old.labels else ():
            pair = getattr(new, name)[place], getattr(old, name)[old.labels.index(label)]
            lines.append(line(f"{FIGURES[name][0]} of {_label(label)}", name, *pair))
    sizes = ("size", f"{new.size:,}", f"{old.size:,}", f"{new.size - old.size:+,}")
    return _table(
        [(f"on {new.rows:,} rows{describe_weighting(new.weight_col)}", *paths, "change"), *lines, sizes]
    )


def of_comparisons(
    comparisons: "Sequence[Comparison]",
    rows: int,
    all_rows: int,
    folds: int,
    weight_col: str | None,
    as_json: bool,
) -> str:
    if as_json:
        results = [{**one.pop("figures"), **one} for one in map(asdict, comparisons)]
        return json.dumps(
            {
                "rows": rows,
                "table_rows": all_rows,
                "folds": folds,
                "weight_col": weight_col,
                "results": results,
            }
        )
    used = (
        f"all {rows:,} rows"
        if rows == all_rows
        else f"a sample of {rows:,} of {all_rows:,} rows (see --max-rows)"
    )
    used += printable(describe_weighting(weight_col))
    first, *others = comparisons[0].figures
    lines = [
        (
            one.algorithm,
            figure_text(first, one.figures[first]),
            figure_text(first, one.deviation),
            *(figure_text(name, one.figures[name]) for name in others),
            f"{one.size:,.1f}",
            f"{one.leaves:,.1f}",
            f"{one.seconds:.3f}",
        )
        for one in comparisons
    ]
    names = [FIGURES[name][0] for name in (first, *others)]
    heading = ("algorithm", names[0], "deviation", *names[1:], "nodes", "leaves", "seconds")
    return f"Means over {folds} folds of {used}\n\n{_table([heading, *lines])}{_forests_gain(comparisons)}"


def _forests_gain(comparisons: "Sequence[Comparison]") -> str:
    by_name = {one.algorithm: one.figures for one in comparisons}
    tree, forest = by_name.get("auto", {}), by_name.get("forest", {})
    changes = [
        f"{FIGURES[name][0]} {figure_text(name, ours - theirs, signed=True)}"
        for name in tree
        if (theirs := tree[name]) is not None and (ours := forest.get(name)) is not None
    ]
    return f"\n\nThe forest against the auto tree: {', '.join(changes)}" if changes else ""
