"""The report: one page that needs no network. Its script draws only the nodes and rules in view."""

import functools
from collections.abc import Iterator
from typing import Any

import jinja2
import numpy as np
from markupsafe import escape

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.evaluating import HEADLINES, check_evaluation
from spark_cgdt.core.model.importance import importances_of
from spark_cgdt.core.model.metrics import Evaluation
from spark_cgdt.export.figures import FIGURES, figure_text, format_weight, own_estimates
from spark_cgdt.export.page_data import page_data
from spark_cgdt.export.printing import printable
from spark_cgdt.export.wording import class_titles

MOST_NODES = 30_000
# A notebook stores the page with the cell, so there it stays small.
MOST_NOTEBOOK_NODES = 2_000
_MOST_CLASSES_CHARTED = 30
_MOST_IMPORTANCES = 40


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "printable": printable,
        "percent": lambda share: "n/a" if share is None else f"{share:.1%}",
        "whole": "{:,.0f}".format,
        "weight": format_weight,
    }
    return environment.get_template("report.html")


def to_html(model: Model, evaluation: Any = None, most_nodes: int = MOST_NODES) -> str:
    check_evaluation(model, evaluation)
    data = page_data(model, evaluation, most_nodes)
    importances = sorted(importances_of(model).items(), key=lambda item: -item[1])
    names = HEADLINES[model.params.task] if evaluation else ()
    return _template().render(
        model=model,
        data=data,
        notes=list(_notes(model, model.n_nodes - sum(map(len, data["trees"])))),
        rarest=len(model.classes) - 1 - int(model.nodes.get_counts(np.array([0]))[0, ::-1].argmin()),
        importances=[item for item in importances[:_MOST_IMPORTANCES] if item[1] > 0],
        evaluation=evaluation,
        figures=[(FIGURES[name][0], figure_text(name, getattr(evaluation, name))) for name in names],
        charted=_charted_labels(model, evaluation) if evaluation and model.classes else [],
    )


def _notes(model: Model, n_unshown: int) -> Iterator[str]:
    yield from own_estimates(model)
    yield from model.notes
    if model.stopped_by:
        yield f"Growth was held back by {', '.join(model.stopped_by)}."
    if n_unshown:
        whole = (
            "A report of one tree (--tree) has more."
            if model.is_forest
            else "The rules export has every leaf."
        )
        yield f"This page leaves out the {n_unshown:,} nodes under the smallest splits. {whole}"


def to_notebook_html(tree: Model) -> str:
    """Wrap the report in a frame, so that its styles and ids and the notebook's never meet."""
    page = escape(to_html(tree, most_nodes=MOST_NOTEBOOK_NODES))
    style = "width:100%;height:640px;border:1px solid #ccc;border-radius:6px"
    sandbox = "allow-scripts allow-downloads"
    return f'<iframe title="Decision tree" sandbox="{sandbox}" style="{style}" srcdoc="{page}"></iframe>'


def _charted_labels(tree: Model, evaluation: Evaluation) -> list[tuple[int, str]]:
    """Return the places and names of the most frequent true labels, in their usual order."""
    rows = np.sum(evaluation.confusion, axis=1)
    places = sorted(np.argsort(-rows, kind="stable")[:_MOST_CLASSES_CHARTED].tolist())
    names = [*class_titles(tree), *map(str, evaluation.labels[len(tree.classes) :])]
    return [(place, printable(names[place])) for place in places]
