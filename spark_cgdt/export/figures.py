"""Names and spells the measures of a model's quality."""

from collections.abc import Iterator
from typing import Any

FIGURES = {
    "accuracy": ("accuracy", ".2%"),
    "auc": ("AUC", ".4f"),
    "log_loss": ("log loss", ".4f"),
    "precision": ("precision", ".2%"),
    "recall": ("recall", ".2%"),
    "average_precision": ("average precision", ".4f"),
    "ks": ("KS", ".4f"),
    "brier": ("Brier score", ".4f"),
    "r2": ("R²", ".4f"),
    "rmse": ("RMSE", ",.6g"),
    "mae": ("MAE", ",.6g"),
}


def figure_text(name: str, value: float | None, signed: bool = False) -> str:
    return "-" if value is None else format(value, "+" * signed + FIGURES[name][1])


def format_weight(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 100 else f"{weight:.3g}"


def describe_weighting(weight_col: str | None) -> str:
    return f", weighted by {weight_col}" if weight_col else ""


def own_estimates(model: Any) -> Iterator[str]:
    """Spell a model's own estimate of its quality, if it has one."""
    for method, figures in (("Out of bag", model.out_of_bag), ("Cross-validated", model.cross_validated)):
        if figures:
            spelled = (
                f"{FIGURES[name][0]} {figure_text(name, figures[name])}"
                for name in FIGURES
                if name in figures
            )
            # Those trees learned from the sample alone, and a deep one may do far better on the whole table.
            is_low = figures is model.cross_validated and model.n_rows > 2 * figures["rows"]
            caveat = " (trees of so few rows; the model may do better)" * is_low
            weighting = describe_weighting(model.params.weight_col)
            yield f"{method} on {figures['rows']:,} rows{weighting}{caveat}: {', '.join(spelled)}"
